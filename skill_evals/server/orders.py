"""What the browser can have run. It picks from lists, and the command line is written here."""

import re
from abc import abstractmethod
from contextlib import suppress

from skill_evals.errors import InputError
from skill_evals.planning.agents import agent_configs
from skill_evals.server.catalog import SkillEntry, summary_of
from skill_evals.server.flags import OF_THE_AGENT, as_arguments, study_arguments, workspace_argument
from skill_evals.store.iteration import Iteration
from skill_evals.studies.suggest import records as suggestions
from skill_evals_runner.data import Data

_RUNS = re.compile(r"auto|[1-9][0-9]{0,2}|1000")
_OPTIONS_OF = {"run": "run AGENT MODEL GRADING", "triggers": "AGENT"}


class Order(Data):
    """Work that costs money, which a page prices and then starts."""

    @abstractmethod
    def arguments(self, entry: SkillEntry) -> list[str]:
        """The command's arguments. Raises `InputError` if the page has gone out of date."""


class RunOrder(Order):
    """What the user chose on the page that starts a run."""

    cases: tuple[str, ...]
    """By key."""
    baseline: str
    runs: int | str
    """`auto`, or a number."""
    triggers: bool
    listed: tuple[str, ...] | None = None
    """The keys of all the cases that the page showed."""
    queries: int | None = None
    """How many it showed."""

    def arguments(self, entry: SkillEntry) -> list[str]:
        suite = entry.suite()
        cases = {case.key: case for case in suite.cases}
        offered = baselines(entry, entry.config.for_skill(suite.skill).baseline)
        if self.baseline not in offered or not cases.keys() >= set(self.cases):
            raise InputError("That case or baseline is not one of this skill's. Reload the page.")
        if self.listed is not None and (set(self.listed), self.queries) != (set(cases), len(suite.queries)):
            raise InputError("The cases or the queries have changed since this page was opened. Reload it.")
        if not _RUNS.fullmatch(str(self.runs)):
            raise InputError("For runs, give auto or a number from 1 to 1000.")
        if not self.cases and not self.triggers:
            raise InputError("Choose a case, or the trigger queries.")
        command = "run" if self.cases else "triggers"
        flags = as_arguments(entry.config.flags, _OPTIONS_OF[command])
        arguments = [*_beginning(command, entry), *flags, f"--runs={self.runs}"]
        if not self.cases:
            return arguments
        if set(self.cases) != cases.keys():
            arguments += [f"--case={cases[key].id}" for key in self.cases]
        _, baseline_flag = offered[self.baseline]
        arguments.append(baseline_flag)
        if not self.triggers:
            arguments.append("--no-triggers")
        return arguments


class ResumeOrder(Order):
    """One of a skill's `unfinished` iterations."""

    iteration: str

    def arguments(self, entry: SkillEntry) -> list[str]:
        iteration = entry.iteration(self.iteration)
        if iteration not in unfinished(entry):
            raise InputError(f"{iteration.name} has been finished, or a later run has begun. Reload the page.")
        manifest = iteration.manifest()
        # `--resume` takes up the iteration's own flags, and `view` may have been started with others since.
        replaced = set(manifest.flags)
        if not any(agent.made(manifest) for agent in agent_configs(entry.config.for_skill(entry.suite().skill))):
            replaced.update(OF_THE_AGENT)
        flags = {key: value for key, value in entry.config.flags.items() if key not in replaced}
        return [*_beginning(manifest.kind, entry), *as_arguments(flags, _OPTIONS_OF[manifest.kind]), "--resume"]


class TrialOrder(Order):
    """A suggestion to measure."""

    suggestion: str
    """Its `Edit.identity`, since the next `suggest` gives its number to another."""
    resume: bool = False

    def arguments(self, entry: SkillEntry) -> list[str]:
        arguments = [*suggest_arguments(entry), f"--try={_number_of(self.suggestion, entry)}"]
        if self.resume:
            arguments.append("--resume")
        return arguments


class Application(Data):
    """A suggestion to make in the skill, which is free."""

    suggestion: str

    def arguments(self, entry: SkillEntry) -> list[str]:
        return [*_beginning("suggest", entry), f"--apply={_number_of(self.suggestion, entry)}"]


def baselines(entry: SkillEntry, configured: str) -> dict[str, tuple[str | Iteration, str]]:
    """List the baselines that the page offers, each with its label or its iteration, and with its flag."""
    choices: dict[str, tuple[str | Iteration, str]] = {
        "none": ("The agent without the skill", "--baseline=none"),
        "previous": ("The last tested version that differs", "--baseline=previous"),
        "HEAD": ("The version in git's HEAD", "--baseline=HEAD"),
        "alone": ("No baseline", "--no-baseline"),
    }
    choices.setdefault(configured, (configured, f"--baseline={configured}"))
    for iteration in reversed(entry.iterations()):
        choices[iteration.name] = (iteration, f"--baseline={iteration.snapshot_path}")
    return choices


def unfinished(entry: SkillEntry) -> list[Iteration]:
    """The iterations that `--resume` would go on with: the last of `run` and of `triggers`, if it lacks something."""
    stored = [pair for pair in entry.folder.readable_iterations() if entry.holds(pair[0].path)]
    found = []
    for kind in _OPTIONS_OF:
        of_kind = [(iteration, manifest) for iteration, manifest in stored if manifest.kind == kind]
        if not of_kind:
            continue
        latest, manifest = of_kind[0]
        of_one_command = [iteration for iteration, _ in of_kind if iteration.name in (latest.name, *manifest.matrix)]
        found += list(filter(_lacks_something, of_one_command))[:1]
    return found


def suggest_arguments(entry: SkillEntry) -> list[str]:
    """`suggest`, with the agent whose runs led to the stored suggestions."""
    stored = suggestions.read(entry.folder)
    sources = (iteration for iteration in entry.iterations() if stored and iteration.name == stored.iteration)
    return study_arguments("suggest", entry, next(sources, None))


def _lacks_something(iteration: Iteration) -> bool:
    with suppress(InputError):
        return not summary_of(iteration).complete
    return True  # A damaged run, which `--resume` makes again.


def _beginning(command: str, entry: SkillEntry) -> list[str]:
    """The skill is named by its file, since its folder may hold further skills that were not chosen."""
    return [command, str(entry.suite().skill.path / "SKILL.md"), workspace_argument(entry)]


def _number_of(identity: str, entry: SkillEntry) -> int:
    stored = suggestions.read(entry.folder)
    for suggestion in stored.suggestions if stored else ():
        if suggestion.identity == identity:
            return suggestion.number
    raise InputError("A later `suggest` has replaced that suggestion. Reload the page.")
