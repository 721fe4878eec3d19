"""A plugin's MCP servers. They would reach real accounts unattended, so one starts only if the suite names it."""

import re

from skill_evals.context.layout import Layout
from skill_evals_runner.job import Needs


def with_plugin_servers(needs: Needs, layout: Layout) -> Needs:
    """A server that has the name of one of the plugin's stands in for it, and an empty one is the plugin's own."""
    if not (needs.mcp_config and layout.plugins):
        return needs
    servers = {}
    for name, server in needs.mcp_config.get("mcpServers", {}).items():
        if plugin := next((copy.plugin for copy in layout.plugins if name in copy.plugin.servers), None):
            # Its tools then have the names that the plugin's users see.
            servers[re.sub(r"[^A-Za-z0-9_-]", "_", f"plugin_{plugin.name}_{name}")] = server or plugin.servers[name]
        else:
            servers[name] = server
    return needs.model_copy(update={"mcp_config": {"mcpServers": servers}})
