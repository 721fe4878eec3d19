"""summary.md and summary.html, which show what `status` shows. Each command that stores a result rewrites them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from skill_evals.analysis import Benchmark
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.progress import Progress
from skill_evals.report.html.templating import render_template
from skill_evals.report.summary import Summary
from skill_evals.store import files
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_subjects, read_skill, read_suites
from skill_evals.suites.paths import shown
from skill_evals.workflows.status import StatusRow, skill_of, status_rows


def with_summary(
    result: CommandResult, workspace: Workspace, progress: Progress, named: Iterable[Path] = ()
) -> CommandResult:
    """Bring a workspace's summary up to date, and add to a command's result what the user should know of it.

    It covers every skill in the workspace, and the `named` ones even if they have no results yet.
    """
    if not workspace.path.is_dir():
        return result
    benchmarks = [entry for entry in result.entries if isinstance(entry, Benchmark)]
    try:
        rows = _rows(workspace, named)
        summary = Summary.of_workspace([row.shown(_home(row.folder)) for row in rows], benchmarks)
        files.write(workspace.path / "summary.md", summary.markdown())
        files.write(workspace.path / "summary.html", render_template("summary.html", live=False, summary=summary))
    except (InputError, OSError) as error:  # The command's own result is stored, and must still be shown.
        progress.note(f"warning: the summary in {shown(workspace.path)} could not be brought up to date: {error}")
        return result

    lines = _still_standing(rows, benchmarks)
    if len(benchmarks) > 1:
        lines.append(f"Summary: {shown(workspace.path / 'summary.html')}")
    return replace(result, summary="\n".join(filter(None, [result.summary, *lines])))


def _rows(workspace: Workspace, named: Iterable[Path]) -> list[StatusRow]:
    # As `status` would read them, and so without this command's flags.
    config = Config({"workspace": workspace.path})
    folders = workspace.folders()
    skills = {folder: skill_of(folder) for folder in folders}
    lost = [folder for folder, skill in skills.items() if skill is None]
    paths = dict.fromkeys([*named, *filter(None, skills.values()), *_moved_skills(workspace, lost)])
    suites = read_suites(list(paths), config) if paths else []
    return status_rows([suite for suite in suites if suite.skill.path in paths], folders, config)


def _moved_skills(workspace: Workspace, lost: Sequence[SkillFolder]) -> list[Path]:
    """The skills under this folder that have the results of those that are no longer where they were."""
    if not lost:
        return []
    found: list[Path] = []
    with suppress(InputError):  # There may be no skill here.
        found = find_subjects([Path()])
    moved = []
    for path in found:
        with suppress(InputError):  # An unreadable skill cannot be recognised.
            if workspace.folder_of(read_skill(path)) in lost:
                moved.append(path)
    return moved


def _home(folder: SkillFolder | None) -> str | None:
    """The address of a skill's folder, from the workspace."""
    return quote(os.fsencode(folder.path.name)) if folder else None


def _still_standing(rows: Sequence[StatusRow], benchmarks: Sequence[Benchmark]) -> list[str]:
    """A line for each of the command's skills that an earlier iteration keeps in a worse state than it found."""
    found = {Path(benchmark.path): benchmark.status for benchmark in benchmarks if benchmark.path}
    lines = []
    for each in rows:
        row = each.status
        folder = each.folder
        if folder is None or row.state not in ("broken", "failing"):
            continue
        own = [status.rank for path, status in found.items() if path.parent == folder.path]
        if own and row.rank < min(own) and folder.path / str(row.iteration) not in found:
            lines.append(f"{row.skill} is still {row.state}, as {row.iteration} found: {row.reason}")
    return lines
