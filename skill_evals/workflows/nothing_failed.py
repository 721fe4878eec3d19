"""`--failed --strict` with no failed case to run. It may pass only if the stored results leave nothing in doubt."""

from functools import partial

from skill_evals.analysis import analyse
from skill_evals.analysis.gate.policy import Policy
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.parts import as_used_by, changed_staging
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.session import Session
from skill_evals.planning.agents import AgentConfig
from skill_evals.planning.selection import iterations_with_cases, last_runs
from skill_evals.planning.skill import SkillReader, results_folder
from skill_evals.planning.suite_terms import thresholds_of
from skill_evals.progress import Progress
from skill_evals.records import Fingerprint, Manifest
from skill_evals.settings import Settings
from skill_evals.store.committed import read_pin
from skill_evals.suites.model import Suite
from skill_evals.workflows.status import standing_of


def require_nothing_in_doubt(
    suite: Suite, config: Config, agent: AgentConfig, reader: SkillReader, progress: Progress
) -> None:
    """Raise `InputError` unless the stored results pass the gate with today's skill, queries and agent."""
    settings = config.for_skill(suite.skill)
    doubt = _doubt(suite, settings, agent, reader, progress) or _open_fault(suite, config, agent, reader)
    if doubt:
        raise InputError(
            f"--failed --strict: no case of {suite.skill.name} failed last time, but {doubt}. Drop --failed to gate it."
        )


def _open_fault(suite: Suite, config: Config, agent: AgentConfig, reader: SkillReader) -> str | None:
    """What an earlier iteration on this agent found that no case shows, such as queries that went wrong."""
    settings = config.for_skill(suite.skill)
    folder = results_folder(suite.skill, settings)
    stands = standing_of(folder, folder.iterations(), suite, read_pin(suite), config, reader)
    if stands is None or stands.runner != (agent.label, agent.model) or thresholds_of(suite, settings).advisory:
        return None
    if stands.status.state in ("broken", "failing"):
        return f"it is still {stands.status.state}, as {stands.benchmark.metadata.iteration} found"
    return None


def _doubt(suite: Suite, settings: Settings, agent: AgentConfig, reader: SkillReader, progress: Progress) -> str | None:
    earlier = iterations_with_cases(suite, settings, agent)
    iteration, manifest = earlier[0]
    today = DependencyReader(suite).measured()
    # Each case passed in the last iteration that had it, which may be older than the last of all.
    deciding = {run.iteration: run.manifest for run in last_runs(earlier, today).values()}

    skill = reader.read(suite, settings.with_, settings.context)
    staged = skill.fingerprint()
    for stored, then in deciding.items():
        if changed_staging(then.dependencies, as_used_by(stored.readable_runs(), staged)):
            return "the skill has been edited since"
    if not settings.no_triggers and _has_unmeasured_queries(suite, settings, today, staged):
        return "some of its queries have never run on this version"
    if not agent.made(manifest):
        return "that was on another agent or model"
    if changes := _agent_changes(list(deciding.values()), agent, settings, progress):
        return f"the agent has changed since ({'; '.join(changes)})"

    policy = Policy.of(manifest).made_strict().held_to(thresholds_of(suite, settings))
    last = analyse(iteration.results(), policy=policy)
    if last.gate.failed:
        return f"{iteration.name} fails the gate for another reason"
    if not last.complete:
        return f"{iteration.name} was not fully measured"
    return None


def _has_unmeasured_queries(suite: Suite, settings: Settings, today: MeasuredSuite, staged: Fingerprint) -> bool:
    """Whether some query has not been put to this version of the skill."""
    unmeasured = {key for key, query in today.queries.items() if not query.is_case}
    for _, manifest in results_folder(suite.skill, settings).readable_iterations():
        if not manifest.stop and not changed_staging(manifest.dependencies, staged):
            unmeasured -= diff_suites(MeasuredSuite.of_manifest(manifest), today).same_queries
    return bool(unmeasured)


def _agent_changes(deciding: list[Manifest], agent: AgentConfig, settings: Settings, progress: Progress) -> list[str]:
    """How the agent differs from the one that made these iterations. Asking it for its version costs nothing."""
    session = Session("run", settings, progress)
    now = session.run(partial(session.agent, agent, settings)).provenance
    changes = [change for then in deciding for change in now.changes_since(then.provenance)]
    return list(dict.fromkeys(changes))
