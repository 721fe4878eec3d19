"""An ablation, for a terminal."""

from tabulate import tabulate

from skill_evals import wording
from skill_evals.studies.ablate.analysis import NEGLIGIBLE, Ablation, SectionWorth

_FLOOR = " That is too low to show what a section adds, so fix the skill or its cases first."
_FILES = "A file's tokens are spent only when the agent reads it. The skill still named each file that was taken out."


def summary(ablation: Ablation) -> str:
    """Give the table of sections, and say how to read it."""
    basis = "over" if ablation.complete else "from part of"
    size = f"{wording.count(ablation.cases, 'case')} and {wording.count(ablation.runs, 'run')}"
    whole = f"The whole skill passes {wording.percent(ablation.pass_rate)}."
    if any(section.worth == "nothing to lose" for section in ablation.sections):
        whole += _FLOOR
    paragraphs = [
        f"{ablation.skill}: what each section adds to the pass rate, in points, {basis} {size}",
        whole,
        _table(ablation),
        f"Dead weight means that removing it loses at most {wording.points(NEGLIGIBLE)} on these cases. "
        "Remove one section at a time:\nif two say the same thing, each looks like dead weight.",
    ]
    if ablation.files:
        paragraphs.append(_FILES)
    return "\n\n".join(paragraphs)


def _table(ablation: Ablation) -> str:
    part = "Section or file" if ablation.files else "Section"
    headers = [part, "Tokens", "Adds", "At most", "Per 1,000 tokens", "Verdict"]
    if not ablation.complete:
        headers.append("Measured")
    rows = []
    for section in ablation.sections:
        row = [
            wording.clip(section.title, 60),
            f"~{section.tokens:,}",
            wording.signed(section.loss),
            wording.signed(section.loss_at_most),
            wording.number(section.points_per_1000_tokens),
            _worth(section),
        ]
        if not ablation.complete:
            row.append(_measured(section))
        rows.append(row)
    return tabulate(rows, headers, disable_numparse=True)


def _measured(section: SectionWorth) -> str:
    if not section.cases:
        return ""
    return f"{wording.count(section.cases, 'case')}, {wording.count(section.runs, 'run')} or more"


def _worth(section: SectionWorth) -> str:
    if section.worth in ("earns its place", "does harm"):
        return f"{section.worth} ({wording.p_value(section.p_value)})"
    if section.runs_needed:
        return f"{section.worth} (try --runs {section.runs_needed})"
    return section.worth
