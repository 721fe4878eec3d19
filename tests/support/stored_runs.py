"""Stored runs and a model that live in the test's own process, for cases too many to take the command line."""

import itertools
import json

import anyio
from pydantic import TypeAdapter

from skill_evals.checks import Assertion
from skill_evals.judging import Judge, grade
from skill_evals.judging.script_runner import ScriptRunner
from skill_evals.records import Provenance, RunRecord
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.events import Answer, UserMessage
from skill_evals_runner.job import File, Outcome, SuiteRights
from tests.support.scripted_judge import rulings

ASSERTION = TypeAdapter(Assertion)


class ScriptedModel:
    """`reply` maps the text of a question to the reply's value."""

    name = "scripted"
    reports_cost = False
    media_types = frozenset({"image/png", "image/jpeg", "application/pdf"})
    max_chars = 200_000
    origin = ""

    def __init__(self, reply):
        self.reply, self.questions, self.texts, self.schemas = reply, [], [], []

    async def complete(self, question, schema, meter):
        self.questions.append(question)
        self.schemas.append(schema)
        self.texts.append("\n".join(part for part in question.parts if isinstance(part, str)))
        return json.dumps(self.reply(self.texts[-1]))


class MemoryCache(dict):
    put = dict.__setitem__

    def note_use(self, key):
        pass


class StoredRuns:
    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()
        (folder / "tea").mkdir()
        body = "Always brew oolong at ninety degrees.\nNever boil it."
        self.skill = Skill(name="tea", path=folder / "tea", description="On tea.", body=body, frontmatter={})

    def judge(self, decide=lambda assertion, work: True, *, reply=None, votes=1, **traits):
        model = ScriptedModel(reply or (lambda question: rulings(question, decide)))
        vars(model).update(traits)
        return Judge(model, votes, MemoryCache())

    def case(self, *assertions, **fields):
        written = [{"type": "judged", "text": each} if isinstance(each, str) else each for each in assertions]
        checks = [ASSERTION.validate_python({"text": f"check {n}"} | each) for n, each in enumerate(written)]
        return Case(id=1, key="1", name="one", prompt="What shall I brew?", assertions=checks, **fields)

    def run(self, answer="", files=None, steps=(), events=None, **fields):
        """Stores a run. `steps` are the events between the prompt and the answer."""
        basics = {"case": "1", "arm": "with_skill", "number": 1, "status": "completed"}
        record = RunRecord(**basics | {"provenance": Provenance(agent="cmd")} | fields)
        outputs = [File(path=name, content=content) for name, content in (files or {}).items()]
        events = events or [UserMessage(text="What shall I brew?"), *steps, Answer(text=answer)]
        run = RunFolder(self.folder / "with_skill" / f"run-{next(self.numbers)}")
        run.save(record, "What shall I brew?", Outcome(status="completed", events=events, outputs=outputs))
        return run

    def grade(self, case, run, judge=None):
        scripts = ScriptRunner("auto", SuiteRights(readable=(str(self.skill.path),)), case.needs)
        how = {"skill": self.skill, "scripts": scripts, "judge": judge, "meter": lambda _: None}
        return anyio.run(lambda: grade(case, run, run.record(), **how))

    def check(self, assertion, *args, case=None, judge=None, **run):
        """One assertion on one run: (True, False or None for ungraded; the evidence or the reason)."""
        grading = self.grade(self.case(assertion, **case or {}), self.run(*args, **run), judge)
        if grading.ungraded:
            return None, grading.ungraded[0].reason
        return grading.expectations[0].passed, grading.expectations[0].evidence
