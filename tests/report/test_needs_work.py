"""A report leads with what needs work, in plain words."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from skill_evals import wording
from skill_evals.analysis import analyse
from skill_evals.analysis.titles import assertion_title
from skill_evals.analysis.verdict import Verdict
from skill_evals.report import markdown, sentences, terminal
from skill_evals.report.html import charts
from tests.support.results import results

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MIXED = results(*[("110 110", "100 100")] * 13, ("111 101", "100 100"), ("011 011", "111 111", {"name": "worst"}))


def test_failures_come_first_worst_first_and_each_is_said_once():
    text = markdown.render(analyse(MIXED))

    first_section = text.split("\n## ")[1]
    assert first_section.splitlines()[:7] == [
        "Needs work",
        "",
        "| Assertion | In | How | Passed (with skill) | Passed (without skill) | Evidence from a failed run |",
        "|---|---|---|---|---|---|",
        "| a1 | worst | worse | 0 of 2 | 2 of 2 | seen |",
        "| a2 | case 14 | flaky | 1 of 2 | 0 of 2 | seen |",
        "| a3 | case 1, case 2, case 3, case 4 and 9 more | fails in both arms | 0 of 26 | 0 of 26 | seen |",
    ]
    folded = text.partition("<summary>Assertions that always pass</summary>")[2]
    assert "- case 1, case 2, case 3, case 4 and 10 more: “a1”\n" in folded
    said = terminal.summary(analyse(MIXED)).splitlines()
    assert said[1:3] == [
        "  Needs work:",
        "  - “a1” failed 2 of 2 runs, in worst",
    ]


def test_a_lower_pass_rate_that_held_is_not_said_to_be_no_fall():
    status = analyse(results(("11 11 10", "11 11 11"), ("11 11 11", "11 11 11"), baseline="old_skill")).status

    assert status.state == "held"
    assert status.reason == "The pass rate is 92%, down from 100% on the old version, but that could be chance."


def test_the_chart_opens_with_the_worst_case_and_each_row_is_a_link():
    chart = charts.lift_by_case(analyse(MIXED), {"1", "15"})
    assert re.findall(r'<a href="([^"]+)"><rect y="(\d+)"', chart.svg) == [("#case/15", "0"), ("#case/1", "54")]


@pytest.mark.parametrize(
    "stored",
    [
        results(("1", "0", {"tags": ("x",)}), ("0", "1", {"tags": ("x",)})),
        results(("1 0 E", "0 0 E"), ("1 1 1", "0 1 1"), record={"denied_tools": ("Bash",)}),
        results(("1 1", "0 0"), baseline="old_skill", record={"status": "timeout"}),
    ],
)
def test_a_statisticians_terms_and_the_arms_stored_names_stay_in_the_json(stored):
    found = analyse(stored)
    for text in (markdown.render(found), terminal.summary(found)):
        without_folders = re.sub(r"eval-\d/\w+/", "", text)
        assert re.findall(r"pass[@^]|McNemar|-100 to \+100|\w+_skill", without_folders) == []
    assert found.cases[0].with_skill.pass_at_k


@pytest.mark.parametrize(
    ("result", "interval", "said"),
    [
        ("better", (0.2, 0.8), "On further prompts like them, expect a lift of +20 to +80 points (95% interval)."),
        (
            "inconclusive",
            (-0.2, 0.8),
            "like them, expect a lift of -20 to +80 points (95% interval).",
        ),
        (
            "better",
            (-0.2, 0.9),
            "On these 3 cases, the lift is more than chance. It may not hold",
        ),
        ("worse", (-0.9, 0.1), "It may not hold on other prompts like them: expect"),
        ("inconclusive", (0.1, 0.4), "That range only shows that the cases agree with each other. Their runs could"),
        ("better", (-1, 1), "They are too few to say what to expect on other prompts."),
    ],
)
def test_a_verdict_and_an_interval_that_seem_to_clash_are_explained(result, interval, said):
    assert said in sentences.outlook(Verdict(result=result, lift=0.3, interval=interval, cases=3))


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("It names a tea", "It names a tea"),
        (r"The answer matches /(?i)\boolong\b|green tea/", 'The answer matches "oolong" or "green tea"'),
        (r"a/b.md does not match /1\.5/, in any case", 'a/b.md does not match "1.5", in any case'),
        (r"The answer matches /steep\s+(for|about) \d+/", 'The answer matches a pattern with "steep", "for", "about"'),
        (r"The answer matches /^[A-Z]{2}\d+$/ (turn 2)", "The answer matches a pattern (turn 2)"),
        ("Bash is called with input matching /git push/", 'Bash is called with input matching "git push"'),
        ("`python evals/c.py` passes", 'The command "python evals/c.py" passes'),
    ],
)
def test_a_title_is_never_a_raw_pattern(name, title):
    assert assertion_title(name) == title


@pytest.mark.parametrize(
    ("sentence", "written"),
    [
        ("`skill-lift doctor` shows why (see `a_b`).", "`skill-lift doctor` shows why (see `a_b`)."),
        ("“Uses `rm` and *” failed; run `audit`", r"“Uses \`rm\` and \*” failed; run `audit`"),
    ],
)
def test_our_code_is_code_and_what_we_quote_is_text(sentence, written):
    assert markdown.prose(sentence) == written


@given(st.lists(st.sampled_from([*"\\`*_[]<>|“”.:a @", " `a` ", "<b>", "@me", "https://a.b"]), max_size=9).map("".join))
def test_no_sentence_makes_any_markup_but_code(text):
    [inline] = [token for token in PARSER.parse(f"| x {markdown.prose(text)} |\n|---|") if token.type == "inline"]
    assert {child.type for child in inline.children} <= {"text", "code_inline"}
    shown = "".join(child.content for child in inline.children)
    assert shown.replace("`", "").strip() == f"x {wording.clip(text)}".replace("`", "").strip()
