"""A bisection, for a terminal."""

from tabulate import tabulate

from skill_evals import wording
from skill_evals.records import Version
from skill_evals.studies.bisect.analysis import Bisection


def summary(result: Bisection) -> str:
    case = wording.quote(result.case or "")
    untested = wording.some([commit[:10] for commit in result.untested])
    or_earlier = untested and f", or a commit just before it in which the skill cannot be read ({untested}),"
    if result.stopped:
        headline = "The search is unfinished, so it names no commit."
    elif not result.first_bad or not result.last_good:
        doubt = f" {case} looked worse, but fresh runs did not confirm that." if result.case else ""
        headline = f"No case is shown to be worse in the bad version than in the good one.{doubt}"
    elif result.result == "found":
        headline = (
            f"{_version(result.first_bad)}{or_earlier} broke {case} ({wording.p_value(result.p_value)} on fresh runs)."
        )
    else:
        headline = (
            f"The search for what broke {case} ended on {_version(result.first_bad)}, but fresh runs could not tell it "
            f"from the version before ({wording.p_value(result.p_value)}). The fall may be gradual; try more --runs."
        )
    blocks = [f"{result.skill}: {headline}"]
    if result.steps:
        blocks.append("\n".join(["Assertions that fell:", *(f"- {wording.clip(text)}" for text in result.assertions)]))
        rows = [(_version(step.version), str(step.runs), wording.percent(step.pass_rate)) for step in result.steps]
        blocks.append(
            tabulate(rows, (f"Tested, of {result.versions} versions", "Runs", "Passed"), disable_numparse=True)
        )
    return "\n\n".join([*blocks, *filter(None, [result.diff])])


def _version(version: Version) -> str:
    return f"{version.commit[:10]} {wording.quote(version.label, 60)}" if version.commit else "the uncommitted changes"
