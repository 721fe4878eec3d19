"""What a scripted model can do, in terms that belong to no agent and no API."""

from dataclasses import dataclass, field


@dataclass
class Say:
    text: str


@dataclass
class Comment:
    """Words about the work in hand, which are no part of the result. Only some APIs can mark them."""

    text: str


@dataclass
class Call:
    """A tool call in the agent's own terms."""

    name: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Shell:
    command: str


@dataclass
class Load:
    """Ask for a skill in the way that the agent offers."""

    skill: str


@dataclass
class Read:
    """Read a file, whose path starts at the run's folder."""

    path: str


@dataclass
class Write:
    """Create a file with the agent's own tool for that."""

    path: str
    content: str


@dataclass
class Ask:
    """Ask the user through the agent's question tool, or in plain words if it offers none."""

    question: str
    options: tuple[str, ...] = ("Yes", "No")


@dataclass
class UseServer:
    """Call a tool of an MCP server."""

    server: str
    tool: str
    arguments: dict = field(default_factory=dict)


class Turn:
    """One reply with any number of parts. Several calls are parallel calls, and `Turn()` is an empty reply.

    `stop` is "length" for a reply that hit the output limit, and "refusal" for one that the provider blocked.
    """

    def __init__(self, *parts, stop=None):
        self.parts, self.stop = parts, stop


@dataclass
class Overflow:
    """The provider rejects the request because it does not fit the context."""


@dataclass
class SpentCredit:
    """The provider rejects the request until someone pays."""


@dataclass
class Rejection:
    """An HTTP error whose `error` object is given in the provider's own terms. The Messages API takes an `Error`."""

    status: int
    error: dict
    headers: dict = field(default_factory=dict)


def play(*actions):
    """A policy that takes one action per model turn, and then says "done"."""
    return lambda shown: actions[shown.step] if shown.step < len(actions) else Say("done")


def in_order(*actions, summary="The work so far is summed up here."):
    """A policy for one conversation, which takes one action per request and then repeats the last.

    `play` counts the turns in the history, which an error, an empty reply or a compaction does not lengthen.
    A request to compact the history gets `summary`, and uses up no action.
    """
    left = list(actions)

    def policy(shown):
        if shown.asks_for_summary:
            return Say(summary)
        return left.pop(0) if len(left) > 1 else left[0]

    return policy
