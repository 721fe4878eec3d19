"""Scripted judges, as policies for the scripted API. They answer through the SDK and through the claude CLI.

serve(judge(lambda assertion, work: "oolong" in work))
serve(with_judge(agent_policy, judge(prefer=lambda first, second: "first")))
"""

import json
import re
from dataclasses import dataclass

from tests.support.scripted_api import Reply, text, tool_use

_OPENINGS = ("You grade an AI agent's work", "You compare two results")
_GIVEN = ("request", "expected", "input", "assertion", "omitted")


@dataclass
class Block:
    kind: str
    labels: dict
    text: str


def is_judge(req):
    return any(opening in json.dumps(req.body.get("system", "")) for opening in _OPENINGS)


def blocks(question):
    """The blocks of a judge's request, or of its text."""
    if not isinstance(question, str):
        question = "\n".join(question.texts("user"))
    mark = re.search(r"The mark is (\w+)\.", question)[1]
    found = re.findall(rf"<(\w+)-{mark}([^\n]*)>\n(.*?)\n?</\1-{mark}>", question, re.S)
    return [
        Block(kind, {key: json.loads(value) for key, value in re.findall(r'(\w+)=("(?:\\.|[^"\\])*")', labels)}, body)
        for kind, labels, body in found
    ]


def _work(found, **wanted):
    """The text of what the agent said, did and made; never the prompt, the inputs or the expected output."""
    mine = (block for block in found if block.kind not in _GIVEN)
    return "\n".join(
        b.text for b in mine if all(value in (None, b.labels.get(k, value)) for k, value in wanted.items())
    )


def rulings(question, decide=lambda assertion, work: True, prefer=lambda first, second: "tie"):
    """A valid reply to a judge's request, as a dict.

    `decide` is called for each sentence, rubric section ("name: criteria") and fact. It returns a bool, a section's
    score, a fact's status, or a dict of fields to lay over a passing entry, such as {"quotes": ["..."]}.
    `prefer` returns "first", "second" or "tie".
    """
    found = blocks(question)
    assertions = [block for block in found if block.kind == "assertion"]
    if not assertions:
        return {"reason": "Scripted.", "winner": prefer(_work(found, side="first"), _work(found, side="second"))}
    gaps = any(block.kind == "omitted" or "omitted" in block.labels for block in found)
    common = {"remark": "none"} | ({"needs_omitted": False} if gaps else {})
    reply = {}
    for assertion in assertions:
        work = _work(found, turn=assertion.labels.get("turn"))
        parts = re.findall(r"^([sf]\d+)\. (.*)$", assertion.text, re.M)
        entry = {key: _entry(key[0], decide(line, work)) for key, line in parts}
        if "f1" in entry:
            entry["invented"] = []
        reply[assertion.labels["id"]] = common | (entry or _entry("a", decide(assertion.text, work)))
    return reply


def _entry(kind, decision):
    field, no, yes = {"a": ("passed", False, True), "s": ("score", 0, 100), "f": ("status", "missing", "stated")}[kind]
    if isinstance(decision, bool):
        decision = yes if decision else no
    entry = {"evidence": "Scripted evidence.", "quotes": [], field: yes}
    return entry | (decision if isinstance(decision, dict) else {field: decision})


def structured(req, value, **options):
    """`value` as the request wants it: as JSON text, or through the claude CLI's StructuredOutput tool."""
    if "StructuredOutput" not in req.tools:
        return Reply([text(json.dumps(value))], **options)
    return Reply([tool_use("StructuredOutput", **value) if req.step == 0 else text("done")], **options)


def judge(decide=lambda assertion, work: True, *, prefer=lambda first, second: "tie"):
    """A policy that answers every judge's request validly. See `rulings`."""
    return lambda req: structured(req, rulings(req, decide, prefer))


def with_judge(agent, judge_policy=None):
    """One policy for a server that plays both the agent's model and the judge."""
    judge_policy = judge_policy or judge()
    return lambda req: (judge_policy if is_judge(req) else agent)(req)


def is_mapper(req):
    return "You map the tests of an Agent Skill" in json.dumps(req.body.get("system", ""))


def map_material(req):
    """The rules and the cases that a question about the map holds."""
    return json.JSONDecoder().raw_decode(req.prompt[req.prompt.index('{"rules"') :])[0]


def shares_a_leaf(rule, assertion):
    return any(leaf in rule and leaf in assertion for leaf in ("oolong", "sencha", "assam"))


def links(req, tests=shares_a_leaf):
    """A sound link for each rule and assertion of whose texts `tests` is true."""
    material = map_material(req)
    return [
        {
            "rule": rule["id"],
            "rule_quote": rule["text"][:30],
            "assertion": row["id"],
            "assertion_quote": row["text"][:30],
        }
        for rule in material["rules"]
        for case in material["cases"]
        for row in case["assertions"]
        if tests(rule["text"], row["text"])
    ]


def with_mapper(policy, tests=shares_a_leaf):
    """`policy`, which also says which assertions test which rules."""
    return lambda req: structured(req, {"links": links(req, tests)}) if is_mapper(req) else policy(req)


def edit(title, quote, replacement, **rest):
    """One of a proposer's `suggestions`."""
    fields = {"title": title, "file": "SKILL.md", "quote": quote, "replacement": replacement, "new_files": []}
    return fields | {"diagnosis": "It names mint.", "rationale": "The house prefers oolong."} | rest
