"""The `copilot` program, and the files that it unpacks from itself."""

from dataclasses import replace
from pathlib import Path

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.headless import AgentCli

COPILOT = AgentCli(
    "Copilot CLI",
    "copilot",
    "@github/copilot",
    "Run `copilot login` or set COPILOT_GITHUB_TOKEN. For a custom provider, set COPILOT_PROVIDER_API_KEY.",
    switches={"COPILOT_AUTO_UPDATE": "false", "COPILOT_DISABLE_KEYTAR": "1"},
)
CACHE_VARIABLE = "COPILOT_PKG_CACHE_HOME"


def package_cache() -> Path:
    """Where the program keeps what it unpacks, which is over 200 MB. Runs share it, and may only read it."""
    default = headless.user_folder("XDG_CACHE_HOME", ".cache") / "copilot"
    return headless.user_folder(CACHE_VARIABLE, str(default))


async def unpack() -> str:
    """Start the program once outside any run, so that it fills its cache, and return its version."""
    program = replace(COPILOT, switches={**COPILOT.switches, CACHE_VARIABLE: str(package_cache())})
    first_line = (await program.ask("--version")).partition("\n")[0]
    return first_line.rpartition(" ")[2].rstrip(".")
