"""What a judge is shown of a case and a run, as labelled blocks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from skill_evals.judging import blinding, documents
from skill_evals.judging.submission import StoredSubmission
from skill_evals.llm.base import PDF, Media, Model
from skill_evals.store.folder import FileChange
from skill_evals.store.renderings import Renderings, kind_of
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.events import AgentText, Answer, Event, SkillLoad, ToolCall, ToolResult, UserMessage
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
    def title(self) -> str:
        return self.labels.get("name") or f"the {self.kind.replace('_', ' ')}"


def case_blocks(case: Case, skill: Skill, model: Model) -> Iterator[Block]:
    if case.expected_output:
        yield Block("expected", case.expected_output)
    for fixture in case.fixtures:
        if fixture.source is None:
            yield Block("input", fixture.content or "", {"name": fixture.path})
        elif fixture.source != skill.path / "SKILL.md":
            yield _file_block("input", fixture.path, fixture.source, model)


def run_blocks(case: Case, submission: StoredSubmission, model: Model, *, blind: bool) -> Iterator[Block]:
    """The conversation in order, then the files. Requests come from the case, so they are equal in both arms."""
    for number, (request, events) in enumerate(zip((case.prompt, *case.follow_ups), submission.turns, strict=False), 1):
        labels = {"turn": str(number)} if case.follow_ups else {}
        yield Block("request", request.replace(RUN_DIR, "."), labels)
        visible = blinding.blind(events, submission.skill) if blind else events
        answers = [event.text for event in visible if isinstance(event, Answer)]
        for place, event in enumerate(visible):
            if isinstance(event, UserMessage) and event.simulated:
                asked = next(earlier for earlier in reversed(visible[:place]) if isinstance(earlier, Answer))
                yield from (Block("message", asked.text, labels), Block("user_reply", event.text, labels))
            elif (shown := _shown(event)) and not (isinstance(event, AgentText) and event.text in answers):
                yield Block(*shown, labels)
        yield Block("answer", answers[-1] if answers else "" if case.follow_ups else submission.last_answer, labels)
    yield from _folder_blocks(case, submission, model, blind)


def _folder_blocks(case: Case, submission: StoredSubmission, model: Model, blind: bool) -> Iterator[Block]:
    """All that the agent did to its folder. For a run with no record of that, the outputs alone."""

    def visible(name: str) -> bool:
        return not (blind and blinding.is_staged(name, submission.skill))

    record = submission.folder_record
    changes = record.changes if record else {}
    inputs = {fixture.path for fixture in case.fixtures}
    for name, path in submission.outputs.items():
        if visible(name):
            source, *opened = _as_opened(_file_block("file", name, path, model), submission, model)
            yield from (*_changed_file(source, changes.get(name), name in inputs), *opened)
    for name, why in submission.left_out.items():
        if visible(name) and name in changes and (link := changes[name].link):
            yield Block("file", link, {"name": name, "form": "a symbolic link to this path"})
        elif visible(name):
            yield Block("file", labels={"name": name}, gap=why)
    if not record:
        return
    if record.deleted:
        yield Block("deleted_files", "\n".join(record.deleted))
    for commit in record.commits:
        places = {"repository": commit.repository, "refs": commit.refs}
        text = "\n".join([commit.message, "", *filter(visible, commit.files)])
        yield Block("commit", text, {key: value for key, value in places.items() if value})
    for name, path in submission.outside.items():
        yield from _as_opened(_file_block("file_outside_folder", name, path, model), submission, model)


def _as_opened(source: Block, submission: StoredSubmission, model: Model) -> Iterator[Block]:
    """The file, and then how it looks when it is opened."""
    name = source.labels["name"]
    rendering, is_pdf = submission.renderings.get(name), kind_of(name) == "pdf"
    if not rendering or source.media or "defect" in source.labels:
        yield source
        return
    if rendering.problem:
        not_seen = "how it looks when it is opened, which is no fault of the agent's"
        yield replace(source, labels=source.labels | {"not_seen": not_seen})
        return
    pictures = Renderings(submission.run.path).pictures(rendering) if "image/png" in model.media_types else []
    # A scan has no text to extract, and its pictures make up for that.
    yield replace(source, gap=None) if is_pdf and pictures else source
    labels = {"name": name, "form": "the text that a reader sees when it is opened, with formulas and scripts run"}
    gap = rendering.caveat and rendering.caveat + (", so some of it may be missing" if rendering.blocked else "")
    if gap or not is_pdf:
        yield Block("rendering", rendering.text, labels, gap=gap)
    if rendering.errors:
        doubt = {"note": "some may only follow from the hosts that it was denied"} if rendering.blocked else {}
        yield Block("console_errors", "\n".join(rendering.errors), {"name": name, **doubt})
    for number, picture in enumerate(pictures, 1):
        yield Block("picture", "", {"name": name, "page": str(number)}, Media("image/png", picture.read_bytes()))


def _changed_file(whole: Block, change: FileChange | None, is_input: bool) -> Iterator[Block]:
    """A small edit to a long input is shown as a diff alone, and any other edit as the file and its diff."""
    if not change or change.kind != "edited":
        yield whole
        return
    diff = (change.diff or "").replace("\r\n", "\n")
    if not (is_input and diff and len(whole.text) > max(_SHORT_FILE_CHARS, 2 * len(diff))):
        what = "its permissions only" if change.diff == "" else "edited"
        yield replace(whole, labels=whole.labels | {"change": what})
    if diff and len(diff) < max(_SHORT_FILE_CHARS, len(whole.text)):
        yield Block("diff", diff, whole.labels | {"form": "a unified diff of the agent's edits to this file"})


def _shown(event: Event) -> tuple[str, str] | None:
    match event:
        case AgentText():
            return "message", event.text
        case SkillLoad():
            return "skill_loaded", event.skill
        case ToolCall():
            # Unescaped, so that a quoted command is found as the agent wrote it.
            values = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in event.input.items()}
            return "tool_call", "\n".join([event.name, *(f"{key}: {value}" for key, value in values.items())])
        case ToolResult():
            return "tool_denied" if event.denied else "tool_error" if event.is_error else "tool_result", event.output
    return None


def _file_block(kind: str, name: str, path: Path, model: Model) -> Block:
    labels = {"name": name}
    try:
        content = documents.load(path)
        is_pdf = documents.suffix(name) == ".pdf"
        media = None if is_pdf and PDF not in model.media_types else documents.media(name, content)
        if media is None:
            return Block(kind, documents.text(name, content), labels)
        if media.media_type in model.media_types:
            return Block(kind, (documents.text_if_readable(name, path) or "") if is_pdf else "", labels, media)
        return Block(kind, labels=labels, gap="is an image that this judge cannot be sent")
    except documents.Corrupt as error:
        return Block(kind, labels=labels | {"defect": f"it {error}"})
    except documents.Unreadable as error:
        return Block(kind, labels=labels, gap=str(error))
