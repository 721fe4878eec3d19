"""The agent-neutral events of a transcript. A `cmd:` agent writes the same ones."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, TypeAdapter

from skill_evals_runner.calls.actions import Action
from skill_evals_runner.data import Data


class _Event(Data):
    at: float | None = None
    """Seconds since the agent started."""
    step: int | None = None
    """The model turn, from 1."""


class UserMessage(_Event):
    """A user turn as the case wrote it, without whatever loads the skill. The runner emits these."""

    type: Literal["user"] = "user"
    text: str
    simulated: bool = Field(default=False, exclude_if=lambda simulated: not simulated)
    """The case's `user` said it, in reply to the agent. It belongs to the written turn before it."""


TextRole = Literal["commentary", "partial", "final", "housekeeping", "subagent"]


class AgentText(_Event):
    """Something the agent said while it worked."""

    type: Literal["text"] = "text"
    text: str
    role: TextRole | None = Field(default=None, exclude_if=lambda role: role is None)
    """What the agent's program says that it is. `housekeeping` is prompted by the program, as after a compaction."""
    continues: bool = Field(default=False, exclude_if=lambda continues: not continues)
    """It goes on where the message before it broke off, as at the limit on a reply's length."""


class Answer(_Event):
    """The agent's final reply to a user turn."""

    type: Literal["answer"] = "answer"
    text: str
    effort: str | None = None
    """How hard the model was told to think, if the agent says."""
    alternative: str | None = Field(default=None, exclude_if=lambda text: text is None)
    """Another message that a user might take for the answer, where that is unclear."""


MOCK_ID_PREFIX = "mock-"
Caller = Literal["agent", "hook", "skill", "program"]
"""`skill` is a !`command` in a skill's text. `program` is the agent's program or a server, before the model acted."""


class ToolCall(_Event):
    """The agent asked to use a tool. `name` and `input` are its own, and `actions` mean the same on every agent."""

    type: Literal["tool_call"] = "tool_call"
    id: str = ""
    name: str
    input: dict[str, Any] = Field(default_factory=dict)
    loads_skill: bool = False
    """This call is how the agent loaded a skill, so a blind judge must see neither it nor its result."""
    actions: tuple[Action, ...] = Field(default=(), exclude_if=lambda actions: not actions)
    """What it does. Read them with `translation.actions_of`, since an older run was stored without them."""
    by: Caller = Field(default="agent", exclude_if=lambda caller: caller == "agent")
    """Who made it. Only the agent's calls are graded, and its subagents' are among them."""
    parent: str | None = Field(default=None, exclude_if=lambda parent: parent is None)
    """The id of the call under which it belongs: the one that started its subagent, or the command that ran a mock."""

    @property
    def is_mock(self) -> bool:
        """Whether a mock of the suite's answered it."""
        return self.id.startswith(MOCK_ID_PREFIX)


class ToolResult(_Event):
    """What the tool call with the same `id` returned."""

    type: Literal["tool_result"] = "tool_result"
    id: str = ""
    output: str = ""
    is_error: bool = False
    denied: bool = False
    """The agent's permissions refused the call."""
    protected: str | None = Field(default=None, exclude_if=lambda subject: subject is None)
    """The path or command of a call that was denied although its tool is allowed, since only a user can approve it."""


class SkillLoad(_Event):
    """The agent asked for a skill, or was handed one."""

    type: Literal["skill_load"] = "skill_load"
    skill: str
    forced: bool = False


GapKind = Literal["calls", "input", "results", "text", "usage"]


class Gap(_Event):
    """The record of this turn lacks something, so a check that depends on it is ungraded."""

    type: Literal["gap"] = "gap"
    of: GapKind
    """Tool calls, some of one call's input, what tools returned, what the agent said, or what it spent."""
    reason: str
    """Why, as a sentence."""
    call: str | None = Field(default=None, exclude_if=lambda call: call is None)
    """For a gap of `input`, the id of the call."""
    onwards: bool = Field(default=False, exclude_if=lambda onwards: not onwards)
    """The record broke off here. It is whole up to this event, and lacks even the calls of mocks after it."""


class NoToolCalls(_Event):
    """The agent says that it made no call. One that is silent may have made any."""

    type: Literal["no_tool_calls"] = "no_tool_calls"


class Usage(_Event):
    """One model request. The four counts do not overlap; reasoning counts as output."""

    type: Literal["usage"] = "usage"
    model: str | None = None
    input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    cache_read_tokens: NonNegativeInt = 0
    cache_write_tokens: NonNegativeInt = 0
    cost_usd: NonNegativeFloat | None = Field(default=None, allow_inf_nan=False)
    """The agent's own figure, if it gives one."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def measured(self) -> bool:
        """Whether it says what the request used. No real request has no tokens, so zero means unreported."""
        return bool(self.total_tokens) or self.cost_usd is not None


Event = Annotated[
    UserMessage | AgentText | Answer | ToolCall | ToolResult | SkillLoad | Gap | NoToolCalls | Usage,
    Field(discriminator="type"),
]


@cache
def event_parser() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
