"""Whether an edit pastes a case's answer into the skill, rather than a rule that the cases merely test.

What several tasks expect is a rule. What one task expects is its answer if the task asks for a fact, or if the edit
ties it to that task's request. It is a rule again if the edit gives it as a matter of form.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from skill_evals.checks.judged import Sentence
from skill_evals.studies.searching.phrases import per_word, words
from skill_evals.studies.searching.split import tasks_of
from skill_evals.studies.suggest.records import Edit
from skill_evals.suites import load_fixtures
from skill_evals.suites.model import Case
from skill_evals.wording import quote
from skill_evals_runner.job import Bundle

_PASSAGE = 8
"""This many words in a row are copied, not coincidence."""
_COPIED_PROMPT_CHARS = 30
_MOST_BYTES = 1_000_000
_FIGURE = re.compile(r"(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_NOT_DATA = re.compile(r"\b(?:ISO|RFC|SHA|UTF|HTTP|PEP|AES|IEEE)\W?\d+|(?<![\d.,])(?:19|20)\d\d(?![.,]?\d)", re.I)
"""The names of standards, and years."""
_MARKUP = re.compile(r"^\s*[#|<\[*`>-]|[:|>\]]\s*$")
_ABOUT_FORM = re.compile(
    r"\b(?:head(?:ing|er|ed)|section|format|template|title|label|prefix|column|footer|sign(?:ed|ature|[ -]off)?|"
    r"each|every|(?:begin|start|open|end|close|finish)s?\b.*\bwith)s?\b"
    r"|^\W*(?:give|write|list|use|wrap|put|show|round|keep|spell|mark)\b",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"[?\uff1f]|^\W*(?:wh(?:at|ich|o|en|ere)|how|name|tell|find|identify|count|sum|total|calculate|compute)\b",
    re.IGNORECASE,
)
_COMMON = frozenset(words("what which when where that this with from have does were should would could please about"))
_NAME = re.compile(r"(?<=[\w,;] )['\"“]?([A-Z][a-z]+(?: [A-Z][a-z]+)*)")


@dataclass(frozen=True)
class _Task:
    """What one task, with its variants, asks and expects."""

    prompts: Sequence[str]
    values: Sequence[str]
    """Texts that its result must hold."""
    statements: Sequence[str]
    """What a judge is told of its result."""
    files: dict[str, str]
    """The text of its fixtures and references, by what to call them."""


class Answers:
    """Those of the cases that a proposer was `shown`. The suite's other cases can only show that a text is a rule."""

    def __init__(self, shown: Sequence[Case], suite: Sequence[Case], skill: Bundle) -> None:
        self._tasks = {str(task[0].id): _read(task) for task in tasks_of(shown)}
        others = [_read(task) for task in tasks_of(suite)]
        self._own = "\n".join(_text(file.content) for file in skill.files)
        self._expecting = [_spaced("\n".join([*task.values, *task.statements])) for task in others]
        self._texts = [_spaced(text) for text in {text for task in others for text in task.files.values()}]
        self._asking = Counter(word for task in others for word in set(words(" ".join(task.prompts))))

    def pasted_by(self, edit: Edit) -> str | None:
        """Completes "the edit …"."""
        added = "\n".join([edit.replacement, *(new.content for new in edit.new_files)])
        own, old_figures = _spaced(self._own), _figures(self._own, 1)
        for name, task in self._tasks.items():
            if any(len(p) >= _COPIED_PROMPT_CHARS and p in added and p not in self._own for p in task.prompts):
                return "copies a case's prompt into the skill"
            for text, source in self._found(task, added):
                if _spaced(text) not in own and text not in old_figures:
                    return f"pastes in {quote(text, 60)} from {source} of case {name}, which is an answer, not a rule"
        return None

    def _found(self, task: _Task, added: str) -> Iterator[tuple[str, str]]:
        figures, sentences = _figures(added, 1), re.split(r"(?<=[.!?])\s+|\n\s*\n", added)
        for value in task.values:
            giving = [sentence for sentence in sentences if _gives(sentence, value)]
            if giving and not self._is_rule(value) and self._is_answer(value, task, giving):
                yield value, "an assertion"
        for text in (*task.values, *task.statements):
            for figure, written in _figures(text, 3).items():
                if figure in figures and not self._is_rule(written):
                    yield figure, "an assertion"
        for source, text in task.files.items():
            # Whatever two different files share is their format.
            for figure, written in _figures(text, 4).items():
                if figure in figures and sum(_spaced(written) in other for other in self._texts) < 2:
                    yield figure, source
            whole = _spaced(text)
            for passage in _passages(added):
                if passage in whole and sum(passage in other for other in self._texts) < 2:
                    yield passage.strip(), source

    def _is_rule(self, text: str) -> bool:
        return sum(_spaced(text) in expected for expected in self._expecting) > 1

    def _is_answer(self, value: str, task: _Task, sentences: Sequence[str]) -> bool:
        parts = words(value)
        lines = [line for sentence in sentences for line in sentence.splitlines() if words(line) == parts]
        if any(map(_MARKUP.search, [value, *lines])):
            return False
        tasks = len(self._expecting)
        asked = {w for w in words(" ".join(task.prompts)) if len(w) > 3 and self._asking[w] <= max(1, tasks / 2)}
        restates = any(len(asked.intersection(words(text)).difference(parts, _COMMON)) > 1 for text in sentences)
        of_form = any(map(_ABOUT_FORM.search, sentences))
        if not (any(map(_ASKS.search, task.prompts)) or any(_gives(text, value) for text in task.files.values())):
            return restates and not of_form
        # An ordinary word or a single digit gives the answer away only beside the words of the request.
        is_ordinary = len(parts) == 1 and (value.islower() or len(value) == 1)
        return restates or (tasks > 1 and not is_ordinary and not of_form)


def _gives(text: str, value: str) -> bool:
    """An amount is the same with or without its currency sign and separators."""
    amounts = set() if any(map(str.isalpha, value)) else set(_figures(value, 1))
    return _spaced(value) in _spaced(text) or bool(amounts and amounts <= set(_figures(text, 1)))


def _read(task: Sequence[Case]) -> _Task:
    checks = [check for case in task for check in case.checks]
    prompts = [text for case in task for text in (case.prompt, *case.follow_ups)]
    given, references = (
        {name: _text(content) for name, content in found.items()} for found in (_fixtures(task), _references(task))
    )
    statements = [check.text for check in checks if isinstance(check, Sentence)]
    statements += filter(None, (case.expected_output for case in task))
    asked, data = " ".join(prompts), " ".join(given.values())
    # A name that a judge is to look for is the answer if the request is a question, or its files hold that name.
    names = (name for text in statements for name in _NAME.findall(text) if name not in asked)
    values = [name for name in names if asked.rstrip().endswith("?") or name in data]
    values += (value for check in checks for value in check.expected)
    values += (text for text in references.values() if len(words(text)) < _PASSAGE)
    return _Task(prompts, [value for value in values if value.strip()], statements, given | references)


def files_of(cases: Iterable[Case]) -> set[bytes]:
    """The content of each fixture and reference."""
    return {content for case in cases for found in (_fixtures, _references) for content in found([case]).values()}


def _fixtures(task: Sequence[Case]) -> dict[str, bytes]:
    return {f"the fixture {file.path}": file.content for case in task for file in load_fixtures(case.fixtures)}


def _references(task: Sequence[Case]) -> dict[str, bytes]:
    paths = (path for case in task for check in case.checks for path in check.references if path.is_file())
    return {f"the reference {path.name}": path.read_bytes() for path in paths}


def _text(content: bytes) -> str:
    return "" if b"\0" in content else content[:_MOST_BYTES].decode("utf-8", "replace")


def _spaced(text: str) -> str:
    """So that `in` finds whole words, whatever their case and punctuation."""
    return f" {' '.join(words(text))} "


def _passages(text: str) -> list[str]:
    parts = words(text)
    size = _PASSAGE * per_word(parts)
    return [f" {' '.join(parts[start : start + size])} " for start in range(len(parts) - size + 1)]


def _figures(text: str, digits: int) -> dict[str, str]:
    """The numbers with this many significant digits or more, each in one spelling, and how it was written."""
    found = {}
    for written in _FIGURE.findall(_NOT_DATA.sub(" ", text)):
        figure = written.replace(",", "")
        if len(figure.replace(".", "").strip("0")) >= digits:
            found[figure.rstrip("0").rstrip(".") if "." in figure else figure] = written
    return found
