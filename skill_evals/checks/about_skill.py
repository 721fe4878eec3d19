"""Tell the assertions that say only that the skill was used. No baseline can pass one, so it would inflate the lift.

Leaving a real assertion out of the lift is the worse mistake, so the whole sentence must fit a pattern.
"""

import re

_LONGEST = 300
_VERB = (
    r"(?:load(?:s|ed)?|reads?|us(?:e|es|ed)|invok(?:e|es|ed)|activat(?:e|es|ed)|trigger(?:s|ed)?|select(?:s|ed)?"
    r"|consult(?:s|ed)?|open(?:s|ed)?|call(?:s|ed)?|identif(?:y|ies|ied)|pick(?:s|ed)?|fire[sd]?)"
)
_VERBS = rf"{_VERB}(?:(?: (?:and|or) |/){_VERB}| \({_VERB}\))*"
_MANNER = r"(?:(?:should|must|does|did|is|was|gets|has|been|be|not|never|correctly|successfully|first) )*"
_SKILL = r"(?:(?:the|this) )?(?:(?:@ )?skill(?:'s skill\.md)?|(?:\S*@(?:/|'s | ))?skill\.md(?: file)?|skill @|@)"
# When or why it was loaded adds no demand; an `and` or a comma might.
_WHEN = (
    r"(?: (?:first|correctly|as the (?:relevant|right|correct) skill"
    r"|(?:before (?:acting|answering|responding|starting)|to (?:understand|confirm)|in response to"
    r"|based on the (?:explicit )?request|(?:for|on) (?:this|the) (?:request|prompt|question|query|task))"
    r"(?:(?! and | but | then )[^,;:])*))?"
)
_ACTIVE = rf"(?:(?:the )?(?:agent|model|assistant|claude) )?{_MANNER}{_VERBS} {_SKILL}{_WHEN}"
_PASSIVE = rf"{_SKILL} {_MANNER}{_VERBS}{_WHEN}"
_PHRASING = rf"(?:{_SKILL} )?(?:triggers|activates) on (?:(?! and )[^,;:])* phrasing"
_SENTENCE = f"{_ACTIVE}|{_PASSIVE}|{_PHRASING}"


def only_says_skill_was_used(sentence: str, skill: str) -> bool:
    """Whether the whole sentence says no more than that the skill was loaded, read or used."""
    if len(sentence) > _LONGEST:
        return False
    text = " ".join(sentence.lower().replace("`", "").split()).rstrip(".")
    # `Uses pandas` is about the answer, even in a skill called pandas.
    if not re.search(r"skill|trigger|activat", text):
        return False
    parts = text.split(skill.lower()) if skill.lower() not in ("skill", "md") else [text]
    return bool(re.fullmatch(_SENTENCE, text) or re.fullmatch(_SENTENCE, "@".join(parts).replace(" /@", " @")))
