"""Which one step follows a result that is not green."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from skill_evals import wording
from skill_evals.analysis import gaps
from skill_evals.analysis.advice.next_step import StepKind
from skill_evals.analysis.advice.prices import UNKNOWN, OwnPrices, Quote
from skill_evals.analysis.benchmark import Benchmark
from skill_evals.analysis.gate.case_pairs import Counts
from skill_evals.analysis.gate.checks import ACCURACIES, NOTHING_PASSED
from skill_evals.analysis.sampling.forecast import Habits, likely_runs
from skill_evals.analysis.sampling.rounds import never_varied, rounds_to_settle
from skill_evals.analysis.sampling.wants import Place, first
from skill_evals.analysis.scores import by_case
from skill_evals.analysis.status.state import break_against_older
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Manifest, Results, RunRecord, StoredRun
from skill_evals.settings import DEFAULT_MAX_RUNS, Settings

GREEN = ("helps", "improved", "held")
_HARM = ("broken", "failing", "hurts")
Action = Literal["resume", "repeat", "run", "grade"]
"""Go on with the iteration, give its command again, measure the whole suite, or grade the stored runs."""
_FETCH_THE_PIN = "Fetch the pinned commit, so that its version can be run"
_REWORD = "Reword the description for the queries that went wrong"
_OF_THE_WHOLE_COMPARISON = ("unequal_arms", "mixed_models")
"""The findings on the set-up that belong to no single run."""
_PRICE_UNKNOWN = "price unknown; --dry-run gives it"
_LEVEL_AND_POWER = 2.8
"""Standard errors: 1.96 for the gate's level, and 0.84 to find the fall four times in five."""


@dataclass(frozen=True)
class Advice:
    """A next step, before it has a command line."""

    kind: StepKind
    message: str
    quote: Quote = Quote()
    action: Action | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    """Those in which its command differs from the one that made the result."""
    is_against_pinned_version: bool = False
    """Its command takes the pinned version as its baseline."""


def advise(benchmark: Benchmark, results: Results) -> Advice | None:
    """Choose the step. A green result has none."""
    state = benchmark.status.state
    if state in GREEN:
        return None
    if results.manifest.kind == "imported":
        message = "Another tool made these runs, so measure the skill with `skill-lift run` (price unknown)."
        return Advice("more_runs", message, UNKNOWN)
    adviser = _Adviser(benchmark, results)
    if state == "incomplete":
        return adviser.finish() if adviser.lacks_work else adviser.allow_the_checks()
    if state in _HARM:
        return adviser.about_set_up() or adviser.about_harm()
    if adviser.lacks_work:
        return adviser.finish()
    if state == "misfires":
        return adviser.mend(_REWORD)
    if of_set_up := adviser.about_set_up():
        return of_set_up
    if state == "suspect":
        return adviser.about_suspects()
    if state == "unneeded":
        return _no_more_runs("add harder cases, or retire the skill")
    return adviser.about_doubt()


def advise_today(benchmark: Benchmark, results: Results, *, is_stale: bool) -> Advice | None:
    """Choose the step for where a skill stands. The benchmark may join other iterations with these results."""
    state = benchmark.status.state
    manifest = results.manifest
    if state in GREEN or manifest.kind == "imported":
        return advise(benchmark, results)
    if is_stale and (manifest.unselected.cases or manifest.unselected.queries):
        # Its own command would leave the rest of the suite as stale as it is.
        message = f"Only part of its suite has run on the current skill, so run all of it ({_PRICE_UNKNOWN})."
        return Advice("more_runs", message, UNKNOWN, "run", _the_whole_suite(manifest))
    if is_stale:
        return _Adviser(benchmark, results).repeat("It has changed since, so run it again", "more_runs")
    if state not in (*_HARM, "incomplete", "misfires", "unneeded") and len(benchmark.cases) > len(manifest.cases):
        message = f"Its cases were last run separately, so run them together ({_PRICE_UNKNOWN})."
        return Advice("more_runs", message, UNKNOWN, "run", {**_the_whole_suite(manifest), "reuse": True})
    return advise(benchmark, results)


def _the_whole_suite(manifest: Manifest) -> dict[str, object]:
    """The options that undo whatever chose a part of the suite."""
    switches = [name for name in ("failed", "no_triggers") if manifest.option(name)]
    return {"case": None, **dict.fromkeys(switches, False)}


def _no_more_runs(instead: str, kind: StepKind = "extend_suite") -> Advice:
    return Advice(kind, f"More runs will not help; {instead}. That is free.")


def _settling(likely: Quote, most: Quote, options: Mapping[str, object], *, is_probable: bool = True) -> Advice:
    """More runs of the same command. Rounds end at the verdict, so they may take fewer than they are allowed."""
    runs = f"About {wording.count(likely.runs or 0, 'more run')} ({likely.price})"
    if most.runs != likely.runs:
        runs += f", and at most {most.runs:,} ({most.price})," if most.cost else f", and at most {most.runs:,},"
    outlook = "would probably settle it."
    if not is_probable:
        outlook = "might settle it, if the skill makes any difference. More cases are a surer way."
    return Advice("more_runs", f"{runs} {outlook}", likely, "repeat", options)


def _runs_to_show(counts: Counts) -> int:
    """The runs an arm that would probably show this fall. Each rate gets half a pass and half a failure, for doubt."""
    old, new = ((count.passed + 0.5) / (count.graded + 1) for count in (counts.old, counts.new))
    fall = max(old - new, 0.3)
    variance = old * (1 - old) + new * (1 - new)
    return math.ceil(_LEVEL_AND_POWER**2 * variance / fall**2 + 2 / fall)  # The last term allows for whole counts.


def _was_hindered(record: RunRecord) -> bool:
    return bool(record.denied_tools) or any(obstacle.kind != "question" for obstacle in record.obstacles)


def _was_left_waiting(record: RunRecord) -> bool:
    return any(obstacle.kind == "question" for obstacle in record.obstacles)


class _Adviser:
    """The steps that may follow one result, each with its price."""

    def __init__(self, benchmark: Benchmark, results: Results) -> None:
        self._benchmark = benchmark
        self._results = results
        self._manifest = results.manifest
        self._prices = OwnPrices(results)
        self._finished = {Place.of(run.record): run for run in results.runs if not run.record.failure}

    @property
    def lacks_work(self) -> bool:
        """Whether `--resume` has runs or grades to add."""
        benchmark = self._benchmark
        is_stopped = benchmark.sampling.ended == "stopped"
        return bool(benchmark.errors or benchmark.absent_runs or is_stopped or self._unjudged_pairs)

    def finish(self) -> Advice:
        """Make the runs and the grades that are missing."""
        benchmark = self._benchmark
        stop = benchmark.stop.kind if benchmark.stop else None
        if stop == "grading":
            quote = self._prices.of_grading(place.item for place in self._finished if isinstance(place.item, str))
            return Advice("finish", f"Finish the grading, which runs no agent ({quote.phrase()}).", quote, "grade")
        if stop is None and self._manifest.kind == "run" and self._has_an_ungraded_script:
            # `--resume` refuses a suite whose script was edited. The grades may then ask for more runs.
            quote = self._prices.of_grading(error.case for error in benchmark.errors if error.case)
            message = f"Fix what stopped the script check, then grade again, which runs no agent ({quote.phrase()})."
            return Advice("finish", message, quote, "grade")
        ungraded = {(error.run, error.case) for error in benchmark.errors if error.kind == gaps.UNGRADED}
        quote = self._likely(self._manifest, self._finished)
        quote += self._prices.of_grading(case for _, case in ungraded if case)
        quote += self._prices.of_grading([case.key for case in self._manifest.cases][:1] * self._unjudged_pairs)
        if stop == "usage_limit":
            lead = "Finish it once the limit has reset, or now with --wait added"
        elif stop == "error" or (benchmark.errors and stop is None):
            lead = "Fix the cause of the errors, then finish it"
        else:
            lead = "Finish it"
        return Advice("finish", f"{lead}: {quote.phrase('more run')}.", quote, "resume")

    def allow_the_checks(self) -> Advice:
        """Supply what a check of `--strict` lacked, when no run is missing."""
        unmade = {check.name for check in self._benchmark.gate.checks if check.outcome == "not_measured"}
        change = self._benchmark.regression
        if change and change.untestable:
            return self.mend(_FETCH_THE_PIN)
        if NOTHING_PASSED in unmade:
            return self.mend("Fix the skill or its cases until something passes; `audit` shows whether a case can")
        if self._confirm().quote.runs:  # It was run under a gate that asked less of it.
            return self._confirm("Make the runs that --strict needs")
        if change and change.lazy and change.lazy.suite == "too_few_runs":
            return self._test_the_suite()
        if "max_cost" in unmade:
            return self.mend("Give the model a price in skill-lift.toml")
        if unmade & set(ACCURACIES):
            return _no_more_runs("add trigger queries")
        return _no_more_runs("add assertions that the gate can check")

    def about_set_up(self) -> Advice | None:
        """Mend the set-up, if it may be why the result is what it is.

        Only a failed with-skill run can make a skill look worse than it is. A question that only the new version asks
        is the edit's doing.
        """
        kinds = {finding.kind for finding in self._benchmark.findings if finding.before_verdict}
        state = self._benchmark.status.state
        failed = [run.record for run in self._finished.values() if run.grading and run.grading.summary.failed]
        of_the_skill = [record for record in failed if record.arm == WITH_SKILL]
        is_in_the_way = bool(kinds - {"unanswered_questions"})
        if state in (*_HARM, "suspect") and kinds.isdisjoint(_OF_THE_WHOLE_COMPARISON):
            is_in_the_way = any(map(_was_hindered, of_the_skill))
        if is_in_the_way:
            return self.mend("Fix the set-up problems that the report lists")
        if state not in ("broken", "suspect") and any(map(_was_left_waiting, of_the_skill)):
            return self.mend('Give the cases a "user" who answers the agent, or tell the skill not to ask')
        return None

    def about_harm(self) -> Advice:
        """Mend what broke, failed or did harm."""
        benchmark = self._benchmark
        if self._manifest.kind == "trial":
            return _no_more_runs("leave this suggestion out", "decide")
        if benchmark.status.state == "hurts":
            return self.mend("Compare the two arms in the report, and cut what misleads the agent")
        if benchmark.status.state == "failing":
            return self._mend_failures()
        if not break_against_older(benchmark):
            return self.mend("Stay on the first model for now. Fix what fails on this one")
        pin = self._manifest.pin
        version = self._manifest.version
        if pin and version and pin.version.hash == version.hash:
            return self.mend("The skill is as it was pinned, so undo what changed in the model or the agent")
        return self.mend("Read the failed runs in the report, and undo or fix the edit")

    def about_suspects(self) -> Advice:
        """Compare the two versions on the doubted cases alone, with enough runs to show a fall of the size seen."""
        change = self._benchmark.regression
        assert change is not None
        if not change.doubted:
            return self._about_untested_suspects()
        if not change.fresh:
            return self.mend(_FETCH_THE_PIN)
        keys = [item.key for item in change.doubted]
        runs = min(_runs_to_show(counts) for item in change.doubted for counts in item.in_doubt)
        places = [Place(key, arm, number) for key in keys for arm in (WITH_SKILL, OLD_SKILL) for number in first(runs)]
        options = {"case": keys, "runs": runs, "max_runs": None, "reuse": None}
        if self._manifest.option("no_baseline"):
            options["no_baseline"] = False
        quote = self._prices.of_runs(places)
        return replace(_settling(quote, quote, options), is_against_pinned_version=change.against == "pin")

    def about_doubt(self) -> Advice:
        """Settle an unclear result, or say why runs cannot."""
        benchmark = self._benchmark
        if not benchmark.cases:
            return self._about_queries()
        if benchmark.pass_rate is None:
            return _no_more_runs("add assertions that count towards the lift")
        if benchmark.regression and benchmark.regression.has_open_suspects:
            return self._about_untested_suspects()
        if benchmark.pass_rate == 0:
            return self._mend_failures()
        if benchmark.verdict.lift is None:
            return self._measure_lift()
        return self._more_rounds()

    def mend(self, lead: str) -> Advice:
        """An edit, and then the same command."""
        return self.repeat(f"{lead}. Then run it again", "mend")

    def repeat(self, lead: str, kind: StepKind) -> Advice:
        """The same command after an edit. It is priced as if the edit had worked."""
        others = {place: run for place, run in self._finished.items() if place.arm != WITH_SKILL}
        habits = Habits([replace(self._results, runs=list(others.values()))])
        quote = self._prices.of_runs(likely_runs(self._manifest, habits, {}))
        return Advice(kind, f"{lead}: {quote.phrase()}.", quote, "repeat")

    @property
    def _has_an_ungraded_script(self) -> bool:
        scripts = {
            (case.key, check.text) for case in self._manifest.cases for check in case.checks if check.type == "script"
        }
        return any(
            (run.record.case, row.text) in scripts and not row.unsupported
            for run in self._finished.values()
            if run.grading
            for row in run.grading.ungraded
        )

    @property
    def _unjudged_pairs(self) -> int:
        pairwise = self._benchmark.judging.pairwise
        return pairwise.unjudged if pairwise else 0

    @property
    def _reusable(self) -> dict[Place, StoredRun]:
        return {place: run for place, run in self._finished.items() if run.record.purpose != "confirmation"}

    def _mend_failures(self) -> Advice:
        failures = self._benchmark.gate.failures
        if failures and all(check.name == "query" or "trigger" in check.name for check in failures):
            return self.mend(_REWORD)
        if failures and all(check.name.startswith("max_") for check in failures):
            return self.mend("Cut what makes a run so expensive or so slow, or raise the maximum")
        return self.mend("Read the failed runs in the report, and fix the skill or the assertions")

    def _about_queries(self) -> Advice:
        if any(row.correct is False for row in self._benchmark.triggers.queries):
            return self.mend(_REWORD)
        if self._manifest.unselected.cases:
            message = f"Only queries ran. The cases show whether it helps ({_PRICE_UNKNOWN})."
            return Advice("more_runs", message, UNKNOWN, "run", {"reuse": True})
        return _no_more_runs("add cases, to see whether the skill helps")

    def _about_untested_suspects(self) -> Advice:
        change = self._benchmark.regression
        assert change is not None
        if not change.confirmations:
            advice = self._confirm()
            return advice if advice.quote.runs else self.mend(_FETCH_THE_PIN)
        keys = [case.key for case in self._benchmark.cases if case.name in change.unchecked]
        quote = self._likely(self._narrowed(keys), {})
        message = f"Run only the cases that looked broken and were not retested: {quote.phrase()}."
        return Advice("more_runs", message, quote, "repeat", {"case": keys, "reuse": None})

    def _confirm(self, lead: str = "Test what looked broken on fresh runs") -> Advice:
        """Buy the fresh runs that `--no-confirm` declined, or that a pin gets only under `--strict`."""
        options: dict[str, object] = {}
        if self._manifest.no_confirm:
            options["no_confirm"] = False
        if self._manifest.pin or self._benchmark.gate.strict:
            options["strict"] = True
        manifest = self._manifest.model_copy(update=options)
        limits = manifest.thresholds
        has_threshold = (limits.min_trigger_accuracy, limits.min_no_trigger_accuracy) != (None, None)
        if manifest.query_plan == "spared" and has_threshold:
            manifest = manifest.model_copy(update={"query_plan": "screened"})
        quote = self._likely(manifest, self._finished)
        message = f"{lead}: {quote.phrase('more run')}."
        return Advice("more_runs", message, quote, "resume", options)

    def _test_the_suite(self) -> Advice:
        """The suite looks lower, on too few runs to test that."""
        if self._manifest.max_runs >= DEFAULT_MAX_RUNS:
            return _no_more_runs("pin an iteration with more runs" if self._manifest.pin else "add cases")
        return self._allow_the_usual_runs("Allow enough runs to test whether the pass rate dropped")

    def _allow_the_usual_runs(self, lead: str) -> Advice:
        options = {"max_runs": DEFAULT_MAX_RUNS}
        quote = self._likely(self._manifest.model_copy(update=options), self._reusable)
        message = f"{lead}: {quote.phrase('more run')}."
        return Advice("more_runs", message, quote, "repeat", {**options, "reuse": True})

    @property
    def _was_cut_short(self) -> bool:
        """Whether a low `--max-runs` left a difference on too few runs for any forecast."""
        verdict = self._benchmark.verdict
        has_low_limit = self._manifest.sampling == "rounds" and self._manifest.max_runs < DEFAULT_MAX_RUNS
        return has_low_limit and verdict.reason == "too_small" and bool(verdict.lift)

    def _measure_lift(self) -> Advice:
        manifest = self._manifest
        design = "fixed" if manifest.sampling == "fixed" else "rounds"
        paired = manifest.model_copy(update={"baseline_arm": WITHOUT_SKILL, "sampling": design})
        quote = self._likely(paired, self._reusable)
        options = {"reuse": True, **self._options_for_pairs()}
        if manifest.option("no_baseline"):
            options |= {"no_baseline": False}
        message = f"Run the cases without the skill too, to see whether it helps: {quote.phrase('more run')}."
        return Advice("more_runs", message, quote, "repeat", options)

    def _more_rounds(self) -> Advice:
        manifest = self._manifest
        cases = by_case(self._results)
        extension = rounds_to_settle(cases)
        if extension is None and self._was_cut_short:
            return self._allow_the_usual_runs("Allow the usual number of runs")
        if extension is None and never_varied(cases):
            return _no_more_runs("add cases")
        if extension is None:
            return Advice("extend_suite", "These runs neither show a lift nor rule one out; add cases. That is free.")
        numbers = first(extension.max_runs)[-extension.rounds :]
        keys = [case.case.key for case in cases if case.in_lift]
        places = [Place(key, arm, number) for key in keys for arm in manifest.arms for number in numbers]
        options = {"max_runs": extension.max_runs, "reuse": True, **self._options_for_pairs()}
        extended = manifest.model_copy(update={"max_runs": extension.max_runs})
        if manifest.sampling == "fixed":
            options["runs"] = "auto"
            extended = extended.model_copy(update={"runs": Settings().repeats, "sampling": "rounds"})
        likely = self._likely_places(extended, self._reusable)
        most = self._prices.of_runs({*places, *likely})
        return _settling(
            self._prices.of_runs(likely) if likely else most, most, options, is_probable=extension.is_probable
        )

    def _options_for_pairs(self) -> dict[str, object]:
        """Under `--strict`, a skill that has a pin gets no runs without the skill."""
        return {"strict": False} if self._manifest.strict and self._manifest.pin else {}

    def _narrowed(self, keys: Iterable[str]) -> Manifest:
        chosen = set(keys)
        cases = tuple(case for case in self._manifest.cases if case.key in chosen)
        return self._manifest.model_copy(update={"cases": cases, "queries": ()})

    def _likely(self, manifest: Manifest, kept: Mapping[Place, StoredRun]) -> Quote:
        return self._prices.of_runs(self._likely_places(manifest, kept))

    def _likely_places(self, manifest: Manifest, kept: Mapping[Place, StoredRun]) -> list[Place]:
        """What this design is likely to buy beyond the `kept` runs, if the skill goes on as it has."""
        places = likely_runs(manifest, Habits([self._results]), kept)
        return [place for place in places if place not in kept]
