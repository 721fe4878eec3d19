"""What the record of a stored run could not have shown."""

from collections.abc import Iterable, Sequence

from skill_evals.checks.calls import OPAQUE
from skill_evals.records import RunRecord
from skill_evals_runner.agents import reports_every_call
from skill_evals_runner.calls.actions import Opaque
from skill_evals_runner.calls.translation import actions_of, is_recorded_by_mock
from skill_evals_runner.events import Event, Gap, GapKind, NoToolCalls, SkillLoad, ToolCall

_UNREPORTED = (
    "The agent reported no tool calls, so it may have made any. "
    'One that makes none can say so with the event {"type": "no_tool_calls"}.'
)


def unreported(record: RunRecord | None, events: Sequence[Event]) -> str | None:
    """Why the calls of a run are unknown, if its agent need not report them and has said nothing of them."""
    if (record and is_from_built_in_agent(record)) or tells_of_calls(events):
        return None
    return _UNREPORTED


def is_from_built_in_agent(record: RunRecord) -> bool:
    """Whether the run's agent is one of those that report every call."""
    return reports_every_call(record.provenance.agent.partition(":")[0])


def tells_of_calls(events: Iterable[Event]) -> bool:
    """Whether the agent has reported a call, or has said that it made none."""
    for event in events:
        if isinstance(event, NoToolCalls) or (isinstance(event, ToolCall) and not is_recorded_by_mock(event)):
            return True
    return False


def shows_loads(record: RunRecord | None, events: Sequence[Event]) -> bool:
    """Whether a run that reports no calls can be trusted on skills: it has reported a load, or had no skill to load."""
    if record and record.arm == "without_skill":
        return True
    return any(isinstance(event, SkillLoad) and not event.forced for event in events)


def reasons_in(events: Iterable[Event], *kinds: GapKind) -> list[str]:
    """The reasons for the gaps of these kinds. With no kinds, those of all that a judge could miss."""
    kinds = kinds or ("calls", "input", "results", "text")
    reasons = []
    for event in events:
        if isinstance(event, Gap) and event.of in kinds:
            reasons.append(event.reason)
        elif isinstance(event, ToolCall) and "calls" in kinds:
            reasons += [OPAQUE for action in actions_of(event) if isinstance(action, Opaque)]
    return list(dict.fromkeys(reasons))
