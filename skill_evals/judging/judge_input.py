"""What a judge is shown of a case and a run, as labelled blocks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skill_evals.judging import blinding, documents
from skill_evals.judging.submission import StoredSubmission
from skill_evals.llm.base import PDF, Media, Model
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.events import AgentText, Answer, Event, SkillLoad, ToolCall, ToolResult
from skill_evals_runner.job import RUN_DIR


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
        for event in visible:
            if (shown := _shown(event)) and not (isinstance(event, AgentText) and event.text in answers):
                yield Block(*shown, labels)
        yield Block("answer", answers[-1] if answers else "" if case.follow_ups else submission.last_answer, labels)
    for name, path in submission.outputs.items():
        if not (blind and blinding.is_staged(name, submission.skill)):
            yield _file_block("file", name, path, model)
    yield from (Block("file", labels={"name": name}, gap=why) for name, why in submission.left_out.items())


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
