"""A workspace, and each skill's folder in it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.records import Call, Manifest, Versioned
from skill_evals.store import files
from skill_evals.store.cache import ReplyCache
from skill_evals.store.costs import CostLog
from skill_evals.store.index import Index
from skill_evals.store.iteration import COST_LOG, MANIFEST, Iteration, natural
from skill_evals.store.renamed import folder_under_another_name
from skill_evals.store.snapshots import save_versions
from skill_evals.suites.model import Skill
from skill_evals.suites.paths import WORKSPACE_MARKER
from skill_evals_runner.data import digest
from skill_evals_runner.job import Bundle
from skill_evals_runner.processes.environment import at_home

ITERATION = "iteration"


class Owner(Versioned):
    """skill-lift.json: which skill a folder belongs to. Two paths, so that either of the two can move."""

    remedy = "Delete it, and the next run writes it again."
    skill: str
    path: str
    relative_path: str | None
    """From this folder."""


@dataclass(frozen=True)
class SkillFolder:
    """One skill's part of a workspace: its iterations, cost log and reply cache."""

    path: Path

    @classmethod
    def of(cls, iteration: Iteration) -> "SkillFolder":
        return cls(iteration.path.parent)

    @property
    def ours(self) -> bool:
        return (self.path / WORKSPACE_MARKER).is_file()

    @property
    def workspace_path(self) -> Path:
        return self.path.parent

    @property
    def index(self) -> Index:
        return Index(self.workspace_path)

    @property
    def costs(self) -> CostLog:
        return CostLog(self.path / COST_LOG)

    @property
    def cache(self) -> ReplyCache:
        return ReplyCache(self.path / ".cache")

    def owner(self) -> Owner | None:
        return files.read_if_present(self.path / WORKSPACE_MARKER, Owner)

    def skill_path(self) -> Path | None:
        """The folder that the marker names, if that still exists."""
        owner = self.owner()
        if not owner:
            return None
        places = [(self.path / place).resolve() for place in (owner.relative_path, owner.path) if place]
        return next((place for place in places if place.is_dir()), None)

    def belongs_to(self, skill: Skill) -> bool:
        """Whether this is the skill's folder, by the marker or, if that was deleted, by the stored results.

        A damaged marker is an error only for the skill whose results are here.
        """
        try:
            return self.skill_path() == skill.path.resolve() if self.ours else self._has_results_of(skill)
        except InputError:
            if self._has_results_of(skill):
                raise
            return False

    def is_named_after(self, skill: Skill) -> bool:
        """False for the folder that a skill kept when it was renamed."""
        return bool(re.fullmatch(rf"{re.escape(skill.name)}(-[0-9a-f]{{6}})?", self.path.name))

    def was_left_by_a_move(self) -> bool:
        """Whether the skill that this folder is named after is no longer where the marker says."""
        try:
            owner = self.owner()
        except InputError:
            return False
        if not owner or self.skill_path():
            return False
        if owner.skill == self.path.name:
            return True
        # Either the user renamed this folder after the skill, or the skill kept it when it took another name.
        return all(manifest.skill != self.path.name for _, manifest in self.readable_iterations())

    def _has_results_of(self, skill: Skill) -> bool:
        return any(manifest.skill_path == str(skill.path) for _, manifest in self.readable_iterations())

    def iterations(self, prefix: str = ITERATION) -> list[Iteration]:
        """The iterations that skill-lift wrote, oldest first."""
        paths = sorted(self.path.glob(f"{prefix}-*"), key=lambda path: natural(path.name))
        return [iteration for iteration in map(Iteration, paths) if iteration.ours]

    def readable_iterations(self, prefix: str = ITERATION) -> list[tuple[Iteration, Manifest]]:
        """The iterations with their manifests, newest first. One whose manifest is damaged is left out."""
        readable = []
        for iteration in reversed(self.iterations(prefix)):
            with suppress(InputError):
                readable.append((iteration, iteration.manifest()))
        return readable

    def calls(self) -> list[Call]:
        """Every logged call. Those of a deleted iteration whose number was taken again belong to no iteration."""
        manifests = {iteration.name: manifest for iteration, manifest in self.readable_iterations("[!.]*")}
        calls = []
        for call in self.costs.read():
            if call.iteration in manifests and call.predates(manifests[call.iteration]):
                calls.append(call.model_copy(update={"iteration": None}))
            else:
                calls.append(call)
        return calls

    def latest(self, *, with_cases: bool = False) -> Iteration:
        """The newest iteration. A damaged manifest is an error here, since an older one must not pass for it."""
        newest = max(self.path.glob(f"{ITERATION}-*"), key=lambda path: natural(path.name), default=None)
        if newest and Iteration(newest).has_lost_its_manifest:
            raise InputError(f"{newest}: its {MANIFEST} is missing. Restore it, or delete the folder.")
        for iteration in reversed(self.iterations()):
            if not with_cases or iteration.manifest().cases:
                return iteration
        wanted = "iteration with cases" if with_cases else "iteration"
        raise InputError(f"{self.path.name}: no {wanted} in {self.path.parent}. Run it first, or give --workspace.")

    def create(
        self, manifest: Manifest, skill: Bundle, old: Bundle | None = None, prefix: str = ITERATION
    ) -> Iteration:
        """Makes the next iteration. It appears whole, and a rename settles which of two commands gets a number."""
        with files.draft(self.path) as path:
            new = Iteration(path)
            save_versions(new, skill, old)
            new.save_manifest(manifest)
            while True:
                target = self.path / f"{prefix}-{self._highest_number(prefix) + 1}"
                if _moved(path, target):
                    return Iteration(target)

    def _highest_number(self, prefix: str) -> int:
        matches = (re.fullmatch(rf"{prefix}-(\d+)", entry.name) for entry in self.path.iterdir())
        return max((int(match[1]) for match in matches if match), default=0)


@dataclass(frozen=True)
class Workspace:
    """The folder that holds all results, with a `SkillFolder` for each skill."""

    path: Path

    @classmethod
    def chosen(cls, given: Path | None) -> "Workspace":
        """The workspace that was asked for, else ./workspaces, unless that would be inside a skill."""
        path = at_home(given or "workspaces").resolve()
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: not a folder, so it cannot be the workspace")
        skills = [folder for folder in (path, *path.parents) if (folder / "SKILL.md").is_file()]
        if not skills:
            return cls(path)
        if given:
            raise InputError(f"--workspace {given} is inside the skill {skills[0]}; choose a folder outside it")
        return cls(skills[-1].with_name(f"{skills[-1].name}-workspace"))

    def folders(self) -> list[SkillFolder]:
        """Every folder that has a marker, whether or not its skill is still there."""
        return [SkillFolder(marker.parent) for marker in sorted(self.path.glob(f"[!.]*/{WORKSPACE_MARKER}"))]

    def all_folders(self) -> list[SkillFolder]:
        """Every folder, even one whose marker was deleted."""
        return [SkillFolder(path) for path in sorted(self.path.glob("[!.]*")) if path.is_dir()]

    def folder_of(self, skill: Skill) -> SkillFolder:
        """The skill's folder, which may not exist yet.

        It bears the skill's name, with a suffix for a second skill of that name. A renamed skill keeps its folder.
        """
        suffix = digest(self._relative(skill) or str(skill.path))[:6]
        plain = SkillFolder(self.path / skill.name)
        suffixed = SkillFolder(self.path / f"{skill.name}-{suffix}")
        for folder in (plain, suffixed):
            if folder.belongs_to(skill):
                return folder
        for folder in map(SkillFolder, self.path.glob(f"{skill.name}-??????")):
            if folder.belongs_to(skill):
                return folder
        if plain.was_left_by_a_move():
            return plain
        if folder_before_rename := folder_under_another_name(self, skill):
            return folder_before_rename
        is_taken = plain.path.is_file() or any(plain.path.glob("*"))
        return suffixed if is_taken else plain

    def open(self, skill: Skill) -> SkillFolder:
        """The skill's folder, created if need be, with a marker that says what and where the skill is now."""
        from filelock import FileLock

        owner = Owner(skill=skill.name, path=str(skill.path), relative_path=self._relative(skill))
        try:
            if not self.path.exists():
                files.write(self.path / ".gitignore", "*\n")
            with FileLock(self.path / ".lock"):  # Or a folder that another command just made would pass for taken.
                folder = self.folder_of(skill)
                marked = folder.owner()
                if not marked and not folder.iterations():
                    with files.draft(self.path) as new:
                        files.write(new / WORKSPACE_MARKER, owner)
                        if not _moved(new, folder.path):
                            raise InputError(
                                f"{folder.path}: exists, and skill-lift did not make it; move it, or use --workspace"
                            )
                elif not marked or marked.skill != skill.name or folder.skill_path() != skill.path.resolve():
                    files.write(folder.path / WORKSPACE_MARKER, owner)
        except OSError as error:
            raise InputError(f"{self.path}: cannot write the workspace: {error.strerror}") from error
        return folder

    def _relative(self, skill: Skill) -> str | None:
        """The path from a folder of this workspace to the skill. There is none to another drive."""
        if skill.path.anchor != self.path.anchor:
            return None
        return Path(os.path.relpath(skill.path.resolve(), self.path / skill.name)).as_posix()


def _moved(source: Path, target: Path) -> bool:
    """Renames a folder, and gives False if another command took the name first."""
    try:
        source.rename(target)
    except OSError:
        if not target.exists():
            raise
        return False
    return True
