"""`history` and `compare`, which read the index."""

from collections.abc import Sequence
from pathlib import Path

from skill_evals.analysis import Comparison, compare
from skill_evals.analysis.history import History, history_of
from skill_evals.config import Config
from skill_evals.records import Results
from skill_evals.store.imported import read_imported
from skill_evals.store.index import open_index
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_skills, read_skill
from skill_evals.workflows.locate import find_any_iteration


def histories(paths: Sequence[Path], config: Config, rebuild: bool) -> list[History]:
    """Of the skills under `paths`, or of every skill in the workspace."""
    if paths:
        skills = map(read_skill, find_skills(paths))
        folders = [Workspace.chosen(config.for_skill(skill).workspace).folder_of(skill) for skill in skills]
    else:
        folders = Workspace.chosen(config.settings.workspace).folders()
    found = []
    for workspace in dict.fromkeys(folder.path.parent for folder in folders if folder.owner()):
        with open_index(Workspace(workspace), rebuild) as index:
            for folder in folders:
                if folder.path.parent == workspace and (owner := folder.owner()):
                    stored = index.entries(folder), index.versions(folder), index.use(folder)
                    found.append(history_of(owner.skill, str(folder.path), *stored))
    return found


def comparison(a: Path, b: Path, config: Config) -> Comparison:
    return compare(_results(a, config), _results(b, config))


def _results(path: Path, config: Config) -> Results:
    iteration = find_any_iteration(path, config)
    if not iteration.ours:
        return read_imported(iteration)
    if not SkillFolder(iteration.path.parent).owner():  # Taken out of its workspace, as a CI artifact is.
        return iteration.results()
    with open_index(Workspace(iteration.path.parents[1])) as index:
        return index.results(iteration)
