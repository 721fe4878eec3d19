"""Finding the steps of a run that failed only because the run lacked something that the user has.

An error message alone proves nothing, since agents guess at paths and programs all the time. Each one is checked
against this machine, which is why this is not done where the run was made.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from skill_evals.checks.script_output import captured
from skill_evals.planning.skill import SkillUnderTest
from skill_evals.records import Obstacle
from skill_evals.suites import repository_root
from skill_evals_runner.agents import load_agent
from skill_evals_runner.calls.exchanges import exchanges
from skill_evals_runner.calls.standard_form import standardised
from skill_evals_runner.events import SkillLoad, ToolCall, ToolResult
from skill_evals_runner.job import Bundle, Job, Outcome
from skill_evals_runner.processes.environment import child_environment
from skill_evals_runner.shell import variables_in
from skill_evals_runner.staging.machine import origin_of_module

MOST = 20
"""Kept for one run."""
_LINES = 200
_LINE_CHARS = 600
_COMPLAINT = re.compile(r"o such file|not found|annot find module|can't cd|No module named|ead-only file|not permitted")
_NO_FILE = re.compile(
    r"(?:such file or directory(?::|, \w+)|find module|can't open file|cannot (?:access|stat|open)) ['‘](.+?)['’]"
    r"|: (?:can't read |cannot open )?['‘]?([^:'‘]+)['’]?: (?:No such file|not found)"
    r"|(?:no such file or directory:|can't cd to) (.+)"
)
_NO_PROGRAM = re.compile(
    r"command not found: ([\w.+-]+)|(?:^|: )([\w.+-]+): command not found|: \d+: ([\w.+-]+): not found"
    r"|env: ['‘]?([\w.+-]+)['’]?: No such file"
)
_NO_MODULE = re.compile(r"No module named '?(\w+)(?![\w.])")
_OWN_ENVIRONMENT = re.compile(r"venv|\b(uvx?|conda|poetry|pipx)\b")
_NO_PATH = re.compile(r"does not exist|not found|No such file")
_NO_TOOL = re.compile(r"No such tool available: (mcp__[\w-]+)|Agent type '(.+?)' not found|Unknown skill: ([\w:.-]+)")
_REFUSALS = {"bubblewrap": "read-only file system", "agent": "operation not permitted"}
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b")
_IN_RUN = re.compile(r".*?[/\\]run-\w{8}[/\\](work|scratch[/\\]home)[/\\](.*)")
_IN_PLUGIN = re.compile(r".*?/scratch/plugins/copies/(?:_/)*[^/]+/(.*)")
_AGENT_FOLDERS = {".claude", ".claude.json", ".codex", ".copilot", ".gemini", ".agents", "opencode"}


def find_obstacles(outcome: Outcome, job: Job, tested: SkillUnderTest, staged: Bundle | None) -> tuple[Obstacle, ...]:
    """What in the set-up got in the way of a run. `staged` is the version of the skill that its arm has."""
    if outcome.failure:
        return ()
    found = [Obstacle(kind=kind, subject=subject) for kind, subject in outcome.obstacles]
    if not job.probe:
        found += _ObstacleSearch(outcome, job, tested, staged).obstacles()
    return tuple(dict.fromkeys(found))[:MOST]


class _ObstacleSearch:
    """Goes through the steps of one run."""

    def __init__(self, outcome: Outcome, job: Job, tested: SkillUnderTest, staged: Bundle | None) -> None:
        self.outcome = outcome
        self.job = job
        self.tested = tested
        self.staged = staged
        self.steps = [(call, result) for call, result in exchanges(outcome.events) if result and not result.denied]

    def obstacles(self) -> Iterator[Obstacle]:
        yield from self._failed_load()
        for event in self.outcome.events:
            if isinstance(event, ToolResult) and event.protected is not None:
                yield Obstacle(kind="protected", subject=event.protected)
        for call, result in self.steps:
            for line in _complaints(result.output):
                # A step that worked may have shown a page on troubleshooting, or a log among the input files.
                if result.is_error or not self._is_quoted(line):
                    yield from self._explained(line, call)
            if result.is_error:
                yield from self._about_failed_call(call, result)

    def _failed_load(self) -> Iterator[Obstacle]:
        """An obstacle if the agent asked for the skill, and was never shown it."""
        skill = self.staged
        if not skill or not skill.model_invocable:
            return
        loads = [load for load in self.outcome.events_of(SkillLoad) if load.skill == skill.name]
        if not loads or any(load.forced for load in loads):
            return
        asks = [result for call, result in self.steps if call.loads_skill and skill.name in _input_text(call)]
        if asks and all(ask.is_error for ask in asks) and not self._was_shown(skill):
            yield Obstacle(kind="load", subject=" ".join(asks[0].output.split())[:200])

    def _was_shown(self, skill: Bundle) -> bool:
        """Whether the output of any step holds the start of the skill's longest line."""
        sample = max(skill.body.splitlines(), key=len, default="").strip()[:40]
        return any(sample in result.output for _, result in self.steps)

    def _explained(self, line: str, call: ToolCall) -> Iterator[Obstacle]:
        """The obstacle behind one line of complaint, if the user has what it says is missing."""
        program = captured(_NO_PROGRAM, line)
        module = captured(_NO_MODULE, line)
        path = captured(_NO_FILE, line)
        refusal = _REFUSALS.get(self.outcome.sandbox)
        if program and shutil.which(program):
            yield Obstacle(kind="program", subject=program)
        elif module and not _OWN_ENVIRONMENT.search(_input_text(call)) and _user_can_import(module):
            yield Obstacle(kind="module", subject=module)
        elif path:
            yield from self._missing_file(path)
        elif refusal and refusal in line.lower():
            yield Obstacle(kind="sandbox", subject=line.replace(str(Path.home()), "~")[:200])

    def _about_failed_call(self, call: ToolCall, result: ToolResult) -> Iterator[Obstacle]:
        said = result.output[-_LINES * _LINE_CHARS :]
        paths = _paths_of(call)
        if paths and _NO_PATH.search(said):
            yield from self._missing_file(paths[0])
        # A name that the model made up is its own mistake.
        part = captured(_NO_TOOL, said[:_LINE_CHARS])
        if part and self._skill_names(part.rpartition(":")[2]):
            yield Obstacle(kind="part", subject=part)
        expanded = " ".join(variable.name for variable in variables_in(_input_text(call)))
        for name in dict.fromkeys(_VARIABLE.findall(f"{expanded} {said}")):
            if os.environ.get(name) and name not in self._variables:
                yield Obstacle(kind="variable", subject=name)

    def _missing_file(self, written: str) -> Iterator[Obstacle]:
        for place in self._places(written.replace("\0", "")):
            path = Path(os.path.normpath(place))
            if os.path.lexists(path):
                # The skill's own files are in every run that should have them, though not at their original place.
                own = (self.tested.suite.skill.path / file.path for file in self.tested.bundle.files)
                if str(path) == written or not any(file.is_relative_to(path) for file in own):
                    yield Obstacle(kind="file", subject=self._shown(path))
                return

    def _places(self, written: str) -> Iterator[Path]:
        """Where the user's own agent would have found a path that the run did not."""
        plugin = self.tested.layout.plugin
        in_plugin = _IN_PLUGIN.fullmatch(written)
        in_run = _IN_RUN.fullmatch(written)
        if in_plugin and plugin:
            source = Path(os.path.normpath(plugin.root / in_plugin[1]))
            if not source.is_dir() and source not in self.tested.layout.sources():
                yield source
        elif in_run and in_run[1] == "work":
            yield from self._around_the_skill(in_run[2])
        elif in_run:  # Some agents are given a home of their own.
            yield from self._outside(Path.home() / in_run[2])
        else:
            if Path(written).is_absolute() and self.outcome.sandbox != "none":
                yield from self._outside(Path(written))
            yield from self._around_the_skill(written)

    def _around_the_skill(self, relative: str) -> Iterator[Path]:
        """Where a path from the run folder may lead in the skill's own project, if the skill names that file."""
        if not (self.staged and self._skill_names(Path(relative).name)):
            return
        home = self.tested.suite.skill.path
        folder = Path(load_agent(self.job.agent.name).skills_folder, self.staged.name)
        # A path that began with an unset variable, such as ${CLAUDE_PLUGIN_ROOT}, is left with a leading slash.
        bare = relative.removeprefix("./").lstrip("/")
        if Path(relative).parts[:1] == folder.parts[:1]:
            yield home / os.path.relpath(relative, folder)
        elif relative.startswith(".."):
            yield home / relative
        elif "/" in bare and self._skill_names(bare):
            yield from (above / bare for above in (home, *home.parents) if above.is_relative_to(self._project))

    @cached_property
    def _project(self) -> Path:
        home = self.tested.suite.skill.path
        return repository_root(home) or home.parent.parent

    def _outside(self, path: Path) -> Iterator[Path]:
        """This path outside the run, unless it was kept from the run on purpose.

        Hiding the answers and the user's other skills is no fault, unless the skill counts on them.
        """
        deliberate = self._is_hidden(path) or not _AGENT_FOLDERS.isdisjoint(path.parts)
        if not deliberate or self._skill_names("/".join(path.parts[-2:])):
            yield path

    def _is_hidden(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.job.hidden))

    def _shown(self, path: Path) -> str:
        """The path as a report gives it. Those are posted in public, so it shows no home or project folder."""
        if path.is_relative_to(self._project):
            return path.relative_to(self._project).as_posix()
        if path.is_relative_to(Path.home()):
            return f"~/{path.relative_to(Path.home()).as_posix()}"
        return str(path)

    def _skill_names(self, text: str) -> bool:
        if not (self.staged and text):
            return False
        return any(text.encode() in file.content for file in self.staged.files)

    def _is_quoted(self, line: str) -> bool:
        """Whether this line is in one of the files that the run was given."""
        text = re.sub(r"^\d+\W\s*", "", line).encode()  # A tool that reads a file may number its lines.
        files = list(self.job.files)
        for skill in self.job.skills:
            files += skill.files
        return any(text in file.content for file in files)

    @cached_property
    def _variables(self) -> set[str]:
        patterns = [*self.job.pass_env, *load_agent(self.job.agent.name).variables]
        return {*child_environment(patterns), *self.job.needs.env}


def _input_text(call: ToolCall) -> str:
    return json.dumps([each.input for each in standardised(call)])


def _paths_of(call: ToolCall) -> list[str]:
    """The paths among a call's arguments, such as a file tool's or an MCP tool's."""
    paths = []
    for each in standardised(call):
        paths += [value for key, value in each.input.items() if key.lower().endswith("path") and isinstance(value, str)]
    return paths


def _complaints(output: str) -> list[str]:
    """The lines that may say what was missing. Some agents give a command's output as a JSON string."""
    if not _COMPLAINT.search(output):
        return []
    lines = output.replace("\\n", "\n").splitlines()
    return list(dict.fromkeys(line.strip()[:_LINE_CHARS] for line in lines if _COMPLAINT.search(line)))[:_LINES]


@cache
def _user_can_import(module: str) -> bool:
    return origin_of_module(module, os.environ) is not None
