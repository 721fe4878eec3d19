"""The secrets that a run is given: in its variables, its needs and its git-ignored files."""

from collections.abc import Iterable, Sequence

from skill_evals_runner.job import File, Job
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.secrets.credentials import handed_over
from skill_evals_runner.secrets.ignored_files import IgnoredFile
from skill_evals_runner.secrets.redaction import conceal, conceal_file, conceal_passwords, concealed_files

_LARGEST_PUBLIC_FILE = 2**20


def conceal_given(job: Job) -> None:
    """Have `redact` hide all the secrets of a job."""
    conceal(*_values(job))
    conceal_passwords([*job.needs.named_values, *named_variables(job.pass_env).items()])
    shipped = job.source.files if job.source else ()
    conceal_ignored([*job.files, *job.skill_files, *shipped], job.turns)


def conceal_ignored(files: Sequence[File], texts: Iterable[str]) -> None:
    """Have `redact` hide what the git-ignored ones among these files hold, unless the rest or `texts` say it too."""
    ignored = [file for file in files if file.ignored]
    if not ignored:
        return
    public = {text.encode("utf-8", "replace") for text in texts}
    public.update(file.content for file in files if not file.ignored and len(file.content) <= _LARGEST_PUBLIC_FILE)
    shared = tuple(public)
    for file in ignored:
        conceal_file(IgnoredFile(file.path, file.content, shared))


def has_secrets(job: Job) -> bool:
    """Whether a run may have come by a secret other than its agent's own key."""
    return bool(_values(job)) or any(file.is_hidden_whole or file.credentials for file in concealed_files())


def _values(job: Job) -> set[str]:
    return job.needs.secrets | handed_over(named_variables(job.pass_env))
