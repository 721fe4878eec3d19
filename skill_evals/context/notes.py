"""How a skill's runs differ from what its users have, as sentences for the report."""

from collections.abc import Iterator, Sequence

from skill_evals.context.layout import Layout
from skill_evals.context.plugins import PluginPart
from skill_evals.context.servers import given_servers
from skill_evals_runner.data import first_few
from skill_evals_runner.job import Needs
from skill_evals_runner.staging.skills import option_variable


def notes_on(
    layout: Layout, needs: Sequence[Needs], passed: Sequence[str], agent: str, loads_plugins: bool
) -> Iterator[str]:
    """`needs` are those of the cases and queries that will run, and `passed` the variables that --env hands them."""
    yield from layout.notes
    if not (plugin := layout.plugin):
        return
    if not layout.plugins:
        if layout.wants_plugin:
            lacking = _listed(layout.named) or "its hooks"
            yield f"Runs lack the plugin {plugin.name}, and so {lacking}. --context plugin gives it to them."
        return
    started = {name for each in needs for name in given_servers(each)}
    if idle := sorted(plugin.servers.keys() - started):
        yield (
            f"The MCP servers of the plugin {plugin.name} are not started, since they could reach real accounts: "
            f'{first_few(idle)}. Mock one in `mocks`, or start it with "mcp_config": {{"{idle[0]}": {{}}}}.'
        )
    given = {name for each in needs for name in each.env} | set(passed)
    wanted = (option_variable(name) for name, default in plugin.options.items() if default is None)
    if unset := [variable for variable in wanted if variable not in given]:
        yield f"Options of the plugin {plugin.name} have no value. Give {first_few(unset)} in `env`, or with --env."
    if not loads_plugins:
        parts = [part for copy in layout.plugins for part in copy.plugin.parts if part.kind in ("subagent", "command")]
        hooks = "its hooks" if any(copy.plugin.hooks for copy in layout.plugins) else ""
        others = [f"the files and programs of {copy.plugin.name}" for copy in layout.plugins[1:]]
        if lacking := "; ".join(filter(None, [hooks, _listed(parts), *others])):
            yield f"{agent} gets the skills and files of the plugin {plugin.name}, but cannot be given {lacking}."


def _listed(parts: Sequence[PluginPart]) -> str:
    return first_few([f"the {part.kind} {part.name}" for part in parts], 10)
