"""A plugin's MCP servers. They would reach real accounts unattended, so one starts only if the suite names it."""

import re

from skill_evals.context.layout import Layout
from skill_evals.context.plugins import PluginFolder
from skill_evals_runner.job import Needs


def with_plugin_servers(needs: Needs, layout: Layout) -> Needs:
    """A server or a mock with the name of one of the plugin's stands in for it. An empty server is the plugin's own."""
    plugins = [copy.plugin for copy in layout.plugins] or list(filter(None, [layout.plugin]))
    owners = {name: plugin for plugin in reversed(plugins) for name in plugin.servers}
    mocked = {_known_as(name, owners.get(name)): tools for name, tools in needs.mocks.mcp.items()}
    needs = needs.model_copy(update={"mocks": needs.mocks.model_copy(update={"mcp": mocked})})
    if not needs.mcp_config:
        return needs
    defined = {name: plugin.servers[name] for name, plugin in owners.items() if layout.plugins}
    written = needs.mcp_config.get("mcpServers", {}).items()
    servers = {_known_as(name, owners.get(name)): server or defined.get(name, {}) for name, server in written}
    return needs.model_copy(update={"mcp_config": {"mcpServers": servers}})


def _known_as(name: str, plugin: PluginFolder | None) -> str:
    """Its tools then have the names that the plugin's users see."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"plugin_{plugin.name}_{name}") if plugin else name


def given_servers(needs: Needs) -> list[str]:
    return [*(needs.mcp_config or {}).get("mcpServers", {}), *needs.mocks.mcp]
