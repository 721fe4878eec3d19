"""Which of the things that an agent said is its answer.

It is the last message, unless that plainly only closes an earlier one. Where an earlier message may be the answer
though nothing shows that it is, it is kept as the answer's `alternative`, and grading tells whether that matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals_runner.answering.remarks import asks, is_remark, only_agrees, only_closes, substance
from skill_evals_runner.events import AgentText, Answer, Event, ToolCall, UserMessage

ASIDES = ("housekeeping", "subagent")
"""The roles of what is said to the agent's program or to another agent, and not to the user."""
_WHOLE_ANSWER = 120
"""A message with less substance than this may be no more than an observation along the way."""
_LAST_STEPS = 2
"""A whole answer may be followed by so many model turns, as for a last look or to tick off a list."""


@dataclass
class _Message:
    """What the agent said to its user in one go."""

    text: str
    pieces: list[AgentText]
    leads_to_call: bool = False

    @property
    def is_commentary(self) -> bool:
        return self.pieces[-1].role == "commentary"

    @property
    def step(self) -> int:
        return self.pieces[-1].step or 0


def last_turn(events: Sequence[Event]) -> Sequence[Event]:
    """The events since the user last spoke."""
    for place in range(len(events), 0, -1):
        if isinstance(events[place - 1], UserMessage):
            return events[place:]
    return events


def answer_of(turn: Sequence[Event]) -> Answer:
    """The answer that a user would take from the events of one finished turn. Its text is empty if there is none."""
    messages = _messages(turn)
    replies = [message for message in messages if not message.is_commentary]
    if any(piece.role == "partial" for message in replies for piece in message.pieces):
        return Answer(text="\n\n".join(message.text for message in replies))
    while replies and replies[-1].leads_to_call and not substance(replies[-1].text):
        replies.pop()  # "Let me save that" is no answer, even if nothing was said after it.
    last = replies.pop() if replies else None
    text = last.text if last else ""
    rivals = [message.text for message in replies]
    follows_closely = last and replies and last.step - replies[-1].step <= _LAST_STEPS
    if follows_closely and only_closes(text) and substance(rivals[-1]) >= _WHOLE_ANSWER:
        # A question stays in the answer, where the case's user looks for it.
        return Answer(text=f"{rivals[-1]}\n\n{text}" if asks(text) else rivals[-1], alternative=text)
    if not is_remark(text):
        return Answer(text=text, alternative=_fullest(rivals, more_than=len(text)))
    commentary = [message.text for message in messages if message.is_commentary]
    return Answer(text=text, alternative=_fullest(rivals, more_than=0) or _fullest(commentary, _WHOLE_ANSWER))


def all_said(turn: Sequence[Event]) -> str:
    """Every message of one turn that was meant for the user."""
    return "\n\n".join(message.text for message in _messages(turn))


def settled(events: Sequence[Event], *, cut_short: bool, otherwise: str | None) -> list[Event]:
    """A run's events as they are stored: no text that an answer repeats, and each exchange ended by its result.

    If the last turn was `cut_short`, its last message becomes its answer. `otherwise` is what the simulated user says
    when it has nothing to tell.
    """
    events = list(events)
    turn = last_turn(events)
    if cut_short and not any(isinstance(event, Answer) for event in turn):
        events.append(_last_words(turn))
    kept: list[Event] = []
    earlier: Answer | None = None
    reply = ""
    for event in events:
        if isinstance(event, UserMessage):
            reply = event.text
            if not event.simulated:
                earlier = None
        elif isinstance(event, Answer):
            turn = last_turn(kept)
            _drop_repeat(kept, turn, event)
            if earlier:
                worked = any(isinstance(step, ToolCall) for step in turn)
                waved_on = set(reply.splitlines()) == set((otherwise or "").splitlines())
                event = _after_reply(earlier, event, worked=worked, waved_on=waved_on)
            earlier = event
        kept.append(event)
    return kept


def _after_reply(earlier: Answer, answer: Answer, *, worked: bool, waved_on: bool) -> Answer:
    """The answer to a simulated user's reply, together with the one before if that was the finished work."""
    delivered = substance(earlier.text)
    is_longer = delivered > len(answer.text)
    is_confirmed = only_agrees(answer.text) and not worked and delivered > 0
    only_offered = is_longer and waved_on and earlier.text.rstrip("*_ \n").endswith(("?", "？"))
    if is_confirmed or only_offered:
        whole = f"{earlier.text}\n\n{answer.text}".rstrip()
        return answer.model_copy(update={"text": whole, "alternative": answer.text or None})
    if is_longer and not answer.alternative:
        return answer.model_copy(update={"alternative": earlier.text})
    return answer.model_copy(update={"alternative": answer.alternative or earlier.alternative})


def _last_words(turn: Sequence[Event]) -> Answer:
    """The answer of a turn that was stopped. An empty one keeps an earlier turn's from passing for this one's."""
    replies = [message for message in _messages(turn) if not message.is_commentary]
    if not replies:
        return Answer(text="")
    last = replies.pop()
    alternative = _fullest([message.text for message in replies], more_than=len(last.text))
    return Answer(text=last.text, alternative=alternative, at=last.pieces[-1].at, step=last.pieces[-1].step)


def _drop_repeat(events: list[Event], turn: Sequence[Event], answer: Answer) -> None:
    """Remove the turn's last message from the events if it is the answer."""
    messages = _messages(turn)
    if messages and messages[-1].text.strip() == answer.text.strip():
        repeated = set(map(id, messages[-1].pieces))
        events[:] = [event for event in events if id(event) not in repeated]


def _fullest(texts: Sequence[str], more_than: int) -> str | None:
    """The text with the most substance, if it has more than so many characters of it."""
    fullest = max(texts, key=substance, default="")
    return fullest if substance(fullest) > more_than else None


def _messages(turn: Sequence[Event]) -> list[_Message]:
    """What the agent said to its user. A continued message is made whole, and so are the parts of one reply."""
    messages: list[_Message] = []
    for event in turn:
        if isinstance(event, ToolCall) and event.by == "agent" and messages:
            messages[-1].leads_to_call = True
        if not isinstance(event, AgentText) or event.role in ASIDES:
            continue
        joiner = _joiner(messages[-1], event) if messages else None
        if joiner is None:
            messages.append(_Message(event.text, [event]))
        else:
            messages[-1].text += joiner + event.text
            messages[-1].pieces.append(event)
    return messages


def _joiner(message: _Message, text: AgentText) -> str | None:
    """What goes between a message and a text that belongs to it. None if the text begins another."""
    if message.leads_to_call or message.is_commentary != (text.role == "commentary"):
        return None
    if text.continues:
        return ""
    return "\n\n" if text.step == message.step else None
