"""Which of a skill's files the runs may have opened.

An author may delete a file that is reported as unopened, so every doubt counts as an opening.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from skill_evals.analysis.activity.steps import CallStep
from skill_evals.suites.paths import SKILL_FILE
from skill_evals_runner.calls.actions import ListFiles, ReadFile, SearchFiles, Shell
from skill_evals_runner.calls.arguments import strings_in
from skill_evals_runner.shell import SimpleCommand

_NOT_FOR_A_RUN = re.compile(
    r"(?i:licen[cs]e|copying|notice|readme|changelog)[^/]*|.*/(?i:licen[cs]e)[^/]*|agents/openai\.yaml"
    r"|(?:.*/)?(?:\..*|__init__\.py)"
)
_PROSE = (".md", ".txt", ".rst")
_MOVES = ("cd", "pushd")
_SHOWS_ONLY_NAMES = (*_MOVES, "ls", "tree", "find", "fd", "pwd")
_PASSES_NAMES_ON = re.compile(r"\bxargs\b|\s-exec|\$\(|`|\bread\b")
_SEARCHES = re.compile(r"\b(?:e?grep|rg)\b")
_VARIABLE = re.compile(r"\$\{?\w+\}?|\{[^{}]*\}")
_PATH_IN_CODE = re.compile(r"[\w.*${}-]*/[\w./*${}-]*")
_TAKEN_IN_ON_LOADING = re.compile(r"\A---.*?\n---|!`[^`]*`|```!.*?```|(?<!\w)@\S+", re.DOTALL)
"""The parts of a SKILL.md that an agent's program acts on by itself: hooks, commands and mentions of files."""


class SkillFiles:
    """The files of one version of a skill. `texts` has each by its path, with no text if it is binary."""

    def __init__(self, skill: str, texts: Mapping[str, str]) -> None:
        self._skill = skill
        self._texts = texts
        self.paths = sorted(path for path in texts if path != SKILL_FILE and not _NOT_FOR_A_RUN.fullmatch(path))
        """Those that a run could be expected to open."""
        self._unseen = set(texts) - {SKILL_FILE}
        self._tried: set[tuple[str, bool]] = set()
        """Runs repeat each other's words, and each need be set against the files only once."""

    def is_read_by(self, step: CallStep) -> bool:
        """Whether a call does nothing but read something in the skill's folder."""
        reads = step.only_looks or all(isinstance(action, ReadFile) for action in step.actions)
        return reads and any(f"skills/{self._skill}/" in text for text in strings_in(step.call.input))

    def see(self, steps: Iterable[CallStep]) -> None:
        """Take in the calls of one run."""
        is_inside = False
        for step in steps:
            if not self._unseen:
                return
            is_inside = is_inside or self._enters_the_skill(step)
            if _shows_only_names(step):
                continue
            texts = [*strings_in(step.call.input), *(_text_of(each) for each in step.commands)]
            if _is_search(step):  # Its result names the files in which it found something.
                texts.append(step.output)
            self._unseen -= self._named_in("\n".join(texts))
            for place in _places_of(step):
                if (place, is_inside) not in self._tried:
                    self._tried.add((place, is_inside))
                    self._unseen -= {path for path in self._unseen if self._covers(place, path, is_inside)}

    def unopened(self) -> list[str]:
        """The files that no call so far has reached, and that no script which was reached names."""
        unseen = self._unseen - self._named_in(" ".join(_TAKEN_IN_ON_LOADING.findall(self._texts.get(SKILL_FILE, ""))))
        waiting = [path for path in self._texts if path not in unseen]
        while waiting:
            path = waiting.pop()
            if not path.endswith(_PROSE):
                used = {other for other in unseen if _is_used_by(self._texts[path], path, other)}
                unseen -= used
                waiting += used
        return [path for path in self.paths if path in unseen]

    def _enters_the_skill(self, step: CallStep) -> bool:
        places = [action.folder for action in step.actions if isinstance(action, Shell)]
        places += [_text_of(command) for command in step.commands if command.program in _MOVES]
        return any(self._skill in place or "$" in place for place in places)

    def _named_in(self, text: str) -> set[str]:
        named = set()
        for path in self._unseen:
            name = path.rpartition("/")[2]
            if name in text or (name.endswith(".py") and _is_imported(name.removesuffix(".py"), text)):
                named.add(path)
        return named

    def _covers(self, place: str, path: str, is_inside: bool) -> bool:
        """Whether a path or a glob may mean this file, or a folder above it."""
        patterns = [part for part in _VARIABLE.sub("*", place).split("/") if part not in ("", ".", "..")]
        names = path.split("/")
        if not patterns:
            return is_inside and "." in place
        if self._skill in patterns and "/" in place:
            within = patterns[len(patterns) - patterns[::-1].index(self._skill) :]
            return "**" in within or all(map(fnmatchcase, names, within))
        if all(pattern.startswith("*") for pattern in patterns) and not (is_inside or "SKILL" in place):
            return False
        endings = (names[:depth][::-1] for depth in range(1, len(names) + 1))
        if "**" in patterns:
            return fnmatchcase(names[-1], patterns[-1])
        last_first = patterns[::-1]
        return any(_ends_alike(ending, last_first) for ending in endings)


def _text_of(command: SimpleCommand) -> str:
    return " ".join(word.text for word in command.words)


def _ends_alike(names: list[str], patterns: list[str]) -> bool:
    """Whether a path within the skill ends as a pattern does. Both are given last part first.

    What the pattern has beyond the skill's folder must be a variable or a wildcard, or it means some other place.
    """
    beyond = patterns[len(names) : len(names) + 1]
    return all(map(fnmatchcase, names, patterns)) and beyond in ([], ["*"])


def _shows_only_names(step: CallStep) -> bool:
    if all(isinstance(action, ListFiles) for action in step.actions):
        return True
    return bool(step.commands) and not any(_reading_commands(step))


def _reading_commands(step: CallStep) -> list[SimpleCommand]:
    """The commands that may read what they name. A listing may, if its names are handed to another command."""
    if any(isinstance(action, Shell) and _PASSES_NAMES_ON.search(action.command) for action in step.actions):
        return step.commands
    return [command for command in step.commands if command.program not in _SHOWS_ONLY_NAMES]


def _is_search(step: CallStep) -> bool:
    if any(isinstance(action, SearchFiles) for action in step.actions):
        return True
    return any(_SEARCHES.search(command.program) for command in step.commands)


def _places_of(step: CallStep) -> Iterator[str]:
    """The words of a call that may be a folder or a glob."""
    for action in step.actions:
        if isinstance(action, ReadFile | SearchFiles):
            yield action.path
    for command in _reading_commands(step):
        documents = [each.document for each in command.redirections if each.document]
        for word in [*command.words, *documents]:
            if word.text.split() == [word.text]:
                yield word.text.rpartition("=")[2]
            else:
                yield from _PATH_IN_CODE.findall(word.text[:20_000])


def _is_imported(module: str, text: str) -> bool:
    return module in text and bool(re.search(rf"(?:import|from|-m) [\w., ]*\b{re.escape(module)}\b", text))


def _is_used_by(script: str, script_path: str, path: str) -> bool:
    """Whether a script names a file, with or without its suffix, or a folder of it that is not the script's own."""
    *folders, name = path.split("/")
    words = [name.partition(".")[0] or name, *(folder for folder in folders if folder not in script_path.split("/"))]
    return any(word in script for word in words)
