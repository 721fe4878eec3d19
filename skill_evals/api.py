"""The measuring commands as functions, for gating from a test suite."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from skill_evals.errors import CommandStopped, Exit, InputError, Interrupted


@dataclass(frozen=True)
class Result:
    """What `run` and `triggers` return."""

    exit_code: int
    """What the command would exit with: 0, 1 or 3."""
    benchmarks: list[dict[str, Any]]
    """What `--json` would print."""
    summary: str

    @property
    def ok(self) -> bool:
        """Fully measured and, with `strict=True`, without a failure."""
        return self.exit_code == Exit.MEASURED


def run(*paths: str | PathLike[str], **options: Any) -> Result:
    """`skill-lift run`. Options are its flags with underscores, as in `run("skills/tea", runs=5, strict=True)`.

    Raises `InputError` where the command would exit 2.
    """
    return _measure("run", paths, options)


def triggers(*paths: str | PathLike[str], **options: Any) -> Result:
    """`skill-lift triggers`, called as `run` is."""
    return _measure("triggers", paths, options)


def _measure(
    kind: Literal["run", "triggers"], paths: tuple[str | PathLike[str], ...], options: dict[str, Any]
) -> Result:
    # Imported here because the command line imports this package before it knows that it needs any of it.
    import asyncio

    from skill_evals.command_result import CommandResult
    from skill_evals.config import Config
    from skill_evals.progress import Progress
    from skill_evals.settings import OPTIONS
    from skill_evals.workflows.measure import measure

    config = Config(options)
    for warning in config.vet(OPTIONS.values()):
        warnings.warn(warning.removeprefix("warning: "), stacklevel=3)
    if not paths:
        raise InputError("give the path of at least one skill")
    if config.settings.dry_run:
        raise InputError("dry_run is for the command line only")
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise InputError(f"this blocks, so in an event loop use `await asyncio.to_thread(skill_evals.{kind}, ...)`")
    try:
        result = measure(kind, [Path(path) for path in paths], config, Progress())
    except CommandStopped as stop:
        result = CommandResult(stop=stop)
    if isinstance(result.stop, Interrupted):
        raise KeyboardInterrupt
    benchmarks = [benchmark.model_dump(mode="json") for benchmark in result.entries]
    paragraphs = [result.summary, str(result.stop or ""), result.closing]
    return Result(int(result.exit_code), benchmarks, "\n\n".join(filter(None, paragraphs)))
