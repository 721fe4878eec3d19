"""Which of the things that an agent said in a turn is its answer. Every adapter's messages are judged here."""

from collections.abc import Sequence

from skill_evals_runner.events import AgentText, Answer, Event, UserMessage


def last_turn(events: Sequence[Event]) -> Sequence[Event]:
    """The events since the user last spoke."""
    for place in range(len(events), 0, -1):
        if isinstance(events[place - 1], UserMessage):
            return events[place:]
    return events


def answer_of(turn: Sequence[Event]) -> Answer:
    """The answer that a user would take from the events of one turn. Its text is empty if there is none."""
    messages = [message for message in _messages(turn) if message.role in (None, "final")]
    if not messages:
        return Answer(text="")
    step = messages[-1].step
    return Answer(text="\n\n".join(message.text for message in messages if message.step == step))


def _messages(turn: Sequence[Event]) -> list[AgentText]:
    """What the agent said to its user, with each continued message made whole."""
    messages: list[AgentText] = []
    for event in turn:
        if not isinstance(event, AgentText) or event.role in ("housekeeping", "subagent"):
            continue
        if event.continues and messages:
            event = event.model_copy(update={"text": messages.pop().text + event.text})
        messages.append(event)
    return messages
