"""The skills that the server shows. A request can only name what is listed here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from starlette.exceptions import HTTPException

from skill_evals.analysis import Benchmark
from skill_evals.analysis.benchmark import as_reported
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.status.state import SkillStatus
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.planning.skill import SkillReader
from skill_evals.records import Results
from skill_evals.report.activity_reading import with_activity
from skill_evals.report.next_step import with_next_step
from skill_evals.report.stored import last_report
from skill_evals.store import files
from skill_evals.store.imported import imported_iterations, read_results
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_subjects, read_skill, read_suite
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals.suites.model import Skill, Suite
from skill_evals.suites.paths import is_subject
from skill_evals.workflows.status import StatusRow, older_versions, skill_status
from skill_evals_runner.data import digest


@dataclass(frozen=True)
class SkillEntry:
    """One skill, and its results if it has any."""

    id: str
    folder: SkillFolder
    skill_path: Path | None
    config: Config
    loose: tuple[Iteration, ...] = ()
    """Iterations outside any workspace of ours."""
    is_expected: bool = False
    """The skill should be on this machine, so without it the results have lost their subject."""

    def iterations(self) -> list[Iteration]:
        return [iteration for iteration in self.loose or self.folder.iterations() if self.holds(iteration.path)]

    def iteration(self, name: str) -> Iteration:
        for iteration in (*self.iterations(), *self.folder.iterations("trial")):
            if iteration.name == name and self.holds(iteration.path):
                return iteration
        raise HTTPException(404, f"{self.id} has no {name}.")

    def holds(self, path: Path) -> bool:
        """Whether a path, with its links followed, lies among this skill's results."""
        roots = [iteration.path for iteration in self.loose] or [self.folder.path]
        return any(path.resolve().is_relative_to(root) for root in roots)

    def suite(self) -> Suite:
        """Read its suite, or raise `InputError` if the skill is gone or cannot be read."""
        if self.skill_path is None:
            self.folder.owner()  # If a damaged marker is the reason, this names it.
            raise InputError(f"The skill that {self.id} measured is not on this machine, or has moved.")
        return self._suite_of(read_skill(self.skill_path))

    def status(self, finder: SuiteFinder | None = None, reader: SkillReader | None = None) -> StatusRow:
        """Return the row that `status` gives it, under the name that this server knows it by.

        Many skills are read faster with one `finder` and one `reader`.
        """
        try:
            suite = self._suite_of(_even_if_unreadable(self.skill_path), finder) if self.skill_path else None
        except InputError as error:
            return StatusRow(SkillStatus(skill=self.id, state="invalid", reason=str(error)))
        iterations = () if self.is_expected and not suite else self.iterations()
        row = skill_status(self.folder, iterations, suite, self.config, reader or SkillReader())
        reason = row.status.reason
        if row.status.iteration and not suite and not self.loose:
            reason += " The skill has moved, or is not on this machine."
        return replace(row, status=row.status.model_copy(update={"skill": self.id, "reason": reason}))

    def _suite_of(self, skill: Skill, finder: SuiteFinder | None = None) -> Suite:
        settings = self.config.for_skill(skill)
        return read_suite(skill.path, evals=settings.evals, queries=settings.queries, finder=finder)


class SkillCatalog:
    """The skills of the workspace, and those that the command's paths name."""

    def __init__(self, paths: Sequence[Path], config: Config) -> None:
        self.config = config
        self.workspace = Workspace.chosen(config.settings.workspace)
        self._skills: list[Path] = []
        self._places: list[Path] = []
        """Where skills are looked for."""
        self._older = set() if paths else older_versions(config)
        self._folders: list[SkillFolder] = []
        self._loose: list[Iteration] = []
        for path in paths:
            self._add(path)
        if not paths:
            self._places.append(Path())
            try:
                self._skills = sorted(set(find_subjects([Path()])) - self._older)
            except InputError as error:
                if not self.workspace.folders():
                    message = f"no results in {self.workspace.path}, and no skill here. Give a PATH."
                    raise InputError(message) from error
        self._is_at_home = bool(self._skills) and not paths

    def _add(self, path: Path) -> None:
        """Take a path for results of ours, for loose iterations or, failing both, for a place with skills."""
        iteration = Iteration(path.resolve())
        folder = SkillFolder.of(iteration) if iteration.ours else SkillFolder(iteration.path)
        if folder.ours:
            self._folders.append(folder)
        elif folders := Workspace(iteration.path).folders():
            self._folders += folders
        elif iteration.ours:
            self._loose.append(iteration)
        elif imported := imported_iterations(iteration.path):
            self._loose += imported
        else:
            self._skills += find_subjects([path])
            self._places.append(path)

    def look_for_new_skills(self) -> None:
        """Take in the skills that were added since the server started. A search is too slow for every request."""
        found = set()
        for place in self._places:
            with suppress(InputError):  # There may be none left.
                found.update(find_subjects([place]))
        self._skills = [*self._skills, *sorted(found - self._older - set(self._skills))]

    def entries(self) -> dict[str, SkillEntry]:
        """List the skills by their ids. They are looked up afresh each time, since runs add to them."""
        stored = dict.fromkeys((*self.workspace.folders(), *self._folders))
        # A skill that was renamed since the server started is still listed, if it has results.
        homes: dict[Path, SkillFolder] = {}
        names: dict[Path | None, str] = {}
        for place in filter(is_subject, dict.fromkeys(self._skills)):
            with suppress(InputError):  # A damaged marker is named in the row of its folder.
                skill = _even_if_unreadable(place)
                homes[skill.path] = Workspace.chosen(self.config.for_skill(skill).workspace).folder_of(skill)
                if not homes[skill.path].is_named_after(skill):
                    names[skill.path] = skill.name
        owners = {folder: path for path, folder in homes.items()}
        listed = [self._entry(folder, owners.get(folder)) for folder in stored if not folder.path.is_symlink()]
        listed += [self._entry(folder, path) for path, folder in homes.items() if folder not in stored]
        for folder, loose in grouped(self._loose, SkillFolder.of).items():
            listed.append(replace(self._entry(folder), loose=tuple(loose)))
        listed = [replace(entry, id=names.get(entry.skill_path, entry.id)) for entry in listed]
        entries: dict[str, SkillEntry] = {}
        for entry in listed:
            suffix = f"-{digest(str(entry.folder.path), str(entry.skill_path))[:6]}" if entry.id in entries else ""
            entries[entry.id + suffix] = replace(entry, id=entry.id + suffix)
        return dict(sorted(entries.items()))

    def entry(self, name: str) -> SkillEntry:
        if entry := self.entries().get(name):
            return entry
        self.look_for_new_skills()
        if entry := self.entries().get(name):
            return entry
        raise HTTPException(404, f"There is no skill named {name}.")

    def _entry(self, folder: SkillFolder, skill_path: Path | None = None) -> SkillEntry:
        with suppress(InputError):  # Its results can be shown without its marker.
            skill_path = skill_path or folder.skill_path()
        return SkillEntry(folder.path.name, folder, skill_path, self.config, is_expected=self._is_at_home)


def _even_if_unreadable(place: Path) -> Skill:
    try:
        return read_skill(place)
    except InputError:
        return read_suite(place).skill


def analysed(iteration: Iteration) -> tuple[Results, Benchmark]:
    """Read and analyse an iteration as its files are now. The result is kept until one of them changes."""
    peers = tuple(iteration.peers())
    return _analysed(iteration, peers, (*map(Iteration.stamp, (iteration, *peers)), files.stamp(iteration.costs.path)))


def summary_of(iteration: Iteration) -> Benchmark:
    """Analyse an iteration, and keep it without its runs, routing and spend, so that a long history fits in memory."""
    return _summary(iteration, iteration.stamp())


@lru_cache(maxsize=3)
def _analysed(iteration: Iteration, peers: tuple[Iteration, ...], stamp: object) -> tuple[Results, Benchmark]:
    results = read_results(iteration)
    benchmark = as_reported(results, last_report(iteration), together=[peer.results() for peer in peers])
    benchmark = with_activity(benchmark, results, iteration)
    return results, with_next_step(benchmark, results, iteration)


@lru_cache(maxsize=512)
def _summary(iteration: Iteration, stamp: str) -> Benchmark:
    results = replace(read_results(iteration), calls=[])
    return as_reported(results, last_report(iteration)).model_copy(update={"runs": (), "routing": None})
