"""What a skill needs in order to work, as a suite or a case sets it."""

import os
from collections.abc import Iterable
from glob import iglob
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.simulation import read_simulation
from skill_evals.suites.parsing.written.suite import WithNeeds
from skill_evals.wording import brief
from skill_evals_runner.job import Needs


def read_needs(entry: WithNeeds, resolver: PathResolver, base: Needs) -> Needs:
    """The entry's needs, laid over `base`. `env` and `mocks` add to those of `base`, and the others replace it."""
    given: dict[str, Any] = {}
    if entry.values("allowed_tools"):
        given["allowed_tools"] = entry.allowed_tools
    if entry.values("mcp_config"):
        given["mcp_config"] = _mcp_config(entry.mcp_config, resolver, entry.log)
    if env := entry.env:
        given["env"] = base.env | env
    if entry.values("setup"):
        given["setup"] = entry.setup
    given |= read_simulation(entry, resolver, base)
    return base.model_copy(update=given) if given else base


def read_depends_on(entry: WithNeeds, resolver: PathResolver) -> tuple[str, ...]:
    """The paths under `depends_on`. Other tools list the ids of cases there, so nothing in it is an error."""
    written = tuple(str(item) for item in entry.depends_on)
    warn_of_missing(written, resolver, entry.log)
    return written


def warn_of_missing(depends_on: Iterable[str], resolver: PathResolver, log: ProblemLog) -> None:
    """Warns of each path or glob that matches nothing."""
    for written in depends_on:
        if not _matches_a_file(written.replace("\\", "/"), resolver):
            log.warn(f"`depends_on` lists {brief(written)}, which matches no file", kind="missing dependency")


def _matches_a_file(path: str, resolver: PathResolver) -> bool:
    if "\0" in path:
        return False
    if any(os.path.lexists(base / path) for base in resolver.bases):
        return True
    return any(any(iglob(path, root_dir=base, recursive=True)) for base in resolver.bases)  # noqa: PTH207


def _mcp_config(config: Any, resolver: PathResolver, log: ProblemLog) -> dict[str, Any] | None:
    if isinstance(config, str):
        try:
            config = read_document(resolver.find_file(config))
        except InputError as error:
            log.error(f"`mcp_config`: {error}")
            return None
    servers = config.get("mcpServers", config) if isinstance(config, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(server, dict) for server in servers.values()):
        # The value is not shown, as it may hold a token.
        log.error("`mcp_config` must be an object with `mcpServers`, or the path of a file that holds one")
        return None
    return {"mcpServers": servers}
