"""Every command and suite in the manual runs, and prints what the manual shows.

A page starts in the tea shop. One that needs more has a module of its name in `scenes/`, whose `SCENE` maps a heading
to a function of the `Reader`.
"""

import importlib
import importlib.util

import pytest

from tests.docs import manual
from tests.docs.reader import Reader, is_excerpt
from tests.docs.tea_shop import open_shop

PAGES = [page for page in manual.PAGES if any(example.language != "text" for example in manual.examples(page))]


def scene_of(page):
    name = f"tests.docs.scenes.{page.stem.lower().replace('-', '_')}"
    return importlib.import_module(name).SCENE if importlib.util.find_spec(name) else {}


@pytest.fixture
def reader(project, serve):
    reader = Reader(project, serve)
    open_shop(reader)
    return reader


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_reader_can_follow_the_page(reader, page):
    reader.follow(page, scene_of(page))


@pytest.mark.parametrize(
    ("shown", "is_right"),
    [
        ("Helps: 3 of 4.", True),
        ("tea\n...\nTook 9.9 s", True),
        ("tea\nTook 1.2 s", False),
        ("Helps: 4 of 4", False),
        ("Took 1.2 s\n...\ntea", False),
    ],
)
def test_shown_output_may_leave_lines_out_but_change_none(shown, is_right):
    assert is_excerpt(shown, "tea\n  Helps: 3 of 4.\nTook 1.2 s\n") is is_right


@pytest.mark.parametrize(
    "block",
    [
        "sh\nskill-lift check nowhere",
        "sh\nskill-lift check skills  # exits 1",
        "console\n$ skill-lift check skills\n7 cases",
        'json\n{"prompt": "It does not say what it is"}',
        'json case\n{"files": ["absent.csv"]}',
        'json assertions\n{"type": "contians", "value": "tea"}',
        "toml settings\nbudgit = 3",
        "yaml workflow\n- {uses: OWNER/skill-lift@main, with: {colour: red}}",
    ],
)
def test_a_wrong_example_is_caught(reader, block):
    page = reader.project.write(reader.project.tools / "page.md", f"# Page\n\n```{block}\n```\n")
    with pytest.raises(AssertionError):
        reader.follow(page, {})
