"""`doctor --live`: one small run of each agent and one judged grade, made by the code that `run` uses.

The judge grades a fixed answer, so that its right grades are known and it is tried even if the agent fails.
"""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

from skill_evals.analysis.findings import about_set_up
from skill_evals.analysis.spend import total_spend
from skill_evals.errors import InputError, Interrupted, Unfinished
from skill_evals.planning.agents import AgentConfig
from skill_evals.planning.plan import new_plan
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.records import Call, Results
from skill_evals.settings import Settings
from skill_evals.spending.cost_history import ROUGH_CASE, ROUGH_QUESTION
from skill_evals.store.iteration import Iteration
from skill_evals.studies.benchmark.study import BenchmarkStudy
from skill_evals.studies.lifecycle import execute
from skill_evals.suites import read_suite
from skill_evals.wording import count, dollars, quote, seconds
from skill_evals.workflows.doctor.base import Diagnosis, Setup, ok, problem, title, warning
from skill_evals_runner.events import ToolResult

_MAX_TURNS = 6
_TRUE = "The answer says that the tea is oolong."
_FALSE = "The answer says that the tea costs nine dollars."
_FREE = '{"type": "usage", "cost_usd": 0}'
_FIXED_ANSWER = f"import os; open(os.environ['SKILL_LIFT_EVENTS'], 'a').write({_FREE!r}); print('The tea is oolong.')"
_AGAIN = "Fix that, and run doctor --live again."


def try_live(setup: Setup, agents: Sequence[AgentConfig], judge: bool) -> Iterator[Diagnosis]:
    """Tries each of these agents for real, and the judge if `judge`. The free checks found no problem in them."""
    if not (agents or judge):
        return
    setup.progress.note(_announcement(agents, judge))
    subjects: list[AgentConfig | None] = list(agents)
    if judge:
        subjects.append(None)
    calls: list[Call] = []
    with tempfile.TemporaryDirectory(prefix="skill-lift-doctor-") as folder:
        for number, agent in enumerate(subjects):
            settings = _settings(setup.settings, Path(folder, str(number)), total_spend(calls).priced_cost_usd)
            if agent:
                topic = f"live {title(agent)}"
                study = _agent_study(agent, settings)
            else:
                topic = "live judge"
                study = _judge_study(setup, settings)
            stop = _execute_quietly(study)
            results = study.iteration.results() if study.iteration else None
            if results:
                calls += results.calls
            if failure := _failure(results, stop):
                yield problem(topic, failure, _AGAIN)
            elif study.iteration and results:
                yield _about_run(topic, study.iteration, results) if agent else _about_grade(topic, results)
    yield ok("live cost", dollars(total_spend(calls).cost_usd))


def _announcement(agents: Sequence[AgentConfig], judge: bool) -> str:
    """What is about to be done, and what it may cost."""
    paid_agents = [agent for agent in agents if agent.name != "local"]
    cost = ROUGH_CASE.cost * len(paid_agents)
    work = []
    if agents:
        work.append(count(len(agents), "small run"))
    if judge:
        work.append("one judged grade")
        cost += ROUGH_QUESTION
    return f"--live now makes {' and '.join(work)}. At typical prices, expect at most about {dollars(cost)}."


def _execute_quietly(study: BenchmarkStudy) -> Exception | None:
    """Runs a study, and gives what stopped it. Its progress would speak of --resume and of temporary folders."""
    try:
        stop = execute([study], Progress())
    except InputError as error:
        return error
    if isinstance(stop, Interrupted):
        raise Interrupted("Interrupted.")
    return stop


def _settings(given: Settings, folder: Path, spent: float) -> Settings:
    """The user's agent, judge and sandbox, with nothing that belongs to their skill or makes more runs."""
    return replace(
        given,
        workspace=folder / "results",
        budget=given.budget and max(0.0, given.budget - spent),
        max_turns=min(given.max_turns, _MAX_TURNS),
        **{name: getattr(Settings, name) for name in ("activation", "judge_votes", "pairwise", "resume", "reuse")},
        runs=1,
        retries=0,
    )


def _agent_study(agent: AgentConfig, settings: Settings) -> BenchmarkStudy:
    word = f"tea-{token_hex(3)}"
    body = f"Run the shell command `echo {word} > word.txt`. Then reply with the word {word} and nothing else."
    checks = [{"type": "contains", "value": word}, {"type": "contains", "value": word, "path": "word.txt"}]
    return _study(agent, settings, body, {"prompt": "Do what the skill says.", "assertions": checks})


def _judge_study(setup: Setup, settings: Settings) -> BenchmarkStudy:
    case = {"prompt": "Which tea is it?", "assertions": [_TRUE, _FALSE]}
    if settings.sandbox != "off":
        settings = replace(settings, sandbox="auto")
    return _study(setup.stand_in(_FIXED_ANSWER), settings, "Answer.", case)


def _study(agent: AgentConfig, settings: Settings, body: str, case: Mapping[str, object]) -> BenchmarkStudy:
    folder = Path(settings.workspace or "").with_name("set-up-trial")
    (folder / "evals").mkdir(parents=True)
    front = f"name: {folder.name}\ndescription: A trial of whether an agent can follow a skill."
    (folder / "SKILL.md").write_text(f"---\n{front}\n---\n{body}\n", encoding="utf-8")
    (folder / "evals" / "evals.json").write_text(json.dumps({"evals": [case]}), encoding="utf-8")
    suite = read_suite(folder)
    return BenchmarkStudy("doctor", new_plan("run", SkillReader().read(suite), agent, settings, suite.cases))


def _failure(results: Results | None, stop: Exception | None) -> str | None:
    run = results.runs[0] if results and results.runs else None
    if run and run.record.failure:
        return run.record.failure.message
    if run and run.grading and run.grading.ungraded:
        return run.grading.ungraded[0].reason
    if isinstance(stop, Unfinished):
        return f"{stop.cause}."  # Its advice to resume is no use here.
    return str(stop) if stop else None


def _about_run(topic: str, iteration: Iteration, results: Results) -> Diagnosis:
    [run] = results.runs
    said_it = wrote_it = False
    if run.grading:
        said_it, wrote_it = (grade.passed for grade in run.grading.expectations)
    record = run.record
    facts = (
        f"{record.provenance.model or 'The agent'} answered in {seconds(record.seconds)} (sandbox: {record.sandbox})"
    )
    if wrote_it:
        return ok(topic, f"{facts}. It got the skill and ran its command, and the file that it made was kept.")
    if obstacles := about_set_up(results):
        return problem(topic, f"{facts}. {obstacles[0].line}", _AGAIN)
    folder = iteration.folder_of(run)
    errors = [event.output for event in folder.events() if isinstance(event, ToolResult) and event.is_error]
    if errors:
        return problem(topic, f"{facts}, but a tool failed: {quote(errors[0], 400)}", "Try --sandbox off.")
    what = "got the skill, but did not run its command" if said_it else "did not do what the skill said"
    remedy = "Use a model that can call tools, if your skill needs them."
    return warning(topic, f"{facts}. It {what}. Its answer: {quote(folder.answer())}", remedy)


def _about_grade(topic: str, results: Results) -> Diagnosis:
    grading = results.runs[0].grading
    judge = results.manifest.judge_model
    if grading and [grade.passed for grade in grading.expectations] == [True, False]:
        return ok(topic, f"{judge} passed a true assertion and failed a false one.")
    detail = f"{judge} answered, but did not tell a plainly true assertion from a plainly false one."
    return problem(topic, detail, "Choose a stronger --judge-model.")
