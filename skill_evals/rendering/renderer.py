"""Renders a run's outputs, and stores the result with the run. A file that was seen before is not rendered again."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import anyio
from anyio import to_thread

from skill_evals.checks.base import CannotGrade
from skill_evals.errors import InputError
from skill_evals.judging.stored_folder import StoredFolder
from skill_evals.rendering.programs import program_for, what_is_missing
from skill_evals.rendering.worker import Worker
from skill_evals.store import files
from skill_evals.store.renderings import Kind, Rendering, Renderings, kind_of
from skill_evals.store.runs import RunFolder
from skill_evals_runner.data import digest
from skill_evals_runner.secrets.redaction import MARK

MOST_FILES = 10
MOST_PAGES = 8
_MOST_CHARACTERS = 500_000
_RESULT = "rendering.json"


@dataclass(frozen=True)
class _Source:
    """One file to render, with all that decides how it looks."""

    kind: Kind
    name: str
    inputs: dict[str, Path]
    """The file itself and, for a page, the files beside it."""
    hosts: Sequence[str]

    def key(self) -> str:
        """Its key in the cache. A document is known by its content, and a page also by name, neighbours and network."""
        if self.kind != "page":
            return digest("", PurePosixPath(self.name).suffix, self.inputs[self.name].read_bytes())
        parts: list[str | bytes] = [self.name, *self.hosts]
        for name, path in sorted(self.inputs.items()):
            parts += [name, path.read_bytes()]
        return digest(*parts)

    def task(self, folder: Path) -> dict[str, Any]:
        """The worker's task. Its files are copied into `folder`, since its worker can see nothing else."""
        task: dict[str, Any] = {"folder": str(folder), "pages": MOST_PAGES}
        if self.kind == "page":
            paths = {}
            for number, (name, path) in enumerate(self.inputs.items()):
                paths[name] = str(shutil.copyfile(path, folder / f"file-{number}"))
            return task | {"name": self.name, "files": paths, "hosts": self.hosts}
        copy = shutil.copy(self.inputs[self.name], folder / f"file{PurePosixPath(self.name).suffix.lower()}")
        return task | {"source": str(copy)}


class Renderer:
    """Renders runs. A command has one, so that LibreOffice and Chromium each start once at most."""

    def __init__(self) -> None:
        self._workers: dict[Kind, Worker] = {}
        self._under_way: dict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._failed: dict[str, Rendering] = {}

    async def aclose(self) -> None:
        for worker in self._workers.values():
            await worker.aclose()

    async def render_run(self, run: RunFolder, cache: Path, hosts: Sequence[str] = ()) -> None:
        """Render those of the run's outputs that still need it. `hosts` are those that a page may load from."""
        outputs = await to_thread.run_sync(_outputs, run)
        kinds = _renderable(outputs)
        if not kinds:
            return
        store = Renderings(run.path)
        earlier = store.read()
        made = {}
        beside = await to_thread.run_sync(files_of, run) if "page" in kinds.values() else {}
        for place, (name, kind) in enumerate(kinds.items()):
            known = earlier.get(name)
            if known and _is_final(known, hosts):
                made[name] = known
            elif kind == "page" and (lost := _withheld_from(outputs[name], beside)):
                made[name] = Rendering(problem=f"it names {lost}, which is kept out of git and so is not stored")
            elif problem := what_is_missing(kind):
                made[name] = known or Rendering(problem=problem)
            elif place >= MOST_FILES:
                made[name] = Rendering(problem=f"only {MOST_FILES} files of a run are rendered")
            else:
                inputs = {name: outputs[name]}
                if kind == "page":
                    inputs = beside | inputs
                made[name] = await self._render_into(store, cache, _Source(kind, name, inputs, hosts))
        if made != earlier:
            store.save(made)

    async def _render_into(self, store: Renderings, cache: Path, source: _Source) -> Rendering:
        """Render one file, unless the cache has it, and copy its pictures to the run."""
        entry = cache / "rendered" / await to_thread.run_sync(source.key)
        async with self._under_way[entry.name]:
            rendering = self._cached(entry) or await self._render(source, entry)
        return await to_thread.run_sync(_copied, rendering, entry, store)

    def _cached(self, entry: Path) -> Rendering | None:
        with suppress(InputError):
            known = self._failed.get(entry.name) or files.read_if_present(entry / _RESULT, Rendering)
            if known and all((entry / picture).is_file() for picture in known.pictures):
                return known
        return None

    async def _render(self, source: _Source, entry: Path) -> Rendering:
        """Have a worker render the file, and keep the result in the cache's `entry`."""
        worker = self._worker(source.kind)
        with files.draft(worker.home) as folder:
            folder.mkdir()
            rendering = _shortened(await worker.render(await to_thread.run_sync(source.task, folder)))
            for picture in rendering.pictures:
                files.write(files.inside(entry, picture), files.inside(folder, picture).read_bytes())
        if _is_final(rendering, source.hosts):
            files.write(entry / _RESULT, rendering)
        else:
            self._failed[entry.name] = rendering  # For this command only.
        return rendering

    def _worker(self, kind: Kind) -> Worker:
        """The worker for this kind of file. PDFs go to the one for Office files."""
        if kind != "page":
            kind = "office"
        if kind not in self._workers:
            script = "browser_worker.py" if kind == "page" else "office_worker.py"
            self._workers[kind] = Worker(script, program_for(kind), online=kind == "page")
        return self._workers[kind]


def _renderable(outputs: dict[str, Path]) -> dict[str, Kind]:
    """The kind of each output that can be rendered, with the shallowest first."""
    kinds = {}
    for name in sorted(outputs, key=lambda name: name.count("/")):
        if kind := kind_of(name):
            kinds[name] = kind
    return kinds


def _withheld_from(page: Path, beside: dict[str, Path]) -> str | None:
    """A file that the page names, and that is stored as a mere mark. The page would look broken without it."""
    for name, path in beside.items():
        is_withheld = path.stat().st_size == len(MARK) and path.read_bytes() == MARK
        if is_withheld and PurePosixPath(name).name.encode() in page.read_bytes():
            return name
    return None


def _is_final(rendering: Rendering, hosts: Sequence[str]) -> bool:
    """Whether another try could do no better. A page that may use the network may reach more of it next time."""
    return not rendering.problem and not (hosts and rendering.blocked)


def _shortened(rendering: Rendering) -> Rendering:
    if len(rendering.text) <= _MOST_CHARACTERS:
        return rendering
    unsure = f"is read as far as {_MOST_CHARACTERS:,} characters"
    return rendering.model_copy(update={"text": rendering.text[:_MOST_CHARACTERS], "unsure": unsure})


def _outputs(run: RunFolder) -> dict[str, Path]:
    with suppress(InputError):  # Grading says what is damaged.
        record = run.folder_record()
        return run.outputs() | (run.outside(record) if record else {})
    return {}


def files_of(run: RunFolder) -> dict[str, Path]:
    """What a page finds beside itself: the files that the agent was given, as well as those that it made."""
    outputs = _outputs(run)
    with suppress(InputError, CannotGrade):
        if record := run.folder_record():
            return StoredFolder(run, record, run.outputs()).files("**") | outputs
    return outputs


def _copied(rendering: Rendering, entry: Path, store: Renderings) -> Rendering:
    """Copy the pictures from the cache to the run, and return the rendering with their new names."""
    names = tuple(f"{entry.name}-{picture}" for picture in rendering.pictures)
    for picture, name in zip(rendering.pictures, names, strict=True):
        files.write(files.inside(store.path, name), (entry / picture).read_bytes())
    return rendering.model_copy(update={"pictures": names})
