"""SKILL.md as agents accept it, which is more than YAML allows."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from skill_evals.errors import InputError
from skill_evals.suites.model import Skill
from skill_evals.suites.parsing.documents import decode, parse_yaml, read_bytes, read_object
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, is_plugin, real, safe_name, shown

_NEWLINE = re.compile(r"\r\n|\n|\r")
_OPENING = re.compile(r"\s*---[ \t]*(\r\n|\n|\r)")
_CLOSING = re.compile(r"(?<=[\r\n])---[ \t]*(\r\n|\n|\r|\Z)")
_KEY = re.compile(r"""(?<![^\r\n])(["']?)([$@\w](?:[\w .$/-]{0,60}[\w-])?)\1[ \t]*:(?!//)[ \t]*""")
_TOOL = re.compile(r"[^\s,(]+(?:\((?:[^()]|\([^()]*\))*\))?")


@dataclass(frozen=True)
class FrontmatterFlaw:
    """Why a strict reader would refuse a file's frontmatter."""

    kind: Literal["absent", "unclosed", "not_yaml", "late"]
    message: str
    cause: str = ""
    """What the YAML parser said, if it refused the text."""


@dataclass(frozen=True)
class SkillText:
    """A SKILL.md, split into its frontmatter and its body."""

    fields: dict[str, Any]
    body: str
    header: str = ""
    """The frontmatter as written, from the top of the file to just before the closing `---`."""
    flaw: FrontmatterFlaw | None = None

    def text(self, key: str) -> str:
        """The value of a key as text. It is empty if the key is absent, or holds a list or a mapping."""
        value = self.fields.get(key)
        return "" if value is None or isinstance(value, dict | list) else str(value).strip()


def parse(content: bytes) -> SkillText:
    """Splits a SKILL.md. Frontmatter that is not valid YAML is read line by line, as agents read it."""
    text = decode(content)
    opening = _OPENING.match(text)
    if not opening:
        flaw = FrontmatterFlaw("absent", "it does not open with frontmatter (`---`)")
        return SkillText({}, _NEWLINE.sub("\n", text), flaw=flaw)
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        flaw = FrontmatterFlaw("unclosed", "the frontmatter has no closing `---`")
        return SkillText({}, _NEWLINE.sub("\n", text), flaw=flaw)
    header = text[: closing.start()]
    body = _NEWLINE.sub("\n", text[closing.end() :])
    try:
        fields = _yaml_fields(header)
    except InputError as error:
        fields = {key: _loose_value(header[start:end]) for key, start, end in _entries(header)}
        flaw = FrontmatterFlaw("not_yaml", f"its frontmatter was read line by line ({error})", cause=str(error))
        return SkillText(fields, body, header, flaw)
    if not header.startswith("---"):
        return SkillText(fields, body, header, FrontmatterFlaw("late", "blank space precedes the frontmatter"))
    return SkillText(fields, body, header)


def _yaml_fields(header: str) -> dict[str, Any]:
    fields = parse_yaml(header.lstrip()) or {}
    if not isinstance(fields, dict):
        raise InputError("it is not made of `key: value` lines")
    if isinstance(fields.get("description"), dict | list):  # `[beta] Does this`, or `Use when: x` on its own line.
        fields |= {key: _folded(header[start:end]) for key, start, end in _entries(header) if key == "description"}
    return fields


def _entries(header: str) -> Iterator[tuple[str, int, int]]:
    """Each top-level key, and where its value starts and ends, without the comments and blank lines after it."""
    keys = list(_KEY.finditer(header))
    for key, limit in zip(keys, [*(key.start() for key in keys[1:]), len(header)], strict=False):
        lines = header[key.end() : limit].splitlines(keepends=True)
        while len(lines) > 1 and (lines[-1].startswith("#") or not lines[-1].strip()):
            lines.pop()
        yield key[2], key.end(), key.end() + len("".join(lines).rstrip())


def _loose_value(written: str) -> Any:
    try:
        return parse_yaml(f"key: {written}\n")["key"]
    except InputError:
        return _folded(written)


def _folded(written: str) -> str:
    text = " ".join(written.split())
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def read_skill(folder: Path) -> Skill:
    """The skill or the plugin in a folder. Raises `InputError` if its SKILL.md cannot be read."""
    folder = real(folder)
    if is_plugin(folder):
        name = safe_name(str(read_object(folder / MANIFEST).get("name") or folder.name))
        return Skill(name=name, path=folder, description="", body="", frontmatter={}, is_plugin=True)
    try:
        return skill_of(folder, parse(read_bytes(folder / SKILL_FILE)))
    except InputError as error:
        raise InputError(f"{shown(folder / SKILL_FILE)}: {error}") from error


def skill_of(folder: Path, text: SkillText) -> Skill:
    """The skill that a parsed SKILL.md describes. Without a `name`, it has the name of its folder."""
    name = safe_name(text.text("name") or folder.name)
    return Skill(name=name, path=folder, description=text.text("description"), body=text.body, frontmatter=text.fields)


def tool_names(written: Any) -> tuple[str, ...]:
    """The tools in a list, or in text that is split at commas and spaces outside brackets: `Read, Bash(git log:*)`."""
    parts = written if isinstance(written, list) else [written]
    return tuple(tool for part in parts if isinstance(part, str) for tool in _TOOL.findall(part))


def switch(fields: dict[str, Any], key: str, default: bool) -> bool:
    """The value of a key that is true or false, or the default if it holds anything else."""
    return {"true": True, "yes": True, "false": False, "no": False}.get(str(fields.get(key)).lower(), default)


def replace_description(skill_md: bytes, description: str) -> bytes:
    """The same file, byte for byte, but for the description's value."""
    before = parse(skill_md)
    text = decode(skill_md)
    first_newline = _NEWLINE.search(text)
    newline = first_newline[0] if first_newline else "\n"
    value = _scalar(description)
    spans = [(start, stop) for key, start, stop in _entries(before.header) if key == "description"]
    if spans:
        start, stop = spans[-1]
        value = _keeping_comments(text[start:stop], value)
        gap = " " if text[start - 1] == ":" and not value[0].isspace() else ""
        text = text[:start] + gap + value + text[stop:]
    elif before.header:
        end = len(before.header)
        text = f"{text[:end]}description: {value}{newline}{text[end:]}"
    else:
        text = f"---{newline}description: {value}{newline}---{newline}{text}"
    content = text.encode("utf-8-sig" if skill_md.startswith(codecs.BOM_UTF8) else "utf-8", "replace")
    if parse(content).fields != before.fields | {"description": description}:
        raise InputError(f"{SKILL_FILE}: the description cannot be changed alone; give it a `description:` line")
    return content


def replace_setting(skill_md: bytes, key: str, value: str | None) -> bytes:
    """The same skill with another value for a key that it has, or with an empty one."""
    text = decode(skill_md)
    for name, start, stop in reversed(list(_entries(parse(skill_md).header))):
        if name == key:
            text = f"{text[:start].rstrip()} {_scalar(value) if value else ''}{text[stop:]}"
    return text.encode("utf-8", "replace")


def _scalar(text: str) -> str:
    """Text as a YAML value on one line, which every agent's reader takes. It is quoted only if YAML needs that."""
    style = None if text.isprintable() and yaml.safe_dump(text, allow_unicode=True)[0] not in "'\"" else '"'
    return yaml.safe_dump([text], default_style=style, allow_unicode=True, width=float("inf"))[2:].rstrip("\n")


def _keeping_comments(written: str, value: str) -> str:
    """`value` in place of the scalar in `written`, which may have comments before it, on its `>` line or after it."""
    source = f"key: {written}"
    try:
        if isinstance(parse_yaml(source)["key"], dict | list):
            return value
        tokens = [token for token in yaml.scan(source, yaml.SafeLoader) if isinstance(token, yaml.ScalarToken)]
    except (InputError, yaml.YAMLError):
        return value
    if len(tokens) == 1:
        return f"{value} {written}" if written.startswith("#") else value
    start = tokens[1].start_mark.index
    end = tokens[1].end_mark.index
    before = source[len("key: ") : start]
    scalar = source[start:end]
    after = source[end:]
    if block := re.match(r"[>|]\S*([^\r\n]*)", scalar):
        after = block[1] + scalar[len(scalar.rstrip("\r\n")) :] + after
    return before + value + after
