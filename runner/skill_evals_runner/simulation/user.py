"""The user of one run, who answers the agent's question tool and its questions in plain text."""

from collections.abc import Sequence
from typing import Literal

from skill_evals_runner.job import AgentError
from skill_evals_runner.simulation.model import Dialogue, ScriptedAnswer, User, UserModel, first_match
from skill_evals_runner.simulation.questions import is_offer, possible_questions_in, questions_in

_NO_ANSWER = "I have no answer to that."


class SimulatedUser:
    """Replies for a case's `user`. Without one it says nothing, and only notices the questions that stay open."""

    def __init__(self, user: User | None, model: UserModel | None) -> None:
        self._user = user or User()
        self._model = model
        self._messages: list[tuple[Literal["user", "agent"], str]] = []
        self._said: set[ScriptedAnswer] = set()
        self._replies = 0
        self.waiting: list[tuple[str, str]] = []
        """Each question, with its choices, that a tool has put and that the next reply is to answer."""
        self.unanswered: list[str] = []
        self.ran_out = False
        """It had used up `max_turns` when the agent asked again."""

    def wrote(self, message: str) -> None:
        self._messages.append(("user", message))

    async def reply(self, answer: str, *, is_last: bool) -> str | None:
        """The user's reply to an answer, or None to end the exchange.

        A question before a further written turn is taken to be answered by that turn.
        """
        self._messages.append(("agent", answer))
        through_a_tool = [question for question, _ in self.waiting]
        self._messages += [("agent", f"{question}\n{choices}".strip()) for question, choices in self.waiting]
        self.waiting = []
        questions = questions_in(answer)
        needed = through_a_tool or [question for question in questions if not is_offer(question)]
        if self._replies >= self._user.max_turns:
            if needed:
                self.ran_out = True
            return None
        if self._user.instructions:
            replies = await self._ask_model(())
        else:
            replies = self._scripted_replies(through_a_tool or self._with_foreseen(questions, answer), needed)
            if needed and is_last and not replies:
                self.unanswered.append(needed[0])
        if replies:
            self._replies += 1
        return "\n".join(dict.fromkeys(replies)) or None

    async def answers(self, questions: Sequence[str], options: Sequence[str]) -> list[str] | None:
        """For the question tool: one answer to each question, or None if the user has left."""
        if self._replies >= self._user.max_turns:
            self.ran_out = True
            return None
        self._replies += 1
        shown = [f"{question}\n{choices}".strip() for question, choices in zip(questions, options, strict=True)]
        if self._user.instructions:
            replies = await self._ask_model(shown)
        else:
            found = [self._scripted(question, is_needed=True) for question in questions]
            self.unanswered += [question for question, reply in zip(questions, found, strict=True) if not reply]
            replies = [reply or _NO_ANSWER for reply in found]
        self._messages += [("agent", "\n\n".join(shown)), ("user", "\n".join(replies))]
        return replies

    def _with_foreseen(self, questions: list[str], answer: str) -> list[str]:
        """An answer's questions, and any that seems rhetorical but that the script's author has foreseen."""
        foreseen = [entry for entry in self._user.answers if entry.when]
        possible = possible_questions_in(answer)
        return [item for item in possible if item in questions or first_match(foreseen, item, by_line=True)]

    def _scripted_replies(self, questions: list[str], needed: list[str]) -> list[str]:
        found = [self._scripted(question, is_needed=question in needed) for question in questions]
        return [reply for reply in found if reply]

    def _scripted(self, question: str, *, is_needed: bool) -> str | None:
        """The script's answer. An offer such as "Shall I adjust the audience?" gets only one that is still unsaid."""
        answer = first_match(self._user.answers, question, by_line=True)
        if answer and (is_needed or answer not in self._said):
            self._said.add(answer)
            return answer.say
        return self._user.otherwise if is_needed else None

    async def _ask_model(self, questions: Sequence[str]) -> list[str]:
        if not (self._model and self._user.instructions):
            raise AgentError("user", "The case's `user` has `instructions`, but there is no model to play it.")
        messages = tuple(self._messages)
        return await self._model(
            Dialogue(instructions=self._user.instructions, messages=messages, questions=(*questions,))
        )
