"""The suites of `claude plugin eval`: a folder for each case, with a prompt.md or a case.yaml."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites import frontmatter
from skill_evals.suites.model import Kind
from skill_evals.suites.parsing.documents import SUFFIXES, decode, mentions, read_bytes, read_document, read_object
from skill_evals.suites.parsing.entries import NOTES as NOTES
from skill_evals.suites.parsing.entries import as_list, quoted
from skill_evals.suites.parsing.forms import Form as Form
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.readers.plugin_eval.graders import Grader, assertions_of
from skill_evals.suites.parsing.written.suite import (
    ANSWERS,
    REASON,
    SKIPPED,
    SOURCE,
    SOURCE_FOLDER,
)
from skill_evals.suites.parsing.written.suite import RESULTS as RESULTS
from skill_evals.suites.parsing.written.suite import WrittenCase as WrittenCase
from skill_evals.suites.parsing.written.suite import WrittenFixture as WrittenFixture
from skill_evals.suites.parsing.written.suite import WrittenQuery as WrittenQuery
from skill_evals.suites.parsing.written.suite import WrittenTop as WrittenTop
from skill_evals.suites.paths import SKILL_FILE, shown
from skill_evals.wording import brief

_PROMPT, _CASE = "prompt.md", "case.yaml"
_NOT_SEARCHED = ("node_modules", ".git", ".claude", "results", "mocks")
_DEPTH = 6
_EXECUTION = (
    "model",
    "max_turns",
    "timeout_seconds",
    "allowed_tools",
    "disallowed_tools",
    "append_system_prompt",
    "env",
)
_IGNORED = ("artifact_publish", "growthbook_overrides")
_ABOUT = ("schema_version", "name", "description", "expected_outcome", "tags", "plugins", "runs")
_ONLY_ITS_OWN = ("max_turns", "timeout_seconds", "allowed_tools", "plugins")
_EXPECT = "a mock's `expect` is not checked; write it as a `tool_used` grader with `input_match`"
_READING = ("Read", "Glob", "Grep")
_KEY_OF_THE_BODY = {"regex": "pattern", "llm": "criteria", "baseline": "criteria"}
"""The key that the body of a grader's Markdown file stands for, by the grader's type."""


def claim(path: Path) -> Kind | None:
    cases = (case for case in _case_folders(path) if case != path)
    return "evals" if any(map(_is_a_case, cases)) else None


def _is_a_case(folder: Path) -> bool:
    """Whether a folder is meant as a case. One that is empty or lacks its graders is, so that its error is seen."""
    if (folder / "graders").is_dir() or mentions(folder / _CASE, b"graders", b"schema_version"):
        return True
    if os.path.lexists(folder / _CASE):
        return not read_object(folder / _CASE)
    # Other runners keep a prompt.md too, but not with these keys.
    with suppress(InputError):
        return not _markdown(folder / _PROMPT).fields.keys().isdisjoint(_ONLY_ITS_OWN)
    return False


def read(path: Path, log: ProblemLog) -> dict[str, Any]:
    cases = []
    answers: list[Path] = []
    for folder in _case_folders(path):
        answers += filter(os.path.lexists, (folder / _CASE, folder / "graders"))
        id = folder.relative_to(path).as_posix()
        source = folder / (_PROMPT if (folder / _PROMPT).exists() else _CASE)
        case_log = log.in_file(source).at("case", id)
        try:
            cases.append({"id": id, SOURCE: source} | _case(folder, path, case_log))
        except InputError as error:
            case_log.error(str(error))
    return {"evals": cases, ANSWERS: answers}


def _case_folders(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    if not os.path.isdir(folder) or os.path.lexists(folder / SKILL_FILE):  # noqa: PTH112 (never raises)
        return
    if os.path.lexists(folder / _PROMPT) or os.path.lexists(folder / _CASE):
        yield folder
    elif depth and os.access(folder, os.R_OK):
        for child in sorted(folder.iterdir()):
            if child.name not in _NOT_SEARCHED:
                yield from _case_folders(child, depth - 1)


def _markdown(path: Path) -> frontmatter.SkillText:
    try:
        text = frontmatter.parse(read_bytes(path))
        if text.flaw and text.flaw.kind == "not_yaml":
            raise InputError(f"its frontmatter cannot be read ({text.flaw.cause})")
        if text.flaw and text.flaw.kind == "unclosed":
            raise InputError(text.flaw.message)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    return text


def _object(written: Any, what: str) -> dict[str, Any]:
    if not isinstance(written or {}, dict):
        raise InputError(f"{what} must be an object, not {brief(written)}")
    return dict(written or {})


def _fields(folder: Path) -> dict[str, Any]:
    """The keys of a case's case.yaml and prompt.md together, with those of `execution` at the top."""
    try:
        fields = _object(read_document(folder / _CASE), "it") if (folder / _CASE).exists() else {}
    except InputError as error:
        raise InputError(f"{_CASE}: {error}") from error
    fields |= _object(fields.pop("execution", None), "`execution`")
    if (folder / _PROMPT).exists():
        text = _markdown(folder / _PROMPT)
        if unknown := sorted(text.fields.keys() - {*_ABOUT, *_EXECUTION, *_IGNORED}):
            raise InputError(f"{_PROMPT} takes no key {quoted(unknown)}")
        barred = [*as_list(fields.get("disallowed_tools")), *as_list(text.fields.get("disallowed_tools"))]
        fields |= text.fields | {"disallowed_tools": barred}
        if text.body.strip():
            fields["prompt"] = text.body
    return fields


def _graders(fields: dict[str, Any], folder: Path, log: ProblemLog) -> list[Grader]:
    """A case's graders. A file that `claude plugin eval` would skip is skipped, and named."""
    graders = [_object(grader, "a grader") for grader in as_list(fields.get("graders"))]
    skipped = []
    for file in sorted(folder.glob("graders/[!.]*")):
        if file.name.endswith(SUFFIXES):
            skipped.append(f"graders/{file.name} is skipped, because only Markdown files are graders")
        if file.suffix != ".md":
            continue
        text = _markdown(file)
        if not text.header:
            skipped.append(f"graders/{file.name} is skipped, because it has no frontmatter with a `type`")
            continue
        grader = {"name": file.stem}
        if key := _KEY_OF_THE_BODY.get(str(text.fields.get("type"))):
            grader[key] = text.body.strip()
        graders.append(grader | text.fields)
    if not graders:
        raise InputError(f"has no grader: {'; '.join(skipped)}" if skipped else "has no grader")
    for message in skipped:
        log.warn(message, kind="skipped grader")
    return graders


def _case(folder: Path, suite: Path, log: ProblemLog) -> dict[str, Any]:
    fields = _fields(folder)
    context = _object(fields.get("context"), "`context`")
    assertions = assertions_of(_graders(fields, folder, log))
    mocks = _MockFileReader(folder, suite)
    tools = [*_READING, *frontmatter.tool_names(fields.get("allowed_tools"))]
    barred = frontmatter.tool_names(fields.get("disallowed_tools"))
    case = {
        "name": fields.get("name"),
        "prompt": fields.get("prompt"),
        "tags": fields.get("tags"),
        "activation": "auto",
        "limits": {"turns": fields.get("max_turns", 10), "seconds": fields.get("timeout_seconds", 300)},
        "allowed_tools": [tool for tool in dict.fromkeys(tools) if tool.partition("(")[0] not in barred],
        "env": fields.get("env"),
        "files": as_list(context.get("add_dirs")),
        "mocks": {"mcp": mocks.servers},
        "assertions": assertions + mocks.unchecked,
    }
    if script := context.get("scaffold_script"):
        case |= _scaffold(script, folder)
    _warn_of_ignored(fields, log)
    reasons = [f"skill-lift has nothing like its `{key}`" for key in _unmapped(fields | context, barred)]
    reasons += mocks.played
    if reasons:
        case[SKIPPED] = reasons[0]
    return case


def _scaffold(script: Any, folder: Path) -> dict[str, Any]:
    """The keys that run a case's script as its `setup`. The script may read any other file in the case's folder."""
    if not (folder / str(script)).is_file():
        raise InputError(f"its scaffold_script {brief(script)} was not found")
    own = (_PROMPT, _CASE, "graders", "mocks")
    return {
        "setup": f"bash {SOURCE_FOLDER}/{shlex.quote(str(script))}",
        "depends_on": [path.name for path in sorted(folder.iterdir()) if path.name not in own],
    }


def _warn_of_ignored(fields: dict[str, Any], log: ProblemLog) -> None:
    advice = {"model": "; use --model", "runs": "; use --runs"} | dict.fromkeys(_IGNORED, "")
    for key, instead in advice.items():
        if fields.get(key) not in (None, 3):  # Three runs is the default.
            log.warn(f"`{key}` is ignored{instead}")


def _unmapped(fields: dict[str, Any], barred: tuple[str, ...]) -> list[str]:
    """The keys of a case that change what it tests, and that no key of ours can stand for."""
    keys = [key for key in ("history_file", "append_system_prompt") if fields.get(key)]
    if {*_READING, "Skill"} & set(barred):
        keys.append("disallowed_tools")
    return keys


class _MockFileReader:
    """The mocks of one case. For each tool, the innermost folder's wins."""

    def __init__(self, case: Path, suite: Path) -> None:
        self.servers: dict[str, dict[str, Any]] = {}
        self.unchecked: list[dict[str, Any]] = []
        self.played: list[str] = []
        levels = [level for level in (*reversed(case.parents), case) if level.is_relative_to(suite)]
        described: dict[tuple[str, Any], dict[str, Any]] = {}
        files: dict[tuple[str, str], Path] = {}
        for level in levels:
            for folder in sorted(level.glob("mocks/[!.]*/")):
                tools = as_list(read_object(folder / "_tools.json").get("tools"))
                described |= {(folder.name, tool.get("name")): tool for tool in tools if isinstance(tool, dict)}
                files |= {(folder.name, file.stem): file for file in sorted(folder.glob("*.md"))}
        for (server, name), file in files.items():
            self._add(server, name, file, described.get((server, name), {}))

    def _add(self, server: str, name: str, file: Path, described: dict[str, Any]) -> None:
        text = _markdown(file)
        if name == "_server" or text.fields.get("type", "fixed") != "fixed":
            self.played.append(f"a model plays the mock {shown(file)}, and only fixed mocks are read")
            return
        if text.fields.get("expect"):
            self.unchecked.append({"text": f"{server}/{name} gets what it expects", REASON: _EXPECT})
        fixtures = [path for path in sorted(file.parent.rglob("*")) if "{{file:" in text.body and path.is_file()]
        self.servers.setdefault(server, {})[name] = {
            "rules": [{"output": text.body.strip(), "error": text.fields.get("error")}],
            "description": described.get("description"),
            "input_schema": described.get("inputSchema"),
            "files": {path.relative_to(file.parent).as_posix(): decode(read_bytes(path)) for path in fixtures},
        }
