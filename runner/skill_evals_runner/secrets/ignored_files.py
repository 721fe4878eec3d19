"""What is hidden of a file that git ignores, should a run print it or copy it.

Such a file may hold a key, private notes or the output of a build. Its ordinary words and lines also turn up in honest
work, so those are hidden only where the text around them shows that they came from the file.
"""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from skill_evals_runner.secrets.credentials import is_ordinary_word, is_secret_name, passwords_in, secrets_in, tokens_in
from skill_evals_runner.secrets.forms import SHORTEST_SECRET, SecretSpan, in_base64, spellings_of

BUILD_FOLDERS = frozenset({
    "build", "_build", "dist", "out", "target", "lib", "obj", "generated", "vendor", "_site", "coverage", ".next",
    ".nuxt", ".output", "node_modules", "site-packages",
})  # fmt: skip
_CODE = frozenset({
    ".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".map", ".rb", ".sh", ".bash", ".ps1", ".go", ".rs", ".java",
    ".kt", ".swift", ".c", ".h", ".cpp", ".cs", ".php", ".pl", ".lua", ".css", ".html", ".svg", ".lock",
})  # fmt: skip
_SHELL = frozenset({".sh", ".bash"})
"""In these a bare value is meant as it stands. In other code it is the name of a variable."""
_NAME = r"""(?<![\w.-])(?P<name>[\w.-]{1,64})["']?[ \t]*(?:[=>]|:(?!//))[ \t]*"""
_QUOTED = r""""(?P<double>(?:[^"\\\n]|\\.)*)"|'(?P<single>[^'\n]*)'"""
_SETTING = re.compile(rf"""{_NAME}(?:{_QUOTED}|(?P<bare>[^\s"'{{\[<][^\r\n<]*))""")
"""A name and its value, in JSON, YAML, TOML, XML or an env file."""
_SETTING_IN_CODE = re.compile(rf"{_NAME}(?:{_QUOTED}|(?P<bare>[\w-]+))")
_PLAIN_SETTING = re.compile(
    r"""(?:export |- )?["']?(?P<name>[\w.-]+)["']? *[:=] *["']?(?:[A-Za-z]{0,14}|[\d.]{1,9}|[][{}]+)["']?,?"""
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)+[\w+/:,=\s\\-]{20,}?-----END")
_KEY_OF_DATA = re.compile(r"(?!.*(api|access|secret|private|licen)).*keys?", re.IGNORECASE)
"""Such as `key` or `sort_key`, whose value is often the name of a field."""
_PASSWORD_NAME = re.compile(r".*(pass(word|wd|phrase)?|secret)", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[^\s$<{(][^\s(]{7,}")
_PLACEHOLDER = re.compile(r"example|placeholder|your|change_?me|xxxx|\*\*\*|\.\.\.", re.IGNORECASE)
_LINE_END = re.compile(rb"[\r\n]|\\[rn]|\Z")
_TAIL = 6
"""A line is looked up by so many of its last bytes, since tools put a number or a name before it."""
_SHORTEST_VALUE = 12
_SHORTEST_PASSAGE = 80
_MOST_ENCODED_BYTES = 2**18
_MOST_SEARCHED_BYTES = 2**20


def is_in_a_build(path: str, shared_folders: Container[PurePosixPath]) -> bool:
    """Whether an ignored file lies in a folder that is named as a build's is, and of which git has nothing."""
    return any(folder.name in BUILD_FOLDERS and folder not in shared_folders for folder in PurePosixPath(path).parents)


class IgnoredFile:
    """One such file. `public` holds the texts that the author does share, and nothing of which needs hiding."""

    def __init__(self, path: str, content: bytes, public: Sequence[bytes] = (), *, is_built: bool = False) -> None:
        self.path = path
        self.content = content
        self.is_built = is_built
        """Whether a build made it. A run may print and copy it, and only the credentials in it are hidden then."""
        self._is_code = PurePosixPath(path).suffix in _CODE
        self._public = tuple(public)

    @cached_property
    def text(self) -> str:
        """What it says. Empty if it is binary."""
        if self.content.startswith((b"\xff\xfe", b"\xfe\xff")):
            return self.content.decode("utf-16", "replace")
        return "" if b"\0" in self.content else self.content.decode("utf-8-sig", "replace")

    @cached_property
    def credentials(self) -> list[str]:
        """The private keys in it, and the values that are surely secret."""
        text = self.text[:_MOST_SEARCHED_BYTES]
        found = [key[0].removesuffix("-----END") for key in _PRIVATE_KEY.finditer(text)]
        for name, value in self._settings:
            if not is_secret_name(name) and "://" not in value:
                continue
            # Code has many a `token` that is no secret, and a build has many a `password` too.
            is_password = not self.is_built and _PASSWORD_NAME.fullmatch(name)
            needs_digit = (self._is_code and not is_password) or _KEY_OF_DATA.fullmatch(name)
            for secret in sorted(secrets_in([(name, value)])):
                if _PLAIN_VALUE.fullmatch(secret) and (re.search(r"\d", secret) or not needs_digit):
                    found.append(secret)
        return found

    @property
    def holds_credentials(self) -> bool:
        """Whether it holds a credential that is no placeholder, or is one. In code, only a token counts."""
        real = [secret for secret in self.credentials if not (is_ordinary_word(secret) or secret.isdigit())]
        if self._is_code:
            real = list(filter(tokens_in, real))
        if tokens_in(self.text) == [self.text.strip()]:
            real.append(self.text)
        return any(not _PLACEHOLDER.search(secret) for secret in real)

    @cached_property
    def values(self) -> list[str]:
        """All that is hidden even on its own and in any encoding, the most secret first."""
        text = self.text[:_MOST_SEARCHED_BYTES]
        if self.is_built:
            return self.credentials + ([] if self._is_code else tokens_in(text) + passwords_in(text))
        named = sorted(secrets_in(setting for setting in self._settings if not self._is_code))
        with suppress(ValueError, RecursionError):
            named += sorted(secrets_in([("", json.loads(text))]))
        others = tokens_in(text)
        if not self._is_code:
            others += passwords_in(text)
            others += [value for _, value in self._settings if len(value) >= _SHORTEST_VALUE and "/" not in value]
            others += [line.strip() for line in text.splitlines() if self._is_telling(line.strip())]
        others = [value for value in others if not is_ordinary_word(value)]
        return list(dict.fromkeys([*self.credentials, *named, *others]))

    def is_public(self, value: str) -> bool:
        """Whether the author shares this value elsewhere. A credential is hidden all the same."""
        raw = value.encode("utf-8", "replace")
        return any(raw in text for text in self._public) and value not in self.credentials

    @cached_property
    def is_imported(self) -> bool:
        """Whether a public text names it after an `@`, which has an agent's program read it."""
        mention = re.compile(rb"@\S{0,200}" + re.escape(PurePosixPath(self.path).name.encode("utf-8", "replace")))
        return any(map(mention.search, self._public))

    @cached_property
    def whole_forms(self) -> set[bytes]:
        """The whole file, as it is and, unless it is large, in each encoding."""
        text = self.text.strip()
        whole = self.content.strip()
        if self.is_built or len(whole) < SHORTEST_SECRET or is_ordinary_word(text):
            return set()
        if any(whole in public for public in self._public):
            return set()
        if len(whole) > _MOST_ENCODED_BYTES:
            return {whole}
        forms = {whole, *in_base64(self.content)}
        if text:
            forms |= spellings_of(text)
        return forms

    @cached_property
    def lines(self) -> dict[bytes, bool]:
        """Its lines, plain and escaped for JSON, and whether each is hidden even without its neighbours."""
        if self.is_built:
            return {}
        lines = {}
        for line in map(str.strip, self.text.splitlines()):
            if len(line) >= _TAIL:
                is_telling = self._is_telling(line)
                lines[line.encode()] = is_telling
                lines[json.dumps(line)[1:-1].encode()] = is_telling
        return lines

    @cached_property
    def private_lines(self) -> dict[bytes, bool]:
        """Those of its `lines` that no public text has."""
        public = _lines_of(self._public)
        return {line: is_telling for line, is_telling in self.lines.items() if line not in public}

    @cached_property
    def _settings(self) -> list[tuple[str, str]]:
        settings = []
        has_variables = self._is_code and PurePosixPath(self.path).suffix not in _SHELL
        pattern = _SETTING_IN_CODE if has_variables else _SETTING
        for match in pattern.finditer(self.text[:_MOST_SEARCHED_BYTES]):
            value = match["double"] or match["single"] or (match["bare"] or "").partition(" #")[0].rstrip(" \t,;")
            if match["bare"] and has_variables and tokens_in(value) != [value]:
                continue  # It is the name of a variable.
            if match["double"]:
                with suppress(ValueError):
                    value = json.loads(f'"{value}"')
            settings.append((match["name"], value))
        return settings

    def _is_telling(self, line: str) -> bool:
        """Whether this line alone gives something away, as `PORT=80`, a heading and a line of code do not."""
        if self._is_code or len(line) < SHORTEST_SECRET:
            return False
        if setting := _PLAIN_SETTING.fullmatch(line):
            has_value = not line.rstrip(",").endswith(("{", "[", ":", "=", '""'))
            return has_value and is_secret_name(setting["name"])
        words = line.strip("#*-=_[](){}<>/\"',:; \t")
        return len(words) >= SHORTEST_SECRET and not is_ordinary_word(words)


class LineFinder:
    """Finds the lines of ignored files: each that is telling, and the others where they form a passage."""

    def __init__(self, files: Sequence[IgnoredFile]) -> None:
        self._files = [file for file in files if file.private_lines]
        self._is_telling: dict[bytes, bool] = {}
        self._lengths: dict[bytes, set[int]] = defaultdict(set)
        for file in self._files:
            self._is_telling |= file.private_lines
        for line in self._is_telling:
            self._lengths[line[-_TAIL:]].add(len(line))

    def file_of(self, line: bytes) -> IgnoredFile | None:
        return next((file for file in self._files if line in file.private_lines), None)

    def spans(self, text: bytes) -> Iterator[SecretSpan]:
        if not self._files:
            return
        passage: list[SecretSpan] = []
        line_start = 0
        for line_end in _LINE_END.finditer(text):
            line = text[line_start : line_end.start()].rstrip()
            if span := self._line_ending_at(text, line_start + len(line)):
                passage.append(span)
            elif passage and not _is_filler(line):
                yield from self._worth_hiding(passage)
                passage = []
            line_start = line_end.end()
        yield from self._worth_hiding(passage)

    def _line_ending_at(self, text: bytes, end: int) -> SecretSpan | None:
        for length in sorted(self._lengths.get(text[max(0, end - _TAIL) : end], ()), reverse=True):
            if length <= end and text[end - length : end] in self._is_telling:
                return SecretSpan(end - length, end, text[end - length : end])
        return None

    def _worth_hiding(self, passage: list[SecretSpan]) -> list[SecretSpan]:
        is_long = sum(len(span.form) for span in passage) >= _SHORTEST_PASSAGE
        return passage if is_long or any(self._gives_away(span.form) for span in passage) else []

    def _gives_away(self, line: bytes) -> bool:
        """Whether the line is telling, and is not a part of some public line either."""
        file = self._is_telling[line] and self.file_of(line)
        return bool(file and not file.is_public(line.decode("utf-8", "replace")))


def _is_filler(line: bytes) -> bool:
    """Whether a line is too short to be looked up, and so does not end a passage."""
    return len(line.strip(b"0123456789 \t")) < _TAIL


@lru_cache(maxsize=4)
def _lines_of(texts: tuple[bytes, ...]) -> frozenset[bytes]:
    """The lines of the public texts, which all the ignored files of a skill are compared with."""
    return frozenset(line.strip() for text in texts for line in text.splitlines())
