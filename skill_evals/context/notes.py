"""How a skill's runs differ from what its users have, as sentences for the report."""

from collections.abc import Iterator, Sequence

from skill_evals.context.layout import Layout
from skill_evals.context.plugins import PluginFolder, PluginPart
from skill_evals.context.servers import given_servers
from skill_evals_runner.data import first_few
from skill_evals_runner.job import Needs


def notes_on(
    layout: Layout, needs: Sequence[Needs], passed: Sequence[str], agent: str, loads_plugins: bool
) -> Iterator[str]:
    """The notes on a layout, and on what these runs will lack of its plugin.

    `needs` are those of the cases and queries that will run, and `passed` the variables that --env hands them.
    """
    yield from layout.notes
    plugin = layout.plugin
    if not plugin:
        return
    if layout.plugins:
        yield from _on_idle_servers(plugin, needs)
        yield from _on_unset_options(plugin, needs, passed)
        if not loads_plugins:
            yield from _on_parts_left_out(plugin, layout, agent)
    elif layout.wants_plugin:
        lacking = _listed(layout.named) or "its hooks"
        yield f"Runs lack the plugin {plugin.name}, and so {lacking}. --context plugin gives it to them."


def _on_idle_servers(plugin: PluginFolder, needs: Sequence[Needs]) -> Iterator[str]:
    started: set[str] = set()
    for each in needs:
        started.update(given_servers(each))
    if idle := sorted(plugin.servers.keys() - started):
        yield (
            f"The MCP servers of the plugin {plugin.name} are not started, since they could reach real accounts: "
            f'{first_few(idle)}. Mock one in `mocks`, or start it with "mcp_config": {{"{idle[0]}": {{}}}}.'
        )


def _on_unset_options(plugin: PluginFolder, needs: Sequence[Needs], passed: Sequence[str]) -> Iterator[str]:
    given = set(passed)
    for each in needs:
        given.update(each.env)
    unset = [variable for variable in plugin.required_variables() if variable not in given]
    if unset:
        yield f"Options of the plugin {plugin.name} have no value. Give {first_few(unset)} in `env`, or with --env."


def _on_parts_left_out(plugin: PluginFolder, layout: Layout, agent: str) -> Iterator[str]:
    """For an agent that cannot load plugins, and so gets only the skills and files of the first."""
    lacking = []
    if any(copy.plugin.hooks for copy in layout.plugins):
        lacking.append("its hooks")
    parts = []
    for copy in layout.plugins:
        parts += [part for part in copy.plugin.parts if part.kind in ("subagent", "command")]
    if parts:
        lacking.append(_listed(parts))
    lacking += [f"the files and programs of {copy.plugin.name}" for copy in layout.plugins[1:]]
    if lacking:
        what = "; ".join(lacking)
        yield f"{agent} gets the skills and files of the plugin {plugin.name}, but cannot be given {what}."


def _listed(parts: Sequence[PluginPart]) -> str:
    return first_few([f"the {part.kind} {part.name}" for part in parts], 10)
