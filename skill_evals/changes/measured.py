"""A suite as a result, a pin or today's files describe it, in the one form that `suite_diff` compares."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from skill_evals.checks import Check
from skill_evals.records import CaseDependencies, Fingerprint, Manifest, Pin
from skill_evals.suites.model import Case, Query

QueryKey = tuple[str, bool]
"""A query's text, and whether it should trigger."""


def numbered(texts: Iterable[str]) -> list[str]:
    """The names of a case's assertions. They are known by their text, so a repeated text gets a number."""
    seen = Counter[str]()
    names = []
    for text in texts:
        seen[text] += 1
        names.append(text if seen[text] == 1 else f"{text} ({seen[text]})")
    return names


@dataclass(frozen=True)
class MeasuredCase:
    """What one case asks, as far as that is recorded. What is not recorded is None."""

    key: str
    label: str
    assertions: Mapping[str, Check | None]
    """Those that can be graded, by name."""
    dependencies: CaseDependencies | None = None
    input_hash: str | None = None
    prompt: str | None = None
    should_trigger: bool | None = None

    @classmethod
    def of(cls, case: Case, dependencies: CaseDependencies | None, input_hash: str | None) -> "MeasuredCase":
        checks = [check for check in case.checks if check.supported]
        assertions = dict(zip(numbered(check.text for check in checks), checks, strict=True))
        return cls(case.key, case.label, assertions, dependencies, input_hash, case.prompt, case.should_trigger)


@dataclass(frozen=True)
class MeasuredQuery:
    """What the runs of one query depend on."""

    dependencies: Fingerprint | None
    is_case: bool = False
    """It is the prompt of a case that has `should_trigger`."""


@dataclass(frozen=True)
class MeasuredSuite:
    """The cases and the queries on one side of a comparison."""

    cases: Sequence[MeasuredCase] = ()
    queries: Mapping[QueryKey, MeasuredQuery] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The names, by key, of the cases that the suite had and the command did not run."""
    has_modes: bool = True
    """Whether its file modes count. A pin's do not, since one that was made on Windows must hold on Linux."""

    @classmethod
    def of_manifest(cls, manifest: Manifest) -> "MeasuredSuite":
        """What an iteration set out to measure."""
        recorded = manifest.dependencies
        cases = [
            MeasuredCase.of(case, recorded.cases.get(case.key), manifest.case_hashes.get(case.key))
            for case in manifest.cases
        ]
        queries: dict[QueryKey, MeasuredQuery] = {}
        if manifest.triggers:
            queries = queries_of(cases, manifest.queries, recorded.queries)
        return cls(cases, queries, manifest.unselected.cases, recorded.has_modes)

    @classmethod
    def of_pin(cls, pin: Pin) -> "MeasuredSuite":
        """What a pin has scores for."""
        cases = []
        for key, case in pin.cases.items():
            assertions = dict.fromkeys(name for run in case.runs for name in run)
            cases.append(MeasuredCase(key, case.name or f"case {key}", assertions, case.dependencies, case.input_hash))
        queries = {
            (query.text, query.should_trigger): MeasuredQuery(query.dependencies, query.is_case)
            for query in pin.queries or ()
        }
        return cls(cases, queries, has_modes=False)


def queries_of(
    cases: Iterable[MeasuredCase], queries: Iterable[Query], dependencies: Mapping[str, Fingerprint]
) -> dict[QueryKey, MeasuredQuery]:
    """The trigger queries, whose `dependencies` are by number, and then the cases that have `should_trigger`."""
    measured = {}
    for query in queries:
        measured[query.text, query.should_trigger] = MeasuredQuery(dependencies.get(str(query.number)))
    for case in cases:
        if case.prompt is not None and case.should_trigger is not None:
            runs = case.dependencies.runs if case.dependencies else None
            measured[case.prompt, case.should_trigger] = MeasuredQuery(runs, is_case=True)
    return measured
