"""A search for a better body, in words."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from skill_evals.analysis import stats
from skill_evals.report import terminal
from skill_evals.report.blocks import Block, Bullets, Diff, Page, Table, section, table
from skill_evals.studies.improve.analysis import Improvement, TriedVersion
from skill_evals.studies.searching.analysis import PairedTest
from skill_evals.studies.searching.report import cost, outlook, provenance
from skill_evals.suites.paths import shown
from skill_evals.wording import clip, count, p_value, percent, quote, signed, some

CUT_SHORT = "The rounds ended early, to leave the final test its part of the budget."
_OUTCOMES = {"winner": "kept", "rejected": "not run", "unfinished": "not fully measured"}


def more_cases(skill: Path) -> str:
    return f"To draft more, run: skill-lift init {shlex.quote(shown(skill))} --draft --only cases"


def page(result: Improvement) -> Page:
    kept = [result.versions[number] for number in result.kept]
    rejected = [version for version in result.versions[1:] if version.number not in result.kept]
    sections = [
        *section("The winner", [Diff(result.diff)] if result.kept else []),
        *section("The steps of the search", [_path(result), _rejections(result), _flattery(result)]),
        *section("Cases", [_cases(result)]),
        *section("Kept edits", _edits(result, kept)),
        *section("Rejected edits", _edits(result, rejected), folded=True),
        *section("Notes", [*result.notes, cost(result), provenance(result, "suite")]),
    ]
    return Page(f"{result.skill}: body", _headline(result), list(_reading(result)), sections)


def summary(result: Improvement) -> str:
    blocks = [f"{result.skill}: {_headline(result)}", *_reading(result), _path(result), _rejections(result)]
    return terminal.render_blocks([*blocks, Bullets("Notes:", result.notes), cost(result)])


def next_step(result: Improvement, best: Path) -> str | None:
    """Say how to use the winner, whose patch is at `best`, if there is one that was not applied."""
    if not result.kept or result.stopped or result.applied:
        return None
    if result.proven:
        how = "To use it, at no further cost, repeat the command with --resume --apply."
        return f"The skill is unchanged, and the winner is {shown(best)}. {how}"
    if result.broken or result.critical_losses or (result.verdict and result.verdict.result == "worse"):
        return f"The skill is unchanged. The winner, which does harm, is {shown(best)}."
    command = f"patch -p1 -d {shlex.quote(shown(Path(result.skill_path)))} < {shlex.quote(shown(best))}"
    return f"The skill is unchanged, as the gain is unproven. If you want the edits regardless: {command}"


def patch_heading(result: Improvement) -> str:
    """Return the comment that opens best.diff. `patch` and `git apply` skip what comes before the first file."""
    lines = [_headline(result)]
    for edit in result.kept_edits:
        scripts = [new.path for new in edit.new_files if new.content.startswith("#!")]
        lines += [f"After applying this, make {path} executable." for path in scripts]
    return "".join(f"# {clip(line, 1000)}\n" for line in lines)


def _headline(result: Improvement) -> str:
    if result.verdict:
        return _tested_headline(result, result.verdict)
    if not result.finished:
        if result.kept:
            return "Unproven: an edit scores better so far, but the search is unfinished."
        return "Unfinished. No edit scores better yet."
    if result.versions[0].score == 1:
        return "The skill already passes every development case, so there is nothing to learn from."
    if len(result.versions) == 1:
        return "No edit was proposed."
    return "No edit helped, so the skill stays as it is."


def _tested_headline(result: Improvement, verdict: PairedTest) -> str:
    held_out = count(_held_out(result), "held-out case")
    if result.held_out_tasks < _held_out(result):
        held_out += f" of {count(result.held_out_tasks, 'task')}"
    figures = (
        f"the winner passes {percent(verdict.after)} on {held_out}, against {percent(verdict.before)} before "
        f"({signed(verdict.lift)} points, {p_value(verdict.p_value)})"
    )
    if result.proven:
        carries = verdict.interval[0] > 0 if verdict.interval else result.held_out_tasks > 1
        return f"Proven gain{'' if carries else ', on these cases only'}: {figures}."
    if result.critical_losses:
        return f"Unproven, as it fails the critical assertion {quote(result.critical_losses[0], 60)}: {figures}."
    if result.broken:
        return f"Unproven, as it breaks {some([quote(case, 60) for case in result.broken])}: {figures}."
    why = {"worse": ", and worse", "better": ", until a case that looks broken is settled"}.get(verdict.result, "")
    return f"Unproven{why}: {figures}."


def _held_out(result: Improvement) -> int:
    return sum(case.split == "held-out" for case in result.cases)


def _reading(result: Improvement) -> Iterator[Block]:
    """Say how far the headline can be believed."""
    more = more_cases(Path(result.skill_path))
    if result.stopped:
        yield f"Stopped: {result.stopped}"
    if result.cut_short:
        yield CUT_SHORT
    verdict = result.verdict
    if not verdict:
        if result.finished:
            harder = f" To find its limits, add harder cases. {more}" if result.versions[0].score == 1 else ""
            yield f"The held-out cases were not run, so they can still judge a later search.{harder}"
        return
    uses = count(result.earlier_uses, "earlier search or trial", "earlier searches or trials")
    yield (
        f"Each held-out case had {count(verdict.runs, 'fresh run')} of each version, and played no part in "
        f"choosing the winner. {uses if result.earlier_uses else 'No earlier search or trial'} had used them."
    )
    if verdict.smallest_p > stats.LEVEL:
        yield "No result could be proven with so few cases and runs. Raise --held-out-runs, or add cases."
    unit = "task" if result.held_out_tasks < _held_out(result) else "case"
    yield outlook(verdict, result.held_out_tasks, unit, f"{unit}s", more)
    yield from _breaks(result)
    yield from _cuts(result)


def _breaks(result: Improvement) -> Iterator[str]:
    """Say what became of each case that looked broken by the winner."""
    for item in result.confirmations:
        yield (
            f"{quote(item.case, 60)} {'is broken' if item.outcome == 'confirmed' else 'is not confirmed as broken'}: "
            f"{some([quote(text, 60) for text in item.assertions], 2)} passed in {percent(item.new_rate)} of further "
            f"runs, against {percent(item.old_rate)} for the original."
        )
    if result.unconfirmed:
        yield f"These look broken, but got no further runs: {some([quote(case, 60) for case in result.unconfirmed])}."


def _cuts(result: Improvement) -> Iterator[Block]:
    """Show each kept edit that made the skill shorter."""
    for number in result.kept:
        version = result.versions[number]
        if version.size < result.versions[version.parent or 0].size:
            yield f"Edit {version.number} cuts text that no case was seen to need. Check that no user needs it either:"
            yield Diff(version.diff)


def _path(result: Improvement) -> Table:
    def row(version: TriedVersion) -> list[str]:
        if not version.edit or version.parent is None:
            return ["The skill as it was", "", "", percent(version.score), f"{version.size:,}", ""]
        title = f"{version.number}. {version.edit.title}"
        base = f"edit {version.parent}" if version.parent else "original"
        size = f"{version.size - result.versions[version.parent].size:+,}" if version.arm else ""
        score = percent(version.score) if version.arm else ""
        return [title, str(version.round), base, score, size, _outcome(result, version)]

    return Table(["Edit", "Round", "Made on", "Development", "Bytes", "Outcome"], list(map(row, result.versions)))


def _outcome(result: Improvement, version: TriedVersion) -> str:
    gain = (version.score or 0) - (result.versions[version.parent or 0].score or 0)
    if version.status == "winner" and gain <= 0:
        return "kept, as it is shorter"
    measured = f"{'scored lower' if gain < 0 else 'did not help'}, in {count(version.runs, 'run')} of each case"
    return _OUTCOMES.get(version.status, measured)


def _rejections(result: Improvement) -> Bullets:
    return Bullets("Rejected:", [f"Edit {item.number}: {item.reason}." for item in result.versions if item.reason])


def _flattery(result: Improvement) -> str | None:
    return "The development cases chose the winner, so their pass rates overstate the gain." if result.kept else None


def _cases(result: Improvement) -> Table:
    ordered = sorted(result.cases, key=lambda case: case.split != "held-out")
    rows = [[case.case, case.split, percent(case.before), percent(case.after)] for case in ordered]
    return table(["Case", "Split", "Before", "After" if result.kept else None], rows)


def _edits(result: Improvement, versions: Sequence[TriedVersion]) -> Iterator[Block]:
    for version in versions:
        edit = version.edit
        if not edit:
            continue
        outcome = ", as ".join(filter(None, [_outcome(result, version), version.reason]))
        lead = f"{version.number}. {edit.title} ({outcome})"
        yield Bullets(lead, [f"Diagnosis: {edit.diagnosis}", f"Rationale: {edit.rationale}"])
        lines = [f"-{line}" for line in edit.quote.splitlines()]
        lines += [f"+{line}" for line in edit.replacement.splitlines()]
        yield Diff(version.diff or "\n".join(lines))
