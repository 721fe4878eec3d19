"""Tells which values are secrets: by their names, by their place in an address, or by how they look."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

SECRET_NAME = (
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|PASSCODE|CREDENTIAL)S?(?![a-z0-9])"
    r"|(?<![a-z0-9])(?:AUTH|AUTHORIZATION|PAT|PASS|SIG|SIGNATURE|COOKIE)(?![a-z0-9])|(?<=\w[_-])PWD?(?![\w-])"
)
"""A pattern for the part of a name that says that its value is secret. Case is to be ignored."""

HINTS_OF_A_NAME = ("key", "token", "secret", "pass", "credential", "auth", "pat", "sig", "cookie", "pw", "pin")
"""Every name of a secret has one of these in it. They are far quicker to find than the pattern."""

NAME_OF_A_PASSWORD = re.compile(r"(?:pass(?:word|wd|phrase|code)|secret|(?<![a-z])(?:pass|pwd?|pin))\Z", re.IGNORECASE)
NAME_OF_A_KEY = re.compile(r"(?:token|(?:api|access|secret|private|licen[sc]e)[_-]?key)\Z", re.IGNORECASE)
"""These two leave no doubt, however short the value. A name such as `SORT_KEY` or `AUTH` does."""

_SECRET_NAME = re.compile(SECRET_NAME, re.IGNORECASE)
_HOOK_NAME = re.compile(r"HOOK(_?(URL|URI|ENDPOINT|ADDRESS))?S?$|WEBHOOK_(?!.*(DOC|BASE|HOST|API))", re.IGNORECASE)
_LABEL_NAME = re.compile(
    r"(?<!SESSION)(^|_)(U?U?ID|ARN|SHA\d*|COMMIT|REV|REVISION|REF|BRANCH|TAG|HASH|DIGEST|CHECKSUM|VERSION|NAME|MODEL"
    r"|IMAGE|PROJECT|TENANT|ACCOUNT|BUCKET|HOST|PATH|DIR|FILE)S?$",
    re.IGNORECASE,
)
"""Of a value that names something. It may look random, but it opens nothing."""
_PLAIN_SETTING = re.compile(
    r"\w*TOKENS=\d+|(\w+_)?(SORT|PARTITION|PRIMARY|FOREIGN|RANGE|CACHE|PROJECT)_KEY=[A-Za-z_]{1,20}"
    r"|\w*(AUTH|AUTHORIZATION|TOKEN)_(URL|URI|ENDPOINT)=https?://[^?#@\s]+",
    re.IGNORECASE,
)
"""A name that sounds secret, with a value that shows it to be a count, a field or the place where one logs in."""
_EMBEDDED_SECRET = re.compile(r"://[^/\s:@]*:([^/\s]+)@|(?:bearer |basic |(?:key|token): *)([^\s,\"']+)", re.IGNORECASE)
_REFERENCE = re.compile(r"\$[{(A-Z]|[<{(%*]")
"""The start of a value that stands for another one."""
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]{1,64})=([^\s&;#\"']+)")
"""As in a URL's query, a connection string or a command's options."""
_OPTION = re.compile(r"(?<!\S)--([\w-]{1,64}) +[\"']?([^\s\"'$-][^\s\"']*)")
_TOKEN_AS_USER = re.compile(r"://([^/\s:@]{20,})(?::[^/\s]*)?@")
_ADDRESS = re.compile(r"(?:https?|wss?)://(?P<host>[^/?\s\"'<>,]+)(?P<path>[^\s\"'<>,]*)")
_HOOK_ADDRESS = re.compile(r"(://hooks?\.[^/]+|/(web)?hook\w{0,3})/(.*/)?(?=[\w-]*\d)[\w-]{5}", re.IGNORECASE)
_THIS_MACHINE = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_LONG_WORD = re.compile(r"[\w-]{16,}", re.ASCII)
_FIELD = re.compile(r"[^\s\"'`,;:|=<>()\[\]{}]{8,}")
_PART_OF_A_NAME = r"(?:(?:[A-Z][a-z]{2,})+|[a-z]+|[A-Z]+)\d{0,4}|\d{1,5}"
_PLAIN_NAME = re.compile(rf"(?:{_PART_OF_A_NAME})?(?:[._@-](?:{_PART_OF_A_NAME})?)*")
_PATH = re.compile(r"(?:~|\.{0,2})/.*|[^:/]+/[^:]+\.[a-z]{1,4}|[A-Za-z]+/[A-Za-z_]+")
"""One that has a root, one that ends in a file's name, or a pair of words such as `text/html`."""
_LOCAL_ORIGIN = re.compile(rf"\A\w+://(?:{_THIS_MACHINE.pattern})")
_SWITCHES = frozenset({"true", "false", "yes", "off", "none", "null", "nil"})
_KINDS_IN_A_PASSWORD = tuple(map(re.compile, (r"\d", r"[a-z]", r"[A-Z]", r"[!#$%&*+?^~]|\d[A-Za-z]|[A-Za-z]\d{2,}$")))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_OF_ONE_CASE = re.compile(r"[a-z_-]+|[A-Z_-]+")
_LONGEST_ORDINARY_WORD = 14


def secrets_in(variables: Iterable[tuple[str, object]]) -> set[str]:
    """The secrets among named values, which may be nested, as those of an MCP configuration are."""
    return {secret for _, secret in _named_secrets(variables)}


def named_passwords(variables: Iterable[tuple[str, object]]) -> set[str]:
    """Those of `secrets_in` that are surely passwords or keys, by their name or their place in an address."""
    found = set()
    for name, secret in _named_secrets(variables):
        if (NAME_OF_A_PASSWORD.search(name) or NAME_OF_A_KEY.search(name)) and may_be_a_password(secret):
            found.add(secret)
    return found


def may_be_a_password(value: str) -> bool:
    is_folder = value.startswith("/") and is_ordinary_path(value)  # As that of the shell's PWD is.
    return bool(value) and not (is_switch(value) or is_folder or _REFERENCE.match(value))


def handed_over(variables: Mapping[str, str]) -> set[str]:
    """The secrets among variables that a run is given with `--env`.

    Those are often credentials, so one that looks like a token counts whatever its name, as does an address with one.
    """
    secrets = secrets_in(variables.items())
    for name, value in variables.items():
        if _LABEL_NAME.search(name) or _names_a_file(value):
            continue
        for address in _ADDRESS.finditer(value):
            if tokens := tokens_in(address["path"]):
                secrets.update([address[0], *tokens])
        if "://" not in value and (tokens := tokens_in(value)):
            secrets.update(tokens)
            if len(value.split()) == 1:
                secrets.add(value.strip())
    return secrets


def tokens_in(text: str) -> list[str]:
    """The words of a text that look random, as keys do. A commit's hash is none."""
    words = dict.fromkeys(_LONG_WORD.findall(text))
    return [word for word in words if _looks_random(word) and not _COMMIT.fullmatch(word)]


def passwords_in(text: str) -> list[str]:
    """The fields of a text that look like a password or a key, though no name says so and they are no `tokens_in`."""
    found = []
    for field in dict.fromkeys(_FIELD.findall(text)):
        # Many services issue keys in the form of a commit's hash.
        is_key = _COMMIT.fullmatch(field) or ("/" in field and _is_one_token(field))
        if (is_key or _has_every_kind(field)) and not is_ordinary_path(field):
            found.append(field)
    return found


def assignments_in(value: str) -> list[tuple[str, str]]:
    """The settings within one value, such as the cookies of a header or the query of an address."""
    return _ASSIGNMENT.findall(value)


def is_ordinary_path(text: str) -> bool:
    """Whether it is a path or an address on this machine, and all made of plain names, as `/usr/bin` is."""
    path = _LOCAL_ORIGIN.sub("/", text)
    if not _PATH.fullmatch(path):
        return False
    return all(_PLAIN_NAME.fullmatch(name) and not tokens_in(name) for name in re.split(r"[/:~]", path))


def is_switch(value: str) -> bool:
    return value.lower() in _SWITCHES


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_ordinary_word(text: str) -> bool:
    """Whether it reads as a word, such as `postgres`. No dictionary is asked: it is enough that it can be spoken."""
    if len(text) > _LONGEST_ORDINARY_WORD or not _WORD.fullmatch(text):
        return False
    consonants = re.findall(r"[^aeiouy]+", text.lower())
    return all(len(run) <= 4 for run in consonants) and sum(map(len, consonants)) <= 0.8 * len(text)


def _named_secrets(variables: Iterable[tuple[str, object]]) -> Iterator[tuple[str, str]]:
    for name, value in variables:
        yield from _secrets_of(name, value)


def _secrets_of(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Each secret in a value, after the name that it has there, which may be empty."""
    if isinstance(value, dict):
        yield from _named_secrets(value.items())
    elif isinstance(value, list):  # In a command's arguments, an option names the value after it.
        options = (item if str(item).startswith("-") else "" for item in value)
        yield from _named_secrets(zip([name, *options], value, strict=False))
    elif isinstance(value, str):
        embedded = []
        for in_address, in_header in _EMBEDDED_SECRET.findall(value):
            embedded.append(("password", in_address) if in_address else ("", in_header))
        embedded += (("", token) for token in _TOKEN_AS_USER.findall(value))
        named = (*assignments_in(value), *_OPTION.findall(value))
        embedded += ((key, part) for key, part in named if _is_secret(key, part))
        for key, part in embedded:
            yield key, part
            yield key, unquote(part)
        yield from (("", hook) for hook in _webhooks(name, value))
        if value.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield from _secrets_of(name, json.loads(value))
        if _is_secret(name, value):
            yield name, value.strip()


def _webhooks(name: str, value: str) -> Iterator[str]:
    """The addresses of webhooks in a value, and the tokens in them. Whoever knows such an address can post to it."""
    for address in _ADDRESS.finditer(value):
        if not (_HOOK_NAME.search(name.replace("-", "_")) or _HOOK_ADDRESS.search(address[0])):
            continue
        tokens = tokens_in(address[0])
        if tokens or not _THIS_MACHINE.fullmatch(address["host"]):
            yield from (address[0], *tokens)
            if re.search(r"\d", address["path"]):  # A request shows the path apart from the host.
                yield address["path"]


def _is_secret(name: str, value: str) -> bool:
    if not is_secret_name(name) or _names_a_file(value):
        return False
    return not _PLAIN_SETTING.fullmatch(f"{name}={value}") or bool(tokens_in(value))


def _names_a_file(value: str) -> bool:
    return value.startswith(("/", "~")) and os.path.lexists(value)


def _has_every_kind(field: str) -> bool:
    return all(kind.search(field) for kind in _KINDS_IN_A_PASSWORD)


def _is_one_token(field: str) -> bool:
    """Whether it would be a token but for its slashes. A path has names between them, and a token has none."""
    parts = field.split("/")
    if any(map(str.isalpha, parts)) or not _LONG_WORD.fullmatch("".join(parts).replace("+", "")):
        return False
    return _looks_random("-".join(parts))


def _looks_random(word: str) -> bool:
    """Whether letters, digits and capitals are mixed as they are in no name."""
    if _OF_ONE_CASE.fullmatch(word):
        return False
    groups = re.split(r"[_-]", word)
    mixed = [group for group in groups if len(group) >= 4 and re.search(r"\d", group) and not group.isdigit()]
    if len(mixed) > 1 or any(len(group) >= 16 for group in mixed):
        return True
    return any(len(group) >= 16 and len(_WORD.findall(group)) > len(group) / 3 for group in groups)
