"""Stored results, written in a few characters. A run is a string with one mark per assertion.

`1` passed, `0` failed and `?` went ungraded; `S` and `s` passed and failed an assertion about the skill's use.
A run `E` errored, and a run `-` has no grading. A query's run is the skills that it asked for, or `E`.
"""

from datetime import UTC, datetime

from skill_evals.analysis.gate.pin import make_pin
from skill_evals.checks import Sentence
from skill_evals.records import (
    Grade,
    Grading,
    Manifest,
    Provenance,
    Results,
    RunRecord,
    StoredRun,
    Tokens,
    Ungraded,
    Version,
)
from skill_evals.suites.model import Case, Query
from skill_evals_runner.job import Failure

AT = datetime(2026, 1, 2, tzinfo=UTC)
AGENT = Provenance(agent="claude", agent_version="2.1", model="model-a")
FAILURE = {"status": "error", "failure": Failure(kind="server", message="HTTP 500")}


def run(case, arm, number, marks, **fields):
    usual = {"status": "completed", "seconds": 2.0, "cost_usd": 0.01, "tokens": Tokens(input=100), "provenance": AGENT}
    record = RunRecord(case=case, arm=arm, number=number, **usual | (FAILURE if marks == "E" else {}) | fields)
    named = [(f"a{index}", mark) for index, mark in enumerate(marks, 1)]
    grades = [Grade(text=t, passed=m in "1S", evidence="seen", about_skill=m in "Ss") for t, m in named if m != "?"]
    grading = Grading.of(grades, [Ungraded(text=text, reason="no reply") for text, mark in named if mark == "?"])
    return StoredRun(f"eval-{case}/{arm}/run-{number}", record, None if marks in ("E", "-") else grading)


def query_run(query, number, asked):
    outcome = FAILURE if asked == "E" else {"status": "completed", "triggered": tuple(asked.split())}
    record = RunRecord(query=query, arm="with_skill", number=number, provenance=AGENT, **outcome)
    return StoredRun(f"triggers/query-{query}/run-{number}", record)


def results(*cases, baseline="without_skill", queries=(), record=None, **manifest):
    """A case is (with-skill runs, baseline runs[, its fields]), and a query is (should trigger, runs[, its fields])."""
    listed, asked, runs = [], [], []
    for number, (new, old, *fields) in enumerate(cases, 1):
        usual = {"name": f"case {number}", "prompt": f"prompt {number}", "assertions": (Sentence(text="a1"),)}
        listed.append(Case(id=number, key=str(number), **usual | dict(*fields)))
        for arm, marks in (("with_skill", new), (baseline, old)):
            runs += [run(str(number), arm, k, one, **record or {}) for k, one in enumerate(marks.split(), 1)]
    for number, (wanted, outcomes, *fields) in enumerate(queries, 1):
        asked.append(Query(number=number, should_trigger=wanted, **{"text": f"query {number}"} | dict(*fields)))
        runs += [query_run(number, k, one) for k, one in enumerate(outcomes, 1)]
    usual = {
        "skill": "tea",
        "runs": len(cases[0][0].split()) if cases else 3,
        "provenance": AGENT,
        "version": Version(hash="new"),
        "suite_hash": "suite",
        "confirmation": "sequential",
        "case_hashes": {case.key: case.prompt for case in listed},
    }
    whole = Manifest(created_at=AT, baseline_arm=baseline, cases=listed, queries=asked, **usual | manifest)
    return Results("iteration-1", whole, runs)


def confirm(found, case, new, old=""):
    for arm, marks in (("with_skill", new), ("old_skill", old)):
        numbered = enumerate(marks.split(), found.manifest.runs + 1)
        found.runs.extend(run(case, arm, number, one, purpose="confirmation") for number, one in numbered)
    return found


def against_old(*cases, **manifest):
    return results(*cases, baseline="old_skill", strict=True, **manifest)


def against_pin(*cases, **manifest):
    pin = make_pin(results(*[(old, "") for _, old, *_ in cases], baseline=None))
    return results(*[(new, "", *rest) for new, _, *rest in cases], baseline=None, strict=True, pin=pin, **manifest)
