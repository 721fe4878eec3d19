"""A bisection, for a terminal."""

from tabulate import tabulate

from skill_evals import wording
from skill_evals.records import Version
from skill_evals.studies.bisect.analysis import Bisection


def summary(result: Bisection) -> str:
    """Name the commit that broke the case, and show the versions that were tested and the diff."""
    blocks = [f"{result.skill}: {_headline(result)}"]
    if result.steps:
        blocks.append("\n".join(["Assertions that fell:", *(f"- {wording.clip(text)}" for text in result.assertions)]))
        headers = (f"Tested, of {result.versions} versions", "Runs", "Passed")
        rows = [(_version(step.version), str(step.runs), wording.percent(step.pass_rate)) for step in result.steps]
        blocks.append(tabulate(rows, headers, disable_numparse=True))
    if result.diff:
        blocks.append(result.diff)
    return "\n\n".join(blocks)


def _headline(result: Bisection) -> str:
    if result.stopped:
        return "The search is unfinished, so it names no commit."
    case = wording.quote(result.case or "")
    if not result.first_bad or not result.last_good:
        doubt = f" {case} looked worse, but fresh runs did not confirm that." if result.case else ""
        return f"No case is shown to be worse in the bad version than in the good one.{doubt}"
    culprit = _version(result.first_bad)
    evidence = wording.p_value(result.p_value)
    if result.result != "found":
        return (
            f"The search for what broke {case} ended on {culprit}, but fresh runs could not tell it "
            f"from the version before ({evidence}). The fall may be gradual; try more --runs."
        )
    if result.untested:
        untested = wording.some([commit[:10] for commit in result.untested])
        culprit += f", or a commit just before it in which the skill cannot be read ({untested}),"
    return f"{culprit} broke {case} ({evidence} on fresh runs)."


def _version(version: Version) -> str:
    return f"{version.commit[:10]} {wording.quote(version.label, 60)}" if version.commit else "the uncommitted changes"
