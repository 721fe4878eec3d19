from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from skill_evals import wording
from skill_evals.analysis import Benchmark, analyse
from skill_evals.records import Calibration
from skill_evals.report import junit, markdown, sentences, terminal
from skill_evals.settings import Thresholds
from tests.support.results import confirm, results

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HELPS = ("1 1 1", "0 0 0")
AWKWARD = "a|b\n<img src=x> [link](https://example.com) @someone `code` </details> \x1b[2J \x00 ]]>"
PIECES = [*"\\`*_[]()<>|~$&#!-+=.:1a @\n", "&amp;", "@me", "https://a.b/c", "www.", "<b>", "1. ", "---", ":tada:"]


@pytest.mark.parametrize(
    ("stored", "headline"),
    [
        (
            results(HELPS, HELPS),
            "Helps: the pass rate is 100% with the skill and 0% without, on 2 cases (+100 points, p = 0.005).",
        ),
        (
            results(HELPS[::-1], HELPS[::-1], baseline="old_skill"),
            "Broken: the pass rate fell from 100% (old version) to 0%.",
        ),
        (
            confirm(results(HELPS[::-1], baseline="old_skill"), "1", "0 " * 10, "1 " * 10),
            "Broken: fresh runs confirm a break in “case 1”, against the old version.",
        ),
        (
            results(("1 1 0", ""), baseline=None),
            "Unclear: the pass rate with the skill is 67%; no baseline was run, so there is no lift.",
        ),
        (results(("E", "E")), "Incomplete: 2 runs errored (1 with the skill, 1 without the skill)."),
        (
            results(queries=[(False, ["", ""])]),
            "Loads: the skill stayed out of 1 of 1 query that should not trigger.",
        ),
    ],
)
def test_the_verdict_comes_first(stored, headline):
    found = analyse(stored)
    assert markdown.render(found).split("\n\n")[1] == f"**{headline}**"
    assert terminal.summary(found).splitlines()[0] == f"tea: {headline}"


def test_a_suite_that_is_too_small_is_told_so():
    assert "a verdict takes at least 2 runs in each arm" in markdown.render(analyse(results(*[("1", "0")] * 3)))


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
@example(AWKWARD)
@example("> quoted")
@example("--")
def test_text_renders_as_itself_in_every_place(text):
    escaped, wanted = markdown.escape(text), wording.clip(text)
    for source, tokens in ((escaped, 3), (f"- {escaped}", 7), (f"| {escaped} |\n|---|", 9)) if wanted else ():
        parsed = PARSER.parse(source)
        [inline] = [token for token in parsed if token.type == "inline"]
        assert len(parsed) == tokens
        assert {child.type for child in inline.children} <= {"text", "code_inline"}
        assert "".join(child.content for child in inline.children) == wanted


def test_mentions_and_links_are_code_and_ordinary_text_is_untouched():
    assert markdown.escape("ask @me about #12 at www.a.b") == "ask `@me` about `#12` at `www.a.b`"
    assert markdown.escape("with_skill: pass@3, $0.10 (p < 0.05) -5") == "with_skill: pass@3, $0.10 (p < 0.05) -5"


def test_awkward_text_stays_text_in_every_report():
    case = ("0 0 0", "1 1 1", {"name": AWKWARD, "tags": (AWKWARD,)})
    stored = results(case, queries=[(True, [""] * 2, {"text": AWKWARD})], notes=(AWKWARD,), diff="+````\n+<img>")
    found = analyse(stored)
    html = PARSER.render(markdown.render(found))
    assert "<img" not in html
    assert "<a " not in html
    assert html.count("<details>") == html.count("</details>")
    assert "\x1b" not in terminal.summary(found)
    assert "<img src=x>" in ElementTree.fromstring(junit.render([found])).find(".//failure").text


def test_a_huge_suite_fits_a_pull_request_comment_with_its_worst_case_in_view():
    cases = [("10 11", "11 10", {"name": "long " * 100, "tags": (f"{number}" * 99,)}) for number in range(300)]
    stored = results(*cases, ("00 00", "11 11", {"name": "worst"}), diff="+line\n" * 10_000)
    text = markdown.render(analyse(stored))
    assert len(text) < 65_536
    assert "| worst | 0% | 100% | -100 |" in text
    assert "more rows in the JSON" in text


def test_the_calibration_line():
    assert "has not been calibrated" in sentences.calibration(analyse(results(HELPS)))
    figures = {"agreement": 0.5, "kappa": 0.02, "kappa_interval": (-0.2, 0.25), "self_agreement": None}
    poor = Calibration(judge_model="tiny", labels=40, false_passes=19, false_fails=1, trust="untrusted", **figures)
    summary = terminal.summary(analyse(results(HELPS, calibration=poor)))
    assert "50% agreement, kappa 0.02 (-0.20 to 0.25), 19 false passes and 1 false fail. Do not trust it." in summary


def test_junit_keeps_failed_and_errored_apart():
    cases = ("1 1 0", "0 0 0"), ("0 0 0", "0 0 0"), ("E E E", "0 0 0")
    advisory = results(cases[1], skill="advised", thresholds=Thresholds(advisory=True))
    benchmarks = [
        analyse(results(*cases)),
        analyse(advisory),
        Benchmark.unmeasured("torn", "Not JSON.", is_unreadable=True),
    ]
    root = ElementTree.fromstring(junit.render(benchmarks))
    assert {
        suite.get("name"): [
            [child.tag for child in test if child.tag != "system-out"] for test in suite.iter("testcase")
        ]
        for suite in root
    } == {"tea": [[], ["failure"], ["error"], ["error"]], "advised": [["skipped"], []], "torn": [["error"]]}
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["7", "1", "3", "1"]


def test_nearly_all_is_not_shown_as_all():
    assert [wording.percent(rate) for rate in (0, 0.004, 0.99999, 1, None)] == ["0%", "0.4%", "99.9%", "100%", "–"]
