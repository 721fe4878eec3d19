"""What is kept of a command, so that a report can give it again."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skill_evals.settings import OPTIONS, Settings
from skill_evals.store.invocation import Invocation
from skill_evals.suites import find_subjects
from skill_evals.suites.model import Skill
from skill_evals.suites.paths import SKILL_FILE, shown
from skill_evals_runner.secrets.credentials import secrets_in
from skill_evals_runner.secrets.redaction import conceal, redact


def invocation_of(skill: Skill, settings: Settings) -> Invocation:
    """The command as it would be for this skill alone, with its secrets hidden."""
    holds_others = not skill.is_plugin and len(find_subjects([skill.path])) > 1
    return Invocation(
        folder=str(Path.cwd()),
        skill=shown(skill.path / SKILL_FILE if holds_others else skill.path),
        flags=_values(settings.flags, settings),
        variables=_values(settings.variables, settings),
    )


def _values(keys: Iterable[str], settings: Settings) -> dict[str, Any]:
    """The values of these options as JSON. A table, such as `gate`, has no place on a command line."""
    options = [OPTIONS[key] for key in keys if OPTIONS[key].commands]
    return {option.key: _without_secrets(option.as_json(getattr(settings, option.name))) for option in options}


def _without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, str):
        return value
    conceal(*secrets_in([("", value)]))
    return redact(value)
