"""What it costs to run script checks in the sandbox, against running them with --trust-suite.

python benchmarks/confinement.py

RUNS=40 ROUNDS=1 makes a quick trial of it.
"""

import os
import statistics

from harness import COMMAND, held, main, timed

from tests.support.project import case

RUNS = int(os.environ.get("RUNS", "400"))
ROUNDS = int(os.environ.get("ROUNDS", "3"))


def scripts(project) -> bool:
    """The agent and the script do next to nothing, so that the sandbox's share is as large as it can be."""
    check = {"type": "script", "command": 'cd "$SKILL_LIFT_FOLDER" && test -s "$SKILL_LIFT_OUTPUTS/response.md"'}
    project.skill(cases=[case(n, check, prompt=f"Brew {n}") for n in range(RUNS // 10)])
    project.commit()
    command = (COMMAND, "run", "skills", "--agent", "cmd:cat", "--runs", 5, "--sandbox", "require", "--json")
    rounds = []
    for number in range(ROUNDS):
        confined = timed(project, *command, "--workspace", f"../confined-{number}")
        trusted = timed(project, *command, "--workspace", f"../trusted-{number}", "--trust-suite")
        rounds.append((confined, trusted))
    confined, trusted = (statistics.median(run.seconds for run in runs) for runs in zip(*rounds, strict=True))
    print(f"  {RUNS} runs, medians of {ROUNDS}: {confined:.1f} s in the sandbox, {trusted:.1f} s with --trust-suite")
    passes = [_passes(run.json[0]) for runs in rounds for run in runs]
    return held("wall time", confined / trusted, 1.25) and set(passes) == {RUNS}


def _passes(benchmark: dict) -> int:
    return sum(grade["passed"] for run in benchmark["runs"] for grade in run["expectations"])


if __name__ == "__main__":
    main(scripts)
