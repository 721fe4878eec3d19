"""The sandbox of a suite's own code: `setup`, services, its MCP servers and script checks."""

from collections.abc import Sequence
from pathlib import Path

from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.confinement.sandbox import Sandbox, Space
from skill_evals_runner.job import AgentError, SandboxMode, SuiteRights


def why_unconfined(mode: SandboxMode) -> str | None:
    """Why nothing runs under bubblewrap in this mode, or None if it does."""
    return "--sandbox is off" if mode == "off" else bubblewrap_problem()


def refusal(mode: SandboxMode, rights: SuiteRights, problem: str | None) -> AgentError | None:
    """The error for suite code that may not run, given bubblewrap's `problem`. No agent's own sandbox covers it."""
    if problem and mode == "require" and not rights.trusted:
        return AgentError(
            "unavailable",
            f"A sandbox is required for the suite's own code, but {problem}. Fix that, or use --trust-suite.",
        )
    return None


def suite_sandbox(
    space: Space, cwd: Path, rights: SuiteRights, *, sandboxed: bool, writable: Sequence[Path]
) -> Sandbox:
    """Where the suite's code starts, with the real programs and the open network. `sandboxed` is as for the agent."""
    stand_ins = {}
    for number, (path, text) in enumerate(rights.replaced.items()):
        if Path(path).is_file():  # A worker of a cluster may not have it.
            stand_ins[Path(path)] = space.root / f"replaced-{number}"
            stand_ins[Path(path)].write_text(text, encoding="utf-8")
    return Sandbox(
        space,
        cwd,
        confined=sandboxed and not rights.trusted,
        hidden=[Path(path) for path in rights.hidden],
        readable=[Path(path) for path in rights.readable],
        writable=writable,
        stand_ins=stand_ins,
    )
