"""Checks on the text of the answer or of output files."""

import re
import threading
import unicodedata
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from skill_evals.checks.base import (
    Bound,
    CannotGrade,
    Result,
    Submission,
    TextCheck,
    bounds_in_words,
    validated_by,
    within_bounds,
)
from skill_evals.checks.patterns import Pattern, matches, search
from skill_evals.errors import InputError
from skill_evals.wording import brief, count, quote
from skill_evals_runner.data import first_few

MIN_LANGUAGE_BYTES = 20
MIN_LANGUAGE_CONFIDENCE = 0.5
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|https?://\S+", re.DOTALL)
_NO_TEXT = re.compile(r"\(\?[a-z]+\)|\\b|\\?[,.$]\?|(?<!\\)(?:\(\?:|[()^$])")
_SAME_LANGUAGE = {"nb": "no", "nn": "no", "wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "pcm": "en"}
"""Varieties that the detector tells apart unreliably, and that a two-letter code is meant to cover."""
_detector_lock = threading.Lock()


class _Search(TextCheck):
    @property
    def forbids(self) -> bool:
        return self.type in ("not_contains", "contains_none", "not_regex")

    def stands_with_more(self, passed: bool) -> bool:
        return passed != self.forbids

    def warnings(self, skill_path: Path, turns: int) -> Iterator[str]:
        if self.forbids and not self.path and turns > 1 and self.turn is None:
            yield f"{brief(self.text)} reads the last answer only; give it a `turn`, or repeat it for each"

    @abstractmethod
    def grade_texts(self, texts: Mapping[str, str]) -> Result:
        """The result on these texts, which are by a name to use in the evidence."""

    def grade(self, submission: Submission) -> Result:
        return self.grade_texts(submission.texts(self.path, self.turn))

    def passes_without_work(self, answer: str) -> bool:
        if self.path:
            return False
        try:
            passed, _ = self.grade_texts({"the text": "" if self.target else answer})
        except CannotGrade:
            return False
        return passed

    def _find(self, values: Sequence[str], ignore_case: bool, texts: Mapping[str, str]) -> Result:
        def comparable(text: str) -> str:
            text = unicodedata.normalize("NFC", text).replace("\r\n", "\n")
            return text.casefold() if ignore_case else text

        places: dict[str, str] = {}
        for name, text in texts.items():
            searched = comparable(text)
            places = {value: name for value in values if comparable(value) in searched} | places
        missing = [value for value in values if value not in places]
        if not places or (missing and self.type == "contains_all"):
            sought = first_few([quote(value) for value in missing], 10)
            return self.forbids, f"Did not find {sought} in {first_few(texts, 10)}."
        found = first_few([f"{quote(value)} in {name}" for value, name in places.items()], 10)
        return not self.forbids, f"Found {found}."


class Contains(_Search):
    """The text holds a value, or does not hold it."""

    type: Literal["contains", "not_contains"]
    value: str = Field(min_length=1)
    ignore_case: bool = False

    spellings: ClassVar = {
        "contains": "contains_phrase contains_text content_contains response_contains output_contains icontains",
        "not_contains": "not_contains_phrase content_not_contains response_not_contains output_not_contains "
        "does_not_contain",
    }
    one_per_item = judge_can_verify = True

    @classmethod
    def adapt(cls, spelling: str, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(fields.get("value"), list):
            fields["type"] = "contains_all" if fields["type"] == "contains" else "contains_none"
        if spelling == "icontains":
            fields["ignore_case"] = True
        return fields

    def describe(self) -> str:
        return f"{self.subject} {'does not contain' if self.forbids else 'contains'} {brief(self.value, 120)}"

    @property
    def expected(self) -> list[str]:
        return [] if self.forbids else [self.value]

    def grade_texts(self, texts: Mapping[str, str]) -> Result:
        return self._find([self.value], self.ignore_case, texts)


class ContainsSome(_Search):
    """The text holds one, all or none of several values."""

    type: Literal["contains_any", "contains_all", "contains_none"]
    values: tuple[Annotated[str, Field(min_length=1)], ...] = Field(min_length=1)
    ignore_case: bool = False

    spellings: ClassVar = {"contains_none": "not_contains_any"}
    judge_can_verify = True

    def describe(self) -> str:
        how_many = {"contains_any": "one", "contains_all": "all", "contains_none": "none"}[self.type]
        return f"{self.subject} contains {how_many} of {', '.join(map(brief, self.values))}"

    @property
    def expected(self) -> list[str]:
        return [] if self.forbids else list(self.values)

    def grade_texts(self, texts: Mapping[str, str]) -> Result:
        return self._find(self.values, self.ignore_case, texts)


class Regex(_Search):
    """A regular expression matches the text somewhere, or nowhere."""

    type: Literal["regex", "not_regex"]
    pattern: Pattern = Field(min_length=1)
    ignore_case: bool = False
    min: Bound = None
    """The fewest matches that pass."""
    max: Bound = None

    spellings: ClassVar = {
        "regex": "contains_pattern content_regex response_regex response_matches matches_regex regex_match",
        "not_regex": "not_contains_pattern content_not_regex response_not_matches",
    }
    one_per_item = True

    def describe(self) -> str:
        verb = "does not match" if self.forbids else "matches"
        return f"{self.subject} {verb} /{self.pattern}/{bounds_in_words(self.min, self.max)}"

    def stands_with_more(self, passed: bool) -> bool:
        return self.max is None and passed != self.forbids

    @property
    def expected(self) -> list[str]:
        """Its alternatives that are plain text, apart from anchors, white space and optional signs."""
        plain = (re.sub(r"\\s[*+?]?", " ", _NO_TEXT.sub("", part)) for part in self.pattern.split("|"))
        literal = (text for text in plain if not re.search(r"(?<!\\)[][{}*+?]|\\\w", text))
        return [] if self.forbids else [text.replace("\\", "") for text in literal]

    def grade_texts(self, texts: Mapping[str, str]) -> Result:
        if self.min is not None or self.max is not None:
            found = sum(1 for text in texts.values() for _ in matches(self.pattern, text, self.ignore_case))
            evidence = f"The pattern has {count(found, 'match', 'matches')} in {first_few(texts, 10)}."
            return within_bounds(found, self.min, self.max) != self.forbids, evidence
        for name, text in texts.items():
            match = search(self.pattern, text, self.ignore_case)
            if match is not None:
                return not self.forbids, f"The pattern matches {quote(match)} in {name}."
        return self.forbids, f"Nothing in {first_few(texts, 10)} matches {self.pattern}"


def _validate_language(key: str, code: str) -> None:
    if not re.fullmatch(r"[A-Za-z]{2}([-_]\w+)?", code):
        raise InputError(f"`{key}` must be a two-letter language code such as `de`, not {brief(code)}")


class Language(TextCheck):
    """The prose is in a given language."""

    type: Literal["language"] = "language"
    value: Annotated[str, validated_by(_validate_language)]
    """An ISO 639-1 code."""

    def describe(self) -> str:
        return f"{self.subject} is in the language {brief(self.value, 120)}"

    def grade(self, submission: Submission) -> Result:
        code = re.split("[-_]", self.value.strip().lower())[0]
        wanted = _SAME_LANGUAGE.get(code, code)
        with _detector_lock:
            detector = _detector()
        if wanted not in detector.labels:
            raise CannotGrade(f"{self.value} is not a language code that the detector knows. Use one such as en or fr.")
        texts = submission.texts(self.path, self.turn)
        for name, text in texts.items():
            if not text.strip():
                return False, f"There is no text in {name}."
            detected = _language_of(name, text, wanted, detector)
            if detected != wanted:
                return False, f"The language of {name} is {detected}, not {self.value}."
        return True, f"The language of {first_few(texts, 10)} is {self.value}."


def _language_of(name: str, text: str, wanted: str, detector: Any) -> str:
    prose = _NOT_PROSE.sub(" ", text[:100_000])[:20_000]
    # Counted in bytes because a few Chinese or Japanese characters say as much as a short English sentence.
    if len("".join(filter(str.isalpha, prose)).encode()) < MIN_LANGUAGE_BYTES:
        raise CannotGrade(f"There is too little prose in {name} to tell its language.")
    chances: dict[str, float] = {}
    for code, chance in detector.rank(prose):
        family = _SAME_LANGUAGE.get(code, code)
        chances[family] = chances.get(family, 0) + chance
    best = max(chances, key=chances.__getitem__)
    if chances[best] < MIN_LANGUAGE_CONFIDENCE or (best != wanted and chances[wanted] > chances[best] / 4):
        raise CannotGrade(f"The language of {name} is unclear; the best guess is {best}.")
    return best


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
