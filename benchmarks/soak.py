"""Kills, a full disk and a failing API, on the real Claude Code CLI. The model is scripted.

python benchmarks/soak.py [kills] [full_disk] [failing_api]
"""

import random
import shutil
import subprocess
import time
from contextlib import suppress

import psutil
from harness import COMMAND, main, timed

from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_api import Error, Reply, ScriptedAPI, text, tool_use
from tests.support.scripted_judge import judge, with_judge

KILLS = 50
RUN = ("run", "skills", "--json")


def agent(req):
    """Starts a process that would outlive it, then answers by what it was shown."""
    if "query" in req.prompt:
        return Reply([tool_use("Skill", skill="tea") if "tea" in req.prompt else text("No.")])
    if req.step == 0:
        return Reply([tool_use("Bash", command="nohup sleep 300 >/dev/null 2>&1 & echo made > made.txt")])
    return Reply([text("oolong" if "Brew oolong" in "".join(req.texts()) else "mint")])


POLICY = with_judge(agent, judge(lambda assertion, work: "oolong" in work))


def prepare(project, cases: int) -> None:
    checks = ("Names oolong", {"type": "file_exists", "path": "made.txt"})
    queries = {"a tea query": True, "a bike query": False}
    project.skill(cases=[case(n, *checks, prompt=f"Brew {n}") for n in range(cases)], queries=queries)


def grades(benchmark: dict) -> object:
    runs = [(run["eval_id"], run["configuration"], run["run_number"], run["expectations"]) for run in benchmark["runs"]]
    return runs, [row["triggered"] for row in benchmark["triggers"]["queries"]], benchmark["verdict"]


def finished(workspace) -> dict:
    paths = (path for path in workspace.rglob("run.json") if ".partial-" not in str(path))
    return {path: content for path in paths if b'"status": "error"' not in (content := path.read_bytes())}


def leftovers(project) -> list:
    """Processes with this project's home, and run folders, once they have had a moment to go."""
    for _ in range(100):
        found = list(project.tmp.glob("skill-lift-*")) + list(project.tmp.glob("tmp.*"))
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(project.home):
                    found.append(process.cmdline())
        if not found:
            break
        time.sleep(0.1)
    return found


def kills(project) -> bool:
    """Each kill falls at a random moment of the time that a whole command takes, and the next command resumes."""
    prepare(project, cases=2)
    chance, workspace = random.Random(0), project.root / "workspaces"
    faults, killed, completed, kept = [], 0, 0, {}
    with ScriptedAPI(POLICY, latency=0.1) as api:
        project.use_claude(api)
        clean = timed(project, COMMAND, *RUN, "--jobs", 4)
        shutil.rmtree(workspace)
        while killed < KILLS or workspace.exists():
            sandbox = ("auto", "off")[completed % 2]
            with project.start(*RUN, "--jobs", 4, "--resume", "--sandbox", sandbox) as command:
                with suppress(subprocess.TimeoutExpired):
                    command.communicate(timeout=chance.uniform(0, clean.seconds) if killed < KILLS else None)
                command.kill()
                command.communicate()
            faults += leftovers(project)
            now = finished(workspace)
            faults += [f"lost or made again: {path}" for path in kept if now.get(path) != kept[path]]
            kept = now
            validate_workspace(workspace)
            if command.returncode < 0:
                killed += 1
                continue
            if command.returncode or grades(project.read(project.iteration() / "benchmark.json")) != grades(
                clean.json[0]
            ):
                faults.append(f"exit {command.returncode}, or other grades than a clean run's")
            faults += [*workspace.glob("*/iteration-1/**/.partial-*"), *workspace.glob("*/iteration-2")]
            shutil.rmtree(workspace)
            completed, kept = completed + 1, {}
    print(f"  {killed} kills across {completed} iterations, with and without the sandbox: {faults or 'no fault'}")
    return not faults


def full_disk(project) -> bool:
    """Needs root, to mount a small disk."""
    prepare(project, cases=3)
    disk = project.root / "workspaces"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", disk], check=True)
    try:
        with ScriptedAPI(POLICY) as api:
            project.use_claude(api)
            stopped = project.cli(*RUN, "--jobs", 2, code=3)
            kept = finished(disk)
            validate_workspace(disk)
            subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
            (benchmark,) = project.cli(*RUN, "--resume").json
        print(f"  {stopped.stderr.splitlines()[-1]}\n  {len(kept)} runs kept of {len(finished(disk))}")
        return bool(kept) and kept.items() < finished(disk).items() and len(benchmark["runs"]) == 18
    finally:
        subprocess.run(["umount", disk], check=True)


def failing_api(project) -> bool:
    prepare(project, cases=8)
    chance, failures = random.Random(0), []
    # One of every five, at a random place among them, so that the share is 20% and not only its expectation.
    fails = iter([place == 0 for _ in range(1000) for place in chance.sample(range(5), 5)])

    def flaky(req):
        if not next(fails):
            return POLICY(req)
        cut = Reply([text("half of an answer")], cut_after=3)
        choices = [Error(500), Error(529), Error(429, headers={"retry-after": "1"})]
        failures.append(chance.choice(choices + [cut] * bool(req.body.get("stream"))))
        return failures[-1]

    results = []
    for policy in (POLICY, flaky):
        with ScriptedAPI(policy) as api:
            project.use_claude(api)
            results.append(timed(project, COMMAND, *RUN, "--workspace", f"out-{len(results)}").json[0])
    same = grades(results[0]) == grades(results[1])
    print(f"  {len(failures)} of {len(api.requests)} requests failed; grades {'equal' if same else 'DIFFER'}")
    return same


if __name__ == "__main__":
    main(kills, full_disk, failing_api)
