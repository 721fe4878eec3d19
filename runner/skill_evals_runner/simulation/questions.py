"""Finding the questions in an agent's reply, wherever they stand."""

import re

_CODE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|\bhttps?://\S+|(?<=`)[^`\n]*\?[^`\n]*(?=`)", re.DOTALL | re.MULTILINE)
_QUOTED_OR_HEADING = re.compile(r"^ *(?:>|#+ (?!\d+[.)] )).*$(?=\s+[^\s>*-])", re.MULTILINE)
"""One that ordinary text follows is part of a document. A numbered heading is how some agents list their questions."""
_LABEL = re.compile(r"^(\*\*[^*\n?]{1,40}\*\*:?)\n", re.MULTILINE)
_LIST_ITEM = re.compile(r"\s*([-*•]|\(?\w{1,2}[.)]|\*\*\w{1,2}[.)])\s")
_SENTENCE_END = re.compile(r"(?<=[a-z)][a-z)][.!])\s+(?=[A-Z])|(?<=[?？؟])\s+(?=[A-Z])|\n")
_SECOND_QUESTION = re.compile(r",? and (?=(?:who|what|when|where|which|how) )")
_LEADS_TO_A_LIST = re.compile(r"\b(the following|these)\b")
_QUESTION = re.compile(r"[?？؟][*_)\"”]*(\s|$)|？")
_REQUEST = re.compile(
    r"\bplease (tell|provide|share|confirm|specify|choose|pick|give|describe|clarify|send|answer)\b|^\W*tell me\b"
    r"|\bI(?:'ll| will)? need (to know|a few|some more|the|your)\b|\b(reply|answer|respond) with\b"
    r"|\blet me know (what(?! you think)|which|who|when|where|how many|whether|your(?! thoughts)|the)\b",
    re.IGNORECASE,
)
_OFFER = re.compile(
    r"\b(anything|something) else\b|\bany (other |more |further )?(questions|thoughts|feedback|changes|help)\b"
    r"|\bdoes (this|that) (help|work|look|sound)\b|\bwhat do you think\b"
    r"|\b(would you like|do you want|want me to|shall I|should I|need any)\b"
    r".*\b(also|too|as well|adjust\w*|(make|some) changes|change any\w*|tweaks?|refine|expand|more detail|explain)\b",
    re.IGNORECASE,
)
_CLOSING_CHARS = 200
"""A last paragraph this short may be no more than "Then I can start"."""
_WAITS = re.compile(
    r"\bbefore (I|we) \w+|\b(once|when|as soon as|after|until) (I (know|have|hear)|you (answer|reply|confirm|tell))\b"
    r"|\byour (answers?|reply|go-ahead)\b|\bI(?:'ll| will)? (wait|need to know)\b|\bI(?:'m| am) asking\b|\bI ask\b",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(
    r"\byour (answers?|reply|go-ahead|confirmation|decision)\b|\bquestions? above\b|\bI(?:'ll| will) wait\b"
    r"|\b(waiting (for|on) you|once you (answer|reply|confirm))",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(r"^(#+ |\**(Q\d*|Question|Subject)\**:|(Hi|Hello|Dear)\b[^\n.?!]{0,40},$)", re.MULTILINE)
"""A heading, a list of common questions or a letter."""
_ADDRESSES = re.compile(r"\b(you|your|(should|shall|may|can) I)\b", re.IGNORECASE)
_LONGEST_REPLY = 20_000
"""Of a longer reply, so many characters are searched at each end."""


def questions_in(reply: str) -> list[str]:
    """The questions that a reply puts to its user, wherever they stand. A document that holds some asks nothing."""
    blocks = _blocks(reply)
    ending = blocks[-2:] if blocks and len(blocks[-1]) <= _CLOSING_CHARS else blocks[-1:]
    asked_last = [question for block in ending for question in _asked(block)]
    if not all(map(is_offer, asked_last)) or _WAITS.search("\n".join(blocks)):
        return possible_questions_in(reply)
    earlier = blocks[: len(blocks) - len(ending)]
    if _DOCUMENT.search(_CODE.sub("", reply)) or sum(map(_is_title, earlier)) > 1:
        return asked_last
    return [question for block in earlier if _is_left_open(block) for question in _asked(block)] + asked_last


def possible_questions_in(reply: str) -> list[str]:
    """All that reads as a question, even if it is rhetorical or part of a document."""
    return [question for block in _blocks(reply) for question in _asked(block)]


def only_waits(reply: str) -> bool:
    """Whether a reply waits for the answer to an earlier question, as "See my question above." does."""
    return len(reply) <= _CLOSING_CHARS and bool(_POINTS_BACK.search(reply)) and not questions_in(reply)


def is_offer(question: str) -> bool:
    """Whether it only offers more after work that is finished, as "Anything else?" does."""
    return bool(_OFFER.search(question))


def _blocks(reply: str) -> list[str]:
    """The paragraphs of a reply, without its code and what it quotes."""
    text = _CODE.sub("", reply)
    if len(text) > 2 * _LONGEST_REPLY:
        text = f"{text[:_LONGEST_REPLY]}\n\n{text[-_LONGEST_REPLY:]}"
    text = _LABEL.sub(r"\1 ", _QUOTED_OR_HEADING.sub("", text))
    blocks: list[str] = []
    for paragraph in filter(str.strip, re.split(r"\n\s*\n", text)):
        if blocks and _LIST_ITEM.match(paragraph):  # A list goes with the sentence that leads to it.
            blocks[-1] += f"\n{paragraph}"
        else:
            blocks.append(paragraph)
    return blocks


def _is_title(block: str) -> bool:
    """Whether a paragraph opens with a question in bold, as each entry of a list of common questions does."""
    return block.startswith("**") and block.partition("\n")[0].rstrip().endswith("?**")


def _is_left_open(block: str) -> bool:
    """Whether a paragraph leaves a question to its reader. A rhetorical one is answered on the same line."""
    for line in block.splitlines():
        if line.rstrip("*_) ").endswith(("?", "？", "؟")) or (_QUESTION.search(line) and _ADDRESSES.search(line)):
            return True
    return bool(re.search(r"\b(please (tell|confirm|specify|clarify)|let me know)\b", block, re.IGNORECASE))


def _asked(block: str) -> list[str]:
    """What one paragraph asks: its questions, or else what it requests."""
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(block) if sentence.strip()]
    questions = [sentence for sentence in sentences if _QUESTION.search(sentence)]
    leads_to_a_list = len(questions) == 1 and _LEADS_TO_A_LIST.search(questions[0])
    if questions and not leads_to_a_list:
        return [part for question in questions for part in _SECOND_QUESTION.split(question)]
    for place, sentence in enumerate(sentences):
        if sentence in questions or _REQUEST.search(sentence):
            return _requested(sentence, following=sentences[place + 1 :])
    return []


def _requested(request: str, following: list[str]) -> list[str]:
    """The items of the list after a request, or the request itself. After "which", a list only gives the choices."""
    items = [sentence for sentence in following if _LIST_ITEM.match(sentence)]
    if not items or re.search(r"\b[Ww]hich\b", request):
        return [request]
    return items
