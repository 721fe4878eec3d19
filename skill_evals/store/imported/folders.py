"""The cases and runs in the folders of another tool's iteration."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.records import WITH_SKILL, Grading
from skill_evals.store.imported.tables import ARMS, Table, grading_in, inner, positive, read_table, stated, stated_rate
from skill_evals.store.iteration import natural
from skill_evals.suites.paths import GENERATED

GRADING = "grading.json"
_RUN = re.compile(r"run-.*|run_?\d+")
_NOT_SEARCHED = re.compile(r"skill-lift|(old-)?skill-snapshot|iteration-.*")


@dataclass(frozen=True)
class FoundRun:
    """One run of another tool's."""

    place: str
    """Its folder, from the iteration's."""
    grading: Grading | None
    seconds: float | None = None
    tokens: float | None = None
    stated_rate: float | None = None
    """The pass rate that its own totals give."""

    @property
    def rate(self) -> float | None:
        """The share of its rows that passed, whatever they are about."""
        if not (self.grading and self.grading.rows):
            return None
        return sum(grade.passed for grade in self.grading.expectations) / self.grading.rows


@dataclass
class FoundCase:
    """One case of another tool's, with the runs of each arm."""

    place: str
    """Its folder, from the iteration's."""
    stated_id: int | str | None = None
    stated_name: str | None = None
    prompt: str = ""
    arms: dict[str, list[FoundRun]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.place.rpartition("/")[2].removeprefix("eval-")

    @property
    def id(self) -> int | str:
        """The id that it states, else the number that its folder's name opens with, else that name."""
        if self.stated_id is not None:
            return self.stated_id
        leading = re.match(r"\d{1,9}\b", self.key)
        return int(leading[0]) if leading else self.key

    @property
    def name(self) -> str:
        return self.stated_name or self.key

    def graded(self, arm: str) -> list[FoundRun]:
        return [run for run in self.arms.get(arm, ()) if run.rate is not None]


def case_folders(path: Path) -> list[Path]:
    folders = {arm.parent for name in ARMS for pattern in ("*", "runs/*") for arm in path.glob(f"{pattern}/{name}/")}
    return _each_once(folders)


def _each_once(folders: Iterable[Path]) -> list[Path]:
    """The folders in order, without a link such as `run-latest` to another of them."""
    by_target: dict[str, Path] = {}
    for folder in sorted(folders, key=lambda folder: (folder.is_symlink(), folder)):
        by_target.setdefault(os.path.realpath(folder), folder)
    return sorted(by_target.values(), key=lambda folder: (natural(folder.name), folder))


class FolderReader:
    """Reads an iteration's folders, and keeps track of which of its gradings it has read."""

    def __init__(self, iteration: Path, skill: str) -> None:
        self._top = iteration
        self._skill = skill
        self._read: set[Path] = set()

    def cases(self) -> list[FoundCase]:
        return list(map(self._case, case_folders(self._top)))

    def unread_gradings(self) -> Iterator[Path]:
        """The files that are named as gradings and that no run was given, from the iteration's folder."""
        for top, folders, names in os.walk(self._top):
            folders[:] = sorted(name for name in folders if name not in GENERATED and not _NOT_SEARCHED.fullmatch(name))
            for name in sorted(names):
                path = Path(top, name)
                if re.fullmatch(r"(?i).*grad(ing|es).*\.json", name) and path not in self._read:
                    yield path.relative_to(self._top)

    def _case(self, folder: Path) -> FoundCase:
        if (folder / WITH_SKILL).is_dir() and (folder / "new_skill").is_dir():
            raise InputError(
                f"{folder}: has both with_skill and new_skill, so it is unclear which is the tested version"
            )
        metadata = read_table(folder / "eval_metadata.json")
        id = metadata.get("eval_id")
        case = FoundCase(
            place=folder.relative_to(self._top).as_posix(),
            stated_id=id if isinstance(id, int | str) else None,
            stated_name=stated(metadata, "eval_name"),
            prompt=str(metadata.get("prompt") or ""),
        )
        for written, arm in ARMS.items():
            if (folder / written).is_dir():
                # Beside the arms, a timing counts only where it says which arm it is for.
                timing = inner(read_table(folder / "timing.json"), written)
                case.arms[arm] = [self._run(place, timing) for place in _run_folders(folder / written)]
        return case

    def _run(self, place: Path, timing_of_arm: Table) -> FoundRun:
        table, grading = self._grading(place)
        timing = read_table(place / "timing.json") or timing_of_arm or inner(table, "timing")
        if not timing:
            with suppress(InputError):
                timing = read_table(place / "outputs/timing.json")
        seconds = positive(timing, "total_duration_seconds")
        milliseconds = positive(timing, "duration_ms")
        if seconds is None and milliseconds is not None:
            seconds = milliseconds / 1000
        return FoundRun(
            place=place.relative_to(self._top).as_posix(),
            grading=grading,
            seconds=seconds,
            tokens=positive(timing, "total_tokens"),
            stated_rate=stated_rate(inner(table, "summary") or table),
        )

    def _grading(self, place: Path) -> tuple[Table, Grading | None]:
        """A run's grading as written and as read. A grader may have saved it among the outputs."""
        path = place / GRADING
        if table := read_table(path):
            try:
                grading = grading_in(table, self._skill)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            self._read.add(path)
            return table, grading
        path = place / "outputs" / GRADING
        with suppress(InputError):  # There it may be the agent's own file. It is then named as one that was not read.
            table = read_table(path)
            grading = grading_in(table, self._skill)
            self._read.add(path)
            return table, grading
        return {}, None


def _run_folders(arm: Path) -> list[Path]:
    """The folders of an arm's runs. The arm's own is the one run if it has no others, or the only grading."""
    runs = _each_once(place for place in arm.glob("run*/") if _RUN.fullmatch(place.name))
    is_graded_below = any((run / name).is_file() for run in runs for name in (GRADING, f"outputs/{GRADING}"))
    if not runs or (len(runs) == 1 and not is_graded_below and (arm / GRADING).is_file()):
        return [arm]
    return runs
