"""The secrets that a run is given: in its variables, its needs and its git-ignored files."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from skill_evals_runner.job import File, Job
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.secrets.credentials import handed_over
from skill_evals_runner.secrets.ignored_files import IgnoredFile, is_in_a_build
from skill_evals_runner.secrets.redaction import conceal, conceal_file, concealed_files

_LARGEST_PUBLIC_FILE = 2**20


def conceal_given(job: Job) -> None:
    """Have `redact` hide all the secrets of a job."""
    conceal(*_values(job))
    shipped = job.source.files if job.source else ()
    conceal_ignored([*job.files, *job.skill_files, *shipped], job.turns)


def conceal_ignored(files: Sequence[File], texts: Iterable[str]) -> None:
    """Have `redact` hide what the git-ignored ones among these files hold, unless the rest or `texts` say it too."""
    ignored = [file for file in files if file.ignored]
    if not ignored:
        return
    public = {text.encode("utf-8", "replace") for text in texts}
    shared_folders: set[PurePosixPath] = set()
    for file in files:
        if file.ignored:
            continue
        if len(file.content) <= _LARGEST_PUBLIC_FILE:
            public.add(file.content)
        path = PurePosixPath(file.path)
        if not path.name.startswith("."):  # Such as .gitkeep, which a build's folder may have.
            shared_folders.update(path.parents)
    shared = tuple(public)
    for file in ignored:
        is_built = is_in_a_build(file.path, shared_folders)
        conceal_file(IgnoredFile(file.path, file.content, shared, is_built=is_built))


def has_secrets(job: Job) -> bool:
    """Whether a run may have come by a secret other than its agent's own key."""
    return bool(_values(job)) or any(file.whole_forms or file.credentials for file in concealed_files())


def _values(job: Job) -> set[str]:
    return job.needs.secrets | handed_over(named_variables(job.pass_env))
