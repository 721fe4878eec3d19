"""The agents whose adapters give them a scratch home still find the user's toolchain."""

import pytest

from tests.support.programs import SANDBOXES
from tests.support.real_agents import each
from tests.support.scripted_model import Shell, play
from tests.support.toolchains import rust_with_rustup

pytestmark = pytest.mark.slow


@each("codex", "copilot", "opencode")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_cargo_starts_from_a_rustup_in_the_users_home(agent, project, sandbox):
    project.env["CARGO_HOME"] = str(project.home / "cargo")
    rust_with_rustup(project)
    agent.run(play(Shell("cargo --version | tr a-z A-Z")), sandbox=sandbox)
    assert "CARGO 1." in agent.model.shown[-1].text
