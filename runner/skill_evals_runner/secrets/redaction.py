"""Keeps secrets out of what is stored and printed, in a way that whoever still has them can undo.

Each `[redacted]` has a mark, which is kept apart from the text and says what stood there:

| Mark | What stood there |
|---|---|
| `FINGERPRINT` | The form of a secret that has this fingerprint |
| `FINGERPRINT/TAG` | The line or value with this tag, of the ignored file that has this fingerprint |
| Either, with `:START:END` | That part of it |
| `?` | Something that cannot be put back, such as an archive in base64 |
"""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from skill_evals_runner.secrets.archives import Rewriter
from skill_evals_runner.secrets.credentials import named_passwords, passwords_in, secrets_in, tokens_in
from skill_evals_runner.secrets.encoded_blocks import encoded_blocks
from skill_evals_runner.secrets.forms import (
    SHORTEST_SECRET,
    FormFinder,
    SecretSpan,
    common_pieces,
    forms_of,
    forms_of_short,
    is_hidden_by_place,
    password_spans,
    places_of,
)
from skill_evals_runner.secrets.ignored_files import IgnoredFile
from skill_evals_runner.secrets.ignored_lines import LineFinder

REDACTED = "[redacted]"
MARK = REDACTED.encode()
NO_SECRET = ""
"""In place of a fingerprint, for a mark that was in the text already."""
UNKNOWN = "?"
"""In place of a fingerprint, for a mark that can never be undone."""
SALT = os.urandom(8).hex()

_SHORTEST_PIECE = 6
_SHORTEST_PIECE_OF_A_FILE = 16
_MOST_VALUES_OF_A_FILE = 200
_MOST_VALUES = 2000
"""Of all ignored files together. Their other lines are still found as they are written."""
_DEEPEST_BLOCK = 3
_A_BLOCK = b""
"""In place of a form, for an encoded block that has a secret somewhere in it."""
_concealed: set[str] = set()
_passwords: set[str] = set()
"""The secrets that a run is given as passwords. They are hidden even if they are short."""
_ignored: dict[bytes, IgnoredFile] = {}


def conceal(*values: str) -> None:
    """Have `redact` hide secrets that are in no variable, such as the tokens of a login file."""
    _concealed.update(values)


def conceal_passwords(variables: Iterable[tuple[str, object]]) -> None:
    """Have `redact` hide the passwords among the variables of a run, even the short ones."""
    passwords = named_passwords(variables)
    _passwords.update(passwords)
    conceal(*passwords)


def conceal_file(file: IgnoredFile) -> None:
    """Have `redact` hide what this file holds."""
    if file.content.strip():
        _ignored.setdefault(file.content, file)


def is_concealed(content: bytes) -> bool:
    return content in _ignored


def concealed_files() -> tuple[IgnoredFile, ...]:
    return tuple(_ignored.values())


@lru_cache(maxsize=2**16)
def fingerprint(form: bytes, salt: str) -> str:
    """Tells whether a value is the one that was hidden. It is salted and slow, as a password's hash is."""
    return hashlib.pbkdf2_hmac("sha256", form, salt.encode(), 20_000, 8).hex()


def _tag(form: bytes, file: IgnoredFile, salt: str) -> str:
    """Tells the parts of one file apart. It is quick, but only for those who have the whole file."""
    key = fingerprint(file.content, f"{salt} key")
    return hashlib.blake2s(form, key=key.encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class HiddenContent:
    """A file's content with its secrets hidden, and what that did to it."""

    content: bytes
    corrupted: bool
    """It is of no use until its secrets are put back."""
    still_secret: bool
    """It holds a secret in a place that cannot be changed."""
    closed: bool
    """It is or holds an archive that could not be searched."""


class _SecretFinder:
    """Finds the forms of some secrets and ignored files. Making one takes a while, so each is kept for its next use."""

    def __init__(self, secrets: frozenset[str], passwords: frozenset[str], files: Sequence[IgnoredFile]) -> None:
        self.copies = {file.content: file for file in files}
        self._sources: dict[bytes, IgnoredFile | None] = {}
        self._passwords: dict[bytes, IgnoredFile | None] = {}
        self._sure: set[bytes] = set()
        """Those of the passwords that are no mere setting with a name that sounds secret."""
        self._in_lists: set[bytes] = set()
        """Those that count on any line of their own. A short word such as `test` is on one in many a listing."""
        self._of_keys: set[bytes] = set()
        """The forms of the files' credentials that look random, and so are in no answer by chance."""
        for value, file in islice(_values_of(files), _MOST_VALUES):
            self._add(value, file, is_short_password=file.is_short_password(value))
        for secret in secrets:
            self._add(secret, None, is_short_password=secret in passwords and len(secret) < SHORTEST_SECRET)
        self._by_sample: dict[bytes, list[IgnoredFile]] = defaultdict(list)
        for file in files:
            for form in file.sample_forms:
                self._by_sample[form].append(file)
        self._wholes: dict[bytes, IgnoredFile] = {}
        self._forms = FormFinder(self._sources.keys() | self._by_sample.keys())
        self._lines = LineFinder(files)

    def _add(self, secret: str, source: IgnoredFile | None, *, is_short_password: bool) -> None:
        raw = secret.encode("utf-8", "replace")
        forms = forms_of_short(secret) if is_short_password else forms_of(secret)
        self._sources |= dict.fromkeys(forms, source)
        if source and secret in source.credentials and (tokens_in(secret) or passwords_in(secret)):
            self._of_keys |= forms
        if is_hidden_by_place(secret):
            self._passwords[raw] = source
            if len(secret) >= SHORTEST_SECRET or is_short_password:
                self._sure.add(raw)
            if len(secret) >= SHORTEST_SECRET or source:
                self._in_lists.add(raw)

    def spans(self, text: bytes, *, is_name: bool = False) -> list[SecretSpan]:
        found = list(self._forms.spans(text))
        spans = [span for span in found if span.form in self._sources]
        sampled = {file for form in {span.form for span in found} for file in self._by_sample.get(form, ())}
        wholes = {form: file for file in sampled for form in file.whole_forms}
        self._wholes |= wholes
        spans += [*FormFinder(wholes).spans(text), *self._lines.spans(text)]
        for password in self._passwords:
            alone = not is_name and (password in self._in_lists or text.strip() == password)
            spans += password_spans(password, text, is_sure=password in self._sure, alone=alone)
        return spans

    def is_wording(self, form: bytes) -> bool:
        """Whether a form is an ignored file's text, and no key."""
        return form not in self._of_keys and self.source_of(form) is not None

    def mark_of(self, span: SecretSpan) -> str:
        form = span.form
        if form == _A_BLOCK:
            return UNKNOWN
        mark = NO_SECRET
        if form != MARK:
            file = self.source_of(form)
            mark = f"{fingerprint(file.content, SALT)}/{_tag(form, file, SALT)}" if file else fingerprint(form, SALT)
        length = span.end - span.start
        return mark if length == len(form) else f"{mark}:{span.offset}:{span.offset + length}"

    def source_of(self, form: bytes) -> IgnoredFile | None:
        """The file that a form is from, or None if it is a secret's."""
        for sources in (self._sources, self._passwords):
            if form in sources:
                return sources[form]
        return self._wholes.get(form) or self.copies.get(form) or self._lines.file_of(form)


_finder_for = lru_cache(maxsize=8)(_SecretFinder)


def _values_of(files: Sequence[IgnoredFile]) -> Iterator[tuple[str, IgnoredFile]]:
    """The values to hide of these files: all credentials, and then the others, from the smallest file on."""
    by_size = sorted(files, key=lambda file: len(file.content))
    for file in by_size:
        for value in file.credentials[:_MOST_VALUES_OF_A_FILE]:
            yield value, file
    for file in by_size:
        for value in file.values(_MOST_VALUES_OF_A_FILE):
            if not file.is_public(value):
                yield value, file


class Redactor:
    """Hides the given secrets or, by default, all secrets and ignored files that are known when it is made.

    The `spared` lines and values of ignored files stay as they are.
    """

    def __init__(self, secrets: Iterable[str] | None = None, spared: Container[bytes] = ()) -> None:
        self._spared = spared
        self.secrets = frozenset(secrets_in(os.environ.items()) | _concealed if secrets is None else secrets)
        self._files = concealed_files() if secrets is None else ()
        passwords = self.secrets & _passwords if secrets is None else self.secrets
        self._finder = _finder_for(self.secrets, passwords, self._files)
        self.marks_of_wording: set[str] = set()
        """Those of the marks that it has given which stand for an ignored file's text, and for no key."""

    def text(self, text: str, marks: list[str] | None = None, *, is_name: bool = False) -> str:
        """The text with its secrets hidden. `marks` is given the mark of each `[redacted]`, in order."""
        # JSON may carry half a surrogate pair, which no UTF-8 file can hold.
        raw = text.encode("utf-8", "replace")
        return self._hide(raw, self._spans(raw, is_name=is_name), marks).decode("utf-8", "replace")

    def forms_in(self, text: str) -> dict[bytes, IgnoredFile]:
        """What the text has in common with ignored files, each with a file that holds it."""
        found = {}
        raw = text.encode("utf-8", "replace")
        for reading in (raw, *(part for block in encoded_blocks(raw) for part in _unpacked(block.decoded))):
            for span in self._finder.spans(reading):
                if file := self._finder.source_of(span.form):
                    found[span.form] = file
        return found

    def content(self, content: bytes, marks: list[str] | None = None, *, is_given: bool = False) -> HiddenContent:
        """A file with its secrets hidden. If it `is_given` to the run, even a harmless file is hidden whole."""

        def is_copy(plain: bytes) -> bool:
            file = self._finder.copies.get(plain)
            return file is not None and (is_given or (file.is_hidden_whole and plain.strip() not in self._spared))

        def hide(plain: bytes) -> bytes:
            spans = [SecretSpan(0, len(plain), plain)] if is_copy(plain) else self._spans(plain)
            return self._hide(plain, spans, marks)

        rewriter = Rewriter(hide, is_copy)
        hidden = rewriter.rewrite(content)
        still_secret = any(self._spans(part, is_name=True) for part in rewriter.unchangeable)
        return HiddenContent(hidden, rewriter.corrupted, still_secret, rewriter.closed)

    def json(self, value: object, marks: list[str] | None = None) -> object:
        return map_strings(value, lambda text: self.text(text, marks))

    def pieces(self, text: str, secrets: Iterable[str], *, of_files: bool = True) -> str:
        """Also hides parts of these secrets and of the ignored files, for a text that may quote one cut short."""
        text = Redactor(secrets).text(self.text(text))
        size = _SHORTEST_PIECE
        spelt = [form.decode("utf-8", "replace") for secret in secrets for form in forms_of(secret)]
        pieces = {form[at : at + size] for form in spelt for at in range(len(form) - size + 1)}
        text = _without_pieces(text, size, pieces.__contains__)
        if of_files:
            texts = (file.searched_text for file in self._files if file.is_hidden_whole)
            pieces = common_pieces(text, texts, _SHORTEST_PIECE_OF_A_FILE)
            text = _without_pieces(text, _SHORTEST_PIECE_OF_A_FILE, pieces.__contains__)
        return text

    def _spans(self, text: bytes, *, is_name: bool = False, depth: int = 0) -> list[SecretSpan]:
        spans = [span for span in self._finder.spans(text, is_name=is_name) if span.form not in self._spared]
        if depth < _DEEPEST_BLOCK:
            for block in encoded_blocks(text):
                if any(self._spans(part, depth=depth + 1) for part in _unpacked(block.decoded)):
                    spans.append(SecretSpan(block.start, block.end, _A_BLOCK))
        return spans

    def _hide(self, content: bytes, spans: list[SecretSpan], marks: list[str] | None) -> bytes:
        spans = spans + [SecretSpan(start, start + len(MARK), MARK) for start in places_of(MARK, content)]
        kept = []
        end = 0
        for span in sorted(spans, key=lambda span: (span.start, -span.end, span.offset, len(span.form), span.form)):
            if span.end <= end:
                continue
            kept += [content[end : span.start], MARK]
            if marks is not None:
                overlap = max(0, end - span.start)
                rest = SecretSpan(span.start + overlap, span.end, span.form, span.offset + overlap)
                marks.append(self._finder.mark_of(rest))
                if self._finder.is_wording(span.form):
                    self.marks_of_wording.add(marks[-1])
            end = span.end
        return b"".join(kept) + content[end:]


def _unpacked(content: bytes) -> list[bytes]:
    """All that a reader could get out of a file, which may be an archive."""
    parts = []

    def note(plain: bytes) -> bytes:
        parts.append(plain)
        return plain

    rewriter = Rewriter(note)
    rewriter.rewrite(content)
    return parts + rewriter.unchangeable


def _without_pieces(text: str, size: int, is_piece: Callable[[str], bool]) -> str:
    """The text with a mark in place of each run of pieces of this size."""
    kept: list[str] = []
    end = 0
    for at in range(len(text) - size + 1):
        if is_piece(text[at : at + size]):
            if at > end or not kept:
                kept += [text[end:at], REDACTED]
            end = at + size
    return "".join(kept) + text[end:]


class Restorer:
    """Undoes the marks that stand for one of `secrets` or for a part of one of `files`, and leaves the others."""

    def __init__(
        self, salt: str, marks: Iterable[str], secrets: Iterable[str], files: Iterable[IgnoredFile] = ()
    ) -> None:
        self._salt = salt
        self._forms = {NO_SECRET: MARK}
        self.found: set[str] = set()
        """The secrets that some mark stands for."""
        self._paths: dict[str, str] = {}
        wanted = {mark.partition(":")[0] for mark in marks} - {NO_SECRET, UNKNOWN}
        of_files = {mark for mark in wanted if "/" in mark}
        self._find_secrets(wanted - of_files, secrets)
        self._find_files(of_files, files)

    def _find_secrets(self, wanted: set[str], secrets: Iterable[str]) -> None:
        # Each try is slow, so the likeliest forms go first.
        candidates = [(secret.encode("utf-8", "replace"), secret) for secret in secrets]
        candidates += [(form, secret) for _, secret in candidates for form in _all_forms_of(secret)]
        for form, secret in candidates:
            if not wanted:
                return
            known = fingerprint(form, self._salt)
            if known in wanted:
                wanted.remove(known)
                self._forms[known] = form
                self.found.add(secret)

    def _find_files(self, wanted: set[str], files: Iterable[IgnoredFile]) -> None:
        sources = Counter(mark.partition("/")[0] for mark in wanted)
        for file in files:
            if not sources:
                return
            known = fingerprint(file.content, self._salt)
            if count := sources.pop(known, 0):
                self._paths[known] = file.path
                of_copy = f"{known}/{_tag(file.content, file, self._salt)}"
                if count == 1 and of_copy in wanted:  # Most files were only given, and their parts are many.
                    self._forms[of_copy] = file.content
                else:
                    self._forms |= _forms_by_mark(file, self._salt)

    @property
    def can_restore(self) -> bool:
        """Whether there is any mark that it can undo."""
        return len(self._forms) > 1

    def knows(self, marks: Iterable[str]) -> bool:
        """Whether every one of these marks can be undone."""
        return all(mark.partition(":")[0] in self._forms for mark in marks)

    def files_behind(self, marks: Iterable[str]) -> tuple[str, ...]:
        """The paths of the ignored files that these marks stand for a part of."""
        sources = {mark.partition("/")[0] for mark in marks}
        return tuple(path for known, path in self._paths.items() if known in sources)

    def content(self, content: bytes, marks: Iterable[str]) -> bytes:
        remaining = iter(marks)
        return Rewriter(lambda plain: self._restore(plain, remaining)).rewrite(content)

    def text(self, text: str, marks: Iterable[str]) -> str:
        return self._restore(text.encode(), iter(marks)).decode("utf-8", "replace")

    def json(self, value: object, marks: Iterable[str]) -> object:
        remaining = iter(marks)
        return map_strings(value, lambda text: self.text(text, remaining))

    def _restore(self, content: bytes, marks: Iterator[str]) -> bytes:
        return re.sub(re.escape(MARK), lambda _: self._undone(next(marks, UNKNOWN)), content)

    def _undone(self, mark: str) -> bytes:
        name, *bounds = mark.split(":")
        if name not in self._forms:
            return MARK
        form = self._forms[name]
        return form[int(bounds[0]) : int(bounds[1])] if bounds else form


def _all_forms_of(secret: str) -> frozenset[bytes]:
    return forms_of_short(secret) if len(secret) < SHORTEST_SECRET else forms_of(secret)


@lru_cache(maxsize=256)
def _forms_by_mark(file: IgnoredFile, salt: str) -> dict[str, bytes]:
    """Whatever may have been hidden of a file, whichever texts were public then."""
    unshared = IgnoredFile(file.path, file.content)
    forms = {file.content, *unshared.whole_forms, *unshared.lines}
    # An earlier release may have found fewer values, and so have got further down the list.
    for value in unshared.values(2 * _MOST_VALUES_OF_A_FILE):
        forms |= {value.encode("utf-8", "replace"), *unshared.forms_of(value)}
    return {f"{fingerprint(file.content, salt)}/{_tag(form, file, salt)}": form for form in forms}


def map_strings(value: object, change: Callable[[str], str]) -> object:
    """Changes every string in a JSON value, keys included, in the order in which they are written."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def redact(text: str) -> str:
    """The text with every secret that is known now hidden."""
    return Redactor().text(text)
