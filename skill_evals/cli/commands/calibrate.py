import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skill_evals.cli.options import JUDGE, PATH, RESULTS, configure, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.errors import Exit, InputError

if TYPE_CHECKING:
    from skill_evals.judging.labelling import Item
    from skill_evals.store.labels import LabelBook


@click.command("calibrate", short_help="Check the judge against your own labels.")
@click.argument("skill", type=PATH)
@click.option("--sample", type=click.IntRange(0), metavar="N", help="How many to label. Default: enough to have 30.")
@click.option("--sheet", type=PATH, metavar="FILE", help="Write the sample to a JSON file to fill in, and stop.")
@click.option("--labels", type=PATH, metavar="FILE", help="Take labels from a sheet that you filled in.")
@click.option("--from-checks", is_flag=True, help="Use the results of typed checks as labels.")
@options("evals", *JUDGE, "jobs", "budget", *RESULTS)
def command(
    skill: Path, sample: int | None, sheet: Path | None, labels: Path | None, from_checks: bool, **given: Any
) -> Exit:
    """Label a sample of graded assertions without seeing the judge's verdicts, then measure the judge against you.

    Labels are kept beside the suite. Run it again with another --judge-model to try that judge on them.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.judging import labelling
    from skill_evals.report.calibration import describe
    from skill_evals.store.labels import LabelBook
    from skill_evals.workflows.calibrate import calibrate
    from skill_evals.workflows.locate import one_subject

    if sum(map(bool, (sheet, labels, from_checks))) > 1:
        raise InputError("--sheet, --labels and --from-checks each work alone")
    config = configure(given)
    subject = one_subject(skill, config, any_agent=True)
    book = LabelBook(subject.suite)
    if sheet:
        items = labelling.unlabelled(subject.folder, book, sample or labelling.ENOUGH)
        count = labelling.write_sheet(sheet, items, subject.suite.skill)
        say(f"Wrote {count} rows to {sheet}. Set each `passed` to true or false, then use --labels {sheet}.")
        if config.settings.json:
            show_json([])
        return Exit.MEASURED
    if labels:
        say(f"Took {labelling.take_sheet(labels, subject.folder, book)} labels.")
    elif not from_checks and (sample or sys.stdin.isatty()):
        _ask(book, labelling.unlabelled(subject.folder, book, sample))
    with progress_display() as progress:
        found = calibrate(subject, progress, (sample or labelling.ENOUGH) if from_checks else None)
    if config.settings.json:
        show_json([found])
    else:
        show(describe(found))
    return Exit.INCOMPLETE if found.ungraded else Exit.MEASURED


def _ask(book: "LabelBook", items: Sequence["Item"]) -> None:
    from skill_evals.judging.labelling import label

    for number, item in enumerate(items, 1):
        row = item.row(book.suite.skill)
        parts = (f"Prompt:\n{row.prompt}", row.given, row.work, f"Assertion: {row.assertion}")
        say(f"\n── {number} of {len(items)} ──\n" + "\n\n".join(filter(None, parts)))
        choices = click.Choice(["y", "n", "s", "q"], case_sensitive=False)
        answer = click.prompt("Does it hold? yes, no, skip or quit", type=choices, err=True)
        if answer == "q":
            return
        if answer != "s":
            label(book, item, answer == "y")
