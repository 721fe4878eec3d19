"""The cases of a suite."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from skill_evals.checks.base import Unsupported
from skill_evals.errors import InputError
from skill_evals.suites import limits
from skill_evals.suites.finding.other_runners import TESTS_NAME
from skill_evals.suites.fixtures import FixtureCollector, PathResolver
from skill_evals.suites.model import Case, Limits
from skill_evals.suites.parsing import aliases
from skill_evals.suites.parsing.assertions import CaseContext, read_assertion, with_unique_texts, written_assertions
from skill_evals.suites.parsing.documents import decode, read_bytes
from skill_evals.suites.parsing.entries import Entry, as_list, as_text, brief, normal, quoted
from skill_evals.suites.parsing.needs import read_depends_on, read_needs, warn_of_missing
from skill_evals.suites.parsing.prompts import fill_placeholders, lint_prompt, without_invocation
from skill_evals.suites.parsing.queries import read_routing
from skill_evals.suites.paths import safe_name
from skill_evals_runner.job import SKILL_VARIABLE, Needs

_PROMPT_PATH = re.compile(r"[\w.][\w./\\-]{0,300}\.(md|txt|prompt)")
_HOLDS_FILES = re.compile(r"^(input|workspace|context|setup|seed|initial|test|fixture)_(files?|dirs?|data)$")
_HOLDS_CHECKS = re.compile(r"assert|expect|check|criteri|must|should|rubric|grad(er|ing)|verif|validat|contain")
_Written = tuple[Any, int | None]
"""An assertion as written, and the turn that it was written under."""


class CaseReader:
    """Turns the rows of one suite into cases, each with a key of its own."""

    def __init__(self, file: Entry, resolver: PathResolver, needs: Needs) -> None:
        self._log, self._resolver, self._needs = file.log, resolver, needs
        self._draft, self._split = bool(file.flag("draft")), file.split()
        self._depends_on = read_depends_on(file, resolver)
        self._keys: set[str] = set()
        self._ids: set[str] = set()
        self.assertions_written = 0

    def read(self, rows: list[Any]) -> Iterator[Case]:
        for position, row in enumerate(rows, 1):
            raw = {"prompt": row} if isinstance(row, str) else row
            if not isinstance(raw, dict):
                self._log.at(f"case {position}").error(f"must be an object with a `prompt`, not {brief(raw)}")
                continue
            id = self._id(Entry(raw, aliases.CASE, self._log.at(f"case {position}")), position)
            key = self._key(id)
            log, resolver = self._log, self._resolver
            if isinstance(source := raw.get(aliases.SOURCE), Path):
                log, resolver = log.in_file(source), replace(resolver, file=source, near_first=True)
            if case := self._case(id, key, Entry(raw, aliases.CASE, log.at(f"case {str(id)[:80]}", key)), resolver):
                yield case

    def _id(self, entry: Entry, position: int) -> int | str:
        id = entry.get("id")
        if isinstance(id, float):
            return int(id) if id.is_integer() else str(id)
        if id is not None and as_text(id) is None:
            entry.reject("id", "a number or text", id)
        elif isinstance(id, int):
            return id
        elif id and id.strip():
            return str(id.strip())
        return position

    def _key(self, id: int | str) -> str:
        """Unique even where the file system ignores case."""
        key = base = safe_name(str(id))
        copy = 1
        while key.casefold() in self._keys:
            copy = len(self._keys) + 1 if copy == 2 else copy + 1
            key = f"{base}-{copy}"
        if str(id) in self._ids:
            self._log.warn(f"the id {brief(id)} is used more than once; the later case is stored as {key}")
        self._keys.add(key.casefold())
        self._ids.add(str(id))
        return key

    def _case(self, id: int | str, key: str, entry: Entry, resolver: PathResolver) -> Case | None:
        skill, log = resolver.skill, entry.log
        entry.report_unknown()
        turns, written = _conversation(entry, resolver)
        self.assertions_written += len(written)
        if not turns:
            log.error(entry.lacks("prompt", "prompt"))
            return None
        if len(written) > limits.ASSERTIONS:
            log.error(f"has {len(written):,} assertions, and the limit is {limits.ASSERTIONS:,}")
            return None
        request = None if skill.is_plugin else without_invocation(turns[0], skill)
        if request == "":
            request = skill.name.replace("-", " ")
            log.warn(f"the prompt is only the skill's command, so the request in both arms is {brief(request)}")
        turns[0] = request or turns[0]
        for turn in turns:
            lint_prompt(turn, skill, log)
        context = CaseContext(skill.name, len(turns), resolver.find_file)
        found = [
            assertion
            for number, (raw, turn) in enumerate(written, 1)
            if (assertion := read_assertion(raw, context, log.about(f"assertion {number}"), turn))
        ]
        for assertion in found:
            for warning in assertion.warnings(skill.path, len(turns)):
                log.warn(warning)
            warn_of_missing(getattr(assertion, "depends_on", ()), resolver, log)
        references = [path for assertion in found for path in assertion.references]
        fixtures, inputs = FixtureCollector(resolver, "\n".join(turns), log, references).read(entry)
        should_trigger, _ = read_routing(entry, skill)
        default_name = id if isinstance(id, str) else f"eval-{id}"
        case = Case(
            id=id,
            key=key,
            name=next(filter(None, map(as_text, entry.values("name"))), None) or default_name,
            prompt=turns[0],
            follow_ups=tuple(turns[1:]),
            explicit=request is not None,
            expected_output=_expected_output(entry),
            assertions=with_unique_texts(found, log),
            fixtures=fixtures,
            inputs=inputs,
            needs=_from_source(read_needs(entry, resolver, self._needs), resolver),
            limits=_limits(entry),
            agent_chooses=entry.get("activation") == "auto",
            depends_on=self._depends_on + read_depends_on(entry, resolver),
            should_trigger=should_trigger,
            tags=_tags(entry),
            split=entry.split() or self._split,
            group=entry.text("group"),
            draft=bool(entry.flag("draft", self._draft)),
        )
        graded = any(check.supported for check in case.checks) or should_trigger is not None
        if skipped := _why_not_whole(entry, case, graded):
            log.warn(f"is not evaluated, unless --case names it: {skipped}")
        elif not graded and len(found) == len(written):
            log.warn("nothing to grade, so it runs for your own review and is in no rate; add `assertions`")
        return case.model_copy(update={"skipped": skipped})


def _why_not_whole(entry: Entry, case: Case, graded: bool) -> str | None:
    if reason := entry.raw.get(aliases.SKIPPED):
        return str(reason)
    setup = entry.get("setup")
    if lost := entry.lost(_HOLDS_FILES) + (["setup"] if isinstance(setup, dict) and setup.get("files") else []):
        return None if case.fixtures else f"its input files are under {quoted(lost)}, which is not read; use `files`"
    if graded:
        return None
    if lost := entry.lost(_HOLDS_CHECKS):
        return f"all its checks are under {quoted(lost)}, which is not read; use `assertions`"
    for_review = any(isinstance(check, Unsupported) and "person" in check.reason for check in case.checks)
    return "none of its checks can be graded" if case.checks and not for_review else None


def _from_source(needs: Needs, resolver: PathResolver) -> Needs:
    if not (needs.setup and resolver.near_first):
        return needs
    folder = Path(os.path.relpath(resolver.file.parent, resolver.skill.path)).as_posix()
    setup = needs.setup.replace(aliases.SOURCE, f"${SKILL_VARIABLE}/{shlex.quote(folder)}")
    return needs.model_copy(update={"setup": setup.replace(f"${SKILL_VARIABLE}/", f'"${SKILL_VARIABLE}"/')})


def _limits(entry: Entry) -> Limits:
    written = entry.get("limits") or {}
    if isinstance(written, dict) and written.keys() <= Limits.model_fields.keys():
        with suppress(ValidationError):
            return Limits.model_validate(written)
    entry.log.warn(f"`limits` must give a positive number of `turns` or `seconds`, so {brief(written)} is ignored")
    return Limits()


def _prompt(entry: Entry, resolver: PathResolver) -> str | None:
    """A prompt that is no more than the path of a text file stands for that text, unless the file is an input."""
    text = entry.text("prompt")
    path = entry.text("prompt_file") if text is None else text.removeprefix("file://")
    if not path or (text and not (_PROMPT_PATH.fullmatch(path) and path not in str(entry.items("files")))):
        return text
    try:
        file = resolver.find_file(path)
        if text and not any(map(TESTS_NAME.search, file.parts[-4:-1])) and "prompt" not in path.lower():
            return text  # Such as README.md, which is what the agent is to work on.
        return decode(read_bytes(file)).replace("\r\n", "\n").strip() or None
    except InputError as error:
        if text is None or "/" in text:
            entry.log.error(f"the prompt's file: {error}")
        return path


def _conversation(entry: Entry, resolver: PathResolver) -> tuple[list[str], list[_Written]]:
    """The user's messages in order: `prompt`, then `turns`, then `user_replies`."""
    written: list[_Written] = [(raw, None) for raw in written_assertions(entry)]
    turns = [prompt] if (prompt := _prompt(entry, resolver)) else []
    # Beside a prompt, sentences under `expects` are what is expected of the answer.
    expects = [raw for key in entry.keys("turns") if normal(key) == "expects" for raw in as_list(entry.raw[key])]
    sentences = [raw for raw in expects if prompt and isinstance(raw, str)]
    written += [(raw, None) for raw in sentences]
    for raw in [raw for raw in entry.items("turns") if raw not in sentences] + entry.items("user_replies"):
        log = entry.log.about(f"turn {len(turns) + 1}")
        turn = Entry(raw if isinstance(raw, dict) else {"prompt": raw}, aliases.TURN, log)
        turn.report_unknown()
        if turn.get("role") not in (None, "user"):
            log.error(f"has the role {brief(turn.get('role'))}; only the user's messages can be scripted")
        elif not (text := turn.text("prompt")):
            log.error(turn.lacks("message", "prompt"))
        else:
            turns.append(text)
        written += [(check, len(turns) or None) for check in written_assertions(turn)]
    if len(turns) == 1:
        written = [(raw, None) for raw, _ in written]
    return [fill_placeholders(turn) for turn in turns], written


def _expected_output(entry: Entry) -> str | None:
    value = entry.get("expected_output")
    if isinstance(value, str):
        return value.strip() or None
    return None if value in (None, [], {}) else brief(value, limits.FILE_BYTES)


def _tags(entry: Entry) -> tuple[str, ...]:
    tags = [as_text(tag) for tag in entry.items("tags")]
    if None in tags:
        entry.log.warn("`tags` must be a list of words; the rest is ignored")
    return tuple(dict.fromkeys(part for tag in tags for part in re.split(r"\s*,\s*", (tag or "").strip()) if part))
