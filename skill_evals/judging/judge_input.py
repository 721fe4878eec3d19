"""What a judge is shown of a case and a run, as labelled blocks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from skill_evals.judging import blinding, documents, gaps
from skill_evals.judging.submission import StoredSubmission
from skill_evals.llm.base import PDF, Media, Model
from skill_evals.store.folder import FileChange
from skill_evals.store.renderings import Rendering, Renderings, kind_of
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.answering.choice import ASIDES
from skill_evals_runner.calls.standard_form import in_standard_form, without_hooks
from skill_evals_runner.collecting.commits import MAX_COMMITS
from skill_evals_runner.events import (
    AgentText,
    Answer,
    Event,
    NoToolCalls,
    SkillLoad,
    ToolCall,
    ToolResult,
    UserMessage,
)
from skill_evals_runner.job import RUN_DIR

RESULT_KINDS = ("file", "rendering", "picture", "console_errors", "diff", "deleted_files", "commit")
"""The blocks that show what became of the folder."""
_SHORT_FILE_CHARS = 4000


@dataclass(frozen=True)
class Block:
    """One piece of what the judge is shown, such as a request, a tool call or a file."""

    kind: str
    text: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    media: Media | None = None
    """Sent in place of `text`, which then only serves to check quotes."""
    gap: str | None = None
    """Why some or all of it is not shown. It reads on from the title."""

    @property
    def is_unrecorded(self) -> bool:
        """Whether it says what the record of the run lacks."""
        return self.kind == "omitted" and "from" in self.labels

    @property
    def title(self) -> str:
        return self.labels.get("name") or f"the {self.kind.replace('_', ' ')}"


def case_blocks(case: Case, skill: Skill, model: Model) -> Iterator[Block]:
    """The expected output and the input files."""
    if case.expected_output:
        yield Block("expected", case.expected_output)
    for fixture in case.fixtures:
        if fixture.source is None:
            yield Block("input", fixture.content or "", {"name": fixture.path})
        elif fixture.ignored:
            yield Block("input", labels={"name": fixture.path}, gap="is kept out of git, so it is sent to no judge")
        elif fixture.source != skill.path / "SKILL.md":
            yield _file_block("input", fixture.path, fixture.source, model)


def run_blocks(case: Case, submission: StoredSubmission, model: Model, *, blind: bool) -> Iterator[Block]:
    """The conversation, and then the files."""
    yield from conversation_blocks(case, submission, blind=blind)
    yield from _folder_blocks(case, submission, model, blind)


def conversation_blocks(case: Case, submission: StoredSubmission, *, blind: bool) -> Iterator[Block]:
    """The conversation in order. Requests come from the case, so they are equal in both arms."""
    requests = (case.prompt, *case.follow_ups)
    for number, (request, events) in enumerate(zip(requests, submission.turns, strict=False), 1):
        labels = {"turn": str(number)} if case.follow_ups else {}
        yield Block("request", request.replace(RUN_DIR, "."), labels)
        visible = shown_events(events, submission.skill, blind=blind)
        for reason in gaps.reasons_in(visible):
            yield _unrecorded(reason, labels)
        answers = [event.text for event in visible if isinstance(event, Answer)]
        yield from _step_blocks(visible, answers, labels)
        if answers:
            yield Block("answer", answers[-1], labels)
        elif case.follow_ups:
            yield Block("answer", "", labels)
        else:
            yield Block("answer", submission.last_answer, labels)


def shown_events(events: list[Event], skill: Skill, *, blind: bool) -> list[Event]:
    """The agent's own doing, with its calls in the standard form, as a judge or a person who labels it sees it."""
    own = list(in_standard_form(without_hooks(events)))
    return blinding.blind(own, skill) if blind else own


def missing_calls(submission: StoredSubmission, *, blind: bool) -> str | None:
    """Why the judge may not be shown all of a run's calls, if it may not.

    A call that blinding hides does not show that an agent reports its calls, or the arms would look different.
    """
    events = submission.events(None)
    if reasons := gaps.reasons_in(events, "calls"):
        return reasons[0]
    if any(isinstance(event, NoToolCalls) for event in events):
        return None
    return gaps.unreported(submission.record, shown_events(events, submission.skill, blind=blind))


def _unrecorded(reason: str, labels: dict[str, str]) -> Block:
    return Block("omitted", reason, labels | {"from": "the record"})


def _step_blocks(events: list[Event], answers: list[str], labels: dict[str, str]) -> Iterator[Block]:
    """What happened in one turn before its last answer. An earlier answer is shown with the user's reply to it."""
    latest_answer = ""
    for event in events:
        match event:
            case Answer():
                latest_answer = event.text
            case UserMessage() if event.simulated:
                yield Block("message", latest_answer, labels)
                yield Block("user_reply", event.text, labels)
            case AgentText() if event.text not in answers and event.role not in ASIDES:
                yield Block("message", event.text, labels)
            case SkillLoad():
                yield Block("skill_loaded", event.skill, labels)
            case ToolCall():
                yield Block("tool_call", _call_text(event), labels)
            case ToolResult():
                yield Block(_result_kind(event), event.output, labels)


def _call_text(call: ToolCall) -> str:
    """The tool's name and its arguments. Strings are not escaped, so that a quote finds them as they were written."""
    lines = [call.name]
    for key, value in call.input.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{key}: {text}")
    return "\n".join(lines)


def _result_kind(result: ToolResult) -> str:
    if result.denied:
        return "tool_denied"
    return "tool_error" if result.is_error else "tool_result"


def _folder_blocks(case: Case, submission: StoredSubmission, model: Model, blind: bool) -> Iterator[Block]:
    """All that the agent did to its folder. For a run with no record of that, the outputs alone."""

    def visible(name: str) -> bool:
        return not (blind and blinding.is_staged(name, submission.skill))

    record = submission.folder_record
    changes = record.changes if record else {}
    inputs = {fixture.path for fixture in case.fixtures}
    for name in filter(visible, submission.outputs):
        source, *opened = _as_opened(_file_block("file", name, submission.outputs[name], model), submission, model)
        yield from _changed_file(source, changes.get(name), name in inputs)
        yield from opened
    for name in filter(visible, submission.left_out):
        yield _left_out_block(name, submission.left_out[name], changes.get(name))
    if not record:
        return
    if record.deleted:
        yield Block("deleted_files", "\n".join(record.deleted))
    for commit in record.commits:
        places = {"repository": commit.repository, "refs": commit.refs}
        text = "\n".join([commit.message, "", *filter(visible, commit.files)])
        yield Block("commit", text, {key: value for key, value in places.items() if value})
    if len(record.commits) >= MAX_COMMITS:
        yield _unrecorded(f"Only the last {MAX_COMMITS} commits of a repository are kept.", {})
    for name, why in record.outside_unkept.items():
        yield Block("file_outside_folder", labels={"name": name}, gap=f"was not stored ({why})")
    for name, path in submission.outside.items():
        yield from _as_opened(_file_block("file_outside_folder", name, path, model), submission, model)


def _left_out_block(name: str, why: str, change: FileChange | None) -> Block:
    if change and change.link:
        return Block("file", change.link, {"name": name, "form": "a symbolic link to this path"})
    return Block("file", labels={"name": name}, gap=why)


def _as_opened(source: Block, submission: StoredSubmission, model: Model) -> Iterator[Block]:
    """The file, and then how it looks when it is opened."""
    name = source.labels["name"]
    rendering = submission.renderings.get(name)
    if not rendering or source.media or "defect" in source.labels:
        yield source
        return
    if rendering.problem:
        not_seen = "how it looks when it is opened, which is no fault of the agent's"
        yield replace(source, labels=source.labels | {"not_seen": not_seen})
        return
    pictures = []
    if "image/png" in model.media_types:
        pictures = Renderings(submission.run.path).pictures(rendering)
    if pictures and kind_of(name) == "pdf":
        source = replace(source, gap=None)  # A scan has no text to extract, and its pictures make up for that.
    yield source
    yield from _rendered_text_blocks(name, rendering)
    for number, picture in enumerate(pictures, 1):
        yield Block("picture", "", {"name": name, "page": str(number)}, Media("image/png", picture.read_bytes()))


def _rendered_text_blocks(name: str, rendering: Rendering) -> Iterator[Block]:
    """The text that a reader sees, and a page's errors. A PDF's own block has its text already."""
    gap = rendering.caveat
    if gap and rendering.blocked:
        gap += ", so some of it may be missing"
    if gap or kind_of(name) != "pdf":
        form = "the text that a reader sees when it is opened, with formulas and scripts run"
        yield Block("rendering", rendering.text, {"name": name, "form": form}, gap=gap)
    if rendering.errors:
        labels = {"name": name}
        if rendering.blocked:
            labels["note"] = "some may only follow from the hosts that it was denied"
        yield Block("console_errors", "\n".join(rendering.errors), labels)


def _changed_file(whole: Block, change: FileChange | None, is_input: bool) -> Iterator[Block]:
    """A small edit to a long input is shown as a diff alone, and any other edit as the file and its diff."""
    if not change or change.kind != "edited":
        yield whole
        return
    diff = (change.diff or "").replace("\r\n", "\n")
    is_long = len(whole.text) > max(_SHORT_FILE_CHARS, 2 * len(diff))
    diff_is_enough = is_input and diff and is_long
    if not diff_is_enough:
        what = "its permissions only" if change.diff == "" else "edited"
        yield replace(whole, labels=whole.labels | {"change": what})
    if diff and len(diff) < max(_SHORT_FILE_CHARS, len(whole.text)):
        yield Block("diff", diff, whole.labels | {"form": "a unified diff of the agent's edits to this file"})


def _file_block(kind: str, name: str, path: Path, model: Model) -> Block:
    """A file as an attachment if the model takes one, or else as text, or else as the reason why it is not shown."""
    labels = {"name": name}
    try:
        content = documents.load(path)
        is_pdf = documents.suffix(name) == ".pdf"
        media = None
        if PDF in model.media_types or not is_pdf:
            media = documents.media(name, content)
        if media is None:
            return Block(kind, documents.text(name, content), labels)
        if media.media_type not in model.media_types:
            return Block(kind, labels=labels, gap="is an image that this judge cannot be sent")
        text = documents.text_if_readable(name, path) if is_pdf else None
        return Block(kind, text or "", labels, media)
    except documents.Corrupt as error:
        return Block(kind, labels=labels | {"defect": f"it {error}"})
    except documents.Unreadable as error:
        return Block(kind, labels=labels, gap=str(error))
