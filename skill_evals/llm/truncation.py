"""Noticing that a server read only a part of a prompt.

Ollama cuts a prompt to its context and answers as if all were well. Only its count of the prompt's tokens shows it.
"""

from collections.abc import Sequence

from skill_evals.llm.base import CutOff, InvalidReply, Question
from skill_evals_runner.events import Usage

_SMALLEST_CONTEXT = 1024
"""A lower count is no context's size. Such a server counts something else, such as the tokens that were not cached."""
_ADVICE = "Raise the server's context (OLLAMA_CONTEXT_LENGTH for Ollama), or choose another judge"


def require_whole_prompt(question: Question, requests: Sequence[Usage]) -> None:
    """Raise `InvalidReply` if the usage of the requests for one reply shows that the question was cut."""
    read = max((request.total_tokens - request.output_tokens for request in requests), default=0)
    if read < _SMALLEST_CONTEXT:
        return
    text = " ".join([question.system, *(part for part in question.parts if isinstance(part, str))])
    # A word is at least one token, and a token is seldom under two characters.
    if read < len(text.split()):
        raise CutOff(f"{read:,} tokens of the prompt, the rest of which was not read. {_ADVICE}", can_raise=False)
    # The count may be chance. The next attempt has a longer prompt, so only a server that cuts will give it again.
    if _is_size_of_context(read) and read < len(text.encode()) / 2:
        raise InvalidReply(f"the prompt was cut at {read:,} tokens. {_ADVICE}")


def _is_size_of_context(tokens: int) -> bool:
    """Whether it is a power of two, give or take the few tokens that a server keeps for itself."""
    return any(size.bit_count() == 1 for size in range(tokens - 3, tokens + 4))
