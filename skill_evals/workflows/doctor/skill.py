"""Checks of one skill: whether its suite can be run, and whether a run has what the skill needs."""

import json
import shutil
from collections.abc import AsyncIterator
from pathlib import PurePosixPath

from skill_evals.context import mentions
from skill_evals.context.lacks import lacks_of
from skill_evals.execution.run_spec import Arm, RunRequest, RunSpec
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import new_plan
from skill_evals.planning.skill import SkillReader
from skill_evals.records import WITH_SKILL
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
    if not (suite := setup.suite):
        return
    errors = [item for item in suite.problems if item.severity == "error"]
    for error in errors:
        yield problem("skill", f"{error.file}: {error.message}", "Correct that file.")
    if not (errors or suite.cases or suite.queries):
        yield problem("skill", f"{suite.skill.name} has nothing to run.", "Start a suite with `skill-lift init`.")
    elif not errors:
        size = f"{count(len(suite.cases), 'case')} and {count(len(suite.queries), 'query', 'queries')}"
        hint = "; `skill-lift check` has warnings on how they are written" * bool(suite.problems)
        yield ok("skill", f"{suite.skill.name}, with {size}{hint}")


async def needs(setup: Setup) -> AsyncIterator[Diagnosis]:
    """Stages a case as a run would, with its `setup`, and looks there for the skill's programs and modules."""
    suite, config = setup.suite, setup.agents[0]
    if not suite or not suite.cases or any(item.severity == "error" for item in suite.problems):
        return
    for lack in lacks_of(suite, setup.settings):
        yield warning("skill", lack.detail, lack.remedy or "Mend that if your cases depend on it.")
    skill = SkillReader().read(suite, setup.settings.with_, setup.settings.context)
    plan = new_plan("run", skill, config, setup.settings, suite.cases)
    agent, arm = PreparedAgent(config, config.spec, AgentInfo()), Arm(WITH_SKILL, plan.skill.bundle)
    # A program that the user lacks too is among the warnings above, unless the suite's `setup` may provide it.
    programs = [name for name in mentions.programs(suite.skill.body) if shutil.which(name)]
    kinds: dict[str, Case] = {}
    for case in suite.cases:
        kinds.setdefault(case.needs.model_dump_json(include={"setup", "env"}), case)
    modules, absent, unimportable = _modules(plan.skill.bundle), set[str](), set[str]()
    staged = []
    for case in list(kinds.values())[:_MOST_SETUPS]:
        job = RunSpec(plan, agent, RunRequest(case, [arm], range(1)), arm).job
        outcome = await setup.rehearse(_WHICH_ARE_ABSENT, [programs, modules], job)
        if outcome.status == "completed":
            lacked_programs, lacked_modules = json.loads(outcome.answer)
            absent.update(lacked_programs)
            unimportable.update(lacked_modules)
            staged.append(case.key)
        else:
            said = outcome.failure.message if outcome.failure else "It did not end."
            yield problem("skill", f"Case {case.key} cannot be started. {said}", "Correct its `setup` or `env`.")
    if absent:
        remedy = "If the suite's `env` sets PATH, keep $PATH in it. Otherwise, try --sandbox off."
        yield warning("skill", f"You have these programs, and a run does not: {', '.join(sorted(absent))}.", remedy)
    if unimportable:
        detail = f"The skill's scripts import modules that a run's Python lacks: {', '.join(sorted(unimportable))}."
        yield warning("skill", detail, "Install them for the `python3` on PATH, or in the suite's `setup`.")
    if staged and not (absent or unimportable):
        found = f", and a run finds {', '.join(programs + modules)}" if programs or modules else ""
        untried = f"; {count(len(kinds) - _MOST_SETUPS, 'other setup')} not tried" * (len(kinds) > _MOST_SETUPS)
        yield ok("skill", f"case {', '.join(staged)} can be staged{found}{untried}")


def _modules(skill: Bundle) -> list[str]:
    """Those that its scripts import from elsewhere. Its own tests are not run by an agent."""
    paths = {PurePosixPath(file.path): file for file in skill.files}
    own = {name for path in paths for name in (path.stem, *path.parts)}
    scripts = (file for path, file in paths.items() if path.suffix == ".py" and not path.name.startswith("test_"))
    imported = (
        name for file in scripts for name in mentions.python_modules(file.content.decode("utf-8-sig", "replace"))
    )
    return sorted(set(imported) - own)
