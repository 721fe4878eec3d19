"""What the manual points to exists: pages, sections, commands and options."""

import re
import shlex

import click
import pytest

from skill_evals.cli import cli
from tests.docs.manual import PAGES, Heading, inline, steps
from tests.support.project import ROOT

ALL_PAGES = [*PAGES, ROOT / "CHANGELOG.md"]
# Its readers are those who change the code.
FOR_DEVELOPERS = "architecture.md"


def links(page):
    return [target for child in inline(page) if (target := child.attrs.get("href") or child.attrs.get("src"))]


def anchors(page):
    titles = [step.title for step in steps(page) if isinstance(step, Heading)]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    broken = []
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.stem)
def test_no_user_is_sent_to_the_source(page):
    sources = [link for link in links(page) if re.search(r"(skill_evals|runner)/.*\.py", link)]
    assert page.name == FOR_DEVELOPERS or sources == []


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(PAGES[0])}
    assert {f"docs/{page.name}" for page in PAGES[1:]} - listed == set()


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.stem)
def test_a_command_in_a_sentence_takes_the_options_that_it_is_given(page):
    root = click.Context(cli)
    for span in inline(page):
        if span.type != "code_inline":
            continue
        named = re.match(r"(skill-lift )?([a-z]+) ?(.*)", span.content)
        if not named:
            continue
        command = cli.get_command(root, named[2])
        assert command or not named[1], span.content
        if command:
            taken = {flag for parameter in command.get_params(root) for flag in parameter.opts}
            given = {word.partition("=")[0] for word in shlex.split(named[3]) if word.startswith("--")}
            assert given <= taken, span.content
