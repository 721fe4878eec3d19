"""Telling what a message delivers from the small talk around it, by its English wording."""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_ANNOUNCEMENT = re.compile(
    r"((now|first|next|then|finally|ok|okay|good|great|perfect)\W+)*"
    r"(let me|let's|I'll|I will|I'm \w+ing|I am \w+ing|I need to|I should|on it|one moment"
    r"|(check|read|look|runn|load|us|writ|sav|search|verify|start)ing)\b",
    re.IGNORECASE,
)
_ASSENT = re.compile(
    r"\W*(good|great|perfect|excellent|wonderful|fine|ok|okay|alright|all right|understood|noted|very well|got it|sure"
    r"|sounds good|will do|thanks|thank you|glad|happy to|no problem|you're welcome|in that case)"
    r"(\W*$|\s*[,;—–-]|\s(to|you|it|that|for|then|I|we)\b)",
    re.IGNORECASE,
)
_DONE = re.compile(
    r"^\W*(all |I'm |I am |it's |it is |we're |we are )?(done|finished|set|saved|checked|verified|completed?)\W*$"
    r"|\b(task|work|todos?|everything) (is |are )?(now )?(done|complete|finished)\b",
    re.IGNORECASE,
)
_CLOSING = re.compile(
    r"\b(that|this)('s| is| was| should be) (all|it|everything)\W*($|(for|from|I)\b)|\blet me know\b|\bfeel free\b"
    r"|\bhope (this|that|it) helps\b|\b(anything|nothing) (else|more|further)\b"
    r"|\b(stands|above|unchanged|is final)\W*$|\bas (is|it is|written|drafted)\b|\bI('ll| will) (keep|leave)\b"
    r"|\bno (further |more )?(changes?|edits?)\b|^\w+ it is\W*$",
    re.IGNORECASE,
)
_WORK = r"(review|summary|analysis|report|answer|response|findings|plan|draft|write-up|tasks?|todos?|work|everything)"
_END_OF_WORK = re.compile(
    r"(all |I'm |I am |it's |it is |we're |we are )?(done|finished|set|saved|completed?)"
    rf"|(see )?(the |my |all )?(\w+ )?{_WORK}( above)?( is| are)?( now)?( done| complete| completed| finished| above)"
    rf"|(that|this) (completes|concludes) (the|my) (\w+ )?{_WORK}|(that's|that is|those are) my (\w+ )?{_WORK}"
    rf"|I('ve| have)? marked (the |all |all the )?{_WORK} (as )?(done|completed?)|see above"
    r"|(that|this)('s| is| was| should be) (all|it|everything)( for now| from me)?"
    r"|(I )?hope (this|that|it) helps|nothing (else|more|further) to (add|do)",
    re.IGNORECASE,
)
_INVITATION = re.compile(
    r"(please |just )?(let me know (if|what you think)|feel free)|if you\b.*\blet me know"
    r"|(would you like|do you want|want me to|shall I|is there anything|anything else)\b.*\?",
    re.IGNORECASE,
)
_FILLER = re.compile(r"|good|great|perfect|excellent|ok|okay|alright|all right|thanks", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;—–]| - |\b(?:so|and)\b")
_CONTENT = re.compile(r"[\d`{}\[\]=|/]|:\s")
"""Small talk has no figures, code, paths or labelled values."""
_LONGEST_REMARK = 240


def is_remark(text: str) -> bool:
    """Whether a message only closes or agrees, as "That is all." and "Good, then it stands." do."""
    return len(text) <= _LONGEST_REMARK and all(map(_is_small_talk, _sentences(text)))


def only_closes(text: str) -> bool:
    """Whether a message says no more than that the work has ended, as "Review complete. Anything else?" does.

    Every clause has to, since a verdict such as "No changes needed." is as short and as polite.
    """
    if len(text) > _LONGEST_REMARK:
        return False
    statements = [sentence for sentence in _sentences(text) if not _INVITATION.match(sentence)]
    if not statements:
        return not asks(text)
    clauses = [re.sub(r"^\W+|\W+$", "", clause) for each in statements for clause in _CLAUSE_END.split(each)]
    telling = [clause for clause in clauses if not _FILLER.fullmatch(clause)]
    return bool(telling) and all(map(_END_OF_WORK.fullmatch, telling))


def asks(text: str) -> bool:
    return "?" in text or "？" in text


def only_agrees(text: str) -> bool:
    """Whether a message is a remark that claims no new work, as "Done." does."""
    return is_remark(text) and not any(map(_DONE.search, _sentences(text)))


def substance(text: str) -> int:
    """How many characters of a message neither ask, nor announce a step, nor are small talk."""
    total = 0
    for sentence in _sentences(text):
        if not (sentence.endswith(("?", "？")) or _ANNOUNCEMENT.match(sentence) or _is_small_talk(sentence)):
            total += len(sentence)
    return total


def _sentences(text: str) -> list[str]:
    pieces = _SENTENCE_END.split(text.replace("’", "'"))
    return [piece.strip() for piece in pieces if piece.strip()]


def _is_small_talk(sentence: str) -> bool:
    if len(sentence) > _LONGEST_REMARK or _CONTENT.search(sentence):
        return False
    return bool(_ASSENT.match(sentence) or _CLOSING.search(sentence) or _DONE.search(sentence))
