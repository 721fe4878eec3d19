"""audit.json: what is wrong with each case, and what holds each rule in place."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from skill_evals.analysis import scores
from skill_evals.analysis.cases import Count
from skill_evals.analysis.controls import control_result
from skill_evals.changes.measured import MeasuredCase
from skill_evals.records import Provenance, RuleLink, RuleMap, StoredRun, Versioned
from skill_evals.studies.audit.search import RuleSearch
from skill_evals.suites.model import Case
from skill_evals.suites.rules import SkillRule
from skill_evals_runner.data import Data

CaseProblem = Literal["passes_on_nothing", "passes_on_echo", "solution_fails", "never_passed"]
RuleState = Literal[
    "guarded", "backed_up", "unprompted", "failing", "unguarded", "unsettled", "tested", "untested", "unknown"
]
AssertionFinding = Literal["passes_in_both", "never_passed", "unsteady"]
CaseId = int | str
_NO_RUNS = Count(passed=0, graded=0)


class StoredGrades(Data):
    """How often one assertion passed in the skill's stored runs."""

    case: str
    assertion: str
    with_skill: Count
    """With any version of it."""
    without_skill: Count


class StoredEvidence(Versioned):
    """evidence.json: the stored runs, as they were when the audit began."""

    assertions: tuple[StoredGrades, ...] = ()


class AuditedAssertion(Data):
    """One assertion, with what stored runs and the solution made of it."""

    text: str
    with_skill: Count
    without_skill: Count
    findings: tuple[AssertionFinding, ...] = ()
    """It is `unsteady` if it fell under `--mutate`, and could not be traced to a rule."""


class SolutionFailure(Data):
    """One way in which a solution failed."""

    assertion: str
    evidence: str


class AuditedCase(Data):
    """One case, and what is wrong with it."""

    id: CaseId
    key: str
    name: str
    prompt: str
    problems: tuple[CaseProblem, ...]
    has_solution: bool
    solution_passes: bool = False
    """False too if no assertion of the case can be checked on a solution."""
    solution_failures: tuple[SolutionFailure, ...] = ()
    assertions: tuple[AuditedAssertion, ...] = ()
    gaps: tuple[str, ...] = ()
    """What could not be tried, and why."""


class GuardEvidence(Data):
    """The case that was seen to break without a rule."""

    case: CaseId
    assertion: str
    with_it: Count
    without_it: Count


class AuditedRule(Data):
    """One of the skill's instructions."""

    file: str
    line: int
    text: str
    tested_by: tuple[CaseId, ...] | None
    """The cases that a model thinks would fail without it. Null with no model."""
    guarded: bool | None
    """Whether a case was seen to break without it. Null if that was not tried to the end."""
    state: RuleState
    guard: GuardEvidence | None = None


class Audit(Versioned):
    """audit.json."""

    remedy = "Give its folder to `skill-lift report`, which writes it again."
    skill: str
    path: str
    complete: bool
    stopped: str | None = None
    mutated: bool
    cases: tuple[AuditedCase, ...]
    cases_left_out: int = 0
    """As by `--case`. Any of them may test a rule, so no rule is then called untested or unguarded."""
    rules: tuple[AuditedRule, ...]
    map_model: str | None = None
    """Whose opinion `tested_by` is."""
    map_problem: str | None = None
    """Why there is no map."""
    runs: int = 0
    """Of the agent, under `--mutate`."""
    provenance: Provenance | None = None
    """Of those runs."""
    skill_hash: str | None = None
    suite_hash: str | None = None

    @property
    def fails_strictly(self) -> bool:
        """A case that never passed may only be hard, so it does not count."""
        return any(problem != "never_passed" for case in self.cases for problem in case.problems)

    def rules_in(self, *states: RuleState) -> list[AuditedRule]:
        return [rule for rule in self.rules if rule.state in states]


def audited_case(
    case: Case,
    controls: Mapping[str, StoredRun],
    evidence: StoredEvidence,
    own_runs: Sequence[StoredRun],
    searched: RuleSearch | None,
    *,
    has_solution: bool,
) -> AuditedCase:
    """Put together a case's controls, its stored runs, and the `own_runs` that this audit made of it."""
    result = control_result(case, controls, has_solution=has_solution)
    stored = {row.assertion: row for row in evidence.assertions if row.case == case.key}
    passed_now = {name for run in own_runs for name, passed in scores.all_marks(run).items() if passed}
    assertions = []
    for name, check in MeasuredCase.of(case, None, None).assertions.items():
        row = stored.get(name) or StoredGrades(
            case=case.key, assertion=name, with_skill=_NO_RUNS, without_skill=_NO_RUNS
        )
        is_in_lift = case.scored and not (check and check.about_skill)
        findings: list[AssertionFinding] = []
        if is_in_lift and all(count.graded and count.all_passed for count in (row.with_skill, row.without_skill)):
            findings.append("passes_in_both")
        has_failed = bool(row.with_skill.graded) or (searched is not None and (case.key, name) in searched.failing)
        if has_failed and not (row.with_skill.passed or row.without_skill.passed or name in passed_now):
            findings.append("never_passed")
        if searched and (case.key, name) in searched.unsteady:
            findings.append("unsteady")
        counts = {"with_skill": row.with_skill, "without_skill": row.without_skill}
        assertions.append(AuditedAssertion(text=name, findings=tuple(findings), **counts))

    problems: list[CaseProblem] = [*result.problems]
    if not has_solution and any("never_passed" in assertion.findings for assertion in assertions):
        problems.append("never_passed")
    gaps = list(result.gaps)
    gaps += [f"The run {run.id} errored. {run.record.failure.message}" for run in own_runs if run.record.failure]
    failures = result.problems.get("solution_fails", {})
    return AuditedCase(
        id=case.id,
        key=case.key,
        name=case.label,
        prompt=case.prompt,
        problems=tuple(problems),
        has_solution=has_solution,
        solution_passes=result.solution_passes,
        solution_failures=tuple(SolutionFailure(assertion=name, evidence=why) for name, why in failures.items()),
        assertions=tuple(assertions),
        gaps=tuple(gaps),
    )


@dataclass(frozen=True)
class RuleEvidence:
    """What the map and the search say about a skill's rules."""

    cases: Sequence[Case]
    rule_map: RuleMap
    searched: RuleSearch | None
    """None without `--mutate`."""
    is_of_every_case: bool

    def audited(self, number: int, rule: SkillRule) -> AuditedRule:
        ids = {case.key: case.id for case in self.cases}
        links = self.rule_map.links_of(number)
        if not (links or self.is_of_every_case):
            links = None
        tested_by = None
        if links is not None:
            tested_by = tuple(id for key, id in ids.items() if any(link.case == key for link in links))
        state = self._state(number, links)
        guarded = None
        guard = None
        if self.searched and state not in ("unsettled", "unknown"):
            guarded = state == "guarded"
            if found := self.searched.guards.get(number):
                guard = GuardEvidence(
                    case=ids[found.case], assertion=found.assertion, with_it=found.with_it, without_it=found.without_it
                )
        return AuditedRule(
            file=rule.file,
            line=rule.line,
            text=rule.text,
            tested_by=tested_by,
            guarded=guarded,
            state=state,
            guard=guard,
        )

    def _state(self, number: int, links: Sequence[RuleLink] | None) -> RuleState:
        searched = self.searched
        if searched is None:
            if links is None:
                return "unknown"
            return "tested" if links else "untested"
        if number in searched.guards:
            return "guarded"
        if not self.is_of_every_case:
            return "unknown"
        if number in searched.backed_up or _among(links or (), searched.backed_up.values()):
            return "backed_up"
        is_tried = all(case.key in searched.cleared_cases for case in self.cases if case.scored)
        if not is_tried or number in searched.unconfirmed or _among(links or (), searched.unsteady):
            return "unsettled"
        if links is None:
            return "unguarded"
        if not links:
            return "untested"
        return "failing" if len(_among(links, searched.failing)) == len(links) else "unprompted"


def _among(links: Sequence[RuleLink], assertions: Collection[tuple[str, str]]) -> list[RuleLink]:
    return [link for link in links if (link.case, link.assertion) in assertions]
