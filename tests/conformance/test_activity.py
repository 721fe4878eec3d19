"""What the runs did, read from the transcripts of the real programs."""

import pytest

from tests.support.project import case
from tests.support.real_agents import NPM_AGENTS, choice, each
from tests.support.scripted_model import Say, Shell, play

pytestmark = pytest.mark.slow


@each("claude", *NPM_AGENTS)
def test_a_recurring_error_and_an_unopened_file_are_found(agent, project, model):
    folder = project.skill(cases=[case(1), case(2, prompt="Which cup?")])
    project.write(folder / "references/history.md", "Long ago.")
    model.script = play(Shell("no-such-kettle --boil"), Say("oolong"))

    [done] = project.cli("run", "skills", "--agent", choice(agent.name), "--runs=1", "--no-baseline", "--json").json

    [error] = done["activity"]["recurring_errors"]
    assert set(error["message"].split(": ")) == {"no-such-kettle", "command not found"}
    assert len(error["runs"]) == 2
    assert done["activity"]["unopened_files"] == ["references/history.md"]
