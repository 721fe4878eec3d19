"""Staging a job's skills where they live: in their plugin, and beside the files that they link to."""

import json
import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Agent
from skill_evals_runner.job import Bundle, File, Job, Plugin
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.staging.files import write_files

_ROOT, _DATA = "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"


def plugins_folder(scratch: Path) -> Path:
    """Holds the copies for an agent that loads plugins, and the data that they keep."""
    return scratch / "plugins"


def plugin_roots(job: Job, scratch: Path) -> dict[str, Path]:
    """Where such an agent finds each plugin, by name. They lie deep enough for the links that leave them."""
    if not (around := job.surroundings):
        return {}
    depth = max((posixpath.normpath(f"{around.place}/{file.path}").count("../") for file in around.linked), default=0)
    folder = plugins_folder(scratch).joinpath("copies", *["_"] * depth)
    return {plugin.name: folder / plugin.name for plugin in around.plugins}


def option_variable(option: str) -> str:
    return f"CLAUDE_PLUGIN_OPTION_{re.sub(r'[^A-Z0-9]', '_', option.upper())}"


def plugin_options(job: Job) -> dict[str, dict[str, Any]]:
    """For each plugin, the values that its user would have configured."""
    given = named_variables(job.pass_env) | job.needs.env
    return {
        plugin.name: {
            name: value
            for name, default in plugin.options.items()
            if (value := given.get(option_variable(name), default)) is not None
        }
        for plugin in (job.surroundings.plugins if job.surroundings else ())
    }


class SkillStager:
    """An agent that loads plugins gets each whole. Any other gets their skills as its own, and their files."""

    def __init__(self, job: Job, agent: Agent, folder: Path, scratch: Path) -> None:
        self._folder, self._skills_folder = folder, agent.skills_folder
        self._around = around = job.surroundings
        self._roots = plugin_roots(job, scratch) if agent.loads_plugins else {}
        self._variables: dict[str, str] = {}
        self._options = {f"user_config.{k}": str(v) for each in plugin_options(job).values() for k, v in each.items()}
        self.job = job
        """As the adapter is to see it."""
        if around and around.plugins:
            name = around.plugins[0].name
            self._root = self._roots.get(name) or (folder / agent.skills_folder).parent
            self._data = plugins_folder(scratch) / "data" / f"{name}-inline"  # As Claude Code names it.
            self._variables = {_ROOT: self._root.as_posix(), _DATA: self._data.as_posix()}
            self.job = self._adapted(job, around.plugins)
        if not agent.loads_plugins:
            self.job = self.job.model_copy(update={"skills": tuple(map(self._with_paths, self.job.skills))})

    def folder_of(self, name: str) -> Path:
        if self._roots and self._around and name == self._around.skill:
            return self._root / self._around.place
        return self._folder / self._skills_folder / name

    def write(self) -> list[str]:
        """Returns the skills' folders in the run folder."""
        for plugin in self._around.plugins if self._around else ():
            if root := self._roots.get(plugin.name):
                write_files(root, plugin.files)
        folders = [self.folder_of(skill.name) for skill in self.job.skills]
        for skill, folder in zip(self.job.skills, folders, strict=True):
            top = self._folder if folder.is_relative_to(self._folder) else self._root
            write_files(top, skill.files, folder.relative_to(top).as_posix())
        if self._variables:
            self._data.mkdir(parents=True)
        if self._around:
            self._write_others()
        return [folder.relative_to(self._folder).as_posix() for folder in folders if self._folder in folder.parents]

    def _write_others(self) -> None:
        assert self._around
        around, home = self._around, self.folder_of(self._around.skill)
        linked = {Path(posixpath.normpath(f"{home.as_posix()}/{file.path}")): file for file in around.linked}
        if self._roots:
            top = next(folder for folder in self._root.parents if folder.name == "copies")
            return _add_files(top, {path: file for path, file in linked.items() if self._root not in path.parents})
        if around.plugins:
            # Another SKILL.md would offer a skill twice, or offer this one to the baseline.
            own = (file for skill in self.job.skills if skill.name == around.skill for file in skill.files)
            shared = {self._root / file.path: file for file in around.plugins[0].files}
            shared |= {self._root / around.place / file.path: file for file in own}
            linked = {path: file for path, file in (shared | linked).items() if path.name != "SKILL.md"}
        return _add_files(self._folder, linked)

    def _adapted(self, job: Job, plugins: Iterable[Plugin]) -> Job:
        assert self._around
        others = {skill.name: skill for plugin in reversed([*plugins]) for skill in plugin.bundles()}
        others.pop(self._around.skill, None)
        # A neighbour that is in the plugin would otherwise be offered twice.
        skills = [skill for skill in job.skills if skill.name not in others]
        needs = job.needs
        if needs.mcp_config:
            config = self._filled(json.dumps(needs.mcp_config), quoted=True)
            needs = needs.model_copy(update={"mcp_config": json.loads(config)})
        if self._roots:
            skills = [self._as_command(skill) if skill.name == self._around.skill else skill for skill in skills]
        else:
            skills += others.values()
            variables = dict(self._variables)
            if any(file.path.startswith("bin/") for file in self._around.plugins[0].files):
                variables["PATH"] = f"{needs.env.get('PATH', '$PATH')}{os.pathsep}{self._root / 'bin'}"
            needs = needs.model_copy(update={"env": needs.env | variables})
        return job.model_copy(update={"skills": tuple(skills), "needs": needs})

    def _as_command(self, skill: Bundle) -> Bundle:
        assert self._around
        return skill.model_copy(update={"command": self._around.command, "body": self._filled(skill.body)})

    def _with_paths(self, skill: Bundle) -> Bundle:
        """Claude Code fills these variables in as it loads a skill, and other agents do not know them."""

        def filled(text: str) -> str:
            return self._filled(text.replace("${CLAUDE_SKILL_DIR}", self.folder_of(skill.name).as_posix()))

        def edited(file: File) -> File:
            text = filled(file.content.decode("utf-8", "surrogateescape"))
            return file.model_copy(update={"content": text.encode("utf-8", "surrogateescape")})

        files = tuple(edited(file) if file.path == "SKILL.md" else file for file in skill.files)
        return skill.model_copy(update={"body": filled(skill.body), "files": files})

    def _filled(self, text: str, *, quoted: bool = False) -> str:
        values = {name: json.dumps(v)[1:-1] if quoted else v for name, v in (self._variables | self._options).items()}
        return re.sub(r"\$\{([\w.-]+)\}", lambda match: values.get(match[1], match[0]), text)


def _add_files(top: Path, files: dict[Path, File]) -> None:
    """Fixtures and skills keep their places."""
    free = {path: file for path, file in files.items() if top in path.parents and not os.path.lexists(path)}
    write_files(top, (f.model_copy(update={"path": p.relative_to(top).as_posix()}) for p, f in free.items()))
