"""One unruly model and one set of checks, on every real program with its default model and tools.

In most scenarios the agent does the same work: it runs a command, writes a file and answers. What differs is how the
model goes about it, and none of that may change a grade.
"""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from skill_evals_runner.agents import load_agent
from tests.support.programs import needs_bubblewrap
from tests.support.project import ROOT, case
from tests.support.real_agents import NPM_AGENTS, choice, each
from tests.support.scripted_judge import blocks, is_judge, rulings
from tests.support.scripted_model import (
    CACHED,
    INPUT,
    OUTPUT,
    REASONING,
    Ask,
    Comment,
    Overflow,
    Say,
    Shell,
    SpentCredit,
    Turn,
    UseServer,
    Write,
    in_order,
)
from tests.support.scripted_model.responses import Responses

pytestmark = [pytest.mark.slow, needs_bubblewrap]

PROGRAMS = ("claude", *NPM_AGENTS)
BODY = "Warm the pot before anything else."
ASIDE = "I am using the tea skill."
ANSWER = "Brew oolong for three minutes."
ENDING = " Then pour it at once."
COOK = "👩\u200d🍳"
# Joiners, line separators other than a newline, a combining accent, right-to-left marks, and a comment.
ODD = f"{COOK} می\u200cخواهم\u2028e\u0301\u00a0\u0085\u202bשלום\u202c \ufeff𝒯 <!-- kept --> \\n"

STEEP = Shell("echo steeped-$((6 * 7))")
PLAN = Write("plan.txt", "One pot.\n")
WORK = (STEEP, PLAN)


def tool(type, name, pattern=None, **rest):
    return {"type": type, "tool": name, **({"pattern": pattern} if pattern else {}), **rest}


# Each check, and the grade that it must get. Every kind has one that passes and one that fails.
CHECKS = [
    ({"type": "not_contains", "value": "tea skill"}, True),
    ({"type": "contains", "value": "coffee"}, False),
    ({"type": "contains", "path": "plan.txt", "value": "One pot."}, True),
    ({"type": "file_unchanged", "path": "order.txt"}, True),
    ({"type": "file_absent", "path": "plan.txt"}, False),
    (tool("tool_called", "Bash", "echo steeped", min=1, max=1), True),
    (tool("tool_called", "Write", r"plan\.txt", min=1, max=1), True),
    (tool("tool_not_called", "Bash", "git push"), True),
    (tool("tool_not_called", "Bash", "echo steeped"), False),
    (tool("tool_not_called", "Write"), False),
    (tool("tool_before", "Bash", then="Write"), True),
    (tool("tool_before", "Write", then="Bash"), False),
    ({"type": "tool_order", "tools": ["Bash", "Write"]}, True),
    ({"type": "max_turns", "value": 12}, True),
    ({"type": "max_turns", "value": 1}, False),
    ({"type": "max_tokens", "value": 100_000}, True),
    ({"type": "max_tokens", "value": 2000}, False),
    ({"type": "max_seconds", "value": 3000}, True),
    ({"type": "script", "command": 'grep -q "One pot" "$SKILL_LIFT_OUTPUTS/plan.txt"'}, True),
    ({"type": "script", "command": 'grep -q "git push" "$SKILL_LIFT_TRANSCRIPT"'}, False),
    ({"text": "The tea was steeped."}, True),
]


@dataclass
class Scenario:
    """`script` makes the model's policy, given the folder in which the agent keeps its skills."""

    script: Callable
    answer: str = ANSWER
    ending: str = ""
    """The rest of the answer, for a program that asks the model to go on."""
    checks: list = field(default_factory=list)
    judged: tuple[str, ...] = ()
    """What the judge must be shown, besides the command, its output, the file and the answer."""
    case: dict = field(default_factory=dict)
    stop: str | None = None
    """What the error must say, if the program gives up before the model has answered."""


def doing(*actions):
    return lambda skills: in_order(*actions)


def commenting(skills):
    policy = in_order(Turn(Comment(ASIDE), STEEP), Turn(Comment("Now for the plan."), PLAN), Say(ANSWER))

    def comment(shown):
        action = policy(shown)
        # Only this API can tell a comment from the answer within one reply.
        if isinstance(action, Say) and isinstance(shown, Responses):
            return Turn(Comment(ASIDE), action)
        return action

    return comment


def asking(skills):
    ask = in_order(Ask("Who is the tea for?", ("Guests", "Yourself")), Say("I will wait to hear."))
    work = in_order(*WORK, Say(ANSWER))
    return lambda shown: work(shown) if "The night shift" in shown.text else ask(shown)


def running_the_skills_script(skills):
    return in_order(Shell(f"sh {skills}/tea/scripts/taste.sh"), *WORK, Say(ANSWER))


PANTRY = {
    "command": sys.executable,
    "args": ["-S", "$SKILL_LIFT_SKILL/evals/server.py"],
    "env": {"STOCK": "three tins"},
}

SCENARIOS = {
    "continued_reply": Scenario(doing(*WORK, Turn(Say(ANSWER), stop="length"), Say(ENDING)), ending=ENDING),
    "commentary": Scenario(commenting),
    "parallel_calls": Scenario(
        doing(Turn(STEEP, Shell("echo poured-$((2 * 4))"), PLAN), Say(ANSWER)),
        checks=[(tool("tool_called", "Bash", min=2, max=2), True), ({"type": "max_turns", "value": 2}, True)],
        judged=("poured-8",),
    ),
    "overflow": Scenario(doing(*WORK, Overflow(), Say(ANSWER)), stop="context|too long|token count"),
    "empty_last_reply": Scenario(doing(*WORK, Turn()), answer=""),
    "question": Scenario(
        asking,
        judged=("Who is the tea for?", "The night shift"),
        case={"user": {"answers": [{"when": "(?i)who is", "say": "The night shift"}]}},
    ),
    "mcp_call": Scenario(
        doing(UseServer("pantry", "stock", {"shelf": "top"}), *WORK, Say(ANSWER)),
        checks=[
            (tool("tool_called", "mcp__pantry__stock", input_match='"shelf":"top"', min=1, max=1), True),
            (tool("tool_not_called", "mcp__pantry__*"), False),
            ({"type": "tool_order", "tools": ["stock", "Bash", "Write"]}, True),
        ],
        judged=("three tins",),
        case={"mcp_config": {"mcpServers": {"pantry": PANTRY}}},
    ),
    "script_of_the_skill": Scenario(
        running_the_skills_script,
        checks=[(tool("tool_called", "Bash", r"taste\.sh"), True)],
        judged=("taste.sh", "tasted-25"),
    ),
    "odd_unicode": Scenario(
        doing(Shell(f"{STEEP.command} '{COOK}'"), Write("plan.txt", f"One pot. {ODD}\n"), Say(f"{ANSWER} {ODD}")),
        answer=f"{ANSWER} {ODD}",
        checks=[
            ({"type": "contains", "path": "plan.txt", "value": ODD}, True),
            (tool("tool_called", "Bash", COOK), True),
        ],
        case={"prompt": f"What shall I brew? {ODD}"},
    ),
}

# What the model does from its first request on, the kinds of error that fit, and what the error must say.
DEAD_ENDS = {
    "only_empty_replies": (Turn(), ("crash", "request", "server"), "empty|no answer|without an answer"),
    "refusal": (Turn(stop="refusal"), ("request",), "refus|blocked|safeguards"),
    "spent_credit": (SpentCredit(), ("billing", "usage_limit"), "credit|quota|spending cap"),
}


class Table:
    """Runs one case on one agent, and keeps what the model did and what the judge was shown."""

    def __init__(self, agent):
        self.agent, self.project = agent, agent.project
        self.actions, self.judged = [], []

    def run(self, policy, checks, *options, **fields):
        project = self.project
        files = [{"path": "order.txt", "content": "One cup."}]
        project.skill(body=BODY, cases=[case(1, *checks, files=files, **fields)])
        project.write("skills/tea/scripts/taste.sh", "echo tasted-$((5 * 5))\n")
        project.write("skills/tea/evals/server.py", (ROOT / "tests/support/mcp_server.py").read_bytes())
        project.use_api(self.agent.model)
        self.agent.model.script = lambda shown: self._judge(shown) if is_judge(shown) else self._act(policy, shown)
        # A custom provider has no default model.
        name = self.agent.name
        chosen = choice(name) if name in ("opencode", "copilot") else name
        arguments = ("--agent", chosen, "--judge=api", "--no-baseline", "--timeout=240", *options)
        return project.cli("run", "skills/tea", *arguments, code=None)

    def _act(self, policy, shown):
        self.actions.append(policy(shown))
        return self.actions[-1]

    def _judge(self, shown):
        self.judged += [block.text for block in blocks(shown.text)]
        return Say(json.dumps(rulings(shown.text, lambda assertion, work: "steeped-42" in work)))

    def said(self, text):
        """Whether the model got as far as saying this."""
        parts = [part for action in self.actions for part in getattr(action, "parts", [action])]
        return Say(text) in parts

    def stored(self, name):
        return sorted(self.project.iteration().glob(f"eval-1/with_skill/run-*/{name}"))


@each(*PROGRAMS)
@pytest.mark.parametrize("name", SCENARIOS)
def test_every_check_gives_the_right_grade(agent, project, name):
    scenario, table = SCENARIOS[name], Table(agent)
    whole = rf"\A{re.escape(scenario.answer)}({re.escape(scenario.ending)})?\Z"
    wanted = [({"type": "regex", "pattern": whole}, True), *CHECKS, *scenario.checks]
    checks = [{"text": json.dumps(check)} | check for check, _ in wanted]
    policy = scenario.script(load_agent(agent.name).skills_folder)

    result = table.run(policy, checks, "--runs=1", "--retries=0", **scenario.case)

    [run] = map(project.read, table.stored("run.json"))
    if scenario.stop and not table.said(scenario.answer):
        assert (run["status"], run["failure"]["kind"]) == ("error", "request"), result.text
        assert re.search(scenario.stop, run["failure"]["message"], re.I)
        assert not table.stored("grading.json")
        return
    assert run["status"] == "completed", result.text
    [grading] = map(project.read, table.stored("grading.json"))
    grades = {row["text"]: row["passed"] for row in grading["expectations"]}
    assert grades == {check["text"]: grade for check, (_, grade) in zip(checks, wanted, strict=True)}, result.text

    answer = scenario.answer + (scenario.ending if table.said(scenario.ending) else "")
    assert b"".join(path.read_bytes() for path in table.stored("outputs/response.md")).decode() == answer
    replies = [action for action in table.actions if not isinstance(action, Overflow)]
    assert sum(run["tokens"].values()) == len(replies) * (INPUT + CACHED + OUTPUT + REASONING)
    if scenario.ending and not table.said(scenario.ending):
        assert any("output limit" in note for note in run["notes"])
    elif not answer:
        assert ["last reply was empty" in note for note in run["notes"]] == [True]
    else:
        assert not run["notes"]

    judged = "\n".join(table.judged)
    assert [
        text for text in ("echo steeped", "steeped-42", "One pot.", answer, *scenario.judged) if text not in judged
    ] == []
    assert [text for text in (BODY, ASIDE, "skills/tea") if text in judged] == []
    assert not agent.model.elsewhere


@each(*PROGRAMS)
@pytest.mark.parametrize("name", DEAD_ENDS)
def test_a_dead_end_is_ungraded_with_the_reason(agent, project, name):
    action, kinds, reason = DEAD_ENDS[name]
    table = Table(agent)
    # With retries allowed, no credit must stop the command at its first run.
    options = ("--runs=3", "--jobs=1") if name == "spent_credit" else ("--runs=1", "--retries=0")

    result = table.run(in_order(action), [tool("tool_not_called", "Bash")], *options)

    assert table.actions, result.text
    assert result.code != 0
    assert re.search(reason, result.text, re.I), result.text
    assert not table.stored("grading.json")
    runs = list(map(project.read, table.stored("run.json")))
    assert [(run["failure"]["kind"] in kinds, run["attempts"]) for run in runs] == [(True, 1)], result.text
