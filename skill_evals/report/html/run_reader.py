"""One stored run, read for display: its answer, its files and its transcript."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from skill_evals import wording
from skill_evals.errors import InputError
from skill_evals.report.html.previews import IMAGE_TYPES, TEXT_BYTES, ByteBudget, Preview, Previewer
from skill_evals.report.html.text import TextRenderer
from skill_evals.store.folder import FileChange
from skill_evals.store.renderings import Renderings, kind_of
from skill_evals.store.runs import ANSWER, FOLDER, RunFolder
from skill_evals_runner.events import AgentText, Answer, Event, SkillLoad, ToolCall, ToolResult, UserMessage
from skill_evals_runner.job import Commit

_FILES = 100
_STEPS = 400
_STEP_CHARACTERS = 4_000
_TRANSCRIPT_BYTES = 20_000_000


@dataclass(frozen=True)
class ChangedFile:
    """One file that the agent added, edited or deleted."""

    name: str
    change: str
    """In a word or two. Empty for a run that was stored without a record of its folder."""
    preview: Preview | None = None
    diff: str | None = None


@dataclass(frozen=True)
class Outputs:
    """A run's answer, files and commits, and how many more files are not listed."""

    answer: Preview | None
    files: list[ChangedFile]
    unlisted: int
    commits: tuple[Commit, ...] = ()
    problem: str | None = None


@dataclass(frozen=True)
class TranscriptStep:
    """One event of a transcript, as the page shows it."""

    label: str
    text: str
    tone: str = ""
    at: float | None = None


@dataclass(frozen=True)
class Transcript:
    """The steps that fit in the page, and a link to the whole transcript."""

    steps: list[TranscriptStep]
    link: str | None
    note: str | None = None


@dataclass(frozen=True)
class RunReader:
    """Reads a stored run's outputs and transcript for a page, within a budget of bytes."""

    root: Path
    """Nothing that resolves outside it is read."""
    link: Callable[[Path], str | None]
    renderer: TextRenderer
    budget: ByteBudget
    player: Callable[[RunFolder, str], str] | None = None
    """Gives the address at which the server runs one of a run's pages."""

    def outputs(self, folder: RunFolder) -> Outputs:
        if not self._inside(folder.outputs_path):
            return Outputs(None, [], 0)
        answer = folder.outputs_path / ANSWER
        stored = folder.outputs()
        previewer = Previewer(stored, self.budget, self.renderer)
        has_answer = answer.is_file() and self._inside(answer)
        shown = previewer.preview(ANSWER, answer, self.link(answer)) if has_answer else None
        try:
            record = folder.folder_record() if self._inside(folder.path / FOLDER) else None
            outside = {n: p for n, p in folder.outside(record).items() if self._inside(p)} if record else {}
            problem = None
        except InputError:
            record, outside, problem = None, {}, "The record of its edits, deletions and commits is damaged."
        changes = record.changes if record else {}
        names = [*sorted({*stored, *changes}), *outside]
        # Diffs and commits are short and say most, so they take their share of the page first.
        diffs = {name: self._diff(changes[name].diff) for name in names[:_FILES] if name in changes}
        commits = tuple(c for c in (record.commits if record else ()) if self._fits(len(c.model_dump_json())))
        paths = {name: path for name in names[:_FILES] if (path := stored.get(name) or outside.get(name))}
        previews, files = dict(self._previews(folder, paths, previewer)), []
        for name in names[:_FILES]:
            path = paths.get(name)
            what = "saved outside the folder" if name in outside else _in_words(changes.get(name), stored=bool(path))
            files.append(ChangedFile(name, what, previews.get(name), diffs.get(name)))
        if record and len(commits) < len(record.commits):
            problem = f"{wording.count(len(record.commits) - len(commits), 'more commit')} did not fit here."
        return Outputs(shown, files, len(names) - len(files), commits, problem)

    def _diff(self, diff: str | None) -> str | None:
        return diff if diff and self._fits(len(diff)) else None

    def _fits(self, size: int) -> bool:
        return size <= min(TEXT_BYTES, self.budget.left) and self.budget.take(size) == size

    def transcript(self, folder: RunFolder) -> Transcript:
        events, written = folder.transcript_path, folder.written_transcript_path
        link = self.link(written) if written.is_file() and self._inside(written) else None
        if not (events.is_file() and self._inside(events)):
            return Transcript([], link)
        if events.stat().st_size > _TRANSCRIPT_BYTES:
            return Transcript([], link, "It is too long to show here.")
        try:
            steps = [step for event in folder.events() if (step := _step(event))]
        except InputError:
            return Transcript([], link, "The stored transcript is damaged.")
        shown = list(self._within_budget(steps[:_STEPS]))
        more = len(steps) - len(shown)
        return Transcript(shown, link, f"{wording.count(more, 'more step')} did not fit here." if more else None)

    def _within_budget(self, steps: list[TranscriptStep]) -> Iterator[TranscriptStep]:
        for step in steps:
            if not self.budget.left:
                return
            text = step.text[: self.budget.take(min(len(step.text), _STEP_CHARACTERS))]
            cut = len(step.text) - len(text)
            yield TranscriptStep(step.label, text + (f"… ({cut:,} more characters)" if cut else ""), step.tone, step.at)

    def _previews(
        self, folder: RunFolder, paths: dict[str, Path], previewer: Previewer
    ) -> Iterator[tuple[str, Preview]]:
        """Text goes first, since it cannot be scaled. Pictures and downloads then share what is left."""
        store = Renderings(folder.path)
        renderings = store.read()
        pictures = {name: list(filter(self._inside, store.pictures(each))) for name, each in renderings.items()}
        is_bulky = {name: bool(kind_of(name)) or PurePosixPath(name).suffix.lower() in IMAGE_TYPES for name in paths}
        shares = 1 + sum(is_bulky[name] + len(pictures.get(name, ())) for name in paths)  # One is the transcript's.
        for name in sorted(paths, key=is_bulky.__getitem__):
            file = previewer.preview(name, paths[name], self.link(paths[name]), shares if is_bulky[name] else 1)
            shares -= is_bulky[name]
            if name in renderings:
                file = previewer.with_rendering(file, renderings[name], pictures[name], shares)
                shares -= len(pictures[name])
            player = self.player(folder, name) if self.player and kind_of(name) == "page" else None
            yield name, replace(file, player=player)

    def _inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.root)


def _in_words(change: FileChange | None, stored: bool) -> str:
    if change is None:
        return ""
    if change.link:
        return f"link to {wording.clip(change.link)}"
    if change.kind == "edited" and change.diff == "":
        return "permissions changed"
    return change.kind if stored or change.kind == "deleted" else f"{change.kind}, not stored"


def _step(event: Event) -> TranscriptStep | None:
    match event:
        case UserMessage():
            return TranscriptStep("Simulated user" if event.simulated else "User", event.text, "said", event.at)
        case AgentText():
            return TranscriptStep("Agent", event.text, "said", event.at)
        case Answer():
            return TranscriptStep("Answer", event.text, "said", event.at)
        case ToolCall():
            arguments = (
                f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
                for name, value in event.input.items()
            )
            return TranscriptStep(wording.clip(event.name, 60), "\n".join(arguments), "call", event.at)
        case ToolResult():
            label = "Denied" if event.denied else "Error" if event.is_error else "Result"
            return TranscriptStep(label, event.output, "" if label == "Result" else "bad", event.at)
        case SkillLoad():
            return TranscriptStep("Skill given" if event.forced else "Skill loaded", event.skill, "said", event.at)
    return None
