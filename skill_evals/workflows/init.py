"""`init`: start a suite, or add to one. What is there always stays."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skill_evals import wording
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import CommandStopped, InputError
from skill_evals.execution.session import Session
from skill_evals.logs.masking import mask
from skill_evals.logs.requests import UserRequest, requests_in
from skill_evals.planning.selection import require_sound
from skill_evals.progress import Progress
from skill_evals.report.init import InitResult, describe
from skill_evals.store import files
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import Workspace
from skill_evals.suites.editing.extending import Row, Texts, missing_files, with_assertions, with_cases, with_queries
from skill_evals.suites.model import Case, Suite
from skill_evals.suites.parsing.prompts import without_invocation
from skill_evals.suites.paths import shown
from skill_evals.workflows.drafting import Drafter, awaiting_assertions
from skill_evals.workflows.locate import one_suite
from skill_evals_runner.processes.environment import at_home

_REQUESTS_LISTED = 40


@dataclass
class _SuiteEditor:
    """Adds to one skill's suite, and keeps track of the files that it has written."""

    path: Path
    config: Config

    def __post_init__(self) -> None:
        self.first = self.suite()
        self.settings = self.config.for_skill(self.first.skill)
        self.written: list[Path] = []

    def suite(self) -> Suite:
        """The suite as it is now. It is read for each addition, as the user may edit it while a model is asked."""
        suite = one_suite(self.path, self.config)
        require_sound(suite, cases=())
        return suite

    def add(self, addition: Callable[[Suite], Texts], cases: int = 0, queries: int = 0) -> None:
        """Writes an addition, and undoes it unless the suite then reads as it did, with just so many entries more."""
        before = self.suite()
        texts = {path.resolve(): text for path, text in addition(before).items()}
        originals = {path: path.read_bytes() if path.exists() else None for path in texts}
        try:
            for path, text in texts.items():
                files.write(path, text, keep_mode=True)
            after = one_suite(self.path, self.config)
            grown = len(after.cases) - len(before.cases), len(after.queries) - len(before.queries)
            if grown != (cases, queries) or (after.needs, after.advisory) != (before.needs, before.advisory):
                raise InputError(f"{shown(next(iter(texts)))}: writing it would change how the suite is read")
        except BaseException:
            for path, content in originals.items():
                if content is None:
                    path.unlink(missing_ok=True)
                else:
                    files.write(path, content, keep_mode=True)
            raise
        self.written += texts

    def add_cases(self, rows: list[Row]) -> None:
        if rows:
            self.add(partial(with_cases, rows=rows), cases=len(rows))

    def add_queries(self, rows: list[Row]) -> None:
        if rows:
            self.add(partial(with_queries, rows=rows, chosen=self.settings.queries), queries=len(rows))

    def result(self, stop: CommandStopped | None = None) -> CommandResult:
        first = self.first.written
        last = one_suite(self.path, self.config).written
        added = InitResult(
            skill=self.first.skill.name,
            files=[shown(path) for path in dict.fromkeys(self.written)],
            cases=last.cases - first.cases,
            assertions=last.assertions - first.assertions,
            queries=last.queries - first.queries,
            stopped=str(stop) if stop else None,
        )
        return CommandResult([added], describe(added, drafting=self.settings.draft), stop=stop)


def init(path: Path, config: Config, progress: Progress) -> CommandResult:
    """Adds a request from a conversation log, or a model's drafts, or else the starter files that a skill lacks."""
    editor = _SuiteEditor(path, config)
    settings = config.settings
    if settings.from_transcript:
        _from_transcript(editor, at_home(settings.from_transcript), settings.request, settings.as_, progress)
    elif settings.draft:
        session = Session("init", settings, progress)
        parts = settings.only or ("cases", "queries", "assertions")
        return editor.result(session.run_until_stopped(partial(_draft, session, editor, parts), state_cost=True))
    else:
        editor.add(missing_files)
    return editor.result()


@dataclass(frozen=True)
class _DraftPlan:
    """The parts of a suite that are to be drafted."""

    assertions: list[tuple[Case, list[tuple[str, RunFolder]]]]
    """The cases that await them, each with its stored runs."""
    cases: bool
    queries: bool
    refusals: list[str]
    """Why the other parts that were asked for could not be written."""


def _plan_drafts(editor: _SuiteEditor, workspace: Workspace, parts: Collection[str]) -> _DraftPlan:
    """Tries a sample of each part on the suite's text, so that the model is not paid for what cannot be written."""
    suite = editor.first
    refusals = []

    def can_write(addition: Callable[..., Texts], *sample: object) -> bool:
        try:
            return bool(addition(suite, *sample))
        except InputError as error:
            refusals.append(str(error))
            return False

    waiting = []
    if "assertions" in parts:
        for case, runs in awaiting_assertions(suite, workspace.folder_of(suite.skill)):
            if can_write(with_assertions, case.key, ["sample"]):
                waiting.append((case, runs))
    cases = "cases" in parts and can_write(with_cases, [{"prompt": "sample"}])
    queries = "queries" in parts and can_write(with_queries, [{"query": "sample"}], editor.settings.queries)
    if not (waiting or cases or queries):
        raise InputError("\n".join(refusals) or "no case has stored outputs and no assertions; run the suite first")
    return _DraftPlan(waiting, cases, queries, list(dict.fromkeys(refusals)))


async def _draft(session: Session, editor: _SuiteEditor, parts: Collection[str]) -> None:
    """Asks a model for these parts of the suite. Each is written as soon as it is paid for."""
    suite = editor.first
    settings = editor.settings
    workspace = Workspace.chosen(settings.workspace)
    plan = _plan_drafts(editor, workspace, parts)
    for refusal in plan.refusals:
        session.progress.note(f"warning: {refusal}")
    model = await session.model(settings)
    costs = session.costs(settings, suite.skill.name, workspace.open(suite.skill))
    drafter = Drafter(session.metered(model, costs), suite)
    session.progress.note(f"Asking {model.name} for drafts.")
    for case, runs in plan.assertions:
        sentences = await drafter.assertions(case, runs)
        if sentences and case in editor.suite().cases:
            editor.add(partial(with_assertions, key=case.key, sentences=sentences))
    if plan.cases:
        editor.add_cases(await drafter.cases())
    if plan.queries:
        editor.add_queries(await drafter.queries())


def _from_transcript(editor: _SuiteEditor, log: Path, number: int | None, kind: str | None, progress: Progress) -> None:
    """Adds one request of a conversation log to the suite, without calling a model.

    Unless `kind` says otherwise, it becomes a case if the skill loaded for it, and a query if it did not.
    """
    suite = editor.first
    request = _chosen(requests_in(log, suite.skill), number, log)
    if kind is None:
        kind = "case" if request.loaded else "trigger"
    text, masked = mask(request.text)
    _require_fit(text, kind, suite, f"{log}: request {request.number}")
    if kind == "case":
        editor.add_cases([{"prompt": text, "assertions": [], "draft": True}])
        progress.note(f"Request {request.number}, as a case:")
    else:
        editor.add_queries([{"query": text, "should_trigger": kind == "trigger", "draft": True}])
        progress.note(f"Request {request.number}, as a {kind} query:")
    progress.note(f"  {wording.quote(text)}")
    progress.note(
        f"Masked {_masked_in_words(masked)}. "
        "Masking is best-effort, and misses names and addresses: read it before you commit."
    )
    if request.number > 1:
        progress.note("The conversation before this request is not copied; add what the request relies on.")
    if kind == "case":
        progress.note("Add any `files` that it needs, and `assertions` that the bad result would have failed.")


def _require_fit(text: str, kind: str, suite: Suite, where: str) -> None:
    """Raises `InputError` for a request that the suite has already, or that would test nothing as a query."""
    bare = without_invocation(text, suite.skill)
    if kind == "case":
        known = [case.prompt for case in suite.cases]
    elif bare is not None:
        raise InputError(f"{where} calls the skill by name, so it is no test of triggering")
    else:
        known = [query.text for query in suite.queries]
    if (bare or text) in known:
        raise InputError(f"{where} is in the suite already")


def _masked_in_words(masked: Mapping[str, int]) -> str:
    kinds = [f"{what} ({times})" if times > 1 else what for what, times in masked.items()]
    return ", ".join(kinds) or "nothing"


def _chosen(requests: list[UserRequest], number: int | None, log: Path) -> UserRequest:
    """The request with this number or, without one, the only likely request. Otherwise the error lists them."""
    likely = [request for request in requests if request.loaded] or requests
    if number is None and len(likely) == 1:
        return likely[0]
    if number is not None and number <= len(requests):
        return requests[number - 1]
    lines = [f"{log}: holds {wording.count(len(requests), 'request')}; choose one with --request N"]
    for request in requests[-_REQUESTS_LISTED:]:
        text, _ = mask(request.text)
        loaded = " (the skill loaded)" if request.loaded else ""
        lines.append(f"  {request.number}. {wording.clip(text, 80)}{loaded}")
    raise InputError("\n".join(lines))
