"""A run that changes its copy of the skill is named before the verdict."""

import pytest

from tests.support.project import case

SKILL = ".agents/skills/tea"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (f"echo 'echo oolong' > {SKILL}/scripts/brew.sh", "scripts/brew.sh (edited)"),
        (f"chmod +x {SKILL}/scripts/brew.sh", "scripts/brew.sh (made executable)"),
        (f"rm {SKILL}/scripts/brew.sh", "scripts/brew.sh (deleted)"),
        (f"rm {SKILL}/scripts/brew.sh; mkfifo {SKILL}/scripts/brew.sh", "scripts/brew.sh (edited)"),
        (f"touch {SKILL}/scripts/pour.sh", "scripts/pour.sh (added)"),
        (f"sh {SKILL}/scripts/brew.sh; touch {SKILL}/scripts/brew.sh {SKILL}/log.txt notes.txt", None),
    ],
)
def test_an_edit_of_the_staged_skill_is_a_finding(project, command, named):
    project.skill(body="Run scripts/brew.sh, then scripts/pour.sh.", cases=[case(1)])
    project.write("skills/tea/scripts/brew.sh", "exit 1\n")
    agent = project.agent(f"os.system({command!r})\nprint('oolong')")

    result = project.cli("run", "skills/tea", "--agent", agent, "--runs", 1, "--no-baseline")

    findings = project.read(project.iteration() / "benchmark.json")["findings"]
    found = [(row["items"], row["before_verdict"]) for row in findings if row["kind"] == "skill_edited"]
    assert found == ([([f"{named} (1 run with the skill)"], True)] if named else [])
    assert ("changed its copy of the skill" in " ".join(result.text.split())) is bool(named)
