"""A plugin's MCP servers. They would reach real accounts unattended, so one starts only if the suite names it."""

import re

from skill_evals.context.layout import Layout
from skill_evals.context.plugins import PluginFolder
from skill_evals_runner.job import Needs


def with_plugin_servers(needs: Needs, layout: Layout) -> Needs:
    """The needs, with the plugin's servers under the names that its users see.

    A server or a mock with the name of one of the plugin's stands in for it. An empty server is the plugin's own.
    """
    plugins = [copy.plugin for copy in layout.plugins]
    if not plugins and layout.plugin:
        plugins = [layout.plugin]
    owners: dict[str, PluginFolder] = {}
    for plugin in plugins:
        for name in plugin.servers:
            owners.setdefault(name, plugin)
    mocked = {_known_as(name, owners.get(name)): tools for name, tools in needs.mocks.mcp.items()}
    needs = needs.model_copy(update={"mocks": needs.mocks.model_copy(update={"mcp": mocked})})
    if not needs.mcp_config:
        return needs
    defined = {name: plugin.servers[name] for name, plugin in owners.items() if layout.plugins}
    written = needs.servers.items()
    servers = {_known_as(name, owners.get(name)): server or defined.get(name, {}) for name, server in written}
    return needs.model_copy(update={"mcp_config": {"mcpServers": servers}})


def _known_as(name: str, plugin: PluginFolder | None) -> str:
    """The name under which Claude Code knows a server, and so its tools, if it is this plugin's."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"plugin_{plugin.name}_{name}") if plugin else name


def given_servers(needs: Needs) -> list[str]:
    """The names of the servers that these needs start or mock."""
    return [*needs.servers, *needs.mocks.mcp]
