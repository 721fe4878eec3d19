"""The command line of a next step: the one that made the result, with a few options changed."""

import shlex
from collections.abc import Mapping, Sequence

from skill_evals.settings import OPTIONS
from skill_evals.store.invocation import Invocation

_GROUPS = {
    "run": "AGENT MODEL GRADING CASES STUDY RESULTS",
    "triggers": "AGENT STUDY RESULTS",
    "suggest": "AGENT MODEL GRADING CASES STUDY RESULTS",
    "grade": "MODEL GRADING RESULTS",
    "check": "",
}
"""The groups of options that each of these commands takes."""
_NOT_KEPT = ("json", "dry_run", "resume", "changed_since", "rejudge")
"""A step names its own skill, says itself whether it resumes, and is for a person to read.

It keeps the new verdicts that `--rejudge` paid for.
"""


def command_line(command: str, paths: Sequence[str], given: Invocation, changes: Mapping[str, object]) -> str:
    """Write the command for a POSIX shell, with those of the `given` options that it takes.

    `changes` are laid over them. None leaves an option out, and False turns a switch off.
    """
    kept = {key: value for key, value in given.options.items() if key not in _NOT_KEPT}
    variables = []
    flags = []
    for key, value in (kept | dict(changes)).items():
        option = OPTIONS.get(key)
        if option is None or value is None or not option.is_for(f"{command} {_GROUPS[command]}"):
            continue
        if value is True:
            flags.append(option.flag)
        elif value is not False:
            for each in value if isinstance(value, list | tuple) else [value]:
                flags += [option.flag, _text(each)]
        elif key not in given.flags:  # No flag turns off what a variable or the settings file has turned on.
            variables.append(f"SKILL_LIFT_{key.upper()}=false")
    places = [f"./{path}" if path.startswith("-") else path for path in paths]
    return " ".join([*variables, shlex.join(["skill-lift", command, *places, *flags])])


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
