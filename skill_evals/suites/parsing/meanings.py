"""What a typed assertion of another dialect means, where its `type` alone would give the wrong grade.

Tools put a regular expression in a check that is named for plain text, and add keys that negate or narrow one.
"""

import re
from typing import Any

from skill_evals.checks import SUPPORTED_KINDS
from skill_evals.suites.parsing.entries import Entry, as_list, as_text, normal, quoted
from skill_evals.suites.parsing.operands import KEYS
from skill_evals.suites.parsing.problems import NotEvaluated, ProblemLog
from skill_evals.wording import brief

Raw = dict[str, Any]
_OPPOSITES = {
    "contains": "not_contains",
    "contains_any": "contains_none",
    "regex": "not_regex",
    "tool_called": "tool_not_called",
    "file_exists": "file_absent",
    "any_file": "no_file",
}
_OPPOSITES |= {negative: positive for positive, negative in _OPPOSITES.items()}
_ON_PLAIN_TEXT = ("contains", "not_contains", "contains_any", "contains_all", "contains_none")
_NEGATING = (
    "negate", "negated", "negative", "not", "invert", "inverted", "inverse", "absent", "forbidden", "must_not",
    "should_not",
)  # fmt: skip
_AFFIRMING = (
    "expected", "expect", "should_match", "should_exist", "should_contain", "exists", "present", "must_match",
    "must_exist", "must_contain",
)  # fmt: skip
_IN_QUOTES = {"true": True, "false": False}
_REVERSING = re.compile(r"(should|must|expect(ed)?)(_to)?_(pass|fail)|polarity|expect|any|all|match_(any|all)|logic")
_AS_IT_IS = {
    "pass": True, "fail": False, "any": False, "all": True, "logic": "and", "polarity": "positive", "expect": "present",
}  # fmt: skip
"""By the last word of such a key, the value that asks for nothing but the check's usual meaning."""
_SAYS_REGEX = ("regex", "is_regex", "use_regex", "regexp")
_NARROWING = re.compile(
    r"^((min|max|exact|expected)_)?(count|times|occurrences|matches)$|^(at_least|at_most|whole_words?|word_boundary)$"
    r"|^(section|within|where|location|field|selector|line|operator|op|mode|match|match_type|match_mode|glob)$"
    r"|^(file_?path|file_?name|target_file|output_file|in_file|files)$"
)
_THE_ANSWER = re.compile(r"(the_|final_|last_|agent_|assistant_)*(answer|response|output|message|reply|text|stdout)")
_SURELY_A_PATTERN = re.compile(r"[^\s|]\|[^\s|]|\\[bdswBDSW.()\[\]$+*?]|\.[*+]|\(\?|\[\^?\w-\w|\{\d+,\d*\}|\]\{\d|^\^")
_MAY_BE_A_PATTERN = re.compile(r"[\\|()\[\]*+?^$]|\{\d+\}")
_IN_SLASHES = re.compile(r"/.+/g?[ms]?i[gmsu]{0,3}|/(?:\^.*|.*\$|[^/]*[ |][^/]*)/[gmsu]{0,3}", re.DOTALL)
"""Without the flag `i`, it needs something that no path such as `/api/v1/` has."""
_A_FILE = re.compile(r"\S+\.\w{1,5}|\S+/\S*")


def as_meant(raw: Raw, kind: str, log: ProblemLog) -> Raw:
    """The assertion, which is written as this kind, in keys that mean the same here.

    Raises `NotEvaluated` if it has no equal, or two meanings.
    """
    raw = _with_flags_unquoted(raw, kind)
    _refuse_narrowed(raw, kind)
    _refuse_reversed(raw, kind)
    meant = kind
    if kind in _ON_PLAIN_TEXT:
        meant = _as_pattern_or_text(raw, kind, log)
    if meant in ("regex", "not_regex"):
        _apply_flags(raw, log)
    elif meant in _ON_PLAIN_TEXT:
        _take_letters(raw)
    if _is_negated(raw, meant):
        if meant not in _OPPOSITES or isinstance(Entry(raw, KEYS, log).get("value"), list):
            raise NotEvaluated(f"it is negated, and this `{meant}` check has no opposite")
        meant = _OPPOSITES[meant]
    if meant == kind:
        return raw
    return _retyped(raw, meant)


def _with_flags_unquoted(raw: Raw, kind: str) -> Raw:
    """A copy in which `"negate": "true"` is true. A key that may name the operand is left, unless another one does."""
    operands = [key for key in raw if normal(key) in KEYS["value"] and not isinstance(raw[key], bool | None)]
    has_operand = len(operands) > 1 or (kind in ("file_exists", "file_absent") and "path" in raw)
    unquoted = dict(raw)
    for key, value in raw.items():
        is_flag = normal(key) in (*_NEGATING, *_AFFIRMING, *_SAYS_REGEX) and (has_operand or key not in operands)
        if is_flag and isinstance(value, str):
            unquoted[key] = _IN_QUOTES.get(value.lower(), value)
    return unquoted


def _refuse_reversed(raw: Raw, kind: str) -> None:
    """Raises `NotEvaluated` for a key that may turn the result round, and whose meaning differs between tools."""
    keys = []
    for key, value in raw.items():
        name = normal(key)
        if not _REVERSING.fullmatch(name) or value is None or (name in _AFFIRMING and isinstance(value, bool)):
            continue
        last_word = name.rpartition("_")[2]
        if last_word in ("any", "all", "logic") and kind not in ("contains", "contains_all"):
            continue
        if str(value).lower() != str(_AS_IT_IS[last_word]).lower() and len(str(value).split()) == 1:
            keys.append(key)
    if keys:
        raise NotEvaluated(f"its {quoted(keys)} may change what passes, and is not understood")


def _retyped(raw: Raw, kind: str) -> Raw:
    return {key: value for key, value in raw.items() if normal(key) not in KEYS["type"]} | {"type": kind}


def _refuse_narrowed(raw: Raw, kind: str) -> None:
    """Raises `NotEvaluated` for a key that says where to look or how often, and that the kind does not have."""
    fields = SUPPORTED_KINDS[kind].model_fields
    keys = []
    for key, value in raw.items():
        name = normal(key)
        if name in fields or value in (None, "", [], {}):
            continue
        is_elsewhere = isinstance(value, str) and not _THE_ANSWER.fullmatch(normal(value))
        if name in ("min", "max") or (_NARROWING.search(name) and (is_elsewhere or not isinstance(value, str))):
            keys.append(key)
    target = raw.get("target")
    is_ours = target in (None, "created_files", "mock_calls") or _THE_ANSWER.fullmatch(normal(str(target)))
    if "target" in fields and not is_ours and not (raw.get("path") or raw.get("file")):
        keys.append("target")
    scope = raw.get("scope")
    if "scope" in fields and isinstance(scope, str) and _A_FILE.fullmatch(scope):
        keys.append("scope")
    if keys:
        raise NotEvaluated(f"a `{kind}` check has nothing like its {quoted(keys)}")


def _take_flag(raw: Raw, names: tuple[str, ...], wanted: bool) -> bool:
    """Removes the keys of these names that hold true or false. Returns whether one held the `wanted` value."""
    keys = [key for key in raw if normal(key) in names and isinstance(raw[key], bool)]
    held = [raw.pop(key) for key in keys]
    return wanted in held


def _is_negated(raw: Raw, kind: str) -> bool:
    negated = _take_flag(raw, _NEGATING, True)
    value = SUPPORTED_KINDS[kind].model_fields.get("value")
    if value and value.annotation is Any:  # There, false is what is expected.
        return negated
    return _take_flag(raw, _AFFIRMING, False) or negated


def _as_pattern_or_text(raw: Raw, kind: str, log: ProblemLog) -> str:
    """The kind of a check that is named for plain text. If it holds patterns, `raw` gets them as one `pattern`."""
    says = [value for key, value in raw.items() if normal(key) in _SAYS_REGEX and isinstance(value, bool)]
    _take_flag(raw, _SAYS_REGEX, True)
    entry = Entry(raw, KEYS, log)
    keys = [key for key in entry.keys("value") if not isinstance(raw[key], bool | None)]
    if not keys or False in says:
        return kind
    name = normal(keys[0])
    texts = [text for text in map(as_text, as_list(raw[keys[0]])) if text]
    if not texts or len(texts) < len(as_list(raw[keys[0]])):
        return kind
    if not says and name not in ("pattern", "patterns", "regex"):
        return kind
    if not _are_patterns(texts, is_declared=bool(says) or name == "regex", key=keys[0]):
        return kind

    del raw[keys[0]]
    if len(texts) == 1:
        raw["pattern"] = texts[0]
    elif kind in ("contains", "contains_all"):
        raw["pattern"] = r"\A" + "".join(rf"(?=[\s\S]*?(?:{text}))" for text in texts)
    else:
        raw["pattern"] = "|".join(f"(?:{text})" for text in texts)
    if normal(str(entry.get("type"))) == "icontains":
        raw["ignore_case"] = True
    return "not_regex" if kind in ("not_contains", "contains_none") else "regex"


def _are_patterns(texts: list[str], is_declared: bool, key: str) -> bool:
    """Whether the texts are regular expressions. Those that mean the same either way are left as plain text."""
    if is_declared:
        return any(_MAY_BE_A_PATTERN.search(text) or "." in text for text in texts)
    special = [text for text in texts if _MAY_BE_A_PATTERN.search(text)]
    valid = list(filter(_compiles, special))
    if not valid:
        return False
    if all(text in valid and _SURELY_A_PATTERN.search(text) and not text.startswith("|") for text in special):
        return True
    raise NotEvaluated(
        f"its {quoted([key])} could be plain text or a regular expression; "
        "write `value` for text, or use the type `regex`"
    )


def _compiles(text: str) -> bool:
    """Whether its brackets and repeats are well formed. Nothing is compiled, as that may take long or warn."""
    bare = re.sub(r"\\.|\[(?:\\.|[^\]\\])+\]", "x", text)
    return bare.count("(") == bare.count(")") and "[" not in bare and not re.match(r"[*+?]", bare)


def _apply_flags(raw: Raw, log: ProblemLog) -> None:
    """Moves a pattern's `flags` into the check. `m` is always set here, and `g` and `u` change no search."""
    keys = Entry(raw, KEYS, log).keys("value")
    if not keys or not isinstance(raw[keys[0]], str):
        return
    if _IN_SLASHES.fullmatch(raw[keys[0]]):
        raise NotEvaluated("its pattern seems to be written as /pattern/flags; remove those, and use `ignore_case`")
    if "s" in _take_letters(raw):
        raw[keys[0]] = f"(?s){raw[keys[0]]}"


def _take_letters(raw: Raw) -> str:
    """Removes the `flags` of a check on text, and returns them. `i` becomes `ignore_case`."""
    options = raw.get("options")
    are_letters = "flags" not in raw and isinstance(options, str) and set(options) <= set("gimsux")
    flags = raw.pop("options" if are_letters else "flags", None)
    if not flags:
        return ""
    if not isinstance(flags, str) or set(flags) - set("gimsu"):
        raise NotEvaluated(f"its `flags` are {brief(flags)}, and only g, i, m, s and u are known")
    if "i" in flags:
        raw["ignore_case"] = True
    return flags
