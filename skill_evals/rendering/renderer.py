"""Renders a run's outputs, and stores the result with the run. A file that was seen before is not rendered again."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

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

MOST_FILES = 10
MOST_PAGES = 8
_MOST_CHARACTERS = 500_000
_RESULT = "rendering.json"


class Renderer:
    """One for a command, so that LibreOffice and Chromium each start once at most."""

    def __init__(self) -> None:
        self._workers: dict[bool, Worker] = {}
        self._under_way: dict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._failed: dict[str, Rendering] = {}

    async def aclose(self) -> None:
        for worker in self._workers.values():
            await worker.aclose()

    async def render_run(self, run: RunFolder, cache: Path, hosts: Sequence[str] = ()) -> None:
        """`hosts` are those that a page may load from."""
        outputs = await to_thread.run_sync(_outputs, run)
        kinds = {name: kind for name in sorted(outputs, key=lambda n: n.count("/")) if (kind := kind_of(name))}
        if not kinds:
            return
        store = Renderings(run.path)
        earlier, made = store.read(), {}
        beside = await to_thread.run_sync(files_of, run) if "page" in kinds.values() else {}
        for place, (name, kind) in enumerate(kinds.items()):
            known = earlier.get(name)
            if known and not known.problem and not (hosts and known.blocked):
                made[name] = known
            elif problem := what_is_missing(kind):
                made[name] = known or Rendering(problem=problem)
            elif place >= MOST_FILES:
                made[name] = Rendering(problem=f"only {MOST_FILES} files of a run are rendered")
            else:
                inputs = beside | {name: outputs[name]} if kind == "page" else {name: outputs[name]}
                key = await to_thread.run_sync(_key, name if kind == "page" else "", inputs, hosts)
                rendering = await self._once(cache / "rendered" / key, kind, name, inputs, hosts)
                made[name] = await to_thread.run_sync(_copied, rendering, cache / "rendered" / key, store)
        if made != earlier:
            store.save(made)

    async def _once(
        self, entry: Path, kind: Kind, name: str, inputs: dict[str, Path], hosts: Sequence[str]
    ) -> Rendering:
        async with self._under_way[entry.name]:
            with suppress(InputError):
                known = self._failed.get(entry.name) or files.read_if_present(entry / _RESULT, Rendering)
                if known and all((entry / picture).is_file() for picture in known.pictures):
                    return known
            worker = self._worker(kind)
            with files.draft(worker.home) as folder:
                folder.mkdir()
                if kind == "page":
                    task = {"name": name, "files": {n: str(path) for n, path in inputs.items()}, "hosts": hosts}
                else:
                    source = shutil.copy(inputs[name], folder / f"file{PurePosixPath(name).suffix.lower()}")
                    task = {"source": str(source)}
                rendering = await worker.render({**task, "folder": str(folder), "pages": MOST_PAGES})
                if len(rendering.text) > _MOST_CHARACTERS:
                    unsure = f"is read as far as {_MOST_CHARACTERS:,} characters"
                    rendering = rendering.model_copy(
                        update={"text": rendering.text[:_MOST_CHARACTERS], "unsure": unsure}
                    )
                for picture in rendering.pictures:
                    files.write(files.inside(entry, picture), files.inside(folder, picture).read_bytes())
            # What may go better next time is remembered for this command only.
            if rendering.problem or (hosts and rendering.blocked):
                self._failed[entry.name] = rendering
            else:
                files.write(entry / _RESULT, rendering)
            return rendering

    def _worker(self, kind: Kind) -> Worker:
        if (is_page := kind == "page") not in self._workers:
            script = "browser_worker.py" if is_page else "office_worker.py"
            self._workers[is_page] = Worker(script, program_for("page" if is_page else "office"), confined=not is_page)
        return self._workers[is_page]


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


def _key(page: str, inputs: dict[str, Path], hosts: Sequence[str]) -> str:
    """A document is known by its content, and a page also by its name, its neighbours and its network."""
    named = ((name if page else PurePosixPath(name).suffix, path) for name, path in sorted(inputs.items()))
    return digest(page, *(hosts if page else ()), *(part for name, path in named for part in (name, path.read_bytes())))


def _copied(rendering: Rendering, entry: Path, store: Renderings) -> Rendering:
    names = tuple(f"{entry.name}-{picture}" for picture in rendering.pictures)
    for picture, name in zip(rendering.pictures, names, strict=True):
        files.write(files.inside(store.path, name), (entry / picture).read_bytes())
    return rendering.model_copy(update={"pictures": names})
