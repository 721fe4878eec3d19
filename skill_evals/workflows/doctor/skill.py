"""Checks of one skill: whether its suite can be run, and whether a run has what the skill needs."""

import json
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from skill_evals.context import mentions
from skill_evals.context.lacks import lacks_of
from skill_evals.errors import InputError
from skill_evals.execution.opening import check_mcp
from skill_evals.execution.run_spec import Arm, RunRequest, RunSpec
from skill_evals.execution.unconfined import check_drafts
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan, new_plan
from skill_evals.planning.skill import SkillReader
from skill_evals.records import WITH_SKILL
from skill_evals.suites.editing.starter import how_to_start
from skill_evals.suites.model import Case
from skill_evals.wording import count
from skill_evals.workflows.doctor.base import Diagnosis, Setup, ok, problem, warning
from skill_evals_runner.job import AgentInfo, Bundle

_MOST_SETUPS = 5
_WHICH_ARE_ABSENT = """
import json, shutil, subprocess, sys
programs, modules = json.load(sys.stdin)
python = shutil.which("python3") or shutil.which("python")
finds = "import importlib.util, sys; print(*(m for m in sys.argv[1:] if not importlib.util.find_spec(m)))"
if modules and python:
    modules = subprocess.check_output([python, "-c", finds, *modules], text=True).split()
print(json.dumps([[name for name in programs if not shutil.which(name)], modules]))
"""


async def suite(setup: Setup) -> AsyncIterator[Diagnosis]:
    """Whether the suite can be read, and has anything to run."""
    suite = setup.suite
    if not suite:
        return
    errors = suite.errors
    for error in errors:
        yield problem("skill", f"{error.file}: {error.message}", "Correct that file.")
    if not (errors or suite.cases or suite.queries):
        yield problem("skill", f"{suite.skill.name} has nothing to run.", how_to_start(suite))
    elif not errors:
        size = f"{count(len(suite.cases), 'case')} and {count(len(suite.queries), 'query', 'queries')}"
        hint = "; `skill-lift check` has warnings on how they are written" if suite.problems else ""
        yield ok("skill", f"{suite.skill.name}, with {size}{hint}")


async def needs(setup: Setup) -> AsyncIterator[Diagnosis]:
    """Stages a case as a run would, with its `setup`, and looks there for the skill's programs and modules."""
    suite = setup.suite
    if not suite or not suite.cases or suite.errors:
        return
    for lack in lacks_of(suite, setup.settings):
        yield warning("skill", lack.detail, lack.remedy or "Fix that if your cases depend on it.")
    skill = SkillReader().read(suite, setup.settings.with_, setup.settings.context)
    plan = new_plan("run", skill, setup.agents[0], setup.settings, suite.cases)
    # A program that the user lacks too is among the warnings above, unless the suite's `setup` may provide it.
    rehearsal = _Rehearsal(
        programs=[name for name in mentions.programs(suite.skill.body) if shutil.which(name)],
        modules=_modules(plan.skill.bundle),
    )
    startable = list(suite.cases)
    try:
        check_drafts(plan, setup.progress)
    except InputError as refusal:
        yield problem("skill", str(refusal), "Until then, --case runs the other cases.")
        startable = [case for case in suite.cases if not plan.rights_of(case).drafted]
    try:
        check_mcp(plan)
    except InputError as refusal:
        yield problem("skill", str(refusal), "Give doctor the same --agent as run.")
    cases = _one_for_each_setup(startable)
    for case in cases[:_MOST_SETUPS]:
        if failure := await rehearsal.stage(case, plan, setup):
            yield problem("skill", f"Case {case.key} cannot be started. {failure}", "Correct its `setup` or `env`.")
    for diagnosis in rehearsal.diagnoses(untried=len(cases[_MOST_SETUPS:])):
        yield diagnosis


@dataclass
class _Rehearsal:
    """The programs and modules that a skill needs, and what staging its cases has shown of them."""

    programs: list[str]
    modules: list[str]
    staged: list[str] = field(default_factory=list)
    """The keys of the cases that could be started."""
    absent: set[str] = field(default_factory=set)
    unimportable: set[str] = field(default_factory=set)

    async def stage(self, case: Case, plan: Plan, setup: Setup) -> str | None:
        """Looks around in a run of this case. If that cannot be started, it gives the reason."""
        config = setup.agents[0]
        arm = Arm(WITH_SKILL, plan.skill.bundle)
        spec = RunSpec(plan, PreparedAgent(config, config.spec, AgentInfo()), RunRequest(case, [arm], range(1)), arm)
        outcome = await setup.rehearse(_WHICH_ARE_ABSENT, [self.programs, self.modules], spec.job)
        if outcome.status != "completed":
            return outcome.failure.message if outcome.failure else "It did not end."
        absent, unimportable = json.loads(outcome.answer)
        self.absent.update(absent)
        self.unimportable.update(unimportable)
        self.staged.append(case.key)
        return None

    def diagnoses(self, untried: int) -> Iterator[Diagnosis]:
        if self.absent:
            detail = f"You have these programs, and a run does not: {', '.join(sorted(self.absent))}."
            remedy = "If the suite's `env` sets PATH, keep $PATH in it. Otherwise, try --sandbox off."
            yield warning("skill", detail, remedy)
        if self.unimportable:
            names = ", ".join(sorted(self.unimportable))
            detail = f"The skill's scripts import modules that a run's Python lacks: {names}."
            yield warning("skill", detail, "Install them for the `python3` on PATH, or in the suite's `setup`.")
        if self.staged and not (self.absent or self.unimportable):
            detail = f"case {', '.join(self.staged)} can be staged"
            if found := self.programs + self.modules:
                detail += f", and a run finds {', '.join(found)}"
            if untried:
                detail += f"; {count(untried, 'other setup')} not tried"
            yield ok("skill", detail)


def _one_for_each_setup(cases: Iterable[Case]) -> list[Case]:
    """The first case with each combination of `setup` and `env`."""
    by_setup: dict[str, Case] = {}
    for case in cases:
        by_setup.setdefault(case.needs.model_dump_json(include={"setup", "env"}), case)
    return list(by_setup.values())


def _modules(skill: Bundle) -> list[str]:
    """The modules that a skill's scripts import from elsewhere. Its own tests are not run by an agent."""
    own: set[str] = set()
    imported: set[str] = set()
    for file in skill.files:
        path = PurePosixPath(file.path)
        own.update([path.stem, *path.parts])
        if path.suffix == ".py" and not path.name.startswith("test_"):
            imported.update(mentions.python_modules(file.content.decode("utf-8-sig", "replace")))
    return sorted(imported - own)
