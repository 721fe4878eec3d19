"""From a job's outcome to the record that is stored as run.json."""

from datetime import datetime

from skill_evals.execution.obstacles import find_obstacles
from skill_evals.execution.run_spec import RunSpec
from skill_evals.records import RunRecord
from skill_evals.spending.costs import tokens_of
from skill_evals.suites.model import Case
from skill_evals_runner.calls.standard_form import standardised, without_hooks
from skill_evals_runner.data import first_few
from skill_evals_runner.events import Answer, SkillLoad, ToolCall, ToolResult
from skill_evals_runner.job import Outcome


def record_of(
    spec: RunSpec, outcome: Outcome, *, number: int, attempts: int, started_at: datetime, cost_usd: float | None
) -> RunRecord:
    """Sum up a run. `outcome`, `started_at` and `cost_usd` are those of its last attempt."""
    provenance = spec.agent.provenance
    model = outcome.models[0] if outcome.models else provenance.model
    answers = outcome.events_of(Answer)
    effort = answers[0].effort if answers else None
    loads = _skill_loads(spec, outcome)
    steps = list(without_hooks(outcome.events))
    results = [event for event in steps if isinstance(event, ToolResult)]
    model_notes = spec.shared_model.notes(spec.arm.skill, {"model": model, "effort": effort})
    unnamed = spec.reach.unnamed_in(steps) if spec.reach else ()
    return RunRecord(
        **spec.identity(),
        number=number,
        purpose=spec.request.purpose,
        status=outcome.status,
        failure=outcome.failure,
        attempts=attempts,
        started_at=started_at,
        seconds=round(outcome.seconds, 3),
        tokens=tokens_of(outcome.usage),
        cost_usd=cost_usd,
        tool_calls=sum(isinstance(event, ToolCall) for event in steps),
        tool_errors=sum(result.is_error or result.denied for result in results),
        denied_tools=_denied_tools(outcome),
        effort=effort,
        unclear_answer=any(answer.alternative for answer in answers),
        other_models=outcome.models[1:],
        obstacles=find_obstacles(outcome, spec.job, spec.plan.skill, spec.arm.skill),
        forced=spec.job.force is not None,
        triggered=_triggered(loads, spec.plan.settings.trigger_turns),
        loaded=tuple(dict.fromkeys(load.skill for load in loads)),
        provenance=provenance.model_copy(update={"model": model}),
        skill_hash=spec.arm.hash,
        input_hash=spec.input_hash,
        reach_hash=spec.reach_hash(unnamed),
        unnamed=unnamed,
        sandbox=outcome.sandbox,
        left_out=outcome.left_out,
        notes=(*outcome.notes, *model_notes, *_on_unnamed(spec, unnamed)),
    )


def _on_unnamed(spec: RunSpec, unnamed: tuple[str, ...]) -> list[str]:
    """A note, if a case used parts of the plugin that nothing names. A query is meant to load the other skills."""
    if not unnamed or not isinstance(spec.request.item, Case):
        return []
    names = first_few([path.partition("/")[2] for path in unnamed])
    return [
        f"The agent used the plugin's {names}, which the skill does not name, so --changed-since would miss an edit "
        "there. List it in the suite's `depends_on`."
    ]


def _skill_loads(spec: RunSpec, outcome: Outcome) -> list[SkillLoad]:
    """The run's loads. A plugin that is under test as a whole has loaded once any of its skills has."""
    loads = outcome.events_of(SkillLoad)
    surroundings = spec.job.surroundings
    if not (spec.plan.skill.suite.skill.is_plugin and surroundings):
        return loads
    own_skills = {skill.name for skill in surroundings.plugins[0].skills.values()}
    as_plugin = {"skill": spec.plan.manifest.skill}
    return loads + [load.model_copy(update=as_plugin) for load in loads if load.skill in own_skills]


def _triggered(loads: list[SkillLoad], window: int) -> tuple[str, ...]:
    """The skills that the agent itself asked for within the first `window` model turns, in order."""
    chosen = [load.skill for load in loads if not load.forced and (load.step or 1) <= window]
    return tuple(dict.fromkeys(chosen))


def _denied_tools(outcome: Outcome) -> tuple[str, ...]:
    """The tools that the permission rules refused. A protected call is left out, since no rule could allow it."""
    names = {call.id: standardised(call)[0].name for call in outcome.events_of(ToolCall)}
    denied = [result for result in outcome.events_of(ToolResult) if result.denied and result.protected is None]
    return tuple(dict.fromkeys(names.get(result.id, "unknown") for result in denied))
