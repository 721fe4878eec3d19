"""The skills that the server shows. A request can only name what is listed here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from starlette.exceptions import HTTPException

from skill_evals.analysis import Benchmark, analyse
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.records import Results, now
from skill_evals.store import files
from skill_evals.store.imported import find_imported, read_imported
from skill_evals.store.iteration import Iteration, natural
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_skills, read_skill, read_suite
from skill_evals.suites.model import Suite
from skill_evals_runner.data import digest


@dataclass(frozen=True)
class Shelf:
    """One skill, and its results if it has any."""

    id: str
    folder: SkillFolder
    skill_path: Path | None
    config: Config
    given: tuple[Iteration, ...] = ()
    """Iterations outside any workspace of ours."""

    def iterations(self) -> list[Iteration]:
        return [it for it in self.given or self.folder.iterations() if self.holds(it.path)]

    def iteration(self, name: str) -> Iteration:
        if found := next((it for it in self.iterations() if it.name == name), None):
            return found
        raise HTTPException(404, f"{self.id} has no {name}.")

    def holds(self, path: Path) -> bool:
        roots = [it.path for it in self.given] or [self.folder.path]
        return any(path.resolve().is_relative_to(root) for root in roots)

    def suite(self) -> Suite:
        if self.skill_path is None:
            raise InputError(f"The skill that {self.id} measured is not on this machine, or has moved.")
        settings = self.config.for_skill(read_skill(self.skill_path))
        return read_suite(self.skill_path, evals=settings.evals, queries=settings.queries)


class Library:
    def __init__(self, paths: Sequence[Path], config: Config) -> None:
        self.config = config
        self.workspace = Workspace.chosen(config.settings.workspace)
        self._skills: list[Path] = []
        self._folders: list[SkillFolder] = []
        self._loose: list[Iteration] = []
        for path in paths:
            self._add(path)
        if not paths and not self.workspace.folders():
            try:
                self._skills = find_skills([Path()])
            except InputError as error:
                raise InputError(f"no results in {self.workspace.path}, and no skill here. Give a PATH.") from error

    def _add(self, path: Path) -> None:
        place = path.resolve()
        candidates = [SkillFolder(place), *([SkillFolder(place.parent)] if Iteration(place).ours else [])]
        if folders := [folder for folder in candidates if folder.owner()] or Workspace(place).folders():
            self._folders += folders
        elif Iteration(place).ours:
            self._loose.append(Iteration(place))
        elif imported := find_imported(place):
            beside = (find_imported(other) for other in place.glob("iteration-*"))
            self._loose += sorted({imported, *filter(None, beside)}, key=lambda it: natural(it.name))
        else:
            self._skills += find_skills([path])

    def shelves(self) -> dict[str, Shelf]:
        """Looked up afresh, since runs add to them."""
        found: list[tuple[SkillFolder, Path | None, tuple[Iteration, ...]]] = []
        stored = {folder: folder.skill_path() for folder in (*self.workspace.folders(), *self._folders)}
        found += [(folder, skill, ()) for folder, skill in stored.items() if not folder.path.is_symlink()]
        for skill in map(read_skill, dict.fromkeys(self._skills)):
            folder = Workspace.chosen(self.config.for_skill(skill).workspace).folder_of(skill)
            if folder not in stored:
                found.append((folder, skill.path, ()))
        for home in dict.fromkeys(it.path.parent for it in self._loose):
            found.append((SkillFolder(home), None, tuple(it for it in self._loose if it.path.parent == home)))
        shelves: dict[str, Shelf] = {}
        for folder, place, given in found:
            name = folder.path.name
            name = f"{name}-{digest(str(folder.path), str(place))[:6]}" if name in shelves else name
            shelves[name] = Shelf(name, folder, place, self.config, given)
        return dict(sorted(shelves.items()))

    def shelf(self, name: str) -> Shelf:
        if found := self.shelves().get(name):
            return found
        raise HTTPException(404, f"There is no skill named {name}.")


def analysed(iteration: Iteration) -> tuple[Results, Benchmark]:
    return _analysed(iteration, _stamp(iteration))


def benchmark_of(iteration: Iteration) -> Benchmark:
    """Without its runs, and from benchmark.json if there is one, so that a long history is cheap."""
    return _benchmark_of(iteration, _stamp(iteration))


def _stamp(iteration: Iteration) -> object:
    """Every command that changes an iteration ends by writing its reports. Until there is one, nothing is kept."""
    report = iteration.report_path("benchmark.json")
    return report.stat().st_mtime_ns if report.is_file() and iteration.ours else now()


@lru_cache(maxsize=3)
def _analysed(iteration: Iteration, stamp: object) -> tuple[Results, Benchmark]:
    results = iteration.results() if iteration.ours else read_imported(iteration)
    peers = (Iteration(iteration.path / path) for path in results.manifest.together)
    return results, analyse(results, together=[peer.results() for peer in peers if peer.ours])


@lru_cache(maxsize=512)
def _benchmark_of(iteration: Iteration, stamp: object) -> Benchmark:
    stored = files.read_if_present(iteration.report_path("benchmark.json"), Benchmark) if iteration.ours else None
    return (stored or _analysed(iteration, stamp)[1]).model_copy(update={"runs": ()})
