"""From a case or a query to the job that runs it, and the hash of all that goes into that job."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from skill_evals.context.reach import Reach, leaves_a_choice
from skill_evals.context.servers import with_plugin_servers
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.equal_arms import SharedModel, shared_tools
from skill_evals.planning.plan import Plan
from skill_evals.records import Purpose, RunRecord
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Query
from skill_evals_runner.data import digest, sealed
from skill_evals_runner.job import Bundle, Job, Probe, Surroundings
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
    numbers: Sequence[int]
    purpose: Purpose = "requested"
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
    def shared_model(self) -> SharedModel:
        """The model and effort that every arm gets. A query ends before the skill can switch either."""
        if isinstance(self.request.item, Query):
            return SharedModel({}, {})
        return SharedModel.of(self.agent, self.plan.skill.bundle)

    @cached_property
    def job(self) -> Job:
        """What the runner is given for each run of this arm."""
        item = self.request.item
        job = self._case_job(item) if isinstance(item, Case) else self._query_job()
        return job.model_copy(update={"needs": with_plugin_servers(job.needs, self.plan.skill.layout)})

    def _case_job(self, case: Case) -> Job:
        job = self._common_job()
        tested = self.plan.skill
        versions = [arm.skill for arm in self.request.arms if arm.skill]
        needs, extra_tools = shared_tools(job.needs, [tested.bundle, *versions])
        changes = {
            "turns": (*job.turns, *case.follow_ups),
            "needs": needs,
            "extra_tools": extra_tools,
            "force": self._forced_skill(case),
            "timeout": case.limits.seconds or job.timeout,
            "max_turns": case.limits.turns or job.max_turns,
            "keep_everything": any(check.reads_folder(tested.suite.skill.path) for check in case.checks),
        }
        # Validated, so that a limit is written in the same way in the input hash whichever type it came as.
        return Job.model_validate(dict(job) | changes)

    def _query_job(self) -> Job:
        job = self._common_job()
        probe = Probe(skill=self.plan.skill.bundle.name, steps=self.plan.settings.trigger_turns)
        return job.model_copy(update={"probe": probe, "needs": job.needs.model_copy(update={"user": None})})

    def _common_job(self) -> Job:
        """The part of the job that is made in the same way for a case and for a query."""
        item = self.request.item
        tested = self.plan.skill
        settings = self.plan.settings
        needs, source = self.plan.fixtures.needs(item, tested.suite, ship=settings.cluster is not None)
        skills = tested.neighbours
        if self._staged_skill and not self._tests_whole_plugin:
            skills = (self._staged_skill, *skills)
        return Job(
            agent=self.shared_model.spec(self.agent.spec),
            turns=(self._first_message(),),
            skills=skills,
            tested=tested.bundle.name,
            surroundings=self._surroundings(),
            files=self.plan.fixtures.files(item),
            needs=needs,
            source=source,
            timeout=settings.timeout,
            max_turns=settings.max_turns,
            pass_env=settings.env,
            sandbox=settings.sandbox,
            hidden=self.plan.hidden,
            suite_rights=self.plan.rights_of(item),
        )

    @cached_property
    def _staged_skill(self) -> Bundle | None:
        return self.shared_model.staged(self.arm.skill) if self.arm.skill else None

    @property
    def _tests_whole_plugin(self) -> bool:
        return self.plan.skill.suite.skill.is_plugin

    def _first_message(self) -> str:
        inputs = self.request.item.inputs
        if not inputs:
            return self.prompt
        listing = "".join(f"\n- {path}" for path in inputs)
        return f"{self.prompt}\n\nInput files, in the working directory:{listing}"

    def _surroundings(self) -> Surroundings | None:
        """The plugin and the linked files. The baseline has them too, unless the whole plugin is under test."""
        if self._staged_skill:
            return self._staged_skill.surroundings
        if self._tests_whole_plugin:
            return None
        return self.plan.skill.bundle.surroundings

    def _forced_skill(self, case: Case) -> str | None:
        """The name of the skill to load for certain, or None if the choice is left to the agent."""
        if not self._staged_skill or self._tests_whole_plugin:
            return None
        agent_chooses = self.plan.settings.activation == "auto" or case.agent_chooses or case.should_trigger is not None
        if agent_chooses and not case.explicit:
            return None
        return self._staged_skill.name

    @cached_property
    def input_hash(self) -> str:
        """A hash of all that could change a run. It is stored, so its parts and their order must stay as they are."""
        return self._hash(seal_needs=bool(self.job.needs.private_fields))

    def has_input_hash(self, stored: str | None) -> bool:
        """Whether a stored run had the same inputs. An earlier release did not seal the needs."""
        if stored == self.input_hash:
            return True
        return bool(self.job.needs.private_fields) and stored == self._hash(seal_needs=False)

    @cached_property
    def reach(self) -> Reach | None:
        """What of the plugin can reach these runs. The baseline's is that of the skill which it lacks."""
        tested = self.plan.skill
        if self.arm.skill is None:
            return None if self._tests_whole_plugin else tested.reach
        if self.arm.skill is tested.bundle:
            return tested.reach
        return Reach.of(self.arm.skill, tested.suite)

    def reach_hash(self, unnamed: Sequence[str]) -> str | None:
        """As `input_hash`, with only what can reach a run of the plugin, and the `unnamed` files that this one used."""
        if self.reach is None:
            return None
        with_descriptions = leaves_a_choice([self.request.item], self.plan.settings)
        reached = self.reach.hash(unnamed, with_descriptions=with_descriptions)
        if self.arm.skill:
            reached = digest(self.reach.own_hash, reached)
        return self._hash(seal_needs=bool(self.job.needs.private_fields), reached=reached)

    def has_inputs_of(self, record: RunRecord) -> bool:
        """Whether a stored run differs from these in nothing that could have changed it."""
        if self.has_input_hash(record.input_hash):
            return True
        return record.reach_hash is not None and record.reach_hash == self.reach_hash(record.unnamed)

    def _hash(self, *, seal_needs: bool, reached: str | None = None) -> str:
        """`reached` stands in for the skill and its surroundings."""
        job = self.job
        item = self.request.item
        agent = self.agent.config.spec.model_dump_json()
        parts = [
            self._job_to_hash(seal_needs=seal_needs),
            agent if redact(agent) == agent else sealed(digest(agent)),  # Its command may hold a key.
            self.agent.provenance.model_dump_json(),
            reached or self.arm.hash or "",
            *self.shared_model.changes(self.arm.skill),
            self.plan.fixtures.hash(item),
        ]
        parts += [f"{name} {hash}" for name, hash in self.plan.dependencies.of_named_files(item).items()]
        if job.needs.has_model_user:
            parts.append(str(self.plan.manifest.judge_model))
        parts.append(str(self.plan.settings.trigger_turns))
        if job.surroundings and not reached:
            parts.append(job.surroundings.hash)
        parts += sorted(self.plan.skill.neighbour_hashes.values())
        # Any of these may be a weak password, whatever it is called.
        parts += [f"{name}={sealed(digest(value))}" for name, value in sorted(named_variables(job.pass_env).items())]
        # A skill's hash leaves these out, so as to be the same on every system.
        staged = [file for skill in job.skills for file in skill.files] if reached else job.skill_files
        parts += [file.path for file in (*job.files, *staged) if file.executable]
        if job.suite_rights.trusted:
            parts.append("trusted")
        return digest(*parts)

    def _job_to_hash(self, *, seal_needs: bool) -> str:
        """The fields of the job that are not hashed apart."""
        job = self.job
        apart = {"agent", "skills", "surroundings", "files", "hidden", "source", "suite_rights", "tested"}
        if seal_needs:
            private = job.needs.private_fields  # Sealed apart, since a suite's cases often share them.
            public = job.model_dump_json(exclude={**dict.fromkeys(apart, True), "needs": private})
            return public + sealed(digest(job.needs.model_dump_json(include=private)))
        return job.model_dump_json(exclude=apart)

    def identity(self) -> dict[str, Any]:
        """The fields of a record that say where it belongs."""
        item = self.request.item
        if isinstance(item, Case):
            return {"arm": self.arm.name, "case": item.key}
        return {"arm": self.arm.name, "query": item.number}


def run_folder(iteration: Iteration, item: Case | Query, arm: str, number: int) -> RunFolder:
    """Where one run of a case or a query is stored."""
    if isinstance(item, Case):
        return iteration.case_run(item.key, arm, number)
    return iteration.query_run(item.number, arm, number)
