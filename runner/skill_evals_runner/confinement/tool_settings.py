"""The part of a tool's settings that a run may have: where packages come from and how to build, without any login.

Each function takes a file's text and returns the text of its copy. Only what is known to be harmless is kept.
"""

import re
import tomllib
from typing import Any
from xml.etree import ElementTree

import tomli_w

_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s,|]*")
_TOKEN_IN_URL = re.compile(r"://[^/\s]+/\S*?(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{16,}")
_SECRET_KEY = re.compile(r"token|secret|password|credential|auth", re.IGNORECASE)
_NPM_SETTING = re.compile(r"\s*((@[\w.-]+:)?registry|offline|prefer-offline|legacy-peer-deps|ignore-scripts)\s*=")
_GO_SETTING = re.compile(r"GO(PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|FLAGS|TOOLCHAIN)=")
_MIRROR_FIELDS = ("id", "mirrorOf", "url")


def cargo(text: str) -> str:
    return _toml(text, "alias", "build", "net", "profile", "registries", "source", "target")


def rustup(text: str) -> str:
    return _toml(text, "version", "default_host_triple", "default_toolchain", "profile")


def uv(text: str) -> str:
    indexes = ("index", "index-url", "extra-index-url")
    return _toml(text, *indexes, "native-tls", "offline", "python-downloads", "python-preference")


def mise(text: str) -> str:
    return _toml(text, "tools")


def npm(text: str) -> str:
    return _lines(text, _NPM_SETTING)


def go(text: str) -> str:
    return _lines(text, _GO_SETTING)


def maven(text: str) -> str:
    """Only the mirrors, without which Maven would not accept what it has downloaded through them."""
    settings = ElementTree.Element("settings")
    mirrors = ElementTree.SubElement(settings, "mirrors")
    try:
        originals = ElementTree.fromstring(text).findall("{*}mirrors/{*}mirror")
    except ElementTree.ParseError:
        originals = []
    for original in originals:
        values = [_without_login(original.findtext(f"{{*}}{name}", "")) for name in _MIRROR_FIELDS]
        if all(values):
            mirror = ElementTree.SubElement(mirrors, "mirror")
            for name, value in zip(_MIRROR_FIELDS, values, strict=True):
                ElementTree.SubElement(mirror, name).text = value
            ElementTree.SubElement(mirror, "blocked").text = original.findtext("{*}blocked", "false")
    return ElementTree.tostring(settings, encoding="unicode")


def _without_login(text: str) -> str:
    """The text without the user, password and query of any URL in it. Empty if a URL's path seems to hold a token."""
    text = _QUERY.sub(r"\1", _LOGIN_IN_URL.sub("", text))
    return "" if _TOKEN_IN_URL.search(text) else text


def _lines(text: str, wanted: re.Pattern[str]) -> str:
    kept = [_without_login(line) for line in text.splitlines() if wanted.match(line)]
    return "".join(f"{line}\n" for line in kept if line)


def _toml(text: str, *keys: str) -> str:
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return ""
    return tomli_w.dumps({key: _cleaned(settings[key]) for key in keys if key in settings})


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        # A table's name is the user's own word, as in `[registries.auth-team]`.
        kept = [key for key in value if isinstance(value[key], dict) or not _SECRET_KEY.search(key)]
        return {key: _cleaned(value[key]) for key in kept}
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return _without_login(value) or "https://withheld.invalid/"
    return value
