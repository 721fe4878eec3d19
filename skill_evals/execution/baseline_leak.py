"""Finding out that a baseline run saw the skill, which spoils the comparison."""

import re

from skill_evals.execution.run_spec import RunSpec
from skill_evals_runner.calls.actions import UseSkill
from skill_evals_runner.calls.standard_form import standardised
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import SkillLoad, ToolCall, ToolResult
from skill_evals_runner.job import Bundle, Failure, Job, Outcome
from skill_evals_runner.secrets.redaction import redact

_DISTINCTIVE_CHARS = 40
"""A shorter line of the skill could turn up in any text."""
_LEAKED_LINES = 2
_LEAKED_SHARE = 0.8


def fail_if_leaked(spec: RunSpec, outcome: Outcome) -> Outcome:
    """The outcome, turned into an error if it is a baseline that saw the skill. Such a run measures nothing."""
    if spec.arm.skill or outcome.failure:
        return outcome
    skill = spec.plan.skill.bundle
    if not (_loaded(skill, outcome, spec.job) or _was_shown(skill, outcome, spec.job)):
        return outcome
    message = f"the baseline saw {spec.plan.manifest.skill}; remove the copy that the agent can reach"
    return outcome.model_copy(update={"status": "error", "failure": Failure(kind="isolation", message=message)})


def _loaded(skill: Bundle, outcome: Outcome, job: Job) -> bool:
    """Whether the agent asked for the skill and got it. Asking in vain, because the prompt names it, is harmless."""
    if not any(load.skill == skill.name for load in outcome.events_of(SkillLoad)):
        return False
    requests = {call.id for call in _calls_for(skill, outcome, job)}
    if not requests:
        return True
    return any(result.id in requests and not result.is_error for result in outcome.events_of(ToolResult))


def _calls_for(skill: Bundle, outcome: Outcome, job: Job) -> list[ToolCall]:
    """The calls that asked for this skill by name or, if none names it, all that asked for a skill."""
    names = [skill.name]
    if job.surroundings and job.surroundings.plugins:
        names.append(job.surroundings.command)
    alternatives = "|".join(map(re.escape, names))
    whole_name = re.compile(rf"(?<![\w-])({alternatives})(?![\w:-])")
    loads = [call for call in outcome.events_of(ToolCall) if call.loads_skill]
    by_name = [call for call in loads if whole_name.search(_request(call))]
    return by_name or loads


def _request(call: ToolCall) -> str:
    """The skill that a call asks for, or all of its input if it is no call of a skill tool."""
    asked = [action.skill for action in actions_of(call) if isinstance(action, UseSkill)]
    return " ".join(asked) or str([each.input for each in standardised(call)])


def _was_shown(skill: Bundle, outcome: Outcome, job: Job) -> bool:
    """Whether tools showed the agent most of the skill's text, and no file that was staged explains that."""
    results = outcome.events_of(ToolResult)
    if not results:
        return False
    shown = "\n".join(result.output for result in results)
    lines = {line.strip() for line in skill.body.splitlines()}
    distinctive = [line for line in lines if len(line) >= _DISTINCTIVE_CHARS]
    staged = [*job.files, *job.skill_files]
    leaked = 0
    for line in distinctive:
        if redact(line) in shown and not any(line.encode() in file.content for file in staged):
            leaked += 1
    return leaked >= _LEAKED_LINES and leaked >= _LEAKED_SHARE * len(distinctive)
