"""An ablation, for a terminal."""

from tabulate import tabulate

from skill_evals import wording
from skill_evals.studies.ablate.analysis import NEGLIGIBLE, Ablation, SectionWorth

_FLOOR = " That leaves a section nothing to lose, so mend the skill or its cases first."
_FILES = "A file's tokens are spent only when the agent reads it. The skill still named each file that was taken out."


def summary(ablation: Ablation) -> str:
    headers = (
        "Section or file" if ablation.files else "Section",
        "Tokens",
        "Adds",
        "At most",
        "Per 1,000 tokens",
        "Verdict",
        *["Measured"] * (not ablation.complete),
    )
    rows = [
        (
            wording.clip(section.title, 60),
            f"~{section.tokens:,}",
            wording.signed(section.loss),
            wording.signed(section.loss_at_most),
            wording.number(section.points_per_1000_tokens),
            _worth(section),
            f"{wording.count(section.cases, 'case')}, {wording.count(section.runs, 'run')} or more"
            * bool(section.cases),
        )[: len(headers)]
        for section in ablation.sections
    ]
    floored = any(section.worth == "nothing to lose" for section in ablation.sections)
    basis = "over" if ablation.complete else "from part of"
    size = f"{wording.count(ablation.cases, 'case')} and {wording.count(ablation.runs, 'run')}"
    return "\n\n".join(
        [
            f"{ablation.skill}: what each section adds to the pass rate, in points, {basis} {size}",
            f"The whole skill passes {wording.percent(ablation.pass_rate)}." + (_FLOOR if floored else ""),
            tabulate(rows, headers, disable_numparse=True),
            f"Dead weight means that any loss is shown to be at most {wording.points(NEGLIGIBLE)} on these cases. "
            "Remove one section at a time:\ntwo that say the same thing each look needless.",
            *[_FILES] * bool(ablation.files),
        ]
    )


def _worth(section: SectionWorth) -> str:
    if section.worth in ("earns its place", "does harm"):
        return f"{section.worth} ({wording.p_value(section.p_value)})"
    return section.worth + (f" (try --runs {section.runs_needed})" if section.runs_needed else "")
