"""Whole texts, so that a change of wording shows in a diff. `make snapshots` rewrites them."""

import re

import pytest

from tests.support.programs import needs_bubblewrap
from tests.support.project import case

CHANGING = {
    r"\d{4}-\d\d-\d\d[ T][\d:]+[+-]\d\d:\d\d": "DATE",
    r"\b(?=\w*\d)[0-9a-f]{7,}\b": "HASH",
    r"cmd:\S+ -S [^\s']+": "cmd:AGENT",
}


def steady(text):
    """Without what depends on the clock or the machine."""
    for pattern, replacement in CHANGING.items():
        text = re.sub(pattern, replacement, text)
    return text


@pytest.mark.parametrize("story", ["helps", "broken", "errors"])
@needs_bubblewrap
def test_the_summary_and_benchmark_md(project, snapshot, story):
    project.skill(cases=[case(n) for n in range(1, 4)], queries={"some tea": True, "a bike": False})
    agent, options, code = project.agent(), (), 0
    if story == "broken":
        project.commit()
        project.skill(body="Brew mint.")
        options, code = ("--baseline", "main", "--strict"), 1
    if story == "errors":
        agent, options, code = project.agent("sys.exit('no kettle')"), ("--retries", 0, "--runs", 1, "--jobs", 1), 3

    project.cli("run", "skills/tea", "--agent", agent, *options, code=code)
    for path in project.iteration().rglob("run.json"):
        project.write(path, project.read(path) | {"seconds": 2})

    result = project.cli("report", "skills/tea", "--strict", code=code)

    assert steady(result.stdout) == snapshot(name="terminal")
    assert steady(project.read(project.iteration() / "benchmark.md")) == snapshot(name="benchmark.md")
