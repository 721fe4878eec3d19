"""Speed and memory, against `claude plugin eval` and against ideals. The model is scripted.

python benchmarks/speed.py [triggers] [cases] [gate] [overhead] [budget] [simulation] [scale] [startup]
"""

import json
import shutil
import statistics
import sys
from datetime import datetime

from harness import COMMAND, held, main, timed

from tests.support.project import case, claude_folder
from tests.support.scripted_api import Reply, ScriptedAPI, keyword_trigger, script, text, tool_use
from tests.support.scripted_judge import with_judge

LATENCY = 1.0
SENTENCES = ["Names a tea", "Gives a temperature", "Is brief"]
JUDGED_CASES = [case(n, *SENTENCES, prompt=f"Brew tea number {n}") for n in range(8)]
RIVAL = (
    *(claude_folder() / "claude", "plugin", "eval", "skills/tea", "-j", 8),
    *("--no-publish", "--trust-plugin", "--json", "rival.json"),
)


def rival_case(project, name: str, prompt: str, graders: list[str]) -> None:
    project.write(f"skills/tea/evals/{name}/prompt.md", f"---\nname: {name}\nruns: 3\n---\n{prompt}\n")
    for number, grader in enumerate(graders):
        project.write(f"skills/tea/evals/{name}/graders/check-{number}.md", grader)


def side_by_side(project, policy, ours: tuple, theirs: tuple):
    measured = []
    for argv in ((COMMAND, *ours, "--jobs", 8, "--json"), (*RIVAL, *theirs)):
        with ScriptedAPI(policy, latency=LATENCY) as api:
            project.use_claude(api)
            project.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
            measured.append((timed(project, *argv), len(api.requests)))
    for name, (run, requests) in zip(("skill-lift", "claude plugin eval"), measured, strict=True):
        print(f"  {name}: {run.seconds:.1f} s, {requests} requests")
    return measured


def triggers(project) -> bool:
    queries = {f"{'Brew tea' if n < 10 else 'Fix bike'} number {n}": n < 10 for n in range(20)}
    project.skill(queries=queries)
    for number, (query, wanted) in enumerate(queries.items()):
        bounds = "min: 1" if wanted else "min: 0\nmax: 0"
        rival_case(project, f"query-{number:02}", query, [f"---\ntype: tool_used\ntool: Skill\n{bounds}\n---\n"])
    policy = keyword_trigger({"brew tea": "tea"})
    (ours, asked), (theirs, rival_asked) = side_by_side(project, policy, ("triggers", "skills"), ("--ablation", "none"))
    right = sum(row["triggered"] == row["should_trigger"] for row in ours.json[0]["triggers"]["queries"])
    rival_right = sum(row["aggregates"]["score"] == 1 for row in project.read("rival.json")["cases"])
    print(f"  right: {right} and {rival_right} of 20")
    ratios = held("wall time", ours.seconds / theirs.seconds, 0.65), held("requests", asked / rival_asked, 0.6)
    return all(ratios) and right == rival_right == 20


def tea_agent(req):
    if not req.tools:  # The rival's judge.
        return Reply([text("PASS")])
    listed = [name for name in req.skills if name.endswith("tea")]
    if listed and req.step == 0 and "Base directory for this skill" not in "".join(req.texts()):
        return Reply([tool_use("Skill", skill=listed[0])])
    return Reply([text(f"Oolong at 90 C. ({req.time})")])  # All differ, so no verdict comes from the cache.


def cases(project) -> bool:
    project.skill(cases=JUDGED_CASES)
    for number in range(8):
        graders = [f"---\ntype: llm\n---\n{sentence}\n" for sentence in SENTENCES]
        rival_case(project, f"case-{number}", f"Brew tea number {number}", graders)

    (ours, _), (theirs, _) = side_by_side(project, with_judge(tea_agent), ("run", "skills", "--runs", 3), ())
    return held("wall time", ours.seconds / theirs.seconds, 0.7) and len(ours.json[0]["runs"]) == 48


def gate(project) -> bool:
    """A harmless edit, under the default `--runs auto` and under `--runs 3`.

    The faster the model, the more of either time is start-up, so it is measured at two speeds.
    """
    shutil.copytree(project.skill(cases=JUDGED_CASES), project.root / "old/tea")
    project.skill(body="Brew some oolong.")
    met = [timed_gate(project, latency) for latency in (LATENCY, 3 * LATENCY)]
    return all(met)


def timed_gate(project, latency: float) -> bool:
    command = (COMMAND, "run", "skills", "--baseline", "old/tea", "--strict", "--jobs", 8, "--json")
    with ScriptedAPI(with_judge(tea_agent), latency=latency) as api:
        project.use_claude(api)
        rounds = [[timed(project, *command, *more) for more in ((), ("--runs", 3))] for _ in range(3)]
    lazy, fixed = (statistics.median(run.seconds for run in runs) for runs in zip(*rounds, strict=True))
    made = [len(run.json[0]["runs"]) for run in rounds[0]]
    print(f"  medians of 3: {lazy:.1f} s for {made[0]} runs, and {fixed:.1f} s for {made[1]} with --runs 3")
    all_held = all(run.json[0]["status"]["state"] == "held" for runs in rounds for run in runs)
    return held(f"wall time at {latency:g} s a request", lazy / fixed, 0.35) and all_held


def overhead(project) -> bool:
    project.skill(cases=[case(n) for n in range(40)])
    timed(project, COMMAND, "run", "skills", "--agent", "cmd:sh -c 'sleep 1; echo done'", "--runs", 5, "--jobs", 16)
    stored = list(project.iteration().glob("eval-*/*/run-*/run.json"))
    records = [json.loads(path.read_bytes()) for path in stored]
    first = min(datetime.fromisoformat(record["started_at"]).timestamp() for record in records)
    span = max(path.stat().st_mtime for path in stored) - first
    print(f"  {len(stored)} runs in {span:.1f} s, sandbox {records[0]['sandbox']}")
    return held("of the ideal 25 s", span / 25, 1.15) and len(stored) == 400


def budget(project) -> bool:
    """With a history and five times the money that is needed, on an agent with a ceiling and on one without."""
    project.skill(cases=[case(n, prompt=f"Brew {n}") for n in range(8)])
    project.write("skill-lift.toml", "[prices.cmd]\nper_run = 0.2")
    met = []
    with ScriptedAPI(lambda _: Reply([text("oolong")], input_tokens=100_000), latency=3 * LATENCY) as api:
        project.use_api(api)
        for agent in (("cmd:sh -c 'sleep 1; echo done'",), ("api", "--model", "claude-sonnet-5-5")):
            command = (COMMAND, "run", "skills", "--agent", *agent, "--jobs", 8, "--json")
            ample = 5 * 3 * timed(project, *command, "--runs", 1).json[0]["spend"]["cost_usd"]
            command += ("--runs", 3)
            rounds = [[timed(project, *command, *more).seconds for more in ((), ("--budget", ample))] for _ in range(3)]
            free, limited = map(statistics.median, zip(*rounds, strict=True))
            print(f"  {agent[0]}, 48 runs, medians of 3: {limited:.1f} s with a budget, {free:.1f} s without")
            met.append(held("wall time", limited / free, 1.15))
    return all(met)


def simulation(project) -> bool:
    """The model makes the same calls in both suites. In the plain one, `gh` is a script and the server is shared."""
    project.write(project.tools / "gh", "#!/bin/sh\necho oolong").chmod(0o755)
    project.env["PATH"] += f":{project.tools}"
    steps = script(Reply([tool_use("Bash", command="gh issue list; curl -s $SHOP_URL")]), Reply([text("oolong")]))
    with ScriptedAPI(steps, latency=LATENCY) as api:
        project.use_claude(api)
        service = {"command": "python -m http.server $PORT --bind 127.0.0.1", "url_variable": "SHOP_URL"}
        cases = [case(n, prompt=f"Brew {n}") for n in range(4)]
        project.skill("plain", cases=cases, env={"SHOP_URL": api.url})
        project.skill("mocked", cases=cases, mocks={"commands": {"gh": "oolong"}}, services=[service], network="off")
        command = (COMMAND, "run", "--runs", 3, "--jobs", 8, "--json", "--sandbox", "require")
        rounds = [[timed(project, *command, f"skills/{name}") for name in ("plain", "mocked")] for _ in range(3)]
    plain, mocked = (statistics.median(run.seconds for run in runs) for runs in zip(*rounds, strict=True))
    print(f"  24 runs, medians of 3: {mocked:.1f} s with a mock, a service and no network, {plain:.1f} s without")
    return held("wall time", mocked / plain, 1.25) and all(run.json[0]["complete"] for runs in rounds for run in runs)


def scale(project) -> bool:
    measured = []
    for count in (100, 1000):
        project.skill(cases=[case(n, prompt=f"Brew {n}") for n in range(count)])
        options = ("--agent", "cmd:cat", "--runs", 5, "--jobs", 16, "--workspace", f"out-{count}")
        measured.append(run := timed(project, COMMAND, "run", "skills", *options))
        print(f"  {count * 10:,} runs: {run.seconds:.1f} s, {run.peak_mb:.0f} MB", flush=True)
    small, large = measured
    return all([held("time ratio", large.seconds / small.seconds, 11), held("MB", large.peak_mb, 400)])


def startup(project) -> bool:
    project.skill(cases=[case(n) for n in range(4)], queries={"tea": True, "bike": False})
    commands = [(sys.executable, "-c", "pass"), (COMMAND, "--help"), (COMMAND, "check", "skills")]
    rounds = [[timed(project, *argv).seconds for argv in commands] for _ in range(21)]
    bare, usage, check = map(statistics.median, zip(*rounds, strict=True))
    print(f"  medians of 21: python {bare * 1000:.0f} ms, --help {usage * 1000:.0f} ms, check {check * 1000:.0f} ms")
    return all([held("--help", usage / bare, 20), held("check", check / bare, 35)])


if __name__ == "__main__":
    main(triggers, cases, gate, overhead, budget, simulation, scale, startup)
