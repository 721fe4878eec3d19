"""What a skill needs in order to work, as a suite or a case sets it."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from glob import iglob
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.frontmatter import tool_names
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.entries import Entry, ProblemLog, as_list, brief
from skill_evals.suites.parsing.prompts import fill_placeholders
from skill_evals.suites.parsing.simulation import read_simulation
from skill_evals_runner.job import Needs


def read_needs(entry: Entry, resolver: PathResolver, base: Needs) -> Needs:
    """`env` and `mocks` add to those of `base`; the others replace it."""
    given: dict[str, Any] = {}
    if (tools := entry.get("allowed_tools")) is not None:
        if not all(isinstance(tool, str) for tool in as_list(tools)):
            entry.reject("allowed_tools", "a list of tool names", tools)
        given["allowed_tools"] = tool_names(tools)
    if (config := entry.get("mcp_config")) is not None:
        given["mcp_config"] = _mcp_config(config, entry, resolver)
    if env := entry.get("env"):
        given["env"] = base.env | _env(env, entry)
    if (setup := entry.get("setup")) is not None:
        given["setup"] = _setup(setup, entry)
    given |= read_simulation(entry, resolver, base)
    return base.model_copy(update=given) if given else base


def read_depends_on(entry: Entry, resolver: PathResolver) -> tuple[str, ...]:
    """Other tools list the ids of cases under this key, so nothing in it is an error."""
    written = tuple(str(item) for item in entry.items("depends_on"))
    warn_of_missing(written, resolver, entry.log)
    return written


def warn_of_missing(depends_on: Iterable[str], resolver: PathResolver, log: ProblemLog) -> None:
    for written in depends_on:
        path = written.replace("\\", "/")
        matches = (iglob(path, root_dir=base, recursive=True) for base in resolver.bases)  # noqa: PTH207
        if "\0" in path or not (any(os.path.lexists(base / path) for base in resolver.bases) or any(map(any, matches))):
            log.warn(f"`depends_on` lists {brief(written)}, which matches no file")


def _mcp_config(config: Any, entry: Entry, resolver: PathResolver) -> dict[str, Any] | None:
    if isinstance(config, str):
        try:
            config = read_document(resolver.find_file(config))
        except InputError as error:
            entry.log.error(f"`mcp_config`: {error}")
            return None
    servers = config.get("mcpServers", config) if isinstance(config, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(server, dict) for server in servers.values()):
        # The value is not shown, as it may hold a token.
        entry.log.error("`mcp_config` must be an object with `mcpServers`, or the path of a file that holds one")
        return None
    return {"mcpServers": servers}


def _env(env: Any, entry: Entry) -> dict[str, str]:
    if not isinstance(env, dict):
        entry.log.warn("`env` is not an object of variables and their values, so it is ignored")
        return {}
    variables = {}
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or not isinstance(value, str | int) or "\0" in str(value):
            entry.log.error(f"`env`: {brief(name)} must be a variable's name, with text in quotes as its value")
        else:
            variables[name] = fill_placeholders(value) if isinstance(value, str) else json.dumps(value)
    return variables


def _setup(setup: Any, entry: Entry) -> str | None:
    """Other tools keep a description under this key, and that must never reach a shell."""
    if isinstance(setup, str):
        prose = re.match(r"\s*([A-Z][a-z]*) \w", setup)
        if not prose or shutil.which(prose[1]):
            return setup.strip() or None
    if setup:
        entry.log.warn(f"`setup` is not a shell command, so it is ignored: {brief(setup)}")
    return None
