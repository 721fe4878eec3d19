"""Finding the skill or the iteration that an argument names."""

from pathlib import Path

from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.agents import choices, only_choice
from skill_evals.execution.subject import Subject
from skill_evals.store.imported import find_imported
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_skills, read_skill, read_suite, read_suites
from skill_evals.suites.model import Suite

_OWN_REPORTS = {
    "optimize": "search.md",
    "description": "search.md",
    "ablate": "ablation.json",
    "bisect": "bisection.json",
}


def one_suite(path: Path, config: Config) -> Suite:
    return read_suites([_one_skill(path)], config)[0]


def one_subject(path: Path, config: Config, *, any_agent: bool = False) -> Subject:
    """A command that runs no agent need not mind a matrix in the configuration."""
    suite = one_suite(path, config)
    settings = config.for_skill(suite.skill)
    return Subject(suite, settings, choices(settings)[0] if any_agent else only_choice(settings))


def find_iteration(path: Path, config: Config, *, with_cases: bool = False) -> Iteration:
    """An iteration's folder, or the latest iteration of a skill or of its folder in a workspace."""
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    if (iteration := Iteration(path.resolve())).ours:
        if report := _OWN_REPORTS.get(iteration.manifest().kind):
            raise InputError(f"{path}: not an iteration, but a search among variants; its result is in {report}")
        return iteration
    folder = SkillFolder(path.resolve())
    if not folder.owner():
        if find_imported(path):
            raise InputError(f"{path}: another tool wrote it, so only `report` and `compare` can read it")
        skill = read_skill(_one_skill(path))
        folder = Workspace.chosen(config.for_skill(skill).workspace).folder_of(skill)
    for iteration in reversed(folder.iterations()):
        if not with_cases or iteration.manifest().cases:
            return iteration
    wanted = "iteration with cases" if with_cases else "iteration"
    raise InputError(f"{path}: no {wanted} in {folder.path.parent}. Run it first, or give --workspace.")


def find_any_iteration(path: Path, config: Config) -> Iteration:
    """As `find_iteration`, or one that skill-creator wrote."""
    ours = Iteration(path).ours or SkillFolder(path).owner()
    return (not ours and find_imported(path)) or find_iteration(path, config)


def suite_of(iteration: Iteration, config: Config) -> Suite:
    """Today's suite for a stored iteration."""
    manifest = iteration.manifest()
    recorded = manifest.skill_path
    path = SkillFolder(iteration.path.parent).skill_path() or Path(recorded or "")
    if not (path / "SKILL.md").is_file():
        raise InputError(f"{iteration.path}: its skill is no longer at {recorded}")
    suite = one_suite(path, config)
    if not manifest.evals_file or config.sets("evals", suite.skill):
        return suite
    if not (file := path / manifest.evals_file).is_file():
        raise InputError(f"{iteration.path}: its suite is no longer at {file}; name it with --evals")
    return read_suite(path, evals=file, queries=config.for_skill(suite.skill).queries)


def _one_skill(path: Path) -> Path:
    found = find_skills([path])
    if path.resolve() in found:
        return path.resolve()
    if len(found) > 1:
        raise InputError(f"{path}: holds {len(found)} skills, and this command takes one, such as {found[0]}")
    return found[0]
