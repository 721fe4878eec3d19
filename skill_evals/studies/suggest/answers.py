"""Whether an edit pastes a case's answer into the skill, rather than a rule that the cases merely test.

What several tasks expect is a rule. What one task expects is its answer if the task asks for a fact, or if the edit
ties it to that task's request. It is a rule again if the edit gives it as a matter of form.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from skill_evals.checks.judged import Sentence
from skill_evals.studies.searching.phrases import per_word, phrases_of, spaced, words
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
    """The answers of the cases that a proposer was `shown`.

    The suite's other cases can only show that a text is a rule.
    """

    def __init__(self, shown: Sequence[Case], suite: Sequence[Case], skill: Bundle) -> None:
        self._tasks = {str(task[0].id): _read(task) for task in tasks_of(shown)}
        others = [_read(task) for task in tasks_of(suite)]
        self._own = "\n".join(_text(file.content) for file in skill.files)
        self._expecting = [_spaced("\n".join([*task.values, *task.statements])) for task in others]
        texts: set[str] = set()
        self._asking = Counter[str]()
        """In the prompts of how many tasks each word occurs."""
        for task in others:
            texts.update(task.files.values())
            self._asking.update(set(words(" ".join(task.prompts))))
        self._texts = [_spaced(text) for text in texts]

    def pasted_by(self, edit: Edit) -> str | None:
        """Say which answer an edit pastes in, if any, in words that complete "the edit …"."""
        added = "\n".join([edit.replacement, *(new.content for new in edit.new_files)])
        own = _spaced(self._own)
        old_figures = _figures(self._own, 1)
        for name, task in self._tasks.items():
            if any(len(p) >= _COPIED_PROMPT_CHARS and p in added and p not in self._own for p in task.prompts):
                return "copies a case's prompt into the skill"
            for text, source in self._found(task, added):
                if _spaced(text) not in own and text not in old_figures:
                    return f"pastes in {quote(text, 60)} from {source} of case {name}, which is an answer, not a rule"
        return None

    def _found(self, task: _Task, added: str) -> Iterator[tuple[str, str]]:
        """Yield each part of the task's answer that the added text holds, with where it comes from."""
        for text in self._from_assertions(task, added):
            yield text, "an assertion"
        for source, content in task.files.items():
            for text in self._from_file(content, added):
                yield text, source

    def _from_assertions(self, task: _Task, added: str) -> Iterator[str]:
        sentences = re.split(r"(?<=[.!?])\s+|\n\s*\n", added)
        for value in task.values:
            giving = [sentence for sentence in sentences if _gives(sentence, value)]
            if giving and not self._is_rule(value) and self._is_answer(value, task, giving):
                yield value
        added_figures = _figures(added, 1)
        for text in (*task.values, *task.statements):
            for figure, written in _figures(text, 3).items():
                if figure in added_figures and not self._is_rule(written):
                    yield figure

    def _from_file(self, content: str, added: str) -> Iterator[str]:
        added_figures = _figures(added, 1)
        for figure, written in _figures(content, 4).items():
            if figure in added_figures and not self._is_format(_spaced(written)):
                yield figure
        whole = _spaced(content)
        for passage in _passages(added):
            if passage in whole and not self._is_format(passage):
                yield passage.strip()

    def _is_format(self, spaced_text: str) -> bool:
        """Whether two different files hold this text, which makes it part of their format."""
        return sum(spaced_text in other for other in self._texts) > 1

    def _is_rule(self, text: str) -> bool:
        """Whether several tasks expect this text."""
        return sum(_spaced(text) in expected for expected in self._expecting) > 1

    def _is_answer(self, value: str, task: _Task, sentences: Sequence[str]) -> bool:
        """Whether the added `sentences`, each of which holds `value`, give it away as this task's answer."""
        if _is_markup(value, sentences):
            return False
        restates = self._restates_request(task, value, sentences)
        of_form = any(map(_ABOUT_FORM.search, sentences))
        asks_for_a_fact = any(map(_ASKS.search, task.prompts))
        if not (asks_for_a_fact or any(_gives(text, value) for text in task.files.values())):
            return restates and not of_form
        if restates:
            return True
        # An ordinary word or a single digit gives the answer away only beside the words of the request.
        is_ordinary = len(words(value)) == 1 and (value.islower() or len(value) == 1)
        return len(self._expecting) > 1 and not is_ordinary and not of_form

    def _restates_request(self, task: _Task, value: str, sentences: Sequence[str]) -> bool:
        """Whether a sentence has two or more of the words that set this task's prompts apart from most others."""
        most_tasks = max(1, len(self._expecting) / 2)
        telling = {word for word in words(" ".join(task.prompts)) if len(word) > 3 and self._asking[word] <= most_tasks}
        telling.difference_update(words(value), _COMMON)
        return any(len(telling.intersection(words(sentence))) > 1 for sentence in sentences)


def _is_markup(value: str, sentences: Sequence[str]) -> bool:
    """Whether the value is a heading, a label or the like, by itself or on a line of its own in these sentences."""
    parts = words(value)
    spellings = [value]
    for sentence in sentences:
        spellings += [line for line in sentence.splitlines() if words(line) == parts]
    return any(map(_MARKUP.search, spellings))


def _gives(text: str, value: str) -> bool:
    """Whether the text holds the value. An amount is the same with or without its currency sign and separators."""
    if _spaced(value) in _spaced(text):
        return True
    if any(map(str.isalpha, value)):
        return False
    amounts = set(_figures(value, 1))
    return bool(amounts) and amounts <= set(_figures(text, 1))


def _read(task: Sequence[Case]) -> _Task:
    checks = [check for case in task for check in case.checks]
    prompts = []
    for case in task:
        prompts += [case.prompt, *case.follow_ups]
    given = {name: _text(content) for name, content in _fixtures(task).items()}
    references = {name: _text(content) for name, content in _references(task).items()}
    statements = [check.text for check in checks if isinstance(check, Sentence)]
    statements += [case.expected_output for case in task if case.expected_output]
    values = _names_to_find(statements, " ".join(prompts), " ".join(given.values()))
    for check in checks:
        values += check.expected
    values += [text for text in references.values() if len(words(text)) < _PASSAGE]
    return _Task(prompts, [value for value in values if value.strip()], statements, given | references)


def _names_to_find(statements: Sequence[str], request: str, data: str) -> list[str]:
    """Return the names that a judge is to look for, if the request is a question or its files hold that name."""
    is_question = request.rstrip().endswith("?")
    names = []
    for statement in statements:
        for name in _NAME.findall(statement):
            if name not in request and (is_question or name in data):
                names.append(name)
    return names


def files_of(cases: Iterable[Case]) -> set[bytes]:
    """Return the content of each fixture and reference of these cases."""
    contents: set[bytes] = set()
    for case in cases:
        contents.update(_fixtures([case]).values(), _references([case]).values())
    return contents


def _fixtures(task: Sequence[Case]) -> dict[str, bytes]:
    return {f"the fixture {file.path}": file.content for case in task for file in load_fixtures(case.fixtures)}


def _references(task: Sequence[Case]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for case in task:
        for check in case.checks:
            found |= {f"the reference {path.name}": path.read_bytes() for path in check.references if path.is_file()}
    return found


def _text(content: bytes) -> str:
    return "" if b"\0" in content else content[:_MOST_BYTES].decode("utf-8", "replace")


def _spaced(text: str) -> str:
    return spaced(words(text))


def _passages(text: str) -> list[str]:
    parts = words(text)
    return phrases_of(parts, _PASSAGE * per_word(parts))


def _figures(text: str, digits: int) -> dict[str, str]:
    """Find the numbers with this many significant digits or more. Maps one spelling of each to how it was written."""
    found = {}
    for written in _FIGURE.findall(_NOT_DATA.sub(" ", text)):
        figure = written.replace(",", "")
        if len(figure.replace(".", "").strip("0")) >= digits:
            found[figure.rstrip("0").rstrip(".") if "." in figure else figure] = written
    return found
