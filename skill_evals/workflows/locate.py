"""Finding the skill or the iteration that an argument names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from skill_evals.changes.parts import is_same_skill
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import Exit, InputError
from skill_evals.git import as_cloned
from skill_evals.granting import grant
from skill_evals.planning.plan import OF_THE_ENDING, prefix_of
from skill_evals.planning.resume import as_resumed
from skill_evals.planning.skill import SkillReader, results_folder
from skill_evals.progress import Progress
from skill_evals.records import Manifest
from skill_evals.settings import OPTIONS, Settings
from skill_evals.store.imported import find_imported
from skill_evals.store.iteration import MANIFEST, Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.studies.benchmark.study import BenchmarkStudy
from skill_evals.studies.registry import study_of
from skill_evals.suites import find_subjects, read_skill, read_suite, read_suites
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import is_subject
from skill_evals.workflows.summary import with_summary

S = TypeVar("S")
R = TypeVar("R")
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
    suite, settings = one_skill(path, config, or_plugin=kind == "bisect")
    result = study(as_resumed(kind, suite, settings), settings, progress)
    return after_a_study(result, settings, progress)


def after_a_study(result: CommandResult, settings: Settings, progress: Progress) -> CommandResult:
    """Bring the summary up to date. A study changes no status, but one that edits the skill makes it stale."""
    if settings.dry_run:
        return result
    return with_summary(result, Workspace.chosen(settings.workspace), progress)


def with_earlier_flags(kind: str, paths: Sequence[Path], config: Config, progress: Progress) -> Config:
    """Under `--resume`, the latest command of this kind lends its flags wherever this one gives none."""
    if not config.settings.resume:
        return config
    manifests: list[Manifest] = []
    for path in find_subjects(paths):
        with suppress(InputError):  # Planning says what is wrong with a skill.
            skill = read_skill(path)
            folder = results_folder(skill, config.for_skill(skill))
            for iteration, manifest in folder.readable_iterations(prefix_of(kind)):
                manifests.append(_without_borrowed_rights(iteration, manifest))
    latest = max((each for each in manifests if each.kind == kind), key=lambda each: each.created_at, default=None)
    if latest is None:
        return config
    lent = OPTIONS.keys() - config.flags.keys()
    if not any(each.stop for each in manifests if each.flags == latest.flags):
        lent -= set(OF_THE_ENDING)
    earlier = {key: value for key, value in latest.flags.items() if key in lent}
    if earlier:
        progress.note(f"Going on with the same {', '.join(OPTIONS[key].flag for key in earlier)} as before.")
    return config.beneath(earlier)


def _without_borrowed_rights(iteration: Iteration, manifest: Manifest) -> Manifest:
    """The manifest without the flags that give runs more than their sandbox does, if it came with a clone."""
    flags = {}
    for key, value in manifest.flags.items():
        if key not in OPTIONS or not grant(OPTIONS[key], value, Path.cwd()):
            flags[key] = value
    if flags == manifest.flags or as_cloned(iteration.path / MANIFEST) is None:
        return manifest
    return manifest.model_copy(update={"flags": flags})


def for_each_skill(alone: Work, among_many: Work, path: Path, config: Config, progress: Progress) -> CommandResult:
    """Lets a command for one skill take a folder of them. One that it cannot work on does not stop the others."""
    folders: list[Path] = []
    with suppress(InputError):  # It may be an iteration, and otherwise the command says what is wrong.
        folders = [] if Iteration(path).ours or SkillFolder(path).ours else find_subjects([path])
    if len(folders) < 2 or path.resolve() in folders:
        return alone(path, config, progress)
    results, code = each_that_can(folders, lambda folder: among_many(folder, config, progress), progress)
    entries = [entry for done in results for entry in done.entries]
    lines = [line for done in results for line in done.summary.splitlines()]
    last_first = dict.fromkeys(reversed(lines))  # Advice that every skill gets is given once, at the end.
    return CommandResult(entries, "\n".join(reversed(last_first)), code)


def each_that_can(subjects: Sequence[S], work: Callable[[S], R], progress: Progress) -> tuple[list[R], Exit]:
    """The results of the work on each subject, and the exit code. Bad input stops the command only if all have it."""
    results = []
    errors = []
    for subject in subjects:
        try:
            results.append(work(subject))
        except InputError as error:
            errors.append(str(error))
    if not results:
        raise InputError("\n".join(errors))
    for message in errors:
        progress.note(f"error: {message}")
    return results, Exit.INCOMPLETE if errors else Exit.MEASURED


def find_iteration(path: Path, config: Config, *, with_cases: bool = False) -> Iteration:
    """An iteration's folder, or the latest iteration of a skill or of its folder in a workspace."""
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    iteration = Iteration(path.resolve())
    if iteration.ours:
        study = study_of(iteration)
        if study is not BenchmarkStudy:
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
    if not manifest.evals_file:
        return one_suite(path, config)
    skill = read_skill(path)
    if config.sets("evals", skill):
        return one_suite(path, config)
    file = path / manifest.evals_file
    if not file.exists():
        raise InputError(f"{iteration.path}: its suite is no longer at {file}; name it with --evals")
    return read_suite(path, evals=file, queries=config.for_skill(skill).queries)


def workspace_of(iteration: Iteration) -> Workspace | None:
    """The workspace that holds an iteration. None for one that was copied out on its own."""
    folder = SkillFolder.of(iteration)
    return Workspace(folder.workspace_path) if folder.ours else None


def warn_if_edited(manifest: Manifest, suite: Suite, progress: Progress) -> None:
    with suppress(InputError):
        today = SkillReader().read(suite, (), manifest.context).fingerprint()
        if not is_same_skill(manifest, today):
            progress.note(f"warning: {manifest.skill} has been edited since these runs were made.")


def _skill_folder(path: Path) -> Path:
    folders = find_subjects([path])
    if path.resolve() in folders:
        return path.resolve()
    if len(folders) > 1:
        raise InputError(f"{path}: holds {len(folders)} skills, and this command takes one, such as {folders[0]}")
    return folders[0]
