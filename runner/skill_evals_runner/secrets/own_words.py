"""What a model wrote by itself, though an ignored file happens to hold the same words.

A log or the result of an earlier try often holds the right answer. Hiding that from the judge would cost the good runs
their grades. A model that was never shown the file cannot have quoted it, so its words give nothing away.
Where that cannot be shown, the words stay hidden and the run is marked, so that no judged failure of it counts.
"""

import re
from collections.abc import Sequence

from skill_evals_runner.agents import reports_every_call
from skill_evals_runner.calls.arguments import strings_in
from skill_evals_runner.calls.translation import is_recorded_by_mock
from skill_evals_runner.events import AgentText, Answer, Event, Gap, NoToolCalls, ToolCall, ToolResult
from skill_evals_runner.job import Job
from skill_evals_runner.secrets.credentials import passwords_in, tokens_in
from skill_evals_runner.secrets.ignored_files import IgnoredFile
from skill_evals_runner.secrets.redaction import Redactor, concealed_files

_RUNS_UNASKED = re.compile(rb'(?:^|\s)(?:!`|```!)|^hooks:|"hooks"\s*:', re.MULTILINE)
"""A command in a skill's text, or a hook. What those print reaches the model, and is in no transcript."""
_LOADED_UNASKED = re.compile(
    r"(^|/)(SKILL|CLAUDE|AGENTS|GEMINI)[^/]*\.md$|instructions\.md$|(^|/)(agents|commands|rules|output-styles)/.*\.md"
    r"|(^|/)\.(claude|codex|gemini|opencode|github|mcp\.json)"
)


def own_words(job: Job, events: Sequence[Event]) -> set[bytes]:
    """The lines and values of ignored files that the model wrote before anything could have shown them to it."""
    if not concealed_files() or not _shows_all_input(job, events):
        return set()
    reader = _Reader(job)
    for event in events:
        if isinstance(event, ToolResult):
            reader.was_shown(event.output)
        elif isinstance(event, ToolCall):
            reader.called(event)
        elif isinstance(event, Answer) or (isinstance(event, AgentText) and event.role != "subagent"):
            reader.wrote(event.text)
    return reader.own


def _shows_all_input(job: Job, events: Sequence[Event]) -> bool:
    """Whether the transcript has whatever the model may have been shown of a file."""
    for file in (*job.files, *job.skill_files):
        if file.path.endswith((".md", ".json")) and _RUNS_UNASKED.search(file.content):
            return False
    if any(isinstance(event, Gap) and event.of != "usage" for event in events):
        return False
    calls = [event for event in events if isinstance(event, ToolCall) and not is_recorded_by_mock(event)]
    answered = {event.id for event in events if isinstance(event, ToolResult)}
    if calls:
        return all(call.id and call.id in answered for call in calls)
    return reports_every_call(job.agent.name) or any(isinstance(event, NoToolCalls) for event in events)


class _Reader:
    """Follows a transcript, and keeps track of the files that the model may have seen so far."""

    def __init__(self, job: Job) -> None:
        self.own: set[bytes] = set()
        self._written = bytearray()
        self._redactor = Redactor()
        loaded = {file.content for file in (*job.files, *job.skill_files) if _LOADED_UNASKED.search(file.path)}
        self._needs = job.needs.model_dump_json()
        self._seen = {file for file in concealed_files() if file.content in loaded}

    def was_shown(self, text: str) -> None:
        forms = self._redactor.forms_in(text)
        # A tool may repeat what the model gave it. Some lines are found only now, when they stand alone.
        self._claim({form: file for form, file in forms.items() if form in self._written})
        for form, file in forms.items():
            if form not in self.own:
                self._seen.add(file)

    def called(self, call: ToolCall) -> None:
        text = "\n".join(strings_in(call.input))
        if call.by == "agent" and not is_recorded_by_mock(call):
            self.wrote(text)
        else:  # A script may have given it what it read.
            self.was_shown(text)
        self._seen.update(file for file in concealed_files() if file.is_named_in(text))

    def wrote(self, text: str) -> None:
        self._written += text.encode("utf-8", "replace") + b"\0"
        self._claim(self._redactor.forms_in(text))

    def _claim(self, forms: dict[bytes, IgnoredFile]) -> None:
        """Take these forms, which the model wrote, as its own unless it may have seen a file that holds them."""
        for form, file in forms.items():
            if file not in self._seen and _is_unguessable(form, file):  # It has come by the file in some way.
                self._seen.add(file)
        for form in forms.keys() - self.own:
            if not (self._may_have_seen(forms[form]) or any(map(self._may_have_seen, _holders_of(form)))):
                self.own.add(form)

    def _may_have_seen(self, file: IgnoredFile) -> bool:
        if file not in self._seen and (file.name in self._needs or file.is_imported):
            self._seen.add(file)
        return file in self._seen


def _holders_of(form: bytes) -> list[IgnoredFile]:
    return [file for file in concealed_files() if form in file.content]


def _is_unguessable(form: bytes, file: IgnoredFile) -> bool:
    text = form.decode("utf-8", "replace")
    secrets = (*file.credentials, *file.passwords)
    return bool(tokens_in(text) or passwords_in(text)) or any(secret in text for secret in secrets)
