"""One stored run, read for display: its answer, its files and its transcript."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from skill_evals import wording
from skill_evals.errors import InputError
from skill_evals.report.html.previews import IMAGE_TYPES, TEXT_BYTES, ByteBudget, Preview, Previewer
from skill_evals.report.html.text import TextRenderer
from skill_evals.report.html.transcript import steps_of
from skill_evals.report.html.transcript_view import Transcript, fitted
from skill_evals.store.folder import FileChange
from skill_evals.store.renderings import Renderings, kind_of
from skill_evals.store.runs import ANSWER, FOLDER, RunFolder
from skill_evals_runner.job import Commit

_FILES = 100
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
class _RecordedEdits:
    """What a run did to its folder, and the files that it saved outside it."""

    changes: Mapping[str, FileChange] = field(default_factory=dict)
    outside: dict[str, Path] = field(default_factory=dict)
    commits: Sequence[Commit] = ()
    problem: str | None = None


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
        """Read the run's answer, and as many of its files and commits as the budget allows."""
        if not self._inside(folder.outputs_path):
            return Outputs(None, [], 0)
        stored = folder.outputs()
        previewer = Previewer(stored, self.budget, self.renderer)
        answer = self._answer(folder, previewer)
        edits = self._edits(folder)
        names = [*sorted({*stored, *edits.changes}), *edits.outside]
        listed = names[:_FILES]
        # Diffs and commits are short and say most, so they take their share of the page first.
        diffs = {name: self._diff(edits.changes[name].diff) for name in listed if name in edits.changes}
        commits = tuple(commit for commit in edits.commits if self._fits(len(commit.model_dump_json())))
        readable = edits.outside | stored
        paths = {name: readable[name] for name in listed if name in readable}
        previews = dict(self._previews(folder, paths, previewer))
        files = []
        for name in listed:
            if name in edits.outside:
                change = "saved outside the folder"
            else:
                change = _in_words(edits.changes.get(name), stored=name in paths)
            files.append(ChangedFile(name, change, previews.get(name), diffs.get(name)))
        problem = edits.problem
        if len(commits) < len(edits.commits):
            problem = f"{wording.count(len(edits.commits) - len(commits), 'more commit')} did not fit here."
        return Outputs(answer, files, len(names) - len(files), commits, problem)

    def _answer(self, folder: RunFolder, previewer: Previewer) -> Preview | None:
        path = folder.outputs_path / ANSWER
        if not (path.is_file() and self._inside(path)):
            return None
        return previewer.preview(ANSWER, path, self.link(path))

    def _edits(self, folder: RunFolder) -> _RecordedEdits:
        if not self._inside(folder.path / FOLDER):
            return _RecordedEdits()
        try:
            record = folder.folder_record()
            if not record:
                return _RecordedEdits()
            outside = {name: path for name, path in folder.outside(record).items() if self._inside(path)}
        except InputError:
            return _RecordedEdits(problem="The record of its edits, deletions and commits is damaged.")
        return _RecordedEdits(record.changes, outside, record.commits)

    def _diff(self, diff: str | None) -> str | None:
        return diff if diff and self._fits(len(diff)) else None

    def _fits(self, size: int) -> bool:
        return size <= min(TEXT_BYTES, self.budget.left) and self.budget.take(size) == size

    def transcript(self, folder: RunFolder) -> Transcript:
        """Read as many of the run's steps as the budget allows."""
        events = folder.transcript_path
        written = folder.written_transcript_path
        link = self.link(written) if written.is_file() and self._inside(written) else None
        if not (events.is_file() and self._inside(events)):
            return Transcript(link=link)
        if events.stat().st_size > _TRANSCRIPT_BYTES:
            return Transcript(link=link, note="It is too long to show here.")
        try:
            steps = steps_of(folder.events())
        except InputError:
            return Transcript(link=link, note="The stored transcript is damaged.")
        return fitted(steps, link, self.budget, self.renderer)

    def _previews(
        self, folder: RunFolder, paths: dict[str, Path], previewer: Previewer
    ) -> Iterator[tuple[str, Preview]]:
        """Preview each file. Text goes first, since it cannot be scaled, and pictures and downloads share the rest."""
        store = Renderings(folder.path)
        renderings = store.read()
        pictures = {name: list(filter(self._inside, store.pictures(each))) for name, each in renderings.items()}
        is_bulky = {name: bool(kind_of(name)) or PurePosixPath(name).suffix.lower() in IMAGE_TYPES for name in paths}
        bulky = [name for name in paths if is_bulky[name]]
        page_pictures = sum(len(pictures.get(name, ())) for name in paths)
        shares = 1 + len(bulky) + page_pictures  # One is the transcript's.
        for name in sorted(paths, key=is_bulky.__getitem__):
            file = previewer.preview(name, paths[name], self.link(paths[name]), shares if is_bulky[name] else 1)
            if is_bulky[name]:
                shares -= 1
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
