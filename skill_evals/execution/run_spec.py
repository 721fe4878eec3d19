"""From a case or a query to a job, and from the job's outcome to a record."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from skill_evals.context.servers import with_plugin_servers
from skill_evals.execution.obstacles import find_obstacles
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.equal_arms import SharedModel, shared_tools
from skill_evals.planning.plan import Plan
from skill_evals.records import Purpose, RunRecord
from skill_evals.spending.costs import tokens_of
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Limits, Query
from skill_evals_runner.data import digest
from skill_evals_runner.events import PROTECTED, Answer, SkillLoad, ToolCall, ToolResult
from skill_evals_runner.job import Bundle, Failure, Job, Outcome, Probe
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.secrets.redaction import redact


@dataclass(frozen=True)
class Arm:
    """One side of a comparison: a version of the skill, or none."""

    name: str
    skill: Bundle | None

    @cached_property
    def hash(self) -> str | None:
        return self.skill.hash if self.skill else None


@dataclass(frozen=True)
class RunRequest:
    """Numbered runs of one case or query, in arms that start together."""

    item: Case | Query
    arms: Sequence[Arm]
    numbers: range
    purpose: Purpose = "requested"
    until_majority: bool = False
    """Stop repeating a query once its majority cannot change."""
    fresh: bool = False
    """Take no run from another iteration, even under `--reuse`."""


@dataclass(frozen=True)
class RunSpec:
    """One arm of a request. Its runs are repeats of one job."""

    plan: Plan
    agent: PreparedAgent
    request: RunRequest
    arm: Arm

    @property
    def prompt(self) -> str:
        item = self.request.item
        return item.prompt if isinstance(item, Case) else item.text

    @cached_property
    def _shared(self) -> SharedModel:
        # A query ends before the skill can switch anything.
        is_case = isinstance(self.request.item, Case)
        return SharedModel.of(self.agent, self.plan.skill.bundle) if is_case else SharedModel({}, {})

    @cached_property
    def job(self) -> Job:
        item, tested, settings = self.request.item, self.plan.skill, self.plan.settings
        skill = self.arm.skill and self._shared.staged(self.arm.skill)
        listing = "".join(f"\n- {path}" for path in item.inputs)
        first = f"{self.prompt}\n\nInput files, in the working directory:{listing}" if listing else self.prompt
        needs, source = self.plan.fixtures.needs(item, tested.suite, ship=settings.cluster is not None)
        whole, limits = tested.suite.skill.is_plugin, item.limits if isinstance(item, Case) else Limits()
        around = skill or (None if whole else tested.bundle)
        particular: dict[str, Any]
        if isinstance(item, Case):
            chooses = settings.activation == "auto" or item.agent_chooses or item.should_trigger is not None
            forced = not whole and (item.explicit or not chooses)
            versions = [tested.bundle, *(arm.skill for arm in self.request.arms if arm.skill)]
            needs, extra_tools = shared_tools(needs, versions)
            particular = {
                "extra_tools": extra_tools,
                "turns": (first, *item.follow_ups),
                "force": skill.name if skill and forced else None,
                "keep_everything": any(check.reads_folder(tested.suite.skill.path) for check in item.checks),
            }
        else:
            needs = needs.model_copy(update={"user": None})
            probe = Probe(skill=tested.bundle.name, steps=settings.trigger_turns)
            particular = {"turns": (first,), "probe": probe}
        return Job(
            agent=self._shared.spec(self.agent.spec),
            skills=((skill,) if skill and not whole else ()) + tested.neighbours,
            surroundings=around.surroundings if around else None,
            files=self.plan.fixtures.files(item),
            needs=with_plugin_servers(needs, tested.layout),
            source=source,
            timeout=limits.seconds or settings.timeout,
            max_turns=limits.turns or settings.max_turns,
            pass_env=settings.env,
            sandbox=settings.sandbox,
            hidden=self.plan.hidden,
            **particular,
        )

    @cached_property
    def input_hash(self) -> str:
        around = [self.job.surroundings] if self.job.surroundings else []
        staged = [self.job.files, *(skill.files for skill in self.job.skills), *(each.files for each in around)]
        return digest(
            self.job.model_dump_json(exclude={"agent", "skills", "surroundings", "files", "hidden", "source"}),
            self.agent.config.spec.model_dump_json(),
            self.agent.provenance.model_dump_json(),
            self.arm.hash or "",
            *self._shared.changes(self.arm.skill),
            self.plan.fixtures.hash(self.request.item),
            *(f"{name} {hash}" for name, hash in self.plan.dependencies.of_named_files(self.request.item).items()),
            *([str(self.plan.manifest.judge_model)] if self.job.needs.has_model_user else []),
            str(self.plan.settings.trigger_turns),
            *(each.hash for each in around),
            *sorted(self.plan.skill.neighbour_hashes.values()),
            *(f"{name}={value}" for name, value in sorted(named_variables(self.job.pass_env).items())),
            # A skill's hash leaves these out, so as to be the same on every system.
            *(file.path for files in staged for file in files if file.executable),
        )

    def identity(self) -> dict[str, Any]:
        """The fields of a record that say where it belongs."""
        item = self.request.item
        return {"arm": self.arm.name, **({"case": item.key} if isinstance(item, Case) else {"query": item.number})}

    def screened(self, outcome: Outcome) -> Outcome:
        """A baseline that saw the skill measures nothing."""
        if self.arm.skill or outcome.failure or not _saw(self.plan.skill.bundle, outcome, self.job):
            return outcome
        message = f"the baseline saw {self.plan.manifest.skill}; remove the copy that the agent can reach"
        return outcome.model_copy(update={"status": "error", "failure": Failure(kind="isolation", message=message)})

    def record(self, outcome: Outcome, **rest: Any) -> RunRecord:
        calls = [event for event in outcome.events if isinstance(event, ToolCall)]
        results = [event for event in outcome.events if isinstance(event, ToolResult)]
        names = {call.id: call.name for call in calls}
        loads = [event for event in outcome.events if isinstance(event, SkillLoad)]
        if self.plan.skill.suite.skill.is_plugin and (around := self.job.surroundings):
            own = {skill.name for skill in around.plugins[0].skills.values()}
            as_one = {"skill": self.plan.manifest.skill}  # The plugin has loaded once any of its skills has.
            loads += [load.model_copy(update=as_one) for load in loads if load.skill in own]
        window = self.plan.settings.trigger_turns
        models = Counter(usage.model for usage in outcome.usage if usage.model)
        model = models.most_common(1)[0][0] if models else self.agent.provenance.model
        effort = next((event.effort for event in outcome.events if isinstance(event, Answer)), None)
        denied = [result for result in results if result.denied and PROTECTED not in result.output]
        return RunRecord(
            **self.identity(),
            purpose=self.request.purpose,
            status=outcome.status,
            failure=outcome.failure,
            seconds=round(outcome.seconds, 3),
            tokens=tokens_of(outcome.usage),
            tool_calls=len(calls),
            tool_errors=sum(result.is_error or result.denied for result in results),
            denied_tools=tuple(dict.fromkeys(names.get(result.id, "unknown") for result in denied)),
            effort=effort,
            obstacles=find_obstacles(outcome, self.job, self.plan.skill, self.arm.skill),
            forced=self.job.force is not None,
            triggered=tuple(dict.fromkeys(e.skill for e in loads if not e.forced and (e.step or 1) <= window)),
            loaded=tuple(dict.fromkeys(load.skill for load in loads)),
            provenance=self.agent.provenance.model_copy(update={"model": model}),
            skill_hash=self.arm.hash,
            input_hash=self.input_hash,
            sandbox=outcome.sandbox,
            left_out=outcome.left_out,
            notes=(*outcome.notes, *self._shared.notes(self.arm.skill, {"model": model, "effort": effort})),
            **rest,
        )


def run_folder(iteration: Iteration, item: Case | Query, arm: str, number: int) -> RunFolder:
    if isinstance(item, Case):
        return iteration.case_run(item.key, arm, number)
    return iteration.query_run(item.number, arm, number)


def _saw(skill: Bundle, outcome: Outcome, job: Job) -> bool:
    """It loaded the skill, or a tool showed it most of the skill's text and no fixture explains that."""
    results = [event for event in outcome.events if isinstance(event, ToolResult)]
    if any(isinstance(event, SkillLoad) and event.skill == skill.name for event in outcome.events):
        # Asking for a skill that is not there, because the prompt names it, is harmless.
        calls = [event for event in outcome.events if isinstance(event, ToolCall) and event.loads_skill]
        names = [skill.name, *([job.surroundings.command] if job.surroundings and job.surroundings.plugins else [])]
        named = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w:-])")
        asks = {call.id for call in [c for c in calls if named.search(str(c.input.get("skill", c.input)))] or calls}
        if not asks or any(result.id in asks and not result.is_error for result in results):
            return True
    if not results:
        return False
    lines = {line.strip() for line in skill.body.splitlines() if len(line.strip()) >= 40}
    shown = "\n".join(result.output for result in results)
    seen = [line for line in lines if redact(line) in shown]
    staged = [*job.files, *(file for group in (*job.skills, job.surroundings) if group for file in group.files)]
    unexplained = [line for line in seen if not any(line.encode() in file.content for file in staged)]
    return len(unexplained) >= 2 and len(unexplained) >= 0.8 * len(lines)
