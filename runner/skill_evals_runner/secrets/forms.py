"""The ways in which programs print a secret, and where those stand in a text."""

import base64
import html
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from skill_evals_runner.secrets.credentials import SECRET_NAME, is_ordinary_word, is_switch

SHORTEST_SECRET = 8
"""Shorter values are switches and placeholders, and replacing them would garble answers."""
_SHORTEST_PASSWORD = 3
_SHORTEST_ON_ITS_OWN = 4
_SHORTEST_ENCODED = 6
"""Any long base64 would hold a shorter form by chance."""
_GRAM = 8
_FEW_FORMS = 50

_BASE64 = rb"[\w+/-]"
LINE_WRAP = re.compile(
    rb"[\r\n\\ ](?<=%b{8}.)(?:(?:(?<=\n)|(?<=\r)\n|(?<=\\)(?:r\\)?n)[ \t>]*(?:\d+(?:\t|\xe2\x86\x92))?|(?<=%b{60} ))"
    % (_BASE64, _BASE64),
    re.DOTALL,
)
"""Between two lines of base64: a line break, plain or escaped, with the next line's indent or number, or a space."""
_IN_AN_ADDRESS = re.compile(rb"://[^/\s:@]*:\Z")
_AFTER_ITS_NAME = re.compile(
    rb"(?:(?:%b)[\w-]*(?:[\\\"'`* ]*(?:[:=>|\t]+|->|\bis\b:?)[\\\"'`* ]*)|--[\w-]*(?:%b)[\w-]*[\\\"', ]+"
    rb"|(?:password|passwd|identified by) [\\\"'`]*|(?:-u|--user)[ =]?[\"']?[^\s:]+:| -p|bearer "
    rb"|authorization\W+basic )\Z" % (SECRET_NAME.encode(), SECRET_NAME.encode()),
    re.IGNORECASE,
)
_WITHIN_A_WORD = re.compile(rb"[A-Za-z0-9](?<!\\[nrt])(?<!%[0-9A-F]{2})\Z")
_LONGEST_LEAD = 100


class SecretSpan(NamedTuple):
    """A place in a text that holds a form, or the part of it that begins at `offset`."""

    start: int
    end: int
    form: bytes
    offset: int = 0


@lru_cache(maxsize=4096)
def forms_of(secret: str) -> frozenset[bytes]:
    """The forms of a value that are hidden wherever they stand. Lines count apart, since tools number and cut them."""
    lines = re.split(r"[\r\n]+|\\n", secret)
    # A key's armour and the lines of a JSON document say nothing secret. The document's values are found by name.
    parts = {secret, *(line.strip() for line in lines if not line.lstrip().startswith(("-----", '"')))}
    forms: set[bytes] = set()
    for part in parts:
        if len(part) < SHORTEST_SECRET:
            continue
        forms |= encodings_of(part.encode("utf-8", "replace"))
        if not is_ordinary_word(part):
            forms |= spellings_of(part)
    return frozenset(forms)


def forms_of_short(password: str) -> frozenset[bytes]:
    """The forms of a short value that is surely a password. It is too short to be hidden wherever its letters stand."""
    raw = password.encode("utf-8", "replace")
    forms = encodings_of(raw)
    if not is_ordinary_word(password):
        forms |= spellings_of(password) - {raw}
    return frozenset(form for form in forms if len(form) >= _SHORTEST_ENCODED)


def is_hidden_by_place(secret: str) -> bool:
    """Whether a value is so short or so ordinary that where it stands decides if it is hidden."""
    if is_switch(secret):
        return False
    return _SHORTEST_PASSWORD <= len(secret) < SHORTEST_SECRET or is_ordinary_word(secret)


def spellings_of(text: str) -> set[bytes]:
    """The text as it is, escaped for JSON, a URL, HTML or a shell, and in UTF-16."""
    raw = text.encode("utf-8", "replace")
    escaped = json.dumps(text)[1:-1]
    spellings = (
        *(text, escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], repr(text)[1:-1]),
        *(json.dumps(text, ensure_ascii=False)[1:-1], html.escape(text), html.escape(text, quote=False)),
        *(quote(raw), quote(raw, safe=""), quote_plus(raw)),
        repr(f'{text}"')[1:-2],  # As within a longer string that has both kinds of quotes.
        *(text.replace("'", "'\\''"), text.replace("'", "'\"'\"'"), re.sub(r'(["$`\\])', r"\\\1", text)),
    )
    forms = {spelling.encode("utf-8", "replace") for spelling in spellings}
    return forms | {text.encode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be")}


def encodings_of(raw: bytes) -> set[bytes]:
    """These bytes in base64, and in hexadecimal of either case, with and without spaces."""
    in_hex = {raw.hex().encode(), raw.hex(" ").encode()}
    return _in_base64(raw) | in_hex | {form.upper() for form in in_hex}


def _in_base64(raw: bytes) -> set[bytes]:
    """What base64 makes of these bytes at each of its three alignments, in both alphabets.

    The first and the last character are left off where they depend on the bytes around.
    """
    forms = {base64.b64encode(raw[: len(raw) // 3 * 3])}
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + raw)
        core = encoded[(0, 2, 3)[before] : (before + len(raw)) * 4 // 3]
        url_safe = core.replace(b"+", b"-").replace(b"/", b"_")
        forms |= {core, url_safe, core.replace(b"/", b"\\/"), quote(core, safe="").encode()}
    return forms


class FormFinder:
    """Finds many forms at once, also where one is wrapped over several lines.

    With many, a search for each would be too slow. A long form covers one of the text's aligned groups of eight bytes,
    so only those forms are sought whose groups the text has.
    """

    def __init__(self, forms: Iterable[bytes]) -> None:
        self._always = list(forms)
        self._by_group: dict[int, list[bytes]] = defaultdict(list)
        if len(self._always) <= _FEW_FORMS:
            return
        for form in self._always:
            if len(form) >= 2 * _GRAM:
                middle = len(form) // 2 - _GRAM
                for at in range(middle, middle + _GRAM):
                    self._by_group[_groups(form[at : at + _GRAM])[0]].append(form)
        self._always = [form for form in self._always if len(form) < 2 * _GRAM]

    def spans(self, text: bytes) -> Iterator[SecretSpan]:
        """Every place that holds a form. One that is wrapped gives a span for each of its lines."""
        if self._always or self._by_group:
            yield from self._unbroken(text)
            yield from self._wrapped(text)

    def _unbroken(self, text: bytes) -> Iterator[SecretSpan]:
        candidates = set(self._always)
        if self._by_group:
            for group in filter(self._by_group.__contains__, _groups(text)):
                candidates.update(self._by_group[group])
        for form in candidates:
            for start in places_of(form, text):
                yield SecretSpan(start, start + len(form), form)

    def _wrapped(self, text: bytes) -> Iterator[SecretSpan]:
        lines = []
        starts_in_text = [0]
        starts_in_joined = [0]
        for wrap in LINE_WRAP.finditer(text):
            lines.append(text[starts_in_text[-1] : wrap.start()])
            starts_in_text.append(wrap.end())
            starts_in_joined.append(starts_in_joined[-1] + len(lines[-1]))
        if not lines:
            return
        lines.append(text[starts_in_text[-1] :])
        for found in self._unbroken(b"".join(lines)):
            at = found.start
            while at < found.end:
                line = bisect_right(starts_in_joined, at) - 1
                length = min(found.end, starts_in_joined[line] + len(lines[line])) - at
                start = starts_in_text[line] + at - starts_in_joined[line]
                yield SecretSpan(start, start + length, found.form, at - found.start)
                at += length


def password_spans(password: bytes, text: bytes, *, is_sure: bool, alone: bool) -> Iterator[SecretSpan]:
    """The places where a short or ordinary value stands as a password.

    That is always so in an address. If it `is_sure` to be a password, it is also so after a name such as `password`,
    and wherever it stands as a word if it is no ordinary one. With `alone`, a line of its own counts too, which is how
    `echo` prints it.
    """
    is_distinct = len(password) >= _SHORTEST_ON_ITS_OWN and not is_ordinary_word(password.decode("utf-8", "replace"))
    for start in places_of(password, text):
        end = start + len(password)
        lead = text[max(0, start - _LONGEST_LEAD) : start]
        following = text[end : end + 1]
        is_password = following == b"@" and bool(_IN_AN_ADDRESS.search(lead))
        if not is_password and is_sure and not following.isalnum():
            is_word = is_distinct and not _WITHIN_A_WORD.search(lead[-3:])
            is_alone = lead[-1:] in (b"", b"\n") and following in (b"", b"\r", b"\n")
            is_password = is_word or (alone and is_alone) or bool(_AFTER_ITS_NAME.search(lead))
        if is_password:
            yield SecretSpan(start, end, password)


def places_of(form: bytes, text: bytes) -> Iterator[int]:
    start = text.find(form)
    while start >= 0:
        yield start
        start = text.find(form, start + len(form))


def common_pieces(short: str, texts: Iterable[bytes], size: int) -> set[str]:
    """The pieces of a short text that one of the long ones has too. They are of `size` characters, at least 15.

    Such a piece covers an aligned group of the long text, so only those are sought that have one.
    """
    by_group: dict[int, set[str]] = defaultdict(set)
    for at in range(len(short) - size + 1):
        piece = short[at : at + size]
        raw = piece.encode("utf-8", "replace")
        for offset in range(_GRAM):
            by_group[_groups(raw[offset : offset + _GRAM])[0]].add(piece)
    groups = set(by_group)
    found: set[str] = set()
    for text in texts if groups else ():
        candidates = set[str]().union(*(by_group[group] for group in groups.intersection(_groups(text))))
        found.update(piece for piece in candidates - found if piece.encode("utf-8", "replace") in text)
    return found


def _groups(text: bytes) -> memoryview:
    """The text's aligned groups of eight bytes, as numbers."""
    return memoryview(text)[: len(text) // _GRAM * _GRAM].cast("Q")
