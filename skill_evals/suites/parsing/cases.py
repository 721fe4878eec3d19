"""Turns the rows of a suite into cases."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites import limits
from skill_evals.suites.fixtures import FixtureCollector, PathResolver
from skill_evals.suites.model import Case, Skill, Solution
from skill_evals.suites.parsing.assertions import CaseContext, ReadAssertion, read_assertion, with_unique_texts
from skill_evals.suites.parsing.conversation import WrittenConversation, read_conversation
from skill_evals.suites.parsing.entries import as_list, quoted
from skill_evals.suites.parsing.lost_keys import HOLDS_CHECKS, HOLDS_FILES, lost_context
from skill_evals.suites.parsing.needs import read_depends_on, read_needs, warn_of_missing
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.prompts import lint_prompt, own_names, without_invocation
from skill_evals.suites.parsing.queries import read_routing
from skill_evals.suites.parsing.written.suite import (
    PARTIAL_SOLUTION,
    SKIPPED,
    SOURCE,
    SOURCE_FOLDER,
    WITH_SKILLS,
    WrittenCase,
    WrittenTop,
)
from skill_evals.suites.paths import safe_name
from skill_evals.wording import brief
from skill_evals_runner.data import first_few
from skill_evals_runner.job import SKILL_VARIABLE, Needs


class CaseReader:
    """Turns the rows of one suite into cases, each with a key of its own."""

    def __init__(self, top: WrittenTop, resolver: PathResolver, needs: Needs) -> None:
        self._top = top
        self._log = top.log
        self._resolver = resolver
        self._needs = needs
        self._draft = bool(top.draft)
        self._split = top.split
        self._depends_on = read_depends_on(top, resolver)
        self._keys: set[str] = set()
        self._ids: set[str] = set()
        self.assertions_written = 0

    def read(self, rows: list[Any]) -> Iterator[Case]:
        """The cases that can be read. Each row that gives none has an error in the log."""
        for position, row in enumerate(rows, 1):
            raw = {"prompt": row} if isinstance(row, str) else row
            by_position = self._log.at("case", position)
            if not isinstance(raw, dict):
                by_position.error(f"must be an object with a `prompt`, not {brief(raw)}", kind="not a case")
                continue
            id = WrittenCase(raw, by_position).id
            if id is None:
                id = position
            key = self._key(id)
            log = self._log
            resolver = self._resolver
            source = raw.get(SOURCE)
            if isinstance(source, Path):
                log = log.in_file(source)
                resolver = replace(resolver, file=source, near_first=True)
            if case := self._case(id, key, WrittenCase(raw, log.at("case", id, key)), resolver):
                yield case

    def _key(self, id: int | str) -> str:
        """A folder name for the case that no other has, even where the file system ignores case."""
        key = base = safe_name(str(id))
        copy = 1
        while key.casefold() in self._keys:
            # After the second copy it jumps ahead, so that thousands of equal ids take no longer than distinct ones.
            copy = len(self._keys) + 1 if copy == 2 else copy + 1
            key = f"{base}-{copy}"
        if str(id) in self._ids:
            self._log.warn(f"the id {brief(id)} is used more than once; the later case is stored as {key}")
        self._keys.add(key.casefold())
        self._ids.add(str(id))
        return key

    def _case(self, id: int | str, key: str, entry: WrittenCase, resolver: PathResolver) -> Case | None:
        log = entry.log
        entry.report_unknown()
        conversation = read_conversation(entry, resolver)
        self.assertions_written += len(conversation.assertions)
        if not _is_usable(conversation, entry):
            return None
        prompt, explicit = _request(conversation.messages[0], resolver.skill, log)
        follow_ups = conversation.messages[1:]
        for message in (prompt, *follow_ups):
            lint_prompt(message, resolver.skill, log)
        assertions = _read_assertions(conversation, resolver, log)
        checks = [assertion.check for assertion in assertions]
        references = [path for check in checks for path in check.references]
        collector = FixtureCollector(resolver, "\n".join([prompt, *follow_ups]), log, references)
        fixtures, inputs = collector.read(entry.files, entry.fixture)
        should_trigger, _ = read_routing(entry, resolver.skill)
        default_name = id if isinstance(id, str) else f"eval-{id}"
        case = Case(
            id=id,
            key=key,
            name=entry.name or default_name,
            prompt=prompt,
            follow_ups=tuple(follow_ups),
            explicit=explicit,
            expected_output=entry.expected_output,
            assertions=with_unique_texts(checks, log),
            solution=_solution(entry, resolver),
            fixtures=fixtures,
            inputs=inputs,
            needs=self._needs_of(entry, resolver),
            limits=entry.limits,
            agent_chooses=entry.activation,
            depends_on=self._depends_on + read_depends_on(entry, resolver),
            should_trigger=should_trigger,
            tags=entry.tags,
            split=entry.split or self._split,
            group=entry.group,
            draft=self._draft if entry.draft is None else entry.draft,
        )
        _warn_of_other_skills(entry, resolver.skill)
        skipped = _why_not_whole(entry, case, assertions) or lost_context(entry, self._top)
        if skipped:
            log.warn(f"is not evaluated, unless --case names it: {skipped}")
        elif not _is_graded(case) and len(assertions) == len(conversation.assertions):
            log.warn("nothing to grade, so it runs for your own review and is not scored; add `assertions`")
        return case.model_copy(update={"skipped": skipped})

    def _needs_of(self, entry: WrittenCase, resolver: PathResolver) -> Needs:
        needs = read_needs(entry, resolver, self._needs)
        if not needs.setup:
            return needs
        return needs.model_copy(update={"setup": _from_source(needs.setup, resolver)})


def _warn_of_other_skills(entry: WrittenCase, skill: Skill) -> None:
    names = {PurePosixPath(str(path)).name for path in as_list(entry.raw.get(WITH_SKILLS))} - own_names(skill)
    if names and not skill.is_plugin:
        message = f"it is written to run with other skills too; add each with --with: {first_few(sorted(names))}"
        entry.log.warn(message, kind="other skills")


def _is_usable(conversation: WrittenConversation, entry: WrittenCase) -> bool:
    """Whether a case can be made of it. If not, the error is reported."""
    if not conversation.messages:
        entry.log.error(entry.lacks("prompt", "prompt"))
        return False
    if len(conversation.assertions) > limits.ASSERTIONS:
        entry.log.error(f"has {len(conversation.assertions):,} assertions, and the limit is {limits.ASSERTIONS:,}")
        return False
    return True


def _request(prompt: str, skill: Skill, log: ProblemLog) -> tuple[str, bool]:
    """The prompt that both arms get, and whether it was written with the skill's command in front."""
    request = None if skill.is_plugin else without_invocation(prompt, skill)
    if request is None:
        return prompt, False
    if not request:
        request = skill.name.replace("-", " ")
        log.warn(f"the prompt is only the skill's command, so the request in both arms is {brief(request)}")
    return request, True


def _read_assertions(conversation: WrittenConversation, resolver: PathResolver, log: ProblemLog) -> list[ReadAssertion]:
    turns = len(conversation.messages)
    context = CaseContext(resolver.skill, turns, resolver.find_file)
    assertions = []
    for number, written in enumerate(conversation.assertions, 1):
        if assertion := read_assertion(written.raw, context, log.about(f"assertion {number}"), written.turn):
            assertions.append(assertion)
    for assertion in assertions:
        check = assertion.check
        for warning in check.warnings(resolver.skill.path, turns):
            log.warn(warning, kind=f"doubtful check: {type(check).__name__}")
        warn_of_missing(getattr(check, "depends_on", ()), resolver, log)
    return assertions


def _solution(entry: WrittenCase, resolver: PathResolver) -> Solution | None:
    """The case's solution. A mistake in one is only a warning, since no measurement depends on it."""
    raw = entry.get("solution")
    if raw is None:
        return None
    try:
        if not isinstance(raw, dict):
            raise InputError(f'`solution` must be an object such as {{"answer": "..."}}, not {brief(raw)}')
        written = entry.solution
        if not (written.answer.strip() or written.command.strip()):
            raise InputError("`solution` needs an `answer` or a `command`")
        command = _from_source(written.command.strip(), resolver)
        is_partial = bool(entry.raw.get(PARTIAL_SOLUTION))
        return Solution(answer=written.answer or None, command=command or None, is_partial=is_partial)
    except InputError as error:
        entry.log.warn(f"{error}, so `audit` does without it", kind="unusable solution")
        return None


def _is_graded(case: Case) -> bool:
    return case.should_trigger is not None or any(check.supported for check in case.checks)


def _why_not_whole(entry: WrittenCase, case: Case, assertions: list[ReadAssertion]) -> str | None:
    """Why running the case would not measure what its author meant, if that is so."""
    if reason := entry.raw.get(SKIPPED):
        return str(reason)
    lost_files = entry.lost(HOLDS_FILES)
    setup = entry.get("setup")
    if isinstance(setup, dict) and setup.get("files"):
        lost_files.append("setup")
    if lost_files and not case.fixtures:
        return f"its input files are under {quoted(lost_files)}, which is not read; use `files`"
    if lost_files or _is_graded(case):
        return None
    if lost_checks := entry.lost(HOLDS_CHECKS):
        return f"all its checks are under {quoted(lost_checks)}, which is not read; use `assertions`"
    if case.checks and not any(assertion.for_a_person for assertion in assertions):
        return "none of its checks can be graded"
    return None


def _from_source(command: str, resolver: PathResolver) -> str:
    """For a case with a file of its own, the command with that file's folder in place of `SOURCE_FOLDER`."""
    if not resolver.near_first:
        return command
    folder = Path(os.path.relpath(resolver.file.parent, resolver.skill.path)).as_posix()
    command = command.replace(SOURCE_FOLDER, f"${SKILL_VARIABLE}/{shlex.quote(folder)}")
    return command.replace(f"${SKILL_VARIABLE}/", f'"${SKILL_VARIABLE}"/')
