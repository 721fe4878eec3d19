"""Finds the server and the tool behind the single name that an agent makes of the two."""

from collections.abc import Callable

from skill_evals_runner.agents.headless import Record
from skill_evals_runner.calls.actions import McpCall
from skill_evals_runner.job import Job


def mcp_call(job: Job, name: str, arguments: Record, join: Callable[[str, str], str]) -> McpCall | None:
    """The call of one of the job's servers that has this name, if any. `join` names a tool as the agent does.

    A mock's tools are known, so its names come back whole. For another server, the tool keeps the agent's spelling.
    """
    for server, tools in job.needs.mocks.mcp.items():
        for tool in tools:
            if join(server, tool) == name:
                return McpCall(server=server, tool=tool, arguments=arguments)
    # The tools of `git_hub` also begin as those of `git` do.
    for server in sorted(job.needs.servers, key=len, reverse=True):
        prefix = join(server, "")
        if name.startswith(prefix):
            return McpCall(server=server, tool=name.removeprefix(prefix), arguments=arguments)
    return None
