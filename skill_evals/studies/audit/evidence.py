"""What a skill's stored runs say about today's assertions."""

from collections import defaultdict
from contextlib import suppress

from skill_evals.analysis import scores
from skill_evals.analysis.cases import Count
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.errors import InputError
from skill_evals.planning.plan import Plan
from skill_evals.records import WITHOUT_SKILL
from skill_evals.studies.audit.analysis import StoredEvidence, StoredGrades


def stored_evidence(plan: Plan) -> StoredEvidence:
    """Count the grades of every iteration in which a case and its assertion were as they are today."""
    today = MeasuredSuite.of_manifest(plan.manifest)
    with_skill = defaultdict[tuple[str, str], list[bool]](list)
    without_skill = defaultdict[tuple[str, str], list[bool]](list)
    for iteration, manifest in plan.folder.readable_iterations():
        continued = diff_suites(MeasuredSuite.of_manifest(manifest), today).by_earlier_key
        runs = []
        with suppress(InputError):  # A damaged iteration is no evidence.
            runs = [run for run in iteration.runs() if not scores.errored(run)]
        for run in runs:
            case = continued.get(run.record.case or "")
            if case is None:
                continue
            marks = scores.all_marks(run)
            grades = without_skill if run.record.arm == WITHOUT_SKILL else with_skill
            for name, earlier_name in case.comparable.items():
                if earlier_name in marks:
                    grades[case.after.key, name].append(marks[earlier_name])

    rows = []
    for key, name in dict.fromkeys([*with_skill, *without_skill]):
        counts = {"with_skill": Count.of(with_skill[key, name]), "without_skill": Count.of(without_skill[key, name])}
        rows.append(StoredGrades(case=key, assertion=name, **counts))
    return StoredEvidence(assertions=tuple(rows))
