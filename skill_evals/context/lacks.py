"""What a skill names that its runs will lack, as far as its text and this machine can show before any run.

`execution.obstacles` finds the rest afterwards, from the steps that failed.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skill_evals.context import mentions
from skill_evals.context.layout import Layout, LayoutReader
from skill_evals.context.plugin_files import PluginRefused
from skill_evals.context.references import PLUGIN_VARIABLE
from skill_evals.context.servers import given_servers
from skill_evals.errors import InputError
from skill_evals.settings import Settings
from skill_evals.suites import find_skills
from skill_evals.suites.bundles import is_secret
from skill_evals.suites.model import Problem, Suite
from skill_evals.suites.paths import SKILL_FILE, project_root, real, shown, text_of, within
from skill_evals_runner.confinement.bubblewrap import SCRIPTS, bubblewrap_problem
from skill_evals_runner.data import first_few
from skill_evals_runner.job import Needs
from skill_evals_runner.processes.environment import at_home, child_environment

_SET_FOR_A_RUN = ("ANTHROPIC_", "CLAUDE_", "SKILL_LIFT_", "GIT_CONFIG_", "XDG_")
_CREDENTIAL = re.compile(r"_(KEY|TOKEN|SECRET|PASSWORD)$")
_WEB_TOOLS = ("WebFetch", "WebSearch")


@dataclass(frozen=True)
class Lack:
    """One kind of thing that runs will be without, and how to give it to them."""

    detail: str
    remedy: str = ""
    is_of_the_plugin: bool = False
    """The plugin cannot be staged, which is so for all its skills."""

    @property
    def message(self) -> str:
        return f"{self.detail} {self.remedy}".rstrip()


def lacks_of(suite: Suite, settings: Settings, reader: LayoutReader | None = None) -> list[Lack]:
    """What the runs of a suite's cases will lack.

    A suite without cases lacks nothing, since a query's run ends before the skill is followed.
    """
    if not suite.cases or any(not problem.case for problem in suite.errors):
        return []
    try:
        layout = (reader or LayoutReader()).of(suite, settings.context)
        return list(_LackSearch(suite, settings, layout).lacks())
    except (InputError, OSError) as error:
        return [Lack(f"{error}.", is_of_the_plugin=isinstance(error, PluginRefused))]


def with_lacks(suites: Iterable[Suite], settings_of: Callable[[Suite], Settings]) -> Iterator[Suite]:
    """The suites, with a warning for each lack. A plugin that cannot be staged is one error, of its first skill."""
    reader = LayoutReader()
    found = [(suite, lacks_of(suite, settings_of(suite), reader)) for suite in suites]
    refused: dict[Lack, list[str]] = {}
    for suite, lacks in found:
        for lack in lacks:
            if lack.is_of_the_plugin:
                refused.setdefault(lack, []).append(suite.skill.name)
    for suite, lacks in found:
        file = shown(suite.skill.path / SKILL_FILE)
        problems = list(suite.problems)
        for lack in lacks:
            if not lack.is_of_the_plugin:
                problems.append(Problem(severity="warning", file=file, message=lack.message))
            elif skills := refused.pop(lack, None):
                problems.insert(0, _refusal(lack, file, skills))
        yield suite.model_copy(update={"problems": tuple(problems)})


def _refusal(lack: Lack, file: str, skills: list[str]) -> Problem:
    if len(skills) == 1:
        return Problem(severity="error", file=file, message=lack.message)
    message = f"{lack.message} This holds for {len(skills):,} skills: {first_few(skills, 3)}."
    return Problem(severity="error", file=file, message=message, places=tuple(skills))


def _lack(what: str, names: Iterable[str], remedy: str) -> Iterator[Lack]:
    if listed := list(dict.fromkeys(names)):
        yield Lack(f"{what}: {first_few(listed)}.", remedy)


class _LackSearch:
    """Compares what a skill names with what its runs are given.

    What any one case provides counts as provided, since cases may try different parts of a skill.
    """

    def __init__(self, suite: Suite, settings: Settings, layout: Layout) -> None:
        self.suite = suite
        self.settings = settings
        self.layout = layout
        self.body = suite.skill.body
        self.home = suite.skill.path
        self.needs: list[Needs] = [case.needs for case in suite.cases]
        self.setups = "\n".join({needs.setup or "" for needs in self.needs})

    def lacks(self) -> Iterator[Lack]:
        yield from map(Lack, self.layout.notes)
        if any(needs.network is not None for needs in self.needs) and self.settings.cluster in (None, "local"):
            problem = "--sandbox is off" if self.settings.sandbox == "off" else bubblewrap_problem()
            if problem:
                yield Lack(f"Cases that limit `network` will not run, because {problem}.")
        yield from _lack(
            "Runs will lack these parts of the skill's plugin", self._parts(), "Use --context plugin to stage them."
        )
        if not self.layout.plugin:
            yield from _lack(
                "The skill is in no plugin, so runs will not set",
                PLUGIN_VARIABLE.findall(self.body),
                "List it in its plugin, or name its own files from ${CLAUDE_SKILL_DIR}.",
            )
        yield from _lack("Runs will lack these skills, which it calls on", self._skills(), "Add each with --with.")
        yield from _lack("Runs will lack these MCP servers", self._servers(), "Give the suite `mocks` or `mcp_config`.")
        yield from _lack(
            "Runs will lack these files, which you have",
            self._files(),
            "Move them into the skill, or list them in a case's `files`.",
        )
        yield from _lack(
            "The skill's commands use programs that are not on PATH",
            self._programs(),
            "Install those that your cases need, here or in the suite's `setup`.",
        )
        yield from _lack(
            "Runs will lack these variables", self._variables(), "Pass each with --env, or set it in the suite's `env`."
        )
        yield from _lack(
            "Claude Code will be denied these tools", self._tools(), "Add them to the suite's `allowed_tools`."
        )

    @cached_property
    def _neighbours(self) -> set[str]:
        return {folder.name for folder in find_skills(self.settings.with_)} if self.settings.with_ else set()

    def _parts(self) -> Iterator[str]:
        """The parts of its plugin that the skill names, if that is not staged."""
        if self.layout.plugins:
            return
        for part in self.layout.named:
            if part.kind != "server" and not (part.kind == "skill" and part.name in self._neighbours):
                yield f"the {part.kind} {part.name}"

    def _skills(self) -> Iterator[str]:
        """The skills beside it that it calls on, and that are in no plugin with it."""
        known = self._neighbours | {part.name for part in self.layout.named} | {self.home.name}
        for name in mentions.skills(self.body):
            if name not in known and not self.settings.together and (self.home.parent / name / SKILL_FILE).is_file():
                yield name

    def _servers(self) -> Iterator[str]:
        """The MCP servers that the skill names, and that no case starts or mocks."""
        given: set[str] = set()
        for needs in self.needs:
            given.update(map(_as_in_tool_names, given_servers(needs)))
        own = [part.name for part in self.layout.named if part.kind == "server"]
        # Claude Code calls a plugin's server plugin_PLUGIN_SERVER.
        endings = tuple(f"_{name}" for name in own)
        others = [name for name in mentions.mcp_servers(self.body) if not name.endswith(endings)]
        return (name for name in (*own, *others) if _as_in_tool_names(name) not in given)

    def _files(self) -> Iterator[str]:
        """The files that the skill names and the user has, as the skill writes them."""
        fixtures: set[str] = set()
        for case in self.suite.cases:
            fixtures.update(fixture.path for fixture in case.fixtures)
        for written in mentions.files(self.body):
            if written not in fixtures and written not in self.setups and self._is_left_behind(written):
                yield written

    def _is_left_behind(self, written: str) -> bool:
        """Whether this path leads to a file here, and to none in a run."""
        if written.startswith("~/"):
            return self.settings.sandbox != "off" and os.path.isfile(at_home(written))  # noqa: PTH113 (never raises)
        places = [self.home / written]
        # A bare name, such as README.md, means a file of whatever project the skill is used on.
        if self._project and "/" in written:
            places.append(self._project / written)
        path = next((real(place) for place in places if os.path.isfile(place)), None)  # noqa: PTH113
        if not path or self.layout.has_source(path):
            return False
        return is_secret(path) or not within(path, self._accounted_for)

    @cached_property
    def _project(self) -> Path | None:
        return project_root(self.home)

    @cached_property
    def _accounted_for(self) -> list[Path]:
        """What needs no warning: a skill may well mention its own tests, and its plugin's files have their own."""
        places = [self.home, self.suite.folder, *self.suite.private]
        if plugin := self.layout.plugin:
            places += [plugin.root / part.name for part in self.layout.named if part.kind == "file"]
        return places

    def _programs(self) -> Iterator[str]:
        """The programs that the skill starts and that are not on PATH, if runs have this machine's PATH."""
        if any("PATH" in needs.env for needs in self.needs) or self.settings.cluster not in (None, "local"):
            return
        own = {part.name for part in self.layout.named}
        for needs in self.needs:
            own.update(needs.mocks.commands)
        for name in mentions.programs(self.body):
            is_given = name in own or name in self.setups or self.layout.has_file_named(name)
            if not is_given and not shutil.which(name):
                yield name

    def _variables(self) -> Iterator[str]:
        """The variables that runs will lack: options of the plugin, and those that the skill needs."""
        given = set(child_environment(self.settings.env))
        for needs in self.needs:
            given.update(needs.env)
            given.update(service.url_variable for service in needs.services if service.url_variable)
        if self.layout.plugin and self.layout.plugins:
            yield from (name for name in self.layout.plugin.required_variables() if name not in given)
        for name in self._needed_variables():
            if name not in given and name not in self.settings.env and not name.startswith(_SET_FOR_A_RUN):
                yield name

    def _needed_variables(self) -> Iterator[str]:
        """Those that the user has, and keys that its commands cannot work without. The rest may be placeholders."""
        for name in mentions.shell_variables(self.body):
            if os.environ.get(name) or _CREDENTIAL.search(name):
                yield name
        for source in self.layout.own.values():
            if source.suffix in SCRIPTS:
                yield from (name for name in mentions.code_variables(text_of(source)) if os.environ.get(name))

    def _tools(self) -> Iterator[str]:
        """The web tools that the skill names, and that neither it nor a case allows."""
        allowed = f"{self.suite.skill.frontmatter.get('allowed-tools')} {[needs.allowed_tools for needs in self.needs]}"
        if any(agent.partition(":")[0] == "claude" for agent in self.settings.agent):
            yield from (tool for tool in _WEB_TOOLS if re.search(rf"\b{tool}\b", self.body) and tool not in allowed)


def _as_in_tool_names(server: str) -> str:
    return re.sub(r"[^\w-]", "_", server)
