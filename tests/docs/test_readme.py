"""The README's figures are those of the page of evidence, which `test_evidence.py` holds to its own tables."""

import re

import pytest

from tests.docs.manual import section

LINKED_FIGURE = re.compile(r"\[([^\]]+)\]\(docs/evidence\.md#([\w-]+)\)")
NUMBER = re.compile(r"\d+(?:\.\d+)?%?")


def headline_figures():
    """What each figure is of, by the figure and the section that it comes from."""
    rows = re.findall(
        r"^\| (.+?) \| (.+) \| \[.+\]\(#(.+)\) \|$", section("docs/evidence.md", "Headline figures"), re.M
    )
    return {(figure, anchor): subject for figure, subject, anchor in rows}


@pytest.mark.parametrize("claim", section("README.md", "Figures").split("\n- ")[1:], ids=lambda claim: claim[2:30])
def test_each_number_of_a_claim_is_a_headline_figure_or_one_of_its_conditions(claim):
    headlines = headline_figures()
    figures = LINKED_FIGURE.findall(claim)
    assert figures
    assert set(figures) <= set(headlines)

    conditions = {number for figure in figures for number in NUMBER.findall(headlines[figure])}
    assert set(NUMBER.findall(LINKED_FIGURE.sub("", claim))) <= conditions


def test_the_readme_has_figures():
    assert LINKED_FIGURE.search(section("README.md", "Figures"))
