"""What one iteration will measure. Planning spends nothing and writes nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from typing import Any

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.parts import Part
from skill_evals.context.reach import Reach, leaves_a_choice
from skill_evals.judging import needs_judge
from skill_evals.llm import backend_name, model_name
from skill_evals.planning.agents import AgentConfig
from skill_evals.planning.ignored_files import conceal_inputs, private_files
from skill_evals.planning.skill import SkillUnderTest, results_folder
from skill_evals.planning.suite_rights import drafts_behind, hiding, suite_rights
from skill_evals.planning.suite_terms import suite_file
from skill_evals.planning.versions import SkillVersion
from skill_evals.records import Manifest, Provenance, now
from skill_evals.settings import OPTIONS, Settings
from skill_evals.store.committed import read_calibration
from skill_evals.store.workspace import ITERATION, SkillFolder
from skill_evals.suites.fixture_cache import FixtureCache
from skill_evals.suites.model import Case, Query, Suite
from skill_evals_runner.data import digest, sealed
from skill_evals_runner.job import Needs, SuiteRights
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.secrets.credentials import handed_over
from skill_evals_runner.secrets.redaction import conceal, conceal_passwords, redact

_CHOOSE_THE_WORK = ("agent", "model", "agent_option", "case", "evals", "queries", "good", "bad")
_MAKE_CONTROLS = ("audit", "init")
OF_THE_ENDING = ("strict", "junit")
"""Flags that `--resume` takes up only for a command that never came to its end, so that its gate is not lost."""


@dataclass(frozen=True)
class Plan:
    """One skill on one agent: the inputs of its runs, and the manifest that will record them."""

    skill: SkillUnderTest
    agent: AgentConfig
    settings: Settings
    dependencies: DependencyReader
    cases: Sequence[Case]
    manifest: Manifest
    old: SkillVersion | None

    @property
    def fixtures(self) -> FixtureCache:
        return self.dependencies.fixtures

    @property
    def folder(self) -> SkillFolder:
        return results_folder(self.skill.suite.skill, self.settings)

    @property
    def prefix(self) -> str:
        return prefix_of(self.manifest.kind)

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        """What no agent may read."""
        paths = [self.folder.path.parent, self.old and self.old.path, *self.skill.private_paths()]
        return tuple(dict.fromkeys(str(path) for path in paths if path))

    @cached_property
    def suite_rights(self) -> SuiteRights:
        suite = self.skill.suite
        rights = suite_rights(suite, self.settings, self.folder.path)
        if self.manifest.kind != "init":
            return rights
        # What a new draft's code prints goes back to its writer, in any form, before the user could read that code.
        tests = filter(None, [suite.evals_file, *suite.query_files])
        return hiding(rights, [*private_files(suite), *tests])

    def rights_of(self, item: Case | Query) -> SuiteRights:
        """The rights of the suite's code in a run of this case or query."""
        if drafts_behind(self.as_played(item) if isinstance(item, Case) else item, self.skill.suite):
            return self.suite_rights.for_draft()
        return self.suite_rights

    def as_played(self, case: Case) -> Case:
        """The case without its solution, unless the plan makes controls. Nothing else runs one."""
        return case if self.manifest.kind in _MAKE_CONTROLS else case.model_copy(update={"solution": None})


def prefix_of(kind: str) -> str:
    """Names a study's folder, as in `ablate-1`. Only those named `iteration-N` are the skill's history."""
    return ITERATION if kind in ("run", "triggers") else kind


def new_plan(
    kind: str,
    skill: SkillUnderTest,
    agent: AgentConfig,
    settings: Settings,
    cases: Sequence[Case] = (),
    queries: Sequence[Query] = (),
    old: SkillVersion | None = None,
    must_match: Mapping[str, object] | None = None,
    **manifest_fields: Any,
) -> Plan:
    """Plan an iteration, and make its manifest.

    `must_match` holds what `--resume` must find unchanged, beyond the options that affect results.
    """
    dependencies = DependencyReader(skill.suite)
    versions = [skill.bundle, old.skill] if old else [skill.bundle]
    conceal_inputs(skill.suite, dependencies, [*versions, *skill.neighbours], cases, queries)
    conceal(*handed_over(named_variables(settings.env)))
    conceal_passwords(named_variables(settings.env).items())
    judge_model = judge_model_for(cases, settings)
    if any(case.needs.has_model_user for case in cases):
        judge_model = model_name(settings)
    fixtures = dependencies.fixtures
    chosen = bool(cases) and all(case.agent_chooses for case in cases)
    recorded = recorded_options(settings, kind) | {"agent": agent.label, "model": agent.model}
    recorded |= {"agent_option": sorted(map(redact, settings.agent_option)), **(must_match or {})}
    with_descriptions = leaves_a_choice([*cases, *queries], settings)
    staged = skill.fingerprint(with_descriptions=with_descriptions)
    old_staged = {}
    if old and (reach := Reach.of(old.skill, skill.suite)):
        old_staged = {Part.SKILL.value: old.version.hash} | reach.fingerprint(with_descriptions=with_descriptions)
    manifest = Manifest(
        kind=kind,
        skill=skill.bundle.name,
        skill_path=str(skill.suite.skill.path),
        evals_file=chosen_evals(skill.suite, settings),
        description=skill.bundle.description,
        version=skill.version(),
        old_version=old.version if old else None,
        created_at=now(),
        tool_version=metadata.version("skill-lift"),
        provenance=Provenance(agent=agent.label, model=agent.model),
        judge=backend_name(settings) if judge_model else None,
        judge_model=judge_model,
        suite_hash=fixtures.suite_hash(cases, queries),
        runs=settings.repeats,
        max_runs=settings.max_runs,
        activation="auto" if skill.suite.skill.is_plugin or chosen else settings.activation,
        context=skill.layout.context,
        settings=recorded,
        flags=_kept_flags(settings.flags),
        env_hashes=_env_hashes(settings.env),
        prices_hash=digest(repr(sorted(settings.prices.items()))) if settings.prices else None,
        cases=tuple(map(storable, cases)),
        case_hashes={case.key: fixtures.case_hash(case) for case in cases},
        dependencies=dependencies.read(staged, old_staged, cases, queries),
        queries=tuple(queries),
        neighbours=skill.neighbour_hashes,
        calibration=read_calibration(skill.suite, judge_model),
    )
    return Plan(skill, agent, settings, dependencies, cases, manifest.model_copy(update=manifest_fields), old)


def _kept_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `--resume` takes up again, apart from any that holds a secret."""
    keys = (key for key in flags if OPTIONS[key].affects != "nothing" or key in _CHOOSE_THE_WORK + OF_THE_ENDING)
    return {key: flags[key] for key in keys if redact(str(flags[key])) == str(flags[key])}


def recorded_options(settings: Settings, command: str) -> dict[str, Any]:
    """The options that affect results, as JSON. Those of `run` apply to every study, since a file can set them."""
    commands = f"{command} run AGENT GRADING CASES MODEL STUDY"
    options = [option for option in OPTIONS.values() if option.affects != "nothing" and option.is_for(commands)]
    recorded = {option.key: option.as_json(getattr(settings, option.name)) for option in options}
    return recorded | {"runs": settings.repeats}  # Whether they adapt is the manifest's `sampling`.


def judge_model_for(cases: Sequence[Case], settings: Settings) -> str | None:
    judged = any(map(needs_judge, cases)) or (cases and settings.pairwise)
    return model_name(settings) if judged else None


def chosen_evals(suite: Suite, settings: Settings) -> str | None:
    """The suite's file, if `--evals` named it."""
    return suite_file(suite) if settings.evals else None


def storable(case: Case) -> Case:
    """The case without its needs, since `env` and `mcp_config` may hold keys."""
    return case.model_copy(update={"needs": Needs()})


def _env_hashes(patterns: Iterable[str]) -> dict[str, str]:
    """The hash of each variable that `--env` hands over, apart from keys: those may be renewed, and are not stored."""
    variables = named_variables(patterns).items()
    return {name: "secret" if handed_over({name: value}) else sealed(digest(value)) for name, value in variables}
