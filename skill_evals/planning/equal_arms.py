"""Giving every arm whatever the skill's frontmatter would give its own arm alone: tools, a model and an effort."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skill_evals.planning.agents import PreparedAgent
from skill_evals.suites.bundles import fields_of, with_text
from skill_evals.suites.frontmatter import replace_setting
from skill_evals.suites.paths import SKILL_FILE
from skill_evals_runner.agents import load_agent
from skill_evals_runner.job import AgentSpec, Bundle, Needs

DEFAULT_TOOLS = "default"
"""In `allowed_tools`, stands for the tools that a case has without that key."""
_NAME = re.compile(r"\w[\w.:/@\[\]-]*")


def shared_tools(needs: Needs, versions: Sequence[Bundle]) -> tuple[Needs, tuple[str, ...]]:
    """A job's `needs` and `extra_tools`. On top of the default, every arm gets what any version of the skill asks."""
    if needs.allowed_tools is not None and DEFAULT_TOOLS not in needs.allowed_tools:
        return needs, ()
    tools = set(needs.allowed_tools or ()).union(*(version.allowed_tools for version in versions)) - {DEFAULT_TOOLS}
    return needs.model_copy(update={"allowed_tools": None}), tuple(sorted(tools))


@dataclass(frozen=True)
class SharedModel:
    """The model and effort of all arms: what the user chose, or else what the skill under test asks for."""

    chosen: Mapping[str, str | None]
    """The value of each key that the agent would obey in a SKILL.md. None leaves it to the agent."""
    adopted: Mapping[str, str]
    """The values that were taken from the skill."""

    @classmethod
    def of(cls, agent: PreparedAgent, tested: Bundle) -> "SharedModel":
        keys = load_agent(agent.spec.name).frontmatter_settings
        given = {**agent.spec.options, "model": agent.provenance.model}
        adopted = {key: value for key, value in _asked(tested, keys).items() if not given.get(key)}
        return cls({key: given.get(key) or adopted.get(key) for key in keys}, adopted)

    def spec(self, spec: AgentSpec) -> AgentSpec:
        """The agent, with the model and the options that were taken from the skill."""
        options = {**spec.options, **self.adopted}
        return spec.model_copy(update={"model": options.pop("model", spec.model), "options": options})

    def staged(self, skill: Bundle) -> Bundle:
        """The skill, with a frontmatter that cannot switch its arm to anything else."""
        for key in self._overruled(skill):
            content = next(file.content for file in skill.files if file.path == SKILL_FILE)
            skill = with_text(skill, replace_setting(content, key, self.chosen[key]))
        return skill

    def changes(self, skill: Bundle | None) -> list[str]:
        """What sets this arm's runs apart from those of the command's own settings and an untouched skill."""
        keys = {*self.adopted, *self._overruled(skill)}
        return [f"{key}: {self.chosen[key]}" for key in sorted(keys)]

    def notes(self, skill: Bundle | None, reported: Mapping[str, str | None]) -> list[str]:
        """A sentence on each setting that was taken from the skill, and on each that was set aside."""
        notes = [
            f"Every arm got `{key}: {value}`, as the skill asks; the agent reported {reported.get(key) or 'none'}."
            for key, value in self.adopted.items()
        ]
        for key, value in self._overruled(skill).items():
            used = self.chosen[key] or f"the agent's default {key}"
            notes.append(f"`{key}: {value}` in a SKILL.md was set aside, so that every arm ran with {used}.")
        return notes

    def _overruled(self, skill: Bundle | None) -> dict[str, str]:
        """What this version asks for in its frontmatter and does not get."""
        if not skill:
            return {}
        return {key: value for key, value in _asked(skill, [*self.chosen]).items() if value != self.chosen[key]}


def _asked(skill: Bundle, keys: Sequence[str]) -> dict[str, str]:
    fields = fields_of(skill) if keys else {}
    written = {key: str(fields.get(key) or "").strip() for key in keys}
    return {key: value for key, value in written.items() if _NAME.fullmatch(value) and value.lower() != "inherit"}
