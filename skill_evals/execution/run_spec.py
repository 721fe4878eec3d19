"""From a case or a query to a job, and from the job's outcome to a record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from skill_evals.execution.subject import Subject
from skill_evals.records import Provenance, RunRecord, Tokens
from skill_evals.suites.model import Case, Query
from skill_evals_runner.data import digest
from skill_evals_runner.environment import named_variables
from skill_evals_runner.events import SkillLoad, ToolCall, ToolResult, Usage
from skill_evals_runner.job import AgentSpec, Bundle, Failure, Job, Outcome, Probe


@dataclass(frozen=True)
class Arm:
    name: str
    skill: Bundle | None

    @cached_property
    def hash(self) -> str | None:
        return self.skill.hash if self.skill else None


@dataclass(frozen=True)
class Rig:
    """A subject, and the agent that was found for it."""

    subject: Subject
    spec: AgentSpec
    provenance: Provenance

    def trials(self, item: Case | Query, arms: Sequence[Arm]) -> list["Trial"]:
        """Whatever tools any version of the skill asks for, every arm gets."""
        skills = [self.subject.skill, *(arm.skill for arm in arms if arm.skill)]
        tools = tuple(sorted({tool for skill in skills for tool in skill.allowed_tools}))
        return [Trial(self.subject, self.spec, self.provenance, item, arm, tools) for arm in arms]


@dataclass(frozen=True)
class Trial(Rig):
    """One case or query in one arm. Its runs are repeats of one job."""

    item: Case | Query
    arm: Arm
    extra_tools: tuple[str, ...]

    @property
    def prompt(self) -> str:
        return self.item.prompt if isinstance(self.item, Case) else self.item.text

    @cached_property
    def job(self) -> Job:
        item, skill, settings = self.item, self.arm.skill, self.subject.settings
        listing = "".join(f"\n- {path}" for path in item.inputs)
        first = f"{self.prompt}\n\nInput files, in the working directory:{listing}" if listing else self.prompt
        particular: dict[str, Any]
        if isinstance(item, Case):
            forced = item.explicit or (settings.activation == "forced" and item.should_trigger is None)
            particular = {
                "turns": (first, *item.follow_ups),
                "force": skill.name if skill and forced else None,
                "needs": item.needs,
                "extra_tools": self.extra_tools if item.needs.allowed_tools is None else (),
            }
        else:
            probe = Probe(skill=self.subject.skill.name, steps=settings.trigger_turns)
            particular = {"turns": (first,), "probe": probe, "needs": self.subject.suite.needs}
        return Job(
            agent=self.spec,
            skills=((skill,) if skill else ()) + self.subject.neighbours,
            files=self.subject.fixtures(item)[0],
            timeout=settings.timeout,
            max_turns=settings.max_turns,
            pass_env=settings.env,
            sandbox=settings.sandbox,
            hidden=self.subject.hidden,
            **particular,
        )

    @cached_property
    def input_hash(self) -> str:
        staged = [self.job.files, *(skill.files for skill in self.job.skills)]
        return digest(
            self.job.model_dump_json(exclude={"agent", "skills", "files", "hidden"}),
            self.subject.choice.spec.model_dump_json(),
            self.provenance.model_dump_json(),
            self.arm.hash or "",
            self.subject.fixtures(self.item)[1],
            str(self.subject.settings.trigger_turns),
            *sorted(self.subject.neighbour_hashes.values()),
            *(f"{name}={value}" for name, value in sorted(named_variables(self.job.pass_env).items())),
            # A skill's hash leaves these out, so as to be the same on every system.
            *(file.path for files in staged for file in files if file.executable),
        )

    def identity(self) -> dict[str, Any]:
        """The fields of a record that say where it belongs."""
        which = {"case": self.item.key} if isinstance(self.item, Case) else {"query": self.item.number}
        return {**which, "arm": self.arm.name}

    def screened(self, outcome: Outcome) -> Outcome:
        """A baseline that saw the skill measures nothing."""
        if self.arm.skill or outcome.failure or not _saw(self.subject.skill, outcome, self.job):
            return outcome
        message = f"the baseline saw {self.subject.skill.name}; remove the copy that the agent can reach"
        return outcome.model_copy(update={"status": "error", "failure": Failure(kind="isolation", message=message)})

    def record(self, outcome: Outcome, **rest: Any) -> RunRecord:
        calls = [event for event in outcome.events if isinstance(event, ToolCall)]
        results = [event for event in outcome.events if isinstance(event, ToolResult)]
        names = {call.id: call.name for call in calls}
        loads = [event for event in outcome.events if isinstance(event, SkillLoad)]
        window = self.subject.settings.trigger_turns
        models = Counter(usage.model for usage in outcome.usage if usage.model)
        model = models.most_common(1)[0][0] if models else self.provenance.model
        return RunRecord(
            **self.identity(),
            status=outcome.status,
            failure=outcome.failure,
            seconds=round(outcome.seconds, 3),
            tokens=tokens_of(outcome.usage),
            tool_calls=len(calls),
            tool_errors=sum(result.is_error or result.denied for result in results),
            denied_tools=tuple(dict.fromkeys(names.get(result.id, "unknown") for result in results if result.denied)),
            forced=self.job.force is not None,
            triggered=tuple(dict.fromkeys(e.skill for e in loads if not e.forced and (e.step or 1) <= window)),
            loaded=tuple(dict.fromkeys(load.skill for load in loads)),
            provenance=self.provenance.model_copy(update={"model": model}),
            skill_hash=self.arm.hash,
            input_hash=self.input_hash,
            sandbox=outcome.sandbox,
            left_out=outcome.left_out,
            notes=outcome.notes,
            **rest,
        )


def tokens_of(usage: Sequence[Usage]) -> Tokens | None:
    if not any(request.total_tokens for request in usage):
        return None
    return Tokens(
        input=sum(request.input_tokens for request in usage),
        output=sum(request.output_tokens for request in usage),
        cache_read=sum(request.cache_read_tokens for request in usage),
        cache_write=sum(request.cache_write_tokens for request in usage),
    )


def _saw(skill: Bundle, outcome: Outcome, job: Job) -> bool:
    """It loaded the skill, or a tool showed it most of the skill's text and no fixture explains that."""
    results = [event for event in outcome.events if isinstance(event, ToolResult)]
    if any(isinstance(event, SkillLoad) and event.skill == skill.name for event in outcome.events):
        # Asking for a skill that is not there, because the prompt names it, is harmless.
        asks = {event.id for event in outcome.events if isinstance(event, ToolCall) and event.loads_skill}
        if not asks or any(result.id in asks and not result.is_error for result in results):
            return True
    if not results:
        return False
    lines = {line.strip() for line in skill.body.splitlines() if len(line.strip()) >= 40}
    shown = "\n".join(result.output for result in results)
    seen = [line for line in lines if line in shown]
    staged = [*job.files, *(file for neighbour in job.skills for file in neighbour.files)]
    unexplained = [line for line in seen if not any(line.encode() in file.content for file in staged)]
    return len(unexplained) >= 2 and len(unexplained) >= 0.8 * len(lines)
