"""Staging a job's skills where they live: in their plugin, and beside the files that they link to."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Agent
from skill_evals_runner.job import Bundle, File, Job, Plugin, Surroundings
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.staging.files import write_files

_ROOT = "CLAUDE_PLUGIN_ROOT"
_DATA = "CLAUDE_PLUGIN_DATA"


def plugins_folder(scratch: Path) -> Path:
    """Holds the copies for an agent that loads plugins, and the data that they keep."""
    return scratch / "plugins"


def plugin_roots(job: Job, scratch: Path) -> dict[str, Path]:
    """Where such an agent finds each plugin, by name. They lie deep enough for the links that leave them."""
    around = job.surroundings
    if not around:
        return {}
    depth = max((posixpath.normpath(f"{around.place}/{file.path}").count("../") for file in around.linked), default=0)
    folder = plugins_folder(scratch).joinpath("copies", *["_"] * depth)
    return {plugin.name: folder / plugin.name for plugin in around.plugins}


def option_variable(option: str) -> str:
    return f"CLAUDE_PLUGIN_OPTION_{re.sub(r'[^A-Z0-9]', '_', option.upper())}"


def plugin_options(job: Job) -> dict[str, dict[str, Any]]:
    """For each plugin, the values that its user would have configured."""
    given = named_variables(job.pass_env) | job.needs.env
    plugins = job.surroundings.plugins if job.surroundings else ()
    options = {}
    for plugin in plugins:
        values = {name: given.get(option_variable(name), default) for name, default in plugin.options.items()}
        options[plugin.name] = {name: value for name, value in values.items() if value is not None}
    return options


class SkillStager:
    """Puts one job's skills and plugins where its agent will find them.

    An agent that loads plugins gets each whole. Any other gets their skills as its own, and their files.
    """

    def __init__(self, job: Job, agent: Agent, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._skills_folder = agent.skills_folder
        self._around = around = job.surroundings
        self._roots = plugin_roots(job, scratch) if agent.loads_plugins else {}
        self._variables: dict[str, str] = {}
        self._options: dict[str, str] = {}
        for options in plugin_options(job).values():
            self._options |= {f"user_config.{name}": str(value) for name, value in options.items()}
        self.written: dict[Path, File] = {}
        """Each file that has been staged, by its place."""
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
        """Where the skill of this name is staged."""
        if self._roots and self._around and name == self._around.skill:
            return self._root / self._around.place
        return self._folder / self._skills_folder / name

    def write(self) -> list[str]:
        """Write everything, and return those of the skills' folders that are in the run folder."""
        if self._around and self._roots:
            for plugin in self._around.plugins:
                self._write(self._roots[plugin.name], plugin.files)
        folders = [self.folder_of(skill.name) for skill in self.job.skills]
        for skill, folder in zip(self.job.skills, folders, strict=True):
            top = self._folder if folder.is_relative_to(self._folder) else self._root
            self._write(top, skill.files, folder.relative_to(top).as_posix())
        if self._variables:
            self._data.mkdir(parents=True)
        if self._around:
            self._write_others(self._around)
        return [folder.relative_to(self._folder).as_posix() for folder in folders if self._folder in folder.parents]

    def _write(self, top: Path, files: Sequence[File], below: str = "") -> None:
        write_files(top, files, below)
        self.written |= {top / below / file.path: file for file in files}

    def _add_files(self, top: Path, files: dict[Path, File]) -> None:
        """Write the files that lie below `top` and whose places are free, so fixtures and skills keep theirs."""
        free = []
        for path, file in files.items():
            if top in path.parents and not os.path.lexists(path):
                free.append(file.model_copy(update={"path": path.relative_to(top).as_posix()}))
        self._write(top, free)

    def _write_others(self, around: Surroundings) -> None:
        """Write the files that the skill links to and, for an agent that loads no plugin, the plugin's files."""
        home = self.folder_of(around.skill)
        files = {Path(posixpath.normpath(f"{home.as_posix()}/{file.path}")): file for file in around.linked}
        if self._roots:
            top = next(folder for folder in self._root.parents if folder.name == "copies")
            self._add_files(top, {path: file for path, file in files.items() if self._root not in path.parents})
            return
        if around.plugins:
            files = self._plugin_files(around) | files
            # Another SKILL.md would offer a skill twice, or offer this one to the baseline.
            files = {path: file for path, file in files.items() if path.name != "SKILL.md"}
        self._add_files(self._folder, files)

    def _plugin_files(self, around: Surroundings) -> dict[Path, File]:
        """The files of the skill's plugin by their places, with the skill's own if this arm has it."""
        files = {self._root / file.path: file for file in around.plugins[0].files}
        for skill in self.job.skills:
            if skill.name == around.skill:
                files |= {self._root / around.place / file.path: file for file in skill.files}
        return files

    def _adapted(self, job: Job, plugins: Iterable[Plugin]) -> Job:
        """The job with its plugins' skills, variables and MCP paths as this agent needs them."""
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
        """The skill with the variables filled in that Claude Code fills as it loads one, and other agents do not."""

        def filled(text: str) -> str:
            return self._filled(text.replace("${CLAUDE_SKILL_DIR}", self.folder_of(skill.name).as_posix()))

        def edited(file: File) -> File:
            text = filled(file.content.decode("utf-8", "surrogateescape"))
            return file.model_copy(update={"content": text.encode("utf-8", "surrogateescape")})

        files = tuple(edited(file) if file.path == "SKILL.md" else file for file in skill.files)
        return skill.model_copy(update={"body": filled(skill.body), "files": files})

    def _filled(self, text: str, *, quoted: bool = False) -> str:
        """The text with the plugin's variables and options filled in. `quoted` escapes them for a JSON string."""
        values = self._variables | self._options
        if quoted:
            values = {name: json.dumps(value)[1:-1] for name, value in values.items()}
        return re.sub(r"\$\{([\w.-]+)\}", lambda match: values.get(match[1], match[0]), text)
