"""The sandbox of a suite's own code: `setup`, services, its MCP servers, script checks and solutions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.confinement.hindrance import hindrance
from skill_evals_runner.confinement.sandbox import Sandbox, Space
from skill_evals_runner.job import SKILL_VARIABLE, AgentError, ErrorKind, SandboxMode, SuiteRights
from skill_evals_runner.processes.quoting import with_whole_paths
from skill_evals_runner.secrets.redaction import redact
from skill_evals_runner.staging import machine

COMMAND_SECONDS = 600


def why_unconfined(mode: SandboxMode) -> str | None:
    """Why nothing runs under bubblewrap in this mode, or None if it does."""
    return "--sandbox is off" if mode == "off" else bubblewrap_problem()


def refusal(mode: SandboxMode, rights: SuiteRights, problem: str | None) -> AgentError | None:
    """The error for suite code that may not run, given bubblewrap's `problem`. No agent's own sandbox covers it."""
    if problem and rights.drafted:
        return AgentError(
            "unavailable",
            f"A draft's code runs only in a sandbox, but {problem}. Read it, and then run `skill-lift approve`.",
        )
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


async def run_to_success(
    title: str, command: str, sandbox: Sandbox, variables: Mapping[str, str], *, own_fault: ErrorKind
) -> str:
    """Run a command of the suite's in the run folder, and return what it prints.

    If it fails, the `AgentError` is of the kind `own_fault`, or of `setup` if the sandbox was the cause.
    """
    script = machine.for_shell(with_whole_paths(command, variables, sandbox.cwd), SKILL_VARIABLE)
    done = await sandbox.run(script, variables, timeout=COMMAND_SECONDS)
    if done.code == 0:
        return done.stdout
    what = f"did not end within {COMMAND_SECONDS} s" if done.code is None else f"exited with {done.code}"
    said = redact(done.stderr or done.stdout).strip()[-1000:]
    cause = hindrance(sandbox, variables, script, f"{done.stdout}\n{done.stderr}")
    if cause:
        said = f"{redact(cause)}\n{said}"
    elif "No such file" in said:
        said += f"\nIt runs in the run folder. ${SKILL_VARIABLE} is the skill's own folder."
    raise AgentError("setup" if cause else own_fault, f"{title} `{command}` {what}. {said}".strip())
