"""The split, the choice of a winner and the verdict, on runs whose results are given."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.optimizer_simulation import HIDDEN_LOSS, NO_GAIN, REAL_GAIN, simulate
from skill_evals.errors import InputError
from skill_evals.studies.optimize.analysis import conflicts, paired_verdict
from skill_evals.studies.optimize.queries import MOST_GUARDS, divide, guarded, undivided
from skill_evals.studies.optimize.rules import objection
from skill_evals.studies.optimize.search import DescriptionSearch
from skill_evals.studies.searching.phrases import blanked, words
from skill_evals.studies.searching.rounds import SearchLimits
from skill_evals.suites.model import Query


def queries(wanted, unwanted=0, *extra, topic="request"):
    rows = [{"text": f"{topic} {n}", "should_trigger": n < wanted} for n in range(wanted + unwanted)]
    return [Query(number=number, **row) for number, row in enumerate([*rows, *extra], 1)]


def texts(some):
    return {query.text for query in some}


def seen(*rows):
    """A string per query and a character per run: 1 loads this skill, 0 none, and n a neighbour and then this one."""
    asked = {"1": ("tea",), "0": (), "n": ("coffee", "tea")}
    return {number: [asked[run] for run in row] for number, row in enumerate(rows, 1)}


@given(st.integers(2, 30), st.integers(2, 30), st.integers(10, 90), st.integers(), st.randoms(use_true_random=False))
def test_the_split_is_stratified_and_ignores_the_order_of_the_file(wanted, unwanted, percent, seed, random):
    every = queries(wanted, unwanted)
    split = divide(every, percent / 100, seed)

    assert sorted(query.number for query in split.own) == [query.number for query in every]
    for label, size in ((True, wanted), (False, unwanted)):
        held = sum(query.should_trigger == label for query in split.held_out)
        assert 0 < held < size and abs(held - size * percent / 100) < 1
    assert texts(divide(random.sample(every, len(every)), percent / 100, seed).held_out) == texts(split.held_out)


def test_the_seed_changes_the_split():
    assert texts(divide(queries(10, 10), 0.4, 0).held_out) != texts(divide(queries(10, 10), 0.4, 1).held_out)


def test_the_file_decides_the_split_and_a_copy_of_a_held_out_query_is_held_out():
    copy = {"text": "Request 0!", "should_trigger": True, "split": "held-out"}
    split = divide(queries(5, 5, copy), 0.4, 0)
    assert texts(query for query in split.held_out if query.should_trigger) == {"request 0"}
    assert len(split.own) == 10 and "Repeated queries count once: “Request 0!”." in split.notes


def test_a_near_copy_across_the_split_is_named():
    pair = [
        {"text": "please brew me one pot of green tea", "should_trigger": True, "split": "held-out"},
        {"text": "please brew me one pot of green tea now", "should_trigger": True},
    ]
    assert any("nearly repeat" in note for note in divide(queries(2, 2, *pair), 0.4, 0).notes)


@pytest.mark.parametrize(
    ("every", "message"),
    [
        (queries(10), "has 0 should-not-trigger queries"),
        (queries(1, 10), "has 1 should-trigger query"),
        (queries(3, 3, {"text": "REQUEST 0", "should_trigger": False}), "listed both"),
        ([query.model_copy(update={"split": "dev"}) for query in queries(3, 3)], "leaves no held-out query"),
    ],
)
def test_queries_that_cannot_judge_a_search_are_refused(every, message):
    with pytest.raises(InputError, match=message):
        divide(every, 0.4, 0)


def test_a_trial_without_negatives_says_what_it_cannot_see():
    assert "no should-not-trigger query" in undivided(queries(3)).notes[0]


def test_neighbours_lend_their_queries_evenly_and_never_a_held_out_one():
    split = divide(queries(5, 5), 0.4, 0)
    unwanted = [{"text": query.text, "should_trigger": True} for query in split.own if not query.should_trigger]
    theirs = {"text": "their own secret", "should_trigger": True, "split": "held-out"}
    neighbours = {"a": queries(100, topic="a"), "b": queries(3, 3, *unwanted, theirs, topic="b"), "c": []}

    found = guarded(split, "Tea.", neighbours)

    assert len(found.borrowed) == MOST_GUARDS
    assert len({query.number for query in (*found.own, *found.borrowed)}) == 10 + MOST_GUARDS
    shared = texts(query for query in split.dev if not query.should_trigger)
    assert texts(query for query in found.guards if query.expected_skill == "b") == {"b 0", "b 1", "b 2"} | shared
    assert any("nothing protects their requests: c" in note for note in found.notes)


@pytest.mark.parametrize(
    ("description", "problem"),
    [
        ("x" * 1024, None),
        ("x" * 1025, "1,025 characters"),
        ("Use <b>always</b>.", "markup"),
        ("For files of < 5 MB or > 1 GB.", None),
        ("Use to extract the tables from a PDF.", None),
        ("Use to extract the tables from a PDF, or to 'merge two files'.", "lists the queries"),
        ("Rotate a page, or merge two files.", None),
    ],
)
def test_rules_for_a_candidate(description, problem):
    shown = ["Please extract the tables from a PDF for me", "merge two files", "rotate a page"]
    found = objection(
        description, "Rotate a page.", queries(0, 0, *({"text": t, "should_trigger": True} for t in shown))
    )
    assert found is None if problem is None else problem in found


@pytest.mark.parametrize(
    ("after", "result"),
    [
        (("11111", "11111", "11111", "00000", "00000"), "better"),
        (("11111", "11111", "11111", "00000", "00001"), "better"),
        (("11111", "11111", "11111", "00000", "11111"), "mixed"),
        (("11111", "11111", "11111", "00011", "00011"), "mixed"),
        (("00000", "00000", "00011", "00000", "00000"), "inconclusive"),
        (("00000", "00000", "00000", "11111", "11111"), "worse"),
    ],
)
def test_a_gain_never_hides_a_loss(after, result):
    assert paired_verdict("tea", queries(3, 2), seen(*["00000"] * 5), seen(*after)).result == result


@pytest.mark.parametrize(
    ("before", "after", "taken"),
    [
        (["00000"], ["11111"], 1),
        (["00000"], ["10000"], 0),
        (["11111"], ["11111"], 0),
        (["00000"], ["1nnnn"], 0),
        (["00000"] * 6, ["11000"] * 6, 6),
    ],
)
def test_what_counts_as_taking_a_query(before, after, taken):
    assert len(conflicts("tea", queries(0, len(before)), seen(*before), seen(*after))) == taken


def search(right, *rounds):
    """`right` says, for each description, how many of the six should-trigger development queries it loads for."""
    split = divide(queries(10, 10), 0.4, 0)
    wanted = [query.number for query in split.dev if query.should_trigger]
    held_out_asked = []

    async def measure(descriptions, some, runs):
        held_out_asked.extend(descriptions if any(query.split == "held-out" for query in some) else ())
        return [
            {q.number: [("tea",) * (q.number in wanted[: right[text]])] * runs for q in some} for text in descriptions
        ]

    async def propose(briefing):
        assert not held_out_asked and not texts(briefing.queries) & texts(split.held_out)
        return rounds[briefing.round - 1]

    found = DescriptionSearch("tea", "the original", split, lambda note: None)
    asyncio.run(found.optimize(measure, propose, SearchLimits(len(rounds), 3, 3, 5)))
    return found.winner, held_out_asked


def test_ties_go_to_the_original_and_then_to_the_shorter():
    right = {"the original": 2, "a": 2, "a long one": 4, "short": 4, "a longer one": 4}
    assert search(right, ["a"]) == (None, [])
    assert search(right, ["a long one"], ["a longer one", "short", "a"]) == ("short", ["the original", "short"])


def test_200_searches_claim_little_that_is_false_and_find_what_is_true():
    assert simulate(NO_GAIN)["better"] <= 0.05
    found = simulate(REAL_GAIN)
    assert found["planted wins"] >= 0.9 and found["better"] >= 0.7
    assert simulate(HIDDEN_LOSS)["better"] <= 0.05


def test_queries_that_differ_by_a_sign_are_two():
    pair = [{"text": f"Review my {name} code", "should_trigger": name == "C++"} for name in ("C++", "C#")]
    assert len(divide(queries(3, 3, *pair), 0.4, 0).own) == 8


@pytest.mark.parametrize(
    ("text", "secret", "shown"),
    [
        ("例如帮我把这份合同翻译成英文等请求", "帮我把这份合同翻译成英文。", "例如…等请求"),
        ("Etwa: Die Straße ist *groß*, usw.", "die STRASSE ist groß", "Etwa: …*, usw."),
        ("Brew green teapots", "brew green tea", "Brew green teapots"),
    ],
)
def test_a_held_out_query_is_blanked_in_any_script(text, secret, shown):
    assert blanked(text, [words(secret)]) == shown


def test_pasted_chinese_queries_are_a_list_too():
    shown = queries(0, 0, *({"text": text, "should_trigger": True} for text in ("帮我翻译这份合同", "把邮件改成英文")))
    assert "lists the queries" in objection("用于帮我翻译这份合同或把邮件改成英文等请求", "翻译", shown)
    assert objection("用于翻译合同和邮件", "翻译", shown) is None
