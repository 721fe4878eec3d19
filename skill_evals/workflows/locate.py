"""Finding the skill or the iteration that an argument names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import Exit, InputError
from skill_evals.planning.plan import OF_THE_ENDING, prefix_of
from skill_evals.planning.skill import results_folder
from skill_evals.progress import Progress
from skill_evals.records import Manifest
from skill_evals.settings import OPTIONS, Settings
from skill_evals.store.imported import find_imported
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.studies.benchmark.study import BenchmarkStudy
from skill_evals.studies.registry import study_of
from skill_evals.suites import find_subjects, read_skill, read_suite, read_suites
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import is_subject

Work = Callable[[Path, Config, Progress], CommandResult]


def one_suite(path: Path, config: Config) -> Suite:
    return read_suites([_skill_folder(path)], config)[0]


def one_skill(path: Path, config: Config, *, or_plugin: bool = False) -> tuple[Suite, Settings]:
    suite = one_suite(path, config)
    if suite.skill.is_plugin and not or_plugin:
        raise InputError(f"{path}: is a whole plugin, and this command works on one skill. Give a skill's folder.")
    return suite, config.for_skill(suite.skill)


def study_one_skill(
    kind: str,
    study: Callable[[Suite, Settings, Progress], CommandResult],
    path: Path,
    config: Config,
    progress: Progress,
) -> CommandResult:
    config = with_earlier_flags(kind, [_skill_folder(path)], config, progress)
    return study(*one_skill(path, config, or_plugin=kind == "bisect"), progress)


def with_earlier_flags(kind: str, paths: Sequence[Path], config: Config, progress: Progress) -> Config:
    """Under `--resume`, the latest command of this kind lends its flags wherever this one gives none."""
    if not config.settings.resume:
        return config
    folders = (results_folder(skill, config.for_skill(skill)) for skill in map(read_skill, find_subjects(paths)))
    manifests: list[Manifest] = []
    with suppress(InputError):  # Planning says what is wrong with a skill.
        manifests += (manifest for folder in folders for _, manifest in folder.readable_iterations(prefix_of(kind)))
    latest = max((each for each in manifests if each.kind == kind), key=lambda each: each.created_at, default=None)
    earlier = {key: value for key, value in (latest.flags if latest else {}).items() if key not in config.flags}
    unfinished = any(each.stopped for each in manifests if latest and each.flags == latest.flags)
    known = OPTIONS.keys() - (() if unfinished else OF_THE_ENDING)
    if earlier := {key: value for key, value in earlier.items() if key in known}:
        progress.note(f"Going on with the same {', '.join(OPTIONS[key].flag for key in earlier)} as before.")
    return config.beneath(earlier)


def for_each_skill(alone: Work, among_many: Work, path: Path, config: Config, progress: Progress) -> CommandResult:
    """Lets a command for one skill take a folder of them. One that it cannot work on does not stop the others."""
    folders: list[Path] = []
    with suppress(InputError):  # It may be an iteration, and otherwise the command says what is wrong.
        folders = [] if Iteration(path).ours or SkillFolder(path).ours else find_subjects([path])
    if len(folders) < 2 or path.resolve() in folders:
        return alone(path, config, progress)
    results, errors = [], []
    for folder in folders:
        try:
            results.append(among_many(folder, config, progress))
        except InputError as error:
            errors.append(str(error))
    if not results:
        raise InputError("\n".join(errors))
    for message in errors:
        progress.note(f"error: {message}")
    entries = [entry for done in results for entry in done.entries]
    lines = [line for done in results for line in done.summary.splitlines()]
    last_first = dict.fromkeys(reversed(lines))  # Advice that every skill gets is given once, at the end.
    return CommandResult(entries, "\n".join(reversed(last_first)), Exit.INCOMPLETE if errors else Exit.MEASURED)


def find_iteration(path: Path, config: Config, *, with_cases: bool = False) -> Iteration:
    """An iteration's folder, or the latest iteration of a skill or of its folder in a workspace."""
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    if (iteration := Iteration(path.resolve())).ours:
        if (study := study_of(iteration)) is not BenchmarkStudy:
            result = study.result_path(iteration).name
            raise InputError(f"{path}: not an iteration, but a search among variants; its result is in {result}")
        return iteration
    folder = SkillFolder(path.resolve())
    if not folder.owner():
        if find_imported(path):
            raise InputError(f"{path}: another tool wrote it, so only `report` and `compare` can read it")
        skill = read_skill(_skill_folder(path))
        folder = results_folder(skill, config.for_skill(skill))
    return folder.latest(with_cases=with_cases)


def find_any_iteration(path: Path, config: Config) -> Iteration:
    """As `find_iteration`, or one that skill-creator wrote."""
    ours = Iteration(path).ours or SkillFolder(path).owner()
    return (not ours and find_imported(path)) or find_iteration(path, config)


def suite_of(iteration: Iteration, config: Config) -> Suite:
    """Today's suite for a stored iteration."""
    manifest = iteration.manifest()
    recorded = manifest.skill_path
    path = SkillFolder(iteration.path.parent).skill_path() or Path(recorded or "")
    if not is_subject(path):
        raise InputError(f"{iteration.path}: its skill is no longer at {recorded}")
    skill = read_skill(path) if manifest.evals_file else None
    if not (skill and manifest.evals_file) or config.sets("evals", skill):
        return one_suite(path, config)
    if not (file := path / manifest.evals_file).is_file():
        raise InputError(f"{iteration.path}: its suite is no longer at {file}; name it with --evals")
    return read_suite(path, evals=file, queries=config.for_skill(skill).queries)


def _skill_folder(path: Path) -> Path:
    folders = find_subjects([path])
    if path.resolve() in folders:
        return path.resolve()
    if len(folders) > 1:
        raise InputError(f"{path}: holds {len(folders)} skills, and this command takes one, such as {folders[0]}")
    return folders[0]
