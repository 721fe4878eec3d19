"""A shell command as a blind judge sees it: with its work, and without its looks at a skill's folder."""

import posixpath
import re
from itertools import pairwise

from skill_evals_runner.calls.actions import Shell
from skill_evals_runner.calls.shell_reading import is_idle, only_looks
from skill_evals_runner.shell import SimpleCommand, Word, is_launcher, read_commands, rewritten

_PLUGIN_COPY = r"/plugins/copies(?:/_)*+/[^/\s]+"
SKILLS_FOLDER = re.compile(rf"(?:(?<!\w)\.[\w-]+|opencode|{_PLUGIN_COPY})[/\\]+skills?\b")
"""Where any agent keeps skills, such as `.agents/skills` or `.github/skills`, and where a staged plugin does."""
FOLDER_OF_SKILL = re.compile(rf"""(?<![^\s"'`(=])[^\s"'`(=]{{0,300}}?{SKILLS_FOLDER.pattern}/[^/\s"'`;&|)]+/?""")
_TAKES_A_GLOB = ("-g", "--glob", "--exclude", "--exclude-dir")
_OPERATOR = re.compile(r"[ \t]*(?:&&|\|\||[;|\n])?\s*")
_LOOSE_END = re.compile(r"(?:&&|\|\||[;|]|\s)$")


def blinded(shell: Shell, *, loads_skill: bool) -> tuple[str, bool]:
    """The command without what gives a skill away, and whether its output may show the skill's files.

    A script of the skill is named from the skill's own folder. The command is empty if no work is left.
    """
    text = shell.command
    if not (loads_skill or SKILLS_FOLDER.search(f"{shell.folder} {text}")):
        return text, False
    sorter = _CommandSorter(is_inside=bool(SKILLS_FOLDER.search(shell.folder)))
    for command in read_commands(text, inline_scripts=True):
        sorter.add(command)
    if not sorter.has_work or (loads_skill and not sorter.reads_skill):
        return "", True
    spans = [Word("", len(text[: word.start].rstrip()), word.end) for word in sorter.removed_words]
    for command in sorter.removed:
        spans += [_span(command, text), *(each.document for each in command.redirections if each.document)]
    shown = rewritten(text, [(span, "") for span in spans])
    shown = FOLDER_OF_SKILL.sub("", shown)
    for name in sorter.variables:
        shown = re.sub(rf"""("?)\$\{{?{name}\b\}}?\1/?""", "", shown)
    while _LOOSE_END.search(shown[-2:]):
        shown = shown[:-2] + _LOOSE_END.sub("", shown[-2:])
    return shown, sorter.reads_skill


class _CommandSorter:
    """Goes through the simple commands of a text, and tells the work from what is only about a skill."""

    def __init__(self, is_inside: bool) -> None:
        self._is_inside = is_inside
        """The working directory is in a skill's folder."""
        self._filters_a_look = False
        self.variables: list[str] = []
        """Those that hold a skill's folder."""
        self._pointers: list[str] = []
        """The variables that hold a path inside it."""
        self.removed: list[SimpleCommand] = []
        self.removed_words: list[Word] = []
        """The arguments that are about a skill, in commands that also look at other files."""
        self.has_work = False
        self.reads_skill = False

    def add(self, command: SimpleCommand) -> None:
        names_skill = any(self._is_of_skill(word.text) for word in _words(command))
        is_filter = self._filters_a_look and only_looks(command)
        self._filters_a_look = False
        if _starts_a_shell(command):
            return  # The commands that it is given come by themselves.
        if command.program in ("cd", "pushd"):
            target = command.arguments[-1].text if command.arguments else "~"
            self._is_inside = names_skill or (self._is_inside and not target.startswith(("/", "~", "-", "$", "..")))
            if self._is_inside:
                self.removed.append(command)
        elif names_skill and command.program in ("", "export", "for"):
            self._assign(command)
        elif names_skill and only_looks(command) and not self._is_inside and self._looks_elsewhere_too(command):
            self._keep_without_skill(command)
        elif is_filter or self._reads(command, names_skill):
            self.removed.append(command)
            self.reads_skill = True
            self._filters_a_look = command.followed_by == "|"
        elif not is_idle(command):
            self.has_work = True

    def _is_of_skill(self, word: str) -> bool:
        if any(re.search(rf"\$\{{?{name}\b", word) for name in self.variables + self._pointers):
            return True
        return bool(SKILLS_FOLDER.search(word))

    def _looks_elsewhere_too(self, command: SimpleCommand) -> bool:
        """As `cat SKILL.md app.py` does, or a search that only names the skills folder to leave it out."""
        words = [word.text for word in command.arguments]
        if posixpath.basename(command.program) in ("cat", "head", "tail", "nl", "wc", "ls"):
            paths = [word for word in words if not (word.startswith(("-", "+")) or word.isdecimal())]
            others = [path for path in paths if not self._is_of_skill(path)]
            return bool(others) and not any("SKILL.md" in path for path in others)
        excludes = [_excludes(before, word) for before, word in pairwise(["", *words]) if self._is_of_skill(word)]
        return bool(excludes) and all(excludes)

    def _keep_without_skill(self, command: SimpleCommand) -> None:
        self.has_work = True
        for before, word in pairwise(command.call):
            if not self._is_of_skill(word.text):
                continue
            self.reads_skill |= not _excludes(before.text, word.text)
            if before.text in _TAKES_A_GLOB:
                self.removed_words.append(before)
            self.removed_words.append(word)

    def _assign(self, command: SimpleCommand) -> None:
        if command.program == "for" and command.arguments:
            self._pointers.append(re.escape(command.arguments[0].text))
        for word in command.words:
            if assignment := re.match(r"(\w+)=.*/skills?/[^/]+/?$", word.text):
                self.variables.append(assignment[1])
                self.removed.append(command)
            elif assignment := re.match(r"(\w+)=", word.text):
                self._pointers.append(assignment[1])

    def _reads(self, command: SimpleCommand, names_skill: bool) -> bool:
        """Whether a command is about a skill's files, other than by running one or copying one."""
        if any("SKILL.md" in word.text for word in command.all_words):
            return True
        if self._is_inside and only_looks(command):
            return True
        if not names_skill or posixpath.basename(command.program) == "cp":
            return False
        # Another program may start the interpreter, as in `timeout 5 python x.py`.
        scripts = [word for before, word in pairwise(command.words) if is_launcher(before)]
        if command.launched:
            scripts.append(command.launched)
        if any(word.text in ("-c", "-e", "-") for word in command.arguments[:1]):  # Code may import a script.
            return not any("/scripts" in word.text for word in _words(command))
        return not any(self._is_of_skill(word.text) for word in scripts)


def _excludes(before: str, word: str) -> bool:
    """Whether a word tells grep or ripgrep where not to look."""
    return (before.startswith("--exclude") and "=" not in before) or word.startswith(("--exclude", "!", "--glob=!"))


def _words(command: SimpleCommand) -> list[Word]:
    """Its words, with the here-documents that it runs as code."""
    documents = [each.document for each in command.redirections if each.document]
    return command.all_words + (documents if command.call and is_launcher(command.call[0]) else [])


def _starts_a_shell(command: SimpleCommand) -> bool:
    """Whether it is `sh -c` with a quoted script."""
    words = " ".join(word.text for word in command.call[:2])
    is_quoted = any(word.end - word.start > len(word.text) for word in command.call[2:3])
    return is_quoted and bool(re.fullmatch(r"(\S*/)?(ba|da|z)?sh -[a-z]{0,5}c", words))


def _span(command: SimpleCommand, text: str) -> Word:
    """Where a command is written, with the operator that follows it."""
    words = command.all_words
    operator = _OPERATOR.match(text, words[-1].end)
    return Word("", words[0].start, operator.end() if operator else words[-1].end)
