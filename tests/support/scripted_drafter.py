"""A scripted model for `init --draft`, which also plays the judge of the controls and draws the map of rules."""

import json

from tests.support.scripted_judge import is_judge, judge, structured

QUERIES = {"should_trigger": ["Which leaves for my guests?"], "near_misses": ["Clean the teapot"]}


def drafted(name, *checks, **rest):
    """One of the model's `cases`. Unless it is told otherwise, it passes its controls."""
    fields = {
        "name": name,
        "prompt": f"What shall I brew, {name}?",
        "files": [],
        "assertions": [],
        "checks": list(checks) or [check("contains", "oolong")],
        "solution": {"answer": "Brew oolong."},
    }
    return fields | rest


def check(type, value="", **rest):
    return {"type": type, "text": f"{type} {value}".strip(), "value": value, **rest}


def kind_of(request):
    """What a request asks for: `judge`, `map`, `queries`, `assertions`, `cases`, or `redo` for replacements."""
    if is_judge(request):
        return "judge"
    material = json.loads(request.prompt)
    for kind, key in (("map", "rules"), ("queries", "siblings"), ("redo", "rejected"), ("assertions", "outputs")):
        if key in material:
            return kind
    return "cases"


def asked(api, kind):
    """The material of each question of one kind."""
    return [json.loads(request.prompt) for request in api.requests if kind_of(request) == kind]


def drafter(*cases, redo=None, **replies):
    """A policy. Without `redo`, a rejected case is offered again. `replies` are the others, by their kind."""

    def policy(request):
        kind = kind_of(request)
        if kind == "judge":
            return judge(lambda assertion, work: "oolong" in work)(request)
        if kind == "redo" and redo is None:
            names = [each["draft"]["name"] for each in json.loads(request.prompt)["rejected"]]
            return structured(request, {"cases": [case for case in cases if case["name"] in names]})
        usual = {"map": {"links": []}, "queries": QUERIES, "cases": {"cases": cases}, "redo": redo}
        return structured(request, (usual | replies)[kind])

    return policy
