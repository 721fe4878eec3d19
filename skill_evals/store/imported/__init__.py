"""Reading an iteration that skill-creator wrote. Only its grading rows and timings are believed, not its totals.

Whatever is in it and not in the results is said in `Imported.gaps`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from math import isclose
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.records import (
    OLD_SKILL,
    WITHOUT_SKILL,
    Imported,
    Manifest,
    Provenance,
    Results,
    RunRecord,
    StoredRun,
    Tokens,
)
from skill_evals.store.imported import own_totals
from skill_evals.store.imported.duplicates import without_duplicates, without_repeats
from skill_evals.store.imported.folders import GRADING, FolderReader, FoundCase, FoundRun, case_folders
from skill_evals.store.imported.own_totals import ListedRun
from skill_evals.store.imported.tables import ARMS, Table, inner, read_table, stated
from skill_evals.store.iteration import Iteration, natural
from skill_evals.suites.finding.discovery import skills_under
from skill_evals.suites.model import Case
from skill_evals.suites.paths import safe_name
from skill_evals_runner.data import first_few

_TOTALS = "benchmark.json"


def imported_iterations(path: Path) -> list[Iteration]:
    """Its `iteration-*` folders that hold results, oldest first, and then the folder itself if it does."""
    below = sorted(path.glob("iteration-*"), key=lambda folder: natural(folder.name))
    folders = [folder for folder in below if case_folders(folder) or _has_only_totals(folder)]
    if case_folders(path) or (not folders and _has_only_totals(path)):
        folders.append(path)
    return [Iteration(folder.resolve()) for folder in folders]


def _has_only_totals(folder: Path) -> bool:
    """A skill, or a folder of them, may keep a benchmark.json too."""
    return (folder / _TOTALS).is_file() and not Iteration(folder).ours and not any(skills_under(folder))


def find_imported(path: Path) -> Iteration | None:
    return next(reversed(imported_iterations(path)), None)


def read_results(iteration: Iteration) -> Results:
    """An iteration's results, whichever tool wrote it."""
    return iteration.results() if iteration.ours else read_imported(iteration)


def read_imported(iteration: Iteration) -> Results:
    table, gaps = _own_table(iteration)
    metadata = table | inner(table, "metadata")
    skill = stated(metadata, "skill_name") or iteration.path.parent.name.removesuffix("-workspace")
    table = own_totals.of_iteration(table, iteration.name)
    listed = own_totals.listed_runs(table, skill)
    totals = own_totals.totals(table)
    if table and not (totals or listed):
        gaps.append(f"No totals were found in its {_TOTALS}, so ours are compared with none.")

    reader = FolderReader(iteration.path, skill)
    cases, repeated = without_duplicates(reader.cases())
    gaps += _listing("These are one case each, stored twice or more, and count once", repeated)
    gaps += _unread(reader.unread_gradings(), cases)
    once, repeats = without_repeats(listed)
    gaps += _listing(f"{_TOTALS} lists a run of these cases twice or more", (each.label for each in repeats))
    gaps += _listing(f"These have no {GRADING}, so their grades are those in {_TOTALS}", _fill_in(cases, once))
    if not any(case.graded(arm) for case in cases for arm in case.arms):
        raise InputError(_why_nothing(iteration, gaps))
    gaps += _lacking(cases, listed)

    arms = {arm for case in cases for arm in case.arms if case.graded(arm)}
    baselines = [arm for arm in (OLD_SKILL, WITHOUT_SKILL) if arm in arms or _is_only_baseline(arm, cases)]
    if len(baselines) > 1:
        gaps.append("It has both baselines. The lift is against the old version. Runs without the skill are left out.")
    by_key = _by_key(cases)
    runs = [run for key, case in by_key.items() for run in _stored_runs(key, case)]
    manifest = Manifest(
        kind="imported",
        skill=skill,
        created_at=_date(metadata, iteration),
        provenance=Provenance(agent="unknown", model=stated(metadata, "executor_model")),
        runs=max(Counter((run.record.case, run.record.arm) for run in runs).values()),
        activation="unknown",
        baseline_arm=baselines[0] if baselines else None,
        cases=tuple(Case(id=case.id, key=key, name=case.name, prompt=case.prompt) for key, case in by_key.items()),
        triggers=False,
        notes=("Another tool wrote this iteration. The totals are recomputed from its grading rows.",),
    )
    return Results(iteration.name, manifest, runs, imported=Imported(tuple(gaps), totals))


def _is_only_baseline(arm: str, cases: list[FoundCase]) -> bool:
    """Such an arm is the baseline even without grades, so that its runs are reported as lacking them."""
    return {OLD_SKILL, WITHOUT_SKILL} & {name for case in cases for name in case.arms} == {arm}


def _own_table(iteration: Iteration) -> tuple[Table, list[str]]:
    """Its benchmark.json, and a gap if that is damaged. The gradings can do without it."""
    try:
        return read_table(iteration.path / _TOTALS), []
    except InputError as error:
        return {}, [f"Its {_TOTALS} cannot be read, so our totals are compared with none: {error.__cause__}."]


def _why_nothing(iteration: Iteration, gaps: list[str]) -> str:
    message = f"{iteration.path}: no run in it has a {GRADING}"
    if (iteration.path / _TOTALS).is_file():
        message += f", and its {_TOTALS} lists no run with its grades. Totals alone cannot be checked"
    return " ".join([f"{message}.", *gaps])


def _listing(what: str, items: Iterable[str]) -> list[str]:
    listed = list(dict.fromkeys(items))
    return [f"{what}: {first_few(listed, 4)}."] if listed else []


def _unread(gradings: Iterable[Path], cases: list[FoundCase]) -> list[str]:
    """The gaps for gradings that are of no run: those of an arm that we do not know, and any other."""
    places = [Path(case.place) for case in cases]
    unknown_arms = []
    others = []
    for path in gradings:
        below = next((path.relative_to(place).parts for place in places if path.is_relative_to(place)), ())
        if len(below) > 1 and below[0] not in ARMS:
            unknown_arms.append(below[0])
        else:
            others.append(path.as_posix())
    gaps = _listing("These files are not read, since a run's grades are the one grading.json in its folder", others)
    if unknown_arms:
        names = ", ".join(sorted(set(unknown_arms)))
        gaps.append(f"The grades under {names} are left out. The known arms are {', '.join(ARMS)}.")
    return gaps


def _case_of(listed: ListedRun, cases: list[FoundCase]) -> FoundCase | None:
    """The case that a listed run is of. Its name tells apart cases that share an id."""
    fitting = [case for case in cases if listed.is_of(case)]
    return next((case for case in fitting if case.name == listed.name), next(iter(fitting), None))


def _fill_in(cases: list[FoundCase], listed: list[ListedRun]) -> list[str]:
    """Adds the grades that only benchmark.json has, and returns where.

    A listed case that matches no folder is added only if that cannot count one case twice under two names.
    """
    graded = {(case.place, arm) for case in cases for arm in case.arms if case.graded(arm)}
    matched = {case.place for each in listed if (case := _case_of(each, cases))}
    may_add_cases = matched.issuperset(place for place, _ in graded)
    filled: dict[str, None] = {}
    for each in listed:
        case = _case_of(each, cases)
        if each.run.rate is None or not (case or may_add_cases):
            continue
        if case is None:
            id = int(each.id) if each.id and each.id.isascii() and each.id.isdigit() else each.id
            case = FoundCase(f"eval-{safe_name(each.id or each.label)}", id, each.name)
            cases.append(case)
        if (case.place, each.arm) in graded:
            continue
        place = f"{case.place}/{each.arm}"
        filled[place] = None
        runs = case.arms.setdefault(each.arm, [])
        number = len(case.graded(each.arm))
        # It takes the place of a folder without grades, whose outputs are then shown with it.
        folder = runs[number].place if number < len(runs) else f"{place}/run-{number + 1}"
        runs[number : number + 1] = [replace(each.run, place=folder)]
    return list(filled)


def _lacking(cases: list[FoundCase], listed: list[ListedRun]) -> Iterator[str]:
    """The gaps for runs that have no grades, and for totals of single runs that differ from their rows."""
    runs = [run for case in cases for runs in case.arms.values() for run in runs]
    yield from _listing("These runs have no grades, and are in no total", (r.place for r in runs if r.rate is None))
    misstated = (
        f"{run.place} ({run.stated_rate:.0%}, not {run.rate:.0%})"
        for run in runs
        if run.rate is not None and run.stated_rate is not None and not _agree([run.rate], [run.stated_rate])
    )
    yield from _listing("The totals of these runs differ from their own rows, which are what counts", misstated)
    if not listed:
        return
    theirs: dict[tuple[str, str], list[float]] = {}
    absent = []
    retimed = []
    for each in listed:
        rate = each.run.rate if each.run.stated_rate is None else each.run.stated_rate
        if case := _case_of(each, cases):
            theirs.setdefault((case.place, each.arm), []).append(rate or 0)
            if not _has_same_timing(each.run, case.arms.get(each.arm, [])):
                retimed.append(f"{case.place}/{each.arm}")
        else:
            absent.append(each.label)
    yield from _listing(f"{_TOTALS} lists these cases, which match no graded folder and are left out", absent)
    different = []
    for case in cases:
        for arm in dict.fromkeys(ARMS.values()):
            ours = [run.rate or 0 for run in case.graded(arm)]
            listed_rates = theirs.get((case.place, arm), [])
            if not _agree(ours, listed_rates):
                different.append(f"{case.place}/{arm} ({_rates(listed_rates)} there, {_rates(ours)} here)")
    yield from _listing(f"{_TOTALS} has other results than the gradings of these runs", different)
    yield from _listing(f"{_TOTALS} has other times or tokens than the timings of these runs", retimed)


def _has_same_timing(listed: FoundRun, runs: list[FoundRun]) -> bool:
    """Whether each figure of a listed run is, but for rounding, that of one of these runs."""
    figures = ((listed.seconds, [run.seconds for run in runs]), (listed.tokens, [run.tokens for run in runs]))
    for theirs, ours in figures:
        if runs and theirs and not any(isclose(theirs, each or 0, rel_tol=0.01, abs_tol=0.5) for each in ours):
            return False
    return True


def _agree(ours: list[float], theirs: list[float]) -> bool:
    """Whether the same rates are listed, apart from their order and from rounding to a whole percent."""
    if len(ours) != len(theirs):
        return False
    return all(abs(one - other) <= Imported.ROUNDING for one, other in zip(sorted(ours), sorted(theirs), strict=True))


def _rates(rates: list[float]) -> str:
    return " and ".join(f"{rate:.0%}" for rate in rates) or "no run"


def _by_key(cases: list[FoundCase]) -> dict[str, FoundCase]:
    """The cases by keys that differ, even for the folders `eval-a` and `a`."""
    by_key: dict[str, FoundCase] = {}
    for case in cases:
        key = case.key
        while key in by_key:
            key += "-2"
        by_key[key] = case
    return by_key


def _stored_runs(key: str, case: FoundCase) -> Iterator[StoredRun]:
    for arm, runs in case.arms.items():
        for number, run in enumerate(runs, 1):
            record = RunRecord(
                case=key,
                arm=arm,
                number=number,
                status="completed",
                seconds=run.seconds,
                tokens=Tokens(unsplit=int(run.tokens)) if run.tokens else None,
                provenance=Provenance(agent="unknown"),
            )
            yield StoredRun(run.place, record, run.grading)


def _date(metadata: Table, iteration: Iteration) -> datetime:
    try:
        return datetime.fromisoformat(stated(metadata, "timestamp") or "")
    except ValueError:
        first = next(iter(case_folders(iteration.path)), iteration.path / _TOTALS)
        return datetime.fromtimestamp(first.stat().st_mtime, UTC)
