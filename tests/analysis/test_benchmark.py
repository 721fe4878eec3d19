import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.analysis import Benchmark, analyse, compare, matrix
from skill_evals.analysis.gaps import passed_cases
from skill_evals.analysis.gate.pin import make_pin
from skill_evals.errors import InputError
from skill_evals.records import Call, FactScore, Grade, Grading, Preference, Tokens
from skill_evals.report import junit, markdown, terminal
from tests.support.project import ROOT
from tests.support.results import AT, results

HELPS = ("1 1 1", "0 0 0")


def findings(benchmark):
    return {finding.kind: finding.items or finding.message for finding in benchmark.findings}


def test_an_arm_is_the_mean_of_its_cases_whatever_their_assertions_and_runs():
    found = analyse(results(("1111 1111 1110", "0000 0000 0000"), ("0 1 E", "1 0 0"))).model_dump(mode="json")
    new, old = (11 / 12 + 1 / 2) / 2, 1 / 6
    assert list(found["run_summary"]) == ["with_skill", "without_skill", "delta"]
    assert found["run_summary"]["with_skill"]["pass_rate"]["mean"] == pytest.approx(new)
    assert found["verdict"]["lift"] == pytest.approx(new - old)
    assert found["run_summary"]["delta"]["pass_rate"] == "+0.54"
    assert [(e["run"], e["kind"]) for e in found["errors"]] == [("eval-2/with_skill/run-3", "server")]
    assert (len(found["runs"]), found["complete"]) == (11, False)


def test_negative_cases_loading_assertions_and_review_cases_are_outside_the_lift():
    found = analyse(
        results(
            ("1S 1S 1S", "1s 1s 1s"),
            (*HELPS, {"should_trigger": False}),
            ("- - -", "- - -", {"assertions": ()}),
        )
    )
    assert (found.verdict.lift, found.verdict.cases, found.complete) == (0, 1, True)
    assert [case.excluded for case in found.cases] == [None, "negative", "review"]
    assert [item.text for item in found.cases[0].assertions] == ["a1", "a2"]


def test_a_case_that_one_arm_lacks_is_in_neither_headline_rate():
    found = analyse(results(HELPS, ("0 0 0", "E E E")))
    assert (found.run_summary.with_skill.pass_rate.mean, found.verdict.lift, found.pass_rate) == (1, 1, 0.5)


@pytest.mark.parametrize(
    ("cases", "result", "reason"),
    [
        ([HELPS] * 2, "better", None),
        ([HELPS[::-1]] * 2, "worse", None),
        ([HELPS], "inconclusive", "too_small"),
        ([("1", "0")] * 5, "inconclusive", "too_small"),
        ([("1", "0")] * 6, "better", None),
        ([("1 0 1", "0 1 0")] * 2, "inconclusive", "within_noise"),
        ([HELPS] * 3 + [("1 1 E", "0 0 0")], "better", None),
        ([HELPS] * 2 + [("E E E", "0 0 0")] * 2, "better", None),
        ([HELPS] * 2 + [("E E E", "E E E")], "inconclusive", "missing_grades"),
        ([HELPS] * 2 + [("- - -", "1 1 1")], "inconclusive", "missing_grades"),
        ([HELPS] * 2 + [("", "")], "inconclusive", "missing_grades"),
        ([("1?? 1?? 1??", "011 011 011")] * 3, "inconclusive", "missing_grades"),
        ([("E E E", "E E E")], "inconclusive", "not_measured"),
    ],
)
def test_verdicts(cases, result, reason):
    verdict = analyse(results(*cases)).verdict
    assert (verdict.result, verdict.reason) == (result, reason)


def test_a_run_that_ran_out_of_time_counts_and_is_flagged():
    found = analyse(results(("0 0 0", "1 1 1"), record={"status": "timeout"}))
    assert (found.verdict.lift, found.complete) == (-1, True)
    assert "case 1: ran out of time with the skill (3 runs)" in findings(found)["cut_short"]


def test_nothing_is_absent_from_an_imported_workspace():
    case = ("1 1", "0", {"assertions": ()})
    assert analyse(results(case, runs=3)).absent_runs == 3
    imported = analyse(results(case, runs=3, kind="imported", record={"tokens": None, "cost_usd": None}))
    assert (imported.complete, imported.verdict.lift, imported.run_summary.delta.tokens) == (True, 1, None)


def test_what_the_suite_can_see():
    assert analyse(results(HELPS)).sensitivity.runs_to_conclude == 4
    seen = analyse(results(*[("11 10 00", "11 10 00")] * 4)).sensitivity
    assert seen.noise == 0.5
    assert seen.detectable == pytest.approx((2.120 + 0.865) * 0.5 * (2 / 12) ** 0.5, abs=0.001)
    assert (seen.needs[0].change, seen.needs[0].runs, seen.needs[0].cases) == (0.2, 28, 38)
    single = analyse(results(*[("11", "10")] * 9, ("10", "11"), *[("11", "11")] * 10)).verdict
    assert (single.mcnemar.gained, single.mcnemar.lost, single.mcnemar.p_value) == (9, 1, 22 / 1024)
    assert single.bootstrap_interval[0] < single.lift < single.bootstrap_interval[1]


def test_tags_splits_and_groups():
    dev = (*HELPS, {"tags": ("x",), "group": "g"})
    found = analyse(results(dev, dev, ("0 0 1", "0 0 1", {"split": "held-out", "group": "g"})))
    assert {item.name: item.lift for item in found.slices} == {"dev": 1, "held-out": 0, "x": 1}
    assert found.groups[0].spread == pytest.approx(2 / 3)
    assert "not yet shown on held-out" in findings(found)["held_out"]
    assert "held_out" not in findings(analyse(results(*[(*HELPS, {"split": "held-out"})] * 2)))


@pytest.mark.parametrize(
    ("record", "faults"),
    [
        ({"tool_errors": 1}, {"not_loaded": 2}),
        ({"loaded": ("tea",), "tool_errors": 1}, {"tool_failed": 2}),
        ({"loaded": ("tea",)}, {"wrong_output": 2}),
        ({"loaded": ("tea",), "forced": True}, {}),
    ],
)
def test_whose_fault(record, faults):
    assert analyse(results(("0 0 1", "0 0 0"), activation="auto", record=record)).cases[0].faults == faults


def test_findings_about_assertions():
    found = findings(analyse(results(("1010 1000 1010", "1011 1011 1011"))))
    assert found["passes_in_both"] == ("case 1: “a1”",)
    assert found["fails_in_both"] == ("case 1: “a2”",)
    assert found["flaky"] == ("case 1: “a3” passed 2 of 3 runs",)
    assert found["worse"] == ("case 1: 75% to 42%",)


@pytest.mark.parametrize(
    ("runs", "planned", "triggered", "correct", "complete"),
    [
        (["tea", "other tea"], 3, True, True, True),
        (["tea", "", ""], 3, False, False, True),
        (["tea", "E", "E"], 3, True, True, False),
        (["tea", ""], 2, None, False, True),
        (["tea", "", "E"], 3, None, None, False),
        (["E", "E", "E"], 3, None, None, False),
        (["tea"], 3, True, True, False),
        ([], 3, None, None, False),
    ],
)
def test_a_query_is_the_majority_of_its_usable_runs(runs, planned, triggered, correct, complete):
    found = analyse(results(queries=[(True, runs)], runs=planned, kind="triggers", baseline=None))
    assert (found.triggers.queries[0].triggered, found.complete) == (triggered, complete)
    assert (found.triggers.trigger_accuracy, found.triggers.no_trigger_accuracy) == (correct, None)


def test_a_case_with_should_trigger_is_a_query_too():
    case = (*HELPS, {"should_trigger": True})
    assert analyse(results(case, record={"triggered": ("tea",)})).triggers.queries[0].fired == 3
    assert analyse(results(case, triggers=False)).triggers.queries == ()
    unproven = ("1 E 1", "0 0 0"), ("1 1 0", "0 0 0"), ("1 1 ?", "0 0 0"), ("1 1", "0 0 0"), ("1 1 1", "0 E 0")
    assert passed_cases(results(case, HELPS, *unproven)) == {"2"}


def test_routing_counts_a_query_for_the_first_skill_asked_for():
    tea = results(
        queries=[
            (True, ["tea"] * 2),
            (True, ["coffee tea"] * 2),
            (True, [""] * 2),
            (False, ["coffee"] * 2, {"text": "espresso"}),
            (False, ["coffee"] * 2, {"text": "not tea"}),
            (False, ["tea"] * 2, {"text": "latte", "expected_skill": "coffee"}),
        ]
    )
    coffee = results(queries=[(True, ["coffee"] * 2, {"text": "espresso"})], skill="coffee")
    found = analyse(tea, together=[coffee]).routing
    assert found == analyse(coffee, together=[tea, coffee]).routing
    assert [(r.skill, r.wanted, r.went_to, r.nobody) for r in found.routes] == [
        ("coffee", True, {"coffee": 1, "tea": 1}, 0),
        ("tea", True, {"coffee": 1, "tea": 1}, 1),
        ("tea", False, {"coffee": 1}, 0),
    ]
    assert [(s.precision.rate, s.recall.rate) for s in found.skills] == [(0.5, 0.5), (0.5, 1 / 3)]
    assert [(c.taken_by, c.queries) for c in found.collisions] == [("tea", ("latte",)), ("coffee", ("query 2",))]
    assert analyse(tea).routing is None


def test_a_partial_sum_is_not_the_total():
    priced = Call(at=AT, command="run", role="agent", skill="tea", cost_usd=0.25, tokens=Tokens(input=5))
    calls = [priced, priced, Call(at=AT, command="run", role="judge", skill="tea")]
    found = analyse(replace(results(HELPS), calls=calls))
    assert [(item.cost_usd, item.tokens) for item in (*found.spend_by_role, found.spend)] == [
        (0.5, 10),
        (None, None),
        (None, None),
    ]
    assert "Cost: at least $0.50 (agent $0.50, judge unknown)." in terminal.summary(found)


def judged(new, old):
    found = results(("1", "1"))
    grades = ([Grade(text="report", passed=True, evidence="", **fields)] for fields in (new, old))
    return replace(
        found, runs=[replace(run, grading=Grading.of(g, [])) for run, g in zip(found.runs, grades, strict=True)]
    )


def test_sections_facts_votes_and_remarks():
    facts = FactScore(recall=0.5, precision=1, missing=("the date",))
    new = {"score": 80, "sections": {"tone": 90}, "facts": facts, "votes": (True, True, False), "remark": "trivial"}
    old = {"score": 60, "sections": {"tone": 55}, "votes": (True,) * 3}
    found = analyse(judged(new, old))
    assert [(row.section, row.change) for row in found.judging.sections] == [(None, 20), ("tone", 35)]
    assert (found.judging.votes.split, found.judging.votes.grades) == (1, 2)
    assert findings(found)["remarks"] == ("case 1: “report”: trivial",)
    assert "| With skill | 50% | 100% | the date |" in markdown.render(found)
    assert [row.score.change for row in compare(judged(new, old), judged(old, old)).sections] == [-20, -35]


def test_only_a_preference_that_survives_the_swap_counts():
    choices = [("first", "second"), ("second", "first"), ("first", "first"), ("first", "tie"), ("first", None)]
    preferences = [
        Preference(case="1", number=number, skill_first=first, skill_second=second, skill_length=9, baseline_length=5)
        for number, (first, second) in enumerate(choices)
    ]
    found = analyse(replace(results(HELPS), preferences=preferences))
    pairs = found.judging.pairwise
    assert (pairs.wins, pairs.ties, pairs.losses, pairs.unjudged, found.complete) == (1, 2, 1, 1, False)
    assert (pairs.first_position.rate, pairs.longer_won.rate) == (5 / 7, 0.5)
    assert "1 win, 2 ties and 1 loss" in markdown.render(found)


def test_compare_leaves_out_what_is_not_the_same_test():
    a = results(("11 11 11", ""), ("1 1 1", ""), ("1 1 1", ""), baseline=None, queries=[(True, ["tea"] * 2)])
    b = results(
        ("100 100 100", ""),
        ("0 0 0", "", {"prompt": "reworded"}),
        baseline=None,
        queries=[(True, [""] * 2)],
        suite_hash="edited",
        judge_model="judge-b",
    )
    found = compare(a, b)
    assert (found.verdict.lift, found.pass_rate.change, found.trigger_accuracy.change) == (-0.5, -0.5, -1)
    assert [case.left_out for case in found.cases] == [None, "changed", "only_in_a"]
    assert ([item.assertion for item in found.broken], found.queries[0].fixed) == (["a2"], False)
    assert found.warnings == (
        "the judge differs: none recorded, then judge-b",
        "the suite differs, so only what the two have in common is compared",
    )


def test_the_matrix_needs_evidence_for_no_longer_needed():
    suites = [[HELPS] * 2, [HELPS[::-1]] * 2, [("1 1 1", "1 1 1")] * 2, [("0 0 0", "0 0 0")] * 2, [("1", "1")]]
    found = matrix([analyse(results(*cases)) for cases in suites])
    assert [row.effect for row in found.rows] == ["helps", "hurts", "no longer needed", "unclear", "unclear"]


def test_a_pin_holds_the_scores_and_refuses_holes():
    pin = make_pin(results(("1S 0S", "E E"), ("1 1", "", {"should_trigger": False})))
    assert {key: case.runs for key, case in pin.cases.items()} == {
        "1": ({"a1": True, "a2": True}, {"a1": False, "a2": True}),
        "2": ({"a1": True}, {"a1": True}),
    }
    assert (pin.pass_rate, pin.cost_usd, pin.seconds) == (0.5, 0.01, 2)
    for unfit in (results(("1 E", "")), results(("1? 11", "")), results(("1", ""), runs=2), results()):
        with pytest.raises(InputError, match="iteration-1 cannot be pinned"):
            make_pin(unfit)


runs = st.lists(st.sampled_from(["E", "-", "11", "10", "00", "1?", "??", "1S", "s"]), max_size=4).map(" ".join)
cases = st.tuples(runs, runs, st.fixed_dictionaries({"should_trigger": st.sampled_from([None, None, True, False])}))


@given(st.lists(cases, max_size=4), st.sampled_from(["without_skill", "old_skill"]))
def test_any_results_give_a_consistent_benchmark_and_reports(cases, baseline):
    stored = results(*cases, baseline=baseline, runs=3, strict=True)
    found = analyse(stored)
    assert Benchmark.model_validate_json(found.model_dump_json()) == found
    assert analyse(replace(stored, runs=stored.runs[::-1])).verdict == found.verdict
    if found.verdict.lift is not None:
        summary = found.run_summary
        assert found.verdict.lift == pytest.approx(
            summary.with_skill.pass_rate.mean - summary.baseline.pass_rate.mean, abs=1e-9
        )
    itself = compare(stored, stored)
    assert itself.verdict.lift in (None, 0)
    texts = markdown.render(found), terminal.summary(found), junit.render([found]), markdown.render_comparison(itself)
    assert not any("None" in text for text in texts)


def test_triggers_alone_import_no_slow_library():
    script = (
        "import sys; from tests.support.results import results; from skill_evals.analysis import analyse;"
        "analyse(results(queries=[(True, ['tea'] * 2)])); sys.exit(bool({'numpy', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
