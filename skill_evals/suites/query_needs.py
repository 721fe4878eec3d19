"""What stands in for the world around a query."""

from skill_evals.suites.model import Query, Suite
from skill_evals_runner.job import Needs
from skill_evals_runner.simulation.model import Mocks


def needs_of_query(query: Query, suite: Suite) -> Needs:
    """The suite's needs, with mocks for whatever any case keeps away from the real thing.

    A query asks for the same kind of work as the cases do, and an agent may set about it without loading the skill. A
    query that is a case's prompt has that case's own mocks.
    """
    own = next((case.needs.mocks for case in suite.cases if case.prompt == query.text), suite.needs.mocks)
    commands = dict(own.commands)
    servers = dict(own.mcp)
    for case in suite.cases:
        for name, rules in case.needs.mocks.commands.items():
            commands.setdefault(name, rules)
        for name, tools in case.needs.mocks.mcp.items():
            if name in suite.needs.servers:
                servers.setdefault(name, tools)
    return suite.needs.model_copy(update={"mocks": Mocks(commands=commands, mcp=servers)})
