"""A skill made ready to test: read once, so that editing it while runs are under way changes nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.execution.agents import Choice
from skill_evals.execution.prices import cost_per_run
from skill_evals.git import Repository
from skill_evals.judging import needs_judge
from skill_evals.llm import backend_name, model_name
from skill_evals.records import Manifest, Provenance, Version, now
from skill_evals.settings import Settings, Thresholds
from skill_evals.store.committed import read_calibration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import bundle, find_skills, load_fixtures, read_suite
from skill_evals.suites.model import Case, Query, Suite
from skill_evals_runner.data import digest
from skill_evals_runner.environment import named_variables, redact, secrets_in
from skill_evals_runner.job import Bundle, File, Needs, digest_files

_MEASURED = (
    "runs", "timeout", "max_turns", "trigger_turns", "activation", "baseline", "no_baseline", "no_triggers",
    "case", "failed", "env", "judge_votes", "pairwise", "sandbox",
)  # fmt: skip


def require_sound(suite: Suite, cases: Iterable[Case] | None = None) -> None:
    """Refuse a suite with errors, except those that concern only cases that will not run."""
    keys = None if cases is None else {None, *(case.key for case in cases)}
    errors = [p for p in suite.problems if p.severity == "error" and (keys is None or p.case in keys)]
    if errors:
        raise InputError("\n".join(f"{problem.file}: {problem.message}" for problem in errors))


@dataclass
class Subject:
    suite: Suite
    settings: Settings
    choice: Choice
    beside: Sequence[Suite] = ()
    """Skills to stage as neighbours, on top of those from `--with`."""
    bundles: dict[Path, Bundle] = field(default_factory=dict)
    """By folder. Subjects that share it read each skill once, and so all stage the same version."""
    also_hidden: list[Path] = field(default_factory=list)
    _files: dict[tuple[Any, ...], tuple[tuple[File, ...], str]] = field(default_factory=dict)

    @cached_property
    def skill(self) -> Bundle:
        return self._bundle(self.suite)

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace.chosen(self.settings.workspace)

    @property
    def folder(self) -> SkillFolder:
        return self.workspace.folder_of(self.suite.skill)

    @cached_property
    def neighbour_suites(self) -> list[Suite]:
        added = [read_suite(path) for path in find_skills(self.settings.with_)] if self.settings.with_ else []
        by_name: dict[str, Suite] = {}
        for other in (self.suite, *self.beside, *added):
            if (first := by_name.setdefault(other.skill.name, other)).skill.path != other.skill.path:
                places = f"{first.skill.path} and {other.skill.path}"
                raise InputError(f"{places} are both named {other.skill.name}, so an agent cannot have both")
        return [other for other in by_name.values() if other is not self.suite]

    @cached_property
    def neighbours(self) -> tuple[Bundle, ...]:
        return tuple(map(self._bundle, self.neighbour_suites))

    @cached_property
    def neighbour_hashes(self) -> dict[str, str]:
        return {neighbour.name: neighbour.hash for neighbour in self.neighbours}

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        """Wherever the answers or an unstaged copy of the skill can be read; git's objects hold both."""
        suites = (self.suite, *self.neighbour_suites)
        paths = [self.workspace.path, *self.also_hidden, *(p for s in suites for p in (s.skill.path, *s.private))]
        if repository := Repository.around(self.suite.skill.path):
            paths += repository.other_copies(self.suite.skill.path)
        return tuple(dict.fromkeys(map(str, paths)))

    def _bundle(self, suite: Suite) -> Bundle:
        if (path := suite.skill.path) not in self.bundles:
            self.bundles[path] = bundle(path, private=suite.private, name=suite.skill.name)
        return self.bundles[path]

    def fixtures(self, item: Case | Query) -> tuple[tuple[File, ...], str]:
        """Its files and their hash."""
        if item.fixtures not in self._files:
            files = load_fixtures(item.fixtures)
            self._files[item.fixtures] = files, digest_files(files)
        return self._files[item.fixtures]

    @property
    def flat_cost(self) -> float | None:
        """What a run costs, if that is known without its tokens."""
        choice = self.choice
        return 0 if choice.name == "local" else cost_per_run(self.settings.prices, choice.model, choice.name)

    def case_hash(self, case: Case) -> str:
        return digest(case.prompt, *case.follow_ups, self.fixtures(case)[1], *filter(None, [case.needs.setup]))

    @property
    def chosen_evals(self) -> str | None:
        home, file = self.suite.skill.path, self.suite.evals_file
        if not (file and self.settings.evals):
            return None
        return (file.relative_to(home) if file.is_relative_to(home) else file).as_posix()

    def suite_hash(self, cases: Sequence[Case], queries: Sequence[Query]) -> str:
        """The same on every machine, so it leaves out absolute paths."""
        local: Any = {"fixtures": True, "assertions": {"__all__": {"reference"}}}
        items: list[Case | Query] = [*cases, *queries]
        return digest(*(item.model_dump_json(exclude=local) + self.fixtures(item)[1] for item in items))

    def judge_model(self, cases: Sequence[Case]) -> str | None:
        judged = any(map(needs_judge, cases)) or (cases and self.settings.pairwise)
        return model_name(self.settings) if judged else None

    def version(self) -> Version:
        home = self.suite.skill.path
        if not (repository := Repository.around(home)) or not (commit := repository.commit("HEAD")):
            return Version(hash=self.skill.hash)
        staged = {home / file.path for file in self.skill.files}
        changed = any(path in staged or not path.exists() for path in repository.uncommitted(home))
        return Version(hash=self.skill.hash, commit=commit, uncommitted=changed)

    def manifest(self, kind: str, cases: Sequence[Case] = (), queries: Sequence[Query] = (), **rest: Any) -> Manifest:
        """The agent's version is added once the agent has been found."""
        settings, choice, judge_model = self.settings, self.choice, self.judge_model(cases)
        measured = {name: getattr(settings, name) for name in _MEASURED}
        options = sorted(map(redact, settings.agent_option))
        measured |= {"agent": choice.label, "model": choice.model, "agent_option": options}
        return Manifest(
            kind=kind,
            skill=self.skill.name,
            skill_path=str(self.suite.skill.path),
            evals_file=self.chosen_evals,
            description=self.skill.description,
            version=self.version(),
            created_at=now(),
            tool_version=metadata.version("skill-lift"),
            provenance=Provenance(agent=choice.label, model=choice.model),
            judge=backend_name(settings) if judge_model else None,
            judge_model=judge_model,
            suite_hash=self.suite_hash(cases, queries),
            runs=settings.runs,
            activation=settings.activation,
            settings={name: list(value) if isinstance(value, tuple) else value for name, value in measured.items()},
            env_hashes=_env_hashes(settings.env),
            cases=tuple(map(storable, cases)),
            case_hashes={case.key: self.case_hash(case) for case in cases},
            queries=tuple(queries),
            neighbours=self.neighbour_hashes,
            calibration=read_calibration(self.suite, judge_model),
            **rest,
        )


def thresholds_of(suite: Suite, settings: Settings) -> Thresholds:
    return replace(settings.gate, advisory=settings.gate.advisory or suite.advisory)


def _env_hashes(patterns: Iterable[str]) -> dict[str, str]:
    """A key may be renewed without changing what is measured, and not even its hash is stored."""
    found = named_variables(patterns).items()
    return {name: "secret" if secrets_in([(name, value)]) else digest(value) for name, value in found}


def storable(case: Case) -> Case:
    """`env` and `mcp_config` may hold keys."""
    return case.model_copy(update={"needs": Needs()})
