"""`init` without a model: start a suite, or add a request from a conversation to one."""

from collections.abc import Mapping
from pathlib import Path

from skill_evals import wording
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.logs.masking import mask
from skill_evals.logs.requests import UserRequest, requests_in
from skill_evals.progress import Progress
from skill_evals.report.init import describe_drafts, describe_starter
from skill_evals.suites.editing.extending import missing_files
from skill_evals.suites.model import Suite
from skill_evals.suites.parsing.prompts import without_invocation
from skill_evals.workflows.suite_editor import SuiteEditor
from skill_evals_runner.processes.environment import at_home

_REQUESTS_LISTED = 40


def init(path: Path, config: Config, progress: Progress) -> CommandResult:
    """Adds a request from a conversation log, or else the starter files that a skill lacks."""
    editor = SuiteEditor(path, config)
    settings = config.settings
    if settings.from_transcript:
        _from_transcript(editor, at_home(settings.from_transcript), settings.request, settings.as_, progress)
        added = editor.result()
        return CommandResult([added], describe_drafts([added], path))
    editor.add(missing_files)
    added = editor.result()
    return CommandResult([added], describe_starter(added))


def _from_transcript(editor: SuiteEditor, log: Path, number: int | None, kind: str | None, progress: Progress) -> None:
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
