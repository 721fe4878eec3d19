"""What is hidden of a file that git ignores, should a run print it or copy it.

Such a file may hold a key, private notes or the output of a build. Its ordinary words and lines also turn up in honest
work, so those are hidden only where the text around them shows that they came from the file.
"""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import AnyStr

from skill_evals_runner.secrets.credentials import (
    HINTS_OF_A_NAME,
    NAME_OF_A_KEY,
    NAME_OF_A_PASSWORD,
    assignments_in,
    is_ordinary_path,
    is_ordinary_word,
    is_secret_name,
    may_be_a_password,
    passwords_in,
    secrets_in,
    tokens_in,
)
from skill_evals_runner.secrets.forms import (
    SHORTEST_SECRET,
    encodings_of,
    forms_of,
    forms_of_short,
    spellings_of,
)

_CODE = frozenset({
    ".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".map", ".rb", ".sh", ".bash", ".ps1", ".go", ".rs", ".java",
    ".kt", ".swift", ".c", ".h", ".cpp", ".cs", ".php", ".pl", ".lua", ".css", ".html", ".svg", ".lock",
})  # fmt: skip
_SHELL = frozenset({".sh", ".bash"})
"""In these a bare value is meant as it stands. In other code it is the name of a variable."""
_FILE_NAME = re.compile(r"[\w.-]+\.(?:py|js|ts|md|rst|txt|json|toml|ya?ml|cfg|ini|xml)")
"""Only its ending tells it from a host's name or a password."""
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
_PASSWORD_IN_PROSE = re.compile(r"(?:[Pp]assword|PIN) (?:is )?[\"'`]?(?=[^\s\d]{0,64}\d)([^\s\"'`]*[^\s\"'`.,;)])")
"""As in a note or a .netrc. Only a digit tells it from the next word of a sentence."""
_PLAIN_VALUE = re.compile(r"[^\s$<{(][^\s(]{7,}")
_PLACEHOLDER = re.compile(r"example|placeholder|your|change_?me|xxxx|\*\*\*|\.\.\.", re.IGNORECASE)
_PHRASE = r"\w+(?:['’-]\w+)*(?:,? \w+(?:['’-]\w+)*){2,40}[.!?]?"
"""Three plain words or more."""
_PHRASE_IN_A_STRING = re.compile(rf"(?P<quote>[\"'`])(?P<phrase>{_PHRASE})(?P=quote)")
_PHRASE_IN_A_PAGE = re.compile(rf">\s*({_PHRASE})\s*<")
_LEADS_TO_A_MESSAGE = re.compile(
    r"(?:(?:print(?:f|ln)?|log|echo|puts|write|warn(?:ing)?|info|debug|error|exception|fail|exit|return|throw|raise"
    r"|message|msg|help|usage|description|title|label|placeholder|class(?:name)?|\balt)[\"']?[\s(=:!]*|\"\"|'')\Z",
    re.IGNORECASE,
)
"""The code before a string that a program shows to its user, or that documents it."""
BOILERPLATE = re.compile(
    rb"<\?xml [^>]*>|<!doctype html>|</?(?:html|head|body|style|script)(?: lang=\S+)?>"
    rb"|<meta (?:charset=|name=\W*viewport|http-equiv=\W*(?:X-UA|Content-Type))[^>]*>"
    rb"|#!/[\w/ -]+|(?:from [\w.]+ )?import [\w., ]+|\W*use strict\W*|if __name__ == \W*__main__\W*",
    re.IGNORECASE,
)
"""Lines that most documents and programs have. They are no sign that a text came from one file."""
_SHORTEST_PHRASE = 16
_MOST_PHRASES = 20
"""Code with more than these has a program's wording in them, which honest work repeats."""
TAIL = 6
"""A line is looked up by so many of its last bytes, since tools put a number or a name before it."""
_SHORTEST_VALUE = 12
_MOST_ENCODED_BYTES = 2**18
_MOST_SEARCHED_BYTES = 2**20
_SAMPLE = 48


class IgnoredFile:
    """One such file. `public` holds the texts that the author does share, and nothing of which needs hiding."""

    def __init__(self, path: str, content: bytes, public: Sequence[bytes] = ()) -> None:
        self.path = path
        self.name = PurePosixPath(path).name
        self.content = content
        self._is_code = PurePosixPath(path).suffix in _CODE
        self._public = tuple(public)

    @cached_property
    def text(self) -> str:
        """What it says. Empty if it is binary."""
        if self.content.startswith((b"\xff\xfe", b"\xfe\xff")):
            return self.content.decode("utf-16", "replace")
        return "" if b"\0" in self.content else self.content.decode("utf-8-sig", "replace")

    @cached_property
    def searched_text(self) -> bytes:
        """As much of its text as is searched for values, in UTF-8."""
        return self.text[:_MOST_SEARCHED_BYTES].encode()

    @cached_property
    def credentials(self) -> list[str]:
        """The private keys in it, and the values that are surely secret."""
        text = self.text[:_MOST_SEARCHED_BYTES]
        found = [key[0].removesuffix("-----END") for key in _PRIVATE_KEY.finditer(text)]
        for name, value in self._settings:
            if not is_secret_name(name) and "://" not in value:
                continue
            # Code has many a `token` that is no secret.
            is_password = _PASSWORD_NAME.fullmatch(name)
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
    def passwords(self) -> list[str]:
        """The values that it calls passwords, however short or wordy they are."""
        found = [value for name, value in self._settings if NAME_OF_A_PASSWORD.search(name)]
        if not self._is_code:
            found += [value for name, value in self._settings if NAME_OF_A_KEY.search(name)]
            found += _PASSWORD_IN_PROSE.findall(self.text[:_MOST_SEARCHED_BYTES])
            found += self._password_columns()
            if NAME_OF_A_PASSWORD.search(PurePosixPath(self.path).stem) and "\n" not in self.text.strip():
                found.append(self.text.strip())
        for _, value in self._settings:
            if "://" in value and "@" in value:
                found += sorted(secrets_in([("", value)]))
        return list(filter(may_be_a_password, dict.fromkeys(found)))

    def values(self, most: int) -> list[str]:
        """The first of all that is hidden even on its own and in any encoding. The most secret come first."""
        found: dict[str, None] = {}
        for value in self._values():
            found[value] = None
            if len(found) == most:
                break
        return list(found)

    def _values(self) -> Iterator[str]:
        text = self.text[:_MOST_SEARCHED_BYTES]
        yield from self.credentials
        yield from self.passwords
        if not self._is_code:
            yield from sorted(secrets_in(set(self._settings)))
        with suppress(ValueError, RecursionError):
            yield from sorted(secrets_in([("", json.loads(text))]))
        yield from (value for value in self._unnamed_values(text) if not is_ordinary_word(value))

    def _unnamed_values(self, text: str) -> Iterator[str]:
        """What no name shows to be secret."""
        yield from tokens_in(text)
        if self._is_code:
            yield from self._phrases(text)
            return
        yield from passwords_in(text)
        for _, whole in self._settings:
            for value in (whole, *(part for _, part in assignments_in(whole))):
                if len(value) >= _SHORTEST_VALUE and not is_ordinary_path(value):
                    yield value
        yield from filter(self._is_telling, map(str.strip, text.splitlines()))

    def _phrases(self, code: str) -> Iterator[str]:
        """What may be a passphrase or a private note in code: a string of a few words, or a sentence of a page."""
        in_strings = []
        for match in _PHRASE_IN_A_STRING.finditer(code):
            lead = code[max(0, match.start() - 50) : match.start()]
            if len(match["phrase"]) >= _SHORTEST_PHRASE and not _LEADS_TO_A_MESSAGE.search(lead):
                in_strings.append(match["phrase"])
        if len(in_strings) <= _MOST_PHRASES:
            yield from in_strings
        if self.name.endswith((".html", ".svg")):
            yield from (phrase for phrase in _PHRASE_IN_A_PAGE.findall(code) if len(phrase) >= _SHORTEST_PHRASE)

    def forms_of(self, value: str) -> frozenset[bytes]:
        """The forms of one of its values that are hidden wherever they stand."""
        if self.is_short_password(value):
            return forms_of_short(value)
        return forms_of(value)

    def is_public(self, value: str) -> bool:
        """Whether the author shares this value elsewhere. A credential is hidden all the same."""
        raw = value.encode("utf-8", "replace")
        is_shared = any(raw in text for text in self._public)
        return is_shared and value not in self.credentials and not self.is_short_password(value)

    def is_short_password(self, value: str) -> bool:
        return len(value) < SHORTEST_SECRET and value in self.passwords

    def is_named_in(self, text: str) -> bool:
        """Whether a text has its whole name. `.env` is not named by `process.env` or `.env.example`."""
        return self.name in text and bool(re.search(rf"(?<!\w){re.escape(self.name)}(?!\.?\w)", text))

    @cached_property
    def is_imported(self) -> bool:
        """Whether a public text has its path after an `@`, which has an agent's program read it."""
        mention = re.compile(rb"@(?:[^\s(]{0,200}/)?" + re.escape(self.name.encode("utf-8", "replace")))
        return any(map(mention.search, self._public))

    @cached_property
    def is_hidden_whole(self) -> bool:
        """Whether a copy of it gives anything away."""
        whole = self.content.strip()
        if len(whole) < SHORTEST_SECRET or is_ordinary_word(self.text.strip()):
            return False
        return not any(whole in public for public in self._public)

    @cached_property
    def whole_forms(self) -> set[bytes]:
        """The whole file, as it is and, unless it is large, in each encoding."""
        if not self.is_hidden_whole:
            return set()
        whole = self.content.strip()
        if len(whole) > _MOST_ENCODED_BYTES:
            return {whole}
        return _forms_of_content(whole, self.text.strip()) | encodings_of(self.content)

    @property
    def sample_forms(self) -> set[bytes]:
        """A short piece of each of the `whole_forms`, which are costly, and need making only once a text has one."""
        whole = self.content.strip()
        if len(whole) < SHORTEST_SECRET:
            return set()
        return _forms_of_content(_middle(whole), _middle(self.text.strip()))

    @cached_property
    def lines(self) -> set[bytes]:
        """Its lines, plain and escaped for JSON."""
        lines = [line for line in map(str.strip, self.text.splitlines()) if len(line) >= TAIL]
        if not lines:
            return set()
        # All lines are converted at once, since a log may have a million.
        plain = "\n".join(lines).encode()
        escaped = json.dumps(lines, separators=("\n", ":"))[2:-2].replace('"\n"', "\n").encode()
        forms = set(plain.split(b"\n"))
        if escaped != plain:
            forms.update(escaped.split(b"\n"))
        return forms

    @cached_property
    def private_lines(self) -> set[bytes]:
        """Those of its `lines` that no public text has."""
        public = _lines_of(self._public)
        return self.lines if public.isdisjoint(self.lines) else self.lines - public

    def gives_away(self, form: bytes) -> bool:
        """Whether one of its `lines` is hidden even without its neighbours."""
        line = form.decode("utf-8", "replace")
        with suppress(ValueError):
            line = json.loads(f'"{line}"')
        return self._is_telling(line) and not self.is_public(form.decode("utf-8", "replace"))

    def _password_columns(self) -> Iterator[str]:
        """The cells of a table that stand under a heading such as `password`."""
        lines = self.text[:_MOST_SEARCHED_BYTES].splitlines() or [""]
        delimiter = max(",;\t", key=lines[0].count)
        with suppress(csv.Error):
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            headings = next(rows)
            columns = [at for at, name in enumerate(headings) if NAME_OF_A_PASSWORD.search(name)]
            if columns and len(headings) > 1:
                yield from (row[at] for row in rows if len(row) == len(headings) for at in columns)

    @cached_property
    def _settings(self) -> list[tuple[str, str]]:
        settings = []
        has_variables = self._is_code and PurePosixPath(self.path).suffix not in _SHELL
        pattern = _SETTING_IN_CODE if has_variables else _SETTING
        text = self.text[:_MOST_SEARCHED_BYTES]
        if self._is_code:  # Of its settings, only the secret ones are hidden.
            text = _lines_with(text, (*HINTS_OF_A_NAME, "://"))
        for match in pattern.finditer(text):
            value = match["double"] or match["single"] or (match["bare"] or "").partition(" #")[0].rstrip(" \t,;")
            if match["bare"] and has_variables and tokens_in(value) != [value]:
                continue  # It is the name of a variable.
            if match["double"]:
                with suppress(ValueError):
                    value = json.loads(f'"{value}"')
            settings.append((match["name"], value))
        return settings

    def _is_telling(self, line: str) -> bool:
        """Whether this line alone gives something away, as `PORT=80`, a heading, a path and a line of code do not."""
        if self._is_code or len(line) < SHORTEST_SECRET:
            return False
        is_usual_markup = line.startswith("<") and BOILERPLATE.fullmatch(line.encode())
        if is_usual_markup or _is_ordinary_file(line):
            return False
        if setting := _PLAIN_SETTING.fullmatch(line):
            has_value = not line.rstrip(",").endswith(("{", "[", ":", "=", '""'))
            return has_value and is_secret_name(setting["name"])
        words = line.strip("#*-=_[](){}<>/\"',:; \t")
        return len(words) >= SHORTEST_SECRET and not is_ordinary_word(words)


def _is_ordinary_file(line: str) -> bool:
    """Whether a line is a plain path or the name of a source file, as in the lists that builds write."""
    if _FILE_NAME.fullmatch(line):
        return is_ordinary_path(f"./{line}")
    return is_ordinary_path(line)


def _lines_with(text: str, words: Iterable[str]) -> str:
    """The lines that have one of these words, in any case."""
    raw = text.encode() + b"\n"
    lower = raw.lower()
    ends = set()
    for word in map(str.encode, words):
        end = 0
        while (at := lower.find(word, end)) >= 0:
            end = raw.index(b"\n", at)
            ends.add(end)
    return b"\n".join(raw[raw.rfind(b"\n", 0, end) + 1 : end] for end in sorted(ends)).decode()


def _forms_of_content(raw: bytes, text: str) -> set[bytes]:
    forms = {raw, *encodings_of(raw)}
    if text:
        forms |= spellings_of(text)
    return forms


def _middle(whole: AnyStr) -> AnyStr:
    start = max(0, (len(whole) - _SAMPLE) // 2)
    return whole[start : start + _SAMPLE]


@lru_cache(maxsize=4)
def _lines_of(texts: tuple[bytes, ...]) -> frozenset[bytes]:
    """The lines of the public texts, which all the ignored files of a skill are compared with."""
    return frozenset(line.strip() for text in texts for line in text.splitlines())
