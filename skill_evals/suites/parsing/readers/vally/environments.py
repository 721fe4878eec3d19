"""The agent's environment, which a Vally file gives by itself or by its name in `.vally.yaml`."""

from functools import cached_property
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.readers.vally import values
from skill_evals.suites.parsing.readers.vally.values import Mapping
from skill_evals.suites.paths import project_root, shown
from skill_evals.wording import brief

ENVIRONMENTS = ("agent_environment", "environment")
"""The two names of one key."""
_SETTINGS = ".vally.yaml"


class NamedEnvironments:
    """Finds the environments of the eval files in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.consulted: list[Path] = []
        """The files that were looked for."""

    def of(self, holder: Mapping) -> Mapping:
        """The agent's environment that the top or a stimulus gives, by itself or by its name."""
        keys = [key for key in ENVIRONMENTS if holder.get(key) is not None]
        if len(keys) > 1:
            raise InputError("has both `agent_environment` and `environment`; keep one")
        if not keys:
            return {}
        name = holder[keys[0]]
        if not isinstance(name, str):
            return values.mapping(holder, keys[0])
        if name not in self._by_name:
            raise InputError(f"no {_SETTINGS} above this file defines the environment {brief(name)}")
        return values.mapping(self._by_name, name)

    @cached_property
    def _by_name(self) -> Mapping:
        top = project_root(self._folder)
        for folder in (self._folder, *self._folder.parents):
            file = folder / _SETTINGS
            self.consulted.append(file)
            if file.is_file():
                try:
                    return values.mapping(values.mapping({_SETTINGS: read_document(file)}, _SETTINGS), "environments")
                except InputError as error:
                    raise InputError(f"{shown(file)}: {error}") from error
            if folder == top:
                break
        return {}
