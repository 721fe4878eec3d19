"""Reading shell text as simple commands, with their words and redirections.

Nothing is run or expanded, and no text is refused: a quote, a substitution or a here-document that is never closed
runs to the end. The time is linear in the length of the text. `shlex` would not do, since it gives no positions and
knows neither substitutions nor here-documents.

This is a best guess at what a shell would do, so no permission may rest on it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

_KEYWORDS = {"!", "{", "do", "elif", "else", "if", "then", "until", "while"}
_WRAPPER = re.compile(r"(.*/)?(env|exec|nohup|sudo|time)")
_SHELL = re.compile(r"(.*/)?(ba|da|z)?sh")
_LAUNCHER = re.compile(r"(.*/)?((ba|da|z)?sh|pwsh|python[\d.]*|node|deno|bun|npx|tsx|ruby|perl|php|uv|run|source|\.)")
_OPTION_OR_ASSIGNMENT = re.compile(r"-|\w+\+?=")
_SCRIPT_OPTION = re.compile(r"-[a-z]{0,5}c")
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)(:?[-=+])?")

_BLANKS = re.compile(r"(?:[^\S\n]|\\\r?\n)*+(?:#[^\n]*)?")
_REDIRECTION = re.compile(r"\d{0,2}(<<<|<<-?|<[&>]|>[>&|]|[<>](?!\())|(&>>?)")
_OPERATOR = re.compile(r"&&|\|\||\( ?\)|[;&|()\n]")
_ARITHMETIC = r"\(\((?:[^()]|\([^()]*+\))*+\)\)"
_PIECE = re.compile(
    rf"""(?P<plain>[^\s;&|()<>`'"\\$]+ | \$?{_ARITHMETIC} | \$\{{[^{{}}$`"'\n]*+\}} | (?<==)\([^()]*+\))
    | '(?P<single>[^']*)'? | \$'(?P<ansi>(?:[^'\\]|\\.)*+)'? | (?P<double>")
    | (?P<continuation>\\\r?\n) | \\(?P<escaped>.) | (?P<substitution>[$<>]\( | `) | (?P<lone>[$\\])""",
    re.VERBOSE | re.DOTALL,
)
_PIECE_IN_DOUBLE_QUOTES = re.compile(
    rf"""(?P<plain>[^"`\\$]+ | \${_ARITHMETIC})
    | (?P<continuation>\\\r?\n) | \\(?P<escaped>["`\\$]) | (?P<substitution>\$\( | `) | (?P<lone>[$\\])""",
    re.VERBOSE,
)
_ARITHMETIC_COMMAND = re.compile(_ARITHMETIC)
_DEEPEST = 8
"""Substitutions inside one another. A deeper one is read as plain text."""


@dataclass(frozen=True)
class Word:
    """A word of a command, or the body of a here-document."""

    text: str
    """Without its quotes and escapes. Variables, globs and substitutions stay as they were written."""
    start: int
    end: int
    """Where it is written in the text that was read, with its quotes."""
    runs_commands: bool = False
    """Whether it holds a substitution, such as `$(date)`."""


@dataclass
class Redirection:
    """An operator such as `>>`, without the number before it, and the word that follows it."""

    operator: str
    target: Word
    document: Word | None = None
    """The body of a here-document, whose `target` is the word that ends it."""

    @property
    def reads_file(self) -> bool:
        return self.operator == "<"

    @property
    def writes_file(self) -> bool:
        return self.operator in (">", ">>", ">|", "&>", "&>>")


@dataclass
class SimpleCommand:
    """What stands between two operators, such as `sudo sort -r < names`. It has a word or a redirection."""

    words: list[Word] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    followed_by: str = ""
    """The operator or line break that ends it. The name of a function that is being defined is followed by `()`."""

    @property
    def call(self) -> list[Word]:
        """The program and its arguments, without what comes before: keywords, assignments and wrappers like `sudo`."""
        for index, word in enumerate(self.words):
            if not _leads_to_a_program(word):
                return self.words[index:]
        return []

    @property
    def program(self) -> str:
        """The name or path of what is started, which is `python` in `env A=1 python -u x.py`. It may be empty."""
        call = self.call
        return call[0].text if call else ""

    @property
    def arguments(self) -> list[Word]:
        return self.call[1:]

    @property
    def launched(self) -> Word | None:
        """What is run in the end, past interpreters and their options, which is `x.py` in `uv run python -u x.py`."""
        for word in self.words:
            if not (_leads_to_a_program(word) or is_launcher(word)):
                return word
        return None

    @property
    def all_words(self) -> list[Word]:
        """Its words and the targets of its redirections, in the order in which they are written."""
        targets = [redirection.target for redirection in self.redirections]
        return sorted([*self.words, *targets], key=lambda word: word.start)


@dataclass(frozen=True)
class ShellVariable:
    """One use of a variable."""

    name: str
    has_default: bool
    """Whether the text provides for its being unset, as `${NAME:-none}` does."""


def read_commands(text: str, *, inline_scripts: bool = False) -> list[SimpleCommand]:
    """The simple commands of a text, in order. Those of a substitution come before the command that holds it.

    With `inline_scripts`, the commands inside each `sh -c '...'` are added at the end.
    """
    commands = _ShellReader(text, 0, len(text)).read()
    if inline_scripts:
        # Some agents wrap every command in `bash -lc`, so a script of the model's own is the second level.
        inner = _inline_commands(text, commands)
        commands += [*inner, *_inline_commands(text, inner)]
    return commands


def variables_in(text: str) -> list[ShellVariable]:
    """Each `$NAME` and `${NAME}` in a text. Quotes make no difference, since they often hold another shell's script."""
    return [ShellVariable(name, has_default=bool(default)) for name, default in _VARIABLE.findall(text)]


def is_launcher(word: Word) -> bool:
    """Whether this word names something that runs a script, such as `bash`, `python3` or the `run` of `uv run`."""
    return bool(_LAUNCHER.fullmatch(word.text))


def rewritten(text: str, replacements: Iterable[tuple[Word, str]]) -> str:
    """The text with something else in place of each of these words. One that lies inside another goes with it."""
    pieces = []
    done = 0
    for word, replacement in sorted(replacements, key=lambda pair: (pair[0].start, -pair[0].end)):
        if word.start >= done:
            pieces += [text[done : word.start], replacement]
            done = word.end
    return "".join(pieces) + text[done:]


def _leads_to_a_program(word: Word) -> bool:
    return word.text in _KEYWORDS or bool(_WRAPPER.fullmatch(word.text) or _OPTION_OR_ASSIGNMENT.match(word.text))


def _inline_commands(text: str, commands: Iterable[SimpleCommand]) -> list[SimpleCommand]:
    """The commands of the quoted scripts that these commands give to a shell."""
    found = []
    for command in commands:
        for script in _inline_scripts(command):
            quote = text[script.start]
            if quote in "'\"" and text.endswith(quote, script.start + 1, script.end):
                found += _ShellReader(text, script.start + 1, script.end - 1).read()
    return found


def _inline_scripts(command: SimpleCommand) -> Iterator[Word]:
    has_shell = False
    for before, word in pairwise(command.words):
        if _SHELL.fullmatch(before.text):
            has_shell = True
        elif has_shell and _SCRIPT_OPTION.fullmatch(before.text):
            yield word


class _ShellReader:
    """Reads one stretch of a text from left to right."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._text = text
        self._position = start
        self._end = end
        self._commands: list[SimpleCommand] = []
        self._awaiting_documents: list[Redirection] = []
        self._closers: list[str] = []
        """What will end each of the substitutions that are open, the innermost last."""
        self._substitutions_read = 0

    def read(self) -> list[SimpleCommand]:
        self._read_commands(closer=None)
        return self._commands

    def _read_commands(self, closer: str | None) -> None:
        """Reads up to the end of the text, or to just after the `closer` of a substitution."""
        command = SimpleCommand()
        open_brackets = 0
        while True:
            self._take(_BLANKS)
            if self._position >= self._end:
                break
            if self._text[self._position] == closer and (closer == "`" or open_brackets == 0):
                self._position += 1
                break
            if self._read_redirection(command):
                continue
            operator = None if self._sees(_ARITHMETIC_COMMAND) else self._take(_OPERATOR)
            if not operator:
                command.words.append(self._read_word())
                continue
            self._finish(command, operator[0].replace(" ", ""))
            command = SimpleCommand()
            if operator[0] == "(":
                open_brackets += 1
            elif operator[0] == ")":
                open_brackets = max(open_brackets - 1, 0)
            elif operator[0] == "\n":
                self._read_documents()
        self._finish(command, "")

    def _finish(self, command: SimpleCommand, operator: str) -> None:
        if command.words or command.redirections:
            command.followed_by = operator
            self._commands.append(command)

    def _read_redirection(self, command: SimpleCommand) -> bool:
        """Adds the redirection that comes next to the command, and says whether one came."""
        found = self._take(_REDIRECTION)
        if not found:
            return False
        self._take(_BLANKS)
        redirection = Redirection(found[1] or found[2], self._read_word())
        command.redirections.append(redirection)
        if redirection.operator in ("<<", "<<-") and redirection.target.text:
            self._awaiting_documents.append(redirection)
        return True

    def _read_documents(self) -> None:
        """Reads the bodies of the here-documents that the line before has announced."""
        for redirection in self._awaiting_documents:
            start = end = self._position
            while self._position < self._end and self._read_line().strip() != redirection.target.text:
                end = self._position
            redirection.document = Word(self._text[start:end], start, end)
        self._awaiting_documents = []

    def _read_line(self) -> str:
        start = self._position
        line_break = self._text.find("\n", start, self._end)
        self._position = self._end if line_break < 0 else line_break + 1
        return self._text[start : self._position]

    def _read_word(self) -> Word:
        start = self._position
        substitutions_before = self._substitutions_read
        text = self._read_pieces(_PIECE)
        return Word(text, start, self._position, runs_commands=self._substitutions_read > substitutions_before)

    def _read_pieces(self, pattern: re.Pattern[str]) -> str:
        """Reads for as long as the pattern finds the next piece of a word, and gives what those pieces stand for."""
        pieces = []
        while not self._is_at_closing_backtick() and (piece := self._take(pattern)):
            kind = piece.lastgroup or "plain"
            if kind == "double":
                pieces.append(self._read_pieces(_PIECE_IN_DOUBLE_QUOTES))
                if self._text.startswith('"', self._position, self._end):
                    self._position += 1
            elif kind == "substitution":
                self._read_substitution(closer="`" if piece[0] == "`" else ")")
                pieces.append(self._text[piece.start() : self._position])
            elif kind != "continuation":
                pieces.append(piece[kind])
        return "".join(pieces)

    def _read_substitution(self, closer: str) -> None:
        self._substitutions_read += 1
        if len(self._closers) < _DEEPEST:
            self._closers.append(closer)
            self._read_commands(closer)
            self._closers.pop()

    def _is_at_closing_backtick(self) -> bool:
        return self._closers[-1:] == ["`"] and self._text.startswith("`", self._position, self._end)

    def _sees(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._text, self._position, self._end))

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Moves past what the pattern matches here, if it does."""
        found = pattern.match(self._text, self._position, self._end)
        if found:
            self._position = found.end()
        return found
