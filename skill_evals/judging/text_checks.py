"""Checks on the text of the answer or of output files."""

import itertools
import re
import threading
import unicodedata
from collections.abc import Mapping
from functools import cache
from typing import Any

from skill_evals.checks import Contains, ContainsSome, EqualsFile, Language, Regex
from skill_evals.judging import documents
from skill_evals.judging.patterns import search
from skill_evals.judging.rows import CannotTell, Finding, listed, quoted
from skill_evals.judging.submission import Submission, read

MIN_LANGUAGE_BYTES = 20
MIN_LANGUAGE_CONFIDENCE = 0.5
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|https?://\S+", re.DOTALL)
_SAME_LANGUAGE = {"nb": "no", "nn": "no", "wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "pcm": "en"}
"""Varieties that the detector tells apart unreliably, and that a two-letter code is meant to cover."""
_detector_lock = threading.Lock()


def contains(check: Contains | ContainsSome, submission: Submission) -> Finding:
    values = (check.value,) if isinstance(check, Contains) else check.values
    texts = submission.texts(check.path, check.turn)

    def comparable(text: str) -> str:
        text = unicodedata.normalize("NFC", text).replace("\r\n", "\n")
        return text.casefold() if check.ignore_case else text

    found: dict[str, str] = {}
    for name, text in texts.items():
        searched = comparable(text)
        found = {value: name for value in values if comparable(value) in searched} | found
    missing = [value for value in values if value not in found]
    hits = "Found " + listed([f"{quoted(value)} in {name}" for value, name in found.items()]) + "."
    misses = f"Did not find {listed([quoted(value) for value in missing])} in {listed(list(texts))}."
    if check.type == "contains_all":
        return not missing, misses if missing else hits
    return bool(found) == (check.type in ("contains", "contains_any")), hits if found else misses


def regex(check: Regex, submission: Submission) -> Finding:
    texts = submission.texts(check.path, check.turn)
    for name, text in texts.items():
        if (match := search(check.pattern, text, check.ignore_case)) is not None:
            return check.type == "regex", f"The pattern matches {quoted(match)} in {name}."
    return check.type == "not_regex", f"Nothing in {listed(list(texts))} matches {check.pattern}"


def equals_file(check: EqualsFile, submission: Submission) -> Finding:
    name = check.reference.name
    try:
        expected = documents.exact(name, documents.load(check.reference))
    except (documents.Unreadable, documents.Corrupt) as error:
        raise CannotTell(f"The reference {name} {error}.") from error
    outputs: Mapping[str, str | bytes] = (
        {found: read(found, file, documents.exact) for found, file in submission.files(check.path).items()}
        if check.path and not submission.is_answer(check.path)
        else submission.texts(None, check.turn)
    )
    for found, content in outputs.items():
        if isinstance(content, str) and isinstance(expected, str):
            for number, pair in enumerate(itertools.zip_longest(_lines(content), _lines(expected)), 1):
                if pair[0] != pair[1]:
                    return False, f"Line {number} of {found} is {_line(pair[0])}; in {name} it is {_line(pair[1])}."
        elif content != expected:
            return False, f"The bytes of {found} differ from {name}."
    return True, f"The content of {listed(list(outputs))} equals {name}."


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")


def _line(line: str | None) -> str:
    """Spaces are kept, since they may be the difference."""
    return "missing" if line is None else f"“{line[:300]}{'…' * (len(line) > 300)}”"


def language(check: Language, submission: Submission) -> Finding:
    code = re.split("[-_]", check.value.strip().lower())[0]
    wanted = _SAME_LANGUAGE.get(code, code)
    with _detector_lock:
        detector = _detector()
    if wanted not in detector.labels:
        raise CannotTell(f"{check.value} is not a language code that the detector knows. Use one such as en or fr.")
    texts = submission.texts(check.path, check.turn)
    for name, text in texts.items():
        if not text.strip():
            return False, f"There is no text in {name}."
        if (found := _language_of(name, text, wanted, detector)) != wanted:
            return False, f"The language of {name} is {found}, not {check.value}."
    return True, f"The language of {listed(list(texts))} is {check.value}."


def _language_of(name: str, text: str, wanted: str, detector: Any) -> str:
    prose = _NOT_PROSE.sub(" ", text[:100_000])[:20_000]
    # Counted in bytes because a few Chinese or Japanese characters say as much as a short English sentence.
    if len("".join(filter(str.isalpha, prose)).encode()) < MIN_LANGUAGE_BYTES:
        raise CannotTell(f"There is too little prose in {name} to tell its language.")
    chances: dict[str, float] = {}
    for code, chance in detector.rank(prose):
        family = _SAME_LANGUAGE.get(code, code)
        chances[family] = chances.get(family, 0) + chance
    best = max(chances, key=chances.__getitem__)
    if chances[best] < MIN_LANGUAGE_CONFIDENCE or (best != wanted and chances[wanted] > chances[best] / 4):
        raise CannotTell(f"The language of {name} is unclear; the best guess is {best}.")
    return best


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
