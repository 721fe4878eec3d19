"""The same jobs on Dask."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.jobs import running
from tests.support.project import TEA_AGENT, case

pytestmark = pytest.mark.cluster

CASES = [case(1, files=["evals/menu.txt"]), case(2, {"type": "file_exists", "path": "made.bin"})]
MAKER = "pathlib.Path('made.bin').write_bytes(bytes(range(256)))\n" + TEA_AGENT


@pytest.fixture(autouse=True)
def skill(project):
    project.skill(cases=CASES, queries={"tea": True, "bike": False})
    project.write("skills/tea/evals/menu.txt", "green")


def holding(project):
    """An agent whose second case notes its run folder and waits for the file `go`."""
    project.skill(cases=[CASES[0], CASES[1] | {"prompt": "wait"}])
    return project.agent(
        f"shared = pathlib.Path({str(project.shared)!r})\n"
        "if 'wait' in prompt:\n"
        "    (shared / f'{pathlib.Path.cwd().parent.name}.held').touch()\n"
        "    while not (shared / 'go').exists(): time.sleep(0.05)\n" + MAKER
    )


def held_agents(project, command):
    graded = "workspaces/tea/iteration-*/eval-1/with*/run-1/grading.json"  # A walk could meet a folder that is moving.
    while len(list(project.shared.glob("*.held"))) < 2 or len(list(project.root.glob(graded))) < 2:
        assert command.poll() is None, command.communicate()
        time.sleep(0.05)
    # An agent in a sandbox does not know the number that its process has outside.
    held = {path.stem for path in project.shared.glob("*.held")}
    agents = []
    for process in running(str(project.tools / "agent.py")):
        with suppress(psutil.NoSuchProcess):
            if process.cmdline()[0] == sys.executable and Path(process.cwd()).parent.name in held:
                agents.append(process)
    assert len(agents) == 2
    return agents


def measured(benchmark):
    runs = [
        (run["eval_id"], run["configuration"], run["expectations"], run["result"]["tokens"])
        for run in benchmark["runs"]
    ]
    return benchmark["verdict"], benchmark["triggers"], runs


def test_killing_a_worker_changes_only_the_cost(project):
    run = ("run", "skills", "--agent", holding(project), "--runs", 1, "--json")
    with project.start(*run, "--cluster", "local") as command:
        agents = held_agents(project, command)
        finished = {path: path.stat().st_mtime_ns for path in project.iteration().glob("eval-1/*/*/run.json")}
        family = [psutil.Process(command.pid), *psutil.Process(command.pid).children(recursive=True)]
        listening = {c.laddr.ip for p in family if p.is_running() for c in p.net_connections() if c.status == "LISTEN"}
        next(parent for parent in agents[0].parents() if "multiprocessing" in " ".join(parent.cmdline())).kill()
        (project.shared / "go").touch()
        stdout, stderr = command.communicate()

    assert (command.returncode, listening) == (0, {"127.0.0.1"}), stderr
    assert "Traceback" not in stderr
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    (benchmark,), (undisturbed,) = json.loads(stdout), project.cli(*run).json
    assert measured(benchmark) == measured(undisturbed)
    spend = benchmark["spend"]
    assert spend["calls"] - undisturbed["spend"]["calls"] == spend["cut_off"] > 0
    assert (project.iteration() / "eval-2/with_skill/run-1/outputs/made.bin").read_bytes() == bytes(range(256))


@pytest.fixture
def scheduler(project):
    """A scheduler, and a worker with a home and a variable of its own."""
    file, home = project.tools / "scheduler.json", project.tools / "worker"
    home.mkdir()
    common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--scheduler-file", file]
    assert project.shared.is_dir()  # Before the worker starts, since it is the worker that confines a run.
    env = project.env | {"HOME": str(home), "TEAM": "the worker's"}
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], ["worker", "--nthreads", "4", "--no-nanny"]):
            argv = [sys.executable, "-m", "dask", *role, *common]
            process = stack.enter_context(subprocess.Popen(argv, cwd=home, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        while not (file.exists() and file.read_text(encoding="utf-8").endswith("}")):
            assert process.poll() is None
            time.sleep(0.1)
        yield project.read(file)["address"]


def test_workers_use_their_own_variables_and_stop_on_ctrl_c(project, scheduler):
    options = ("--runs", 1, "--no-triggers", "--cluster", scheduler)
    teller = project.agent("print(os.environ['TEAM'])", "teller")
    project.cli(
        "run", "skills", "--agent", teller, "--env", "TEAM", "--workspace", "../out", *options, env={"TEAM": "ours"}
    )
    assert project.read("../out/tea/iteration-1/eval-1/with_skill/run-1/outputs/response.md").strip() == "the worker's"
    assert "was not found" in project.cli("run", "skills", "--agent", "cmd:no-such-agent", *options, code=2).stderr

    with project.start("run", "skills", "--agent", holding(project), *options) as command:
        agents = held_agents(project, command)
        command.send_signal(signal.SIGINT)
        command.communicate()

    assert command.returncode == 130
    assert psutil.wait_procs(agents, timeout=20)[1] == []


def test_setup_gets_the_repositorys_files_that_it_names_and_stays_confined(project):
    project.write("tools/lib.sh", "echo oolong > menu.txt")
    setup = '. "$SKILL_LIFT_SKILL/../../tools/lib.sh"; touch "$HOME/escaped"'
    project.skill(cases=[case(1, setup=setup)], queries={})
    project.commit()

    result = project.cli("run", "skills", "--agent", "cmd:cat menu.txt", "--runs", 1, "--cluster", "local", "--json")

    assert result.json[0]["run_summary"]["with_skill"]["pass_rate"]["mean"] == 1
    assert not (project.home / "escaped").exists()
