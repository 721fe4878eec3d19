"""`history --from-logs`: how skills fare in real use, from Claude Code's logs. It writes nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from skill_evals import wording
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.real_use import (
    DAYS,
    SkillUsage,
    SkillUse,
    Source,
    latest_change,
    period,
    ranked,
    text_changes,
)
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.logs.records import LogFile
from skill_evals.logs.uses import uses_in
from skill_evals.progress import Progress
from skill_evals.records import now
from skill_evals.report.real_use import describe
from skill_evals.store.workspace import Workspace
from skill_evals.suites import read_suites
from skill_evals.suites.model import Suite
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER, real, shown
from skill_evals_runner.processes.environment import at_home


def usage(logs: Path, paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """The recent use of the skills under `paths`, wherever they were installed, or of every skill in the logs."""
    since = now() - timedelta(DAYS)
    wanted = read_suites(paths, config) if paths else []
    uses = sorted(_uses(at_home(logs), since, progress), key=lambda use: use.started)
    by_skill = grouped(uses, lambda use: _match(use, wanted) if paths else _place(use))
    suites = {str(suite.skill.path): suite for suite in wanted}
    summaries = []
    for place, own in by_skill.items():
        if place:
            suite = suites.get(place) or _suite_at(own[-1].folder, config)
            summaries.append(_summary(own, suite, since, config))
    skills = ranked(summaries)
    if not skills:
        which = "those skills" if paths else "a skill"
        progress.note(f"These logs show no use of {which} in the last {DAYS} days.")
    return CommandResult(skills, describe(skills) if skills and not config.settings.json else "")


def _uses(logs: Path, since: datetime, progress: Progress) -> list[SkillUse]:
    """Each use of a skill since that time, once, from a log or a folder of logs."""
    if not logs.exists():
        raise InputError(f"--from-logs {logs}: no such folder. Claude Code keeps its logs in ~/.claude/projects")
    paths = [logs] if logs.is_file() else sorted(path for path in logs.rglob("*.jsonl") if path.is_file())
    if not paths:
        raise InputError(f"--from-logs {logs}: holds no .jsonl file. Claude Code keeps its logs in ~/.claude/projects")
    by_id: dict[str, SkillUse] = {}
    unreadable = 0
    for log in map(LogFile, paths):
        try:
            if log.path.stat().st_mtime < since.timestamp():
                continue
            for use in uses_in(log):
                # A forked conversation's log repeats the rows of the one that it came from.
                if use.started >= since and use.ended >= by_id.get(use.id, use).ended:
                    by_id[use.id] = use
        except OSError as error:
            progress.note(f"warning: {log.path} cannot be read: {error.strerror}")
        unreadable += log.unreadable
    if unreadable:
        progress.note(f"warning: left out {wording.count(unreadable, 'line')} that could not be read.")
    return list(by_id.values())


def _place(use: SkillUse) -> str:
    """What tells a skill from others: its folder or, in a plugin, whose folder changes with each release, its name."""
    return use.name if ":" in use.name else os.path.realpath(use.folder.replace("\0", ""))


def _match(use: SkillUse, suites: Sequence[Suite]) -> str | None:
    """The folder of the skill, among these, that was used. Only skills of the same name are told apart by place."""
    named = [str(suite.skill.path) for suite in suites if use.name.rpartition(":")[2] in own_names(suite.skill)]
    if len(named) == 1:
        return named[0]
    return _place(use) if named and _place(use) in named else None


def _suite_at(folder: str, config: Config) -> Suite | None:
    with suppress(InputError, OSError):
        if (Path(folder) / SKILL_FILE).is_file():
            return read_suites([real(Path(folder)) / SKILL_FILE], config)[0]
    return None


def _summary(uses: list[SkillUse], suite: Suite | None, since: datetime, config: Config) -> SkillUsage:
    changes = (latest_change(uses, source, times) for source, times in _change_times(uses, suite, since, config))
    return SkillUsage(
        skill=uses[-1].name,
        path=shown(suite.skill.path) if suite else uses[-1].folder,
        has_suite=bool(suite.written.cases or suite.written.queries) if suite else None,
        last_used=uses[-1].started,
        change=next(filter(None, changes), None),
        **dict(period(uses)),
    )


def _change_times(
    uses: list[SkillUse], suite: Suite | None, since: datetime, config: Config
) -> Iterator[tuple[Source, list[datetime]]]:
    """When the skill changed, according to each source.

    The most exact comes first, since an edit is often in use before it is committed or tested.
    """
    yield "loaded text", text_changes(uses)
    if not suite:
        return
    yield "git", [time for time in _commit_times(suite) if time >= since]
    folder = Workspace.chosen(config.for_skill(suite.skill).workspace).folder_of(suite.skill)
    manifests = (manifest for _, manifest in reversed(folder.readable_iterations()))
    tested = [(manifest.created_at, manifest.version.hash) for manifest in manifests if manifest.version]
    yield "iterations", [at for (_, old), (at, new) in pairwise(tested) if new != old]


def _commit_times(suite: Suite) -> list[datetime]:
    """When a commit changed the skill itself, as against its tests."""
    home = suite.skill.path
    repository = Repository.around(home)
    if not repository:
        return []
    tests = (home / SUITE_FOLDER, *suite.private)
    own = [str(path) for path in home.iterdir() if path not in tests and path.name != ".git"]
    try:
        stamps = repository.git("log", "--format=%ct", "--", *own).split()
    except InputError:  # No git, or no commit yet.
        return []
    # The commit that first added the skill changed nothing that was in use.
    return [datetime.fromtimestamp(int(stamp), UTC) for stamp in stamps[:-1]]
