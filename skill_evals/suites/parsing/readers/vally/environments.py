"""The agent's environment, which a Vally file gives by itself or by its name in `.vally.yaml`."""

from skill_evals.errors import InputError
from skill_evals.suites.parsing.readers.vally import project_file, values
from skill_evals.suites.parsing.readers.vally.values import Mapping
from skill_evals.wording import brief

ENVIRONMENTS = ("agent_environment", "environment")
"""The two names of one key."""


class NamedEnvironments:
    """Finds the environments of the eval files in one folder."""

    def __init__(self, project: project_file.ProjectFile) -> None:
        self._project = project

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
        by_name = self._project.section("environments")
        if name not in by_name:
            raise InputError(f"no {project_file.NAME} above this file defines the environment {brief(name)}")
        return values.mapping(by_name, name)
