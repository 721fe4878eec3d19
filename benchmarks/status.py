"""`status` on 100 skills with 20 iterations each.

python benchmarks/status.py
"""

import os
import shutil

from harness import COMMAND, held, main, timed

from tests.support.project import case


def hundred_skills(project) -> bool:
    """The slow way: the newest iteration has only queries, and a case fails, so all are searched for a break."""
    for number in range(100):
        cases = [case(n, prompt=f"Day {n}") for n in range(3)] + [case(3, {"contains": "never"})]
        project.skill(f"tea-{number}", cases=cases, queries={"bikes": False, "cars": False})
    project.commit()
    options = ("skills", "--agent", "cmd:cat", "--sandbox", "off", "--runs", 1)
    timed(project, COMMAND, "run", *options)
    for folder in (project.root / "workspaces").glob("tea-*"):
        for number in range(2, 20):
            shutil.copytree(folder / "iteration-1", folder / f"iteration-{number}", copy_function=os.link)
    timed(project, COMMAND, "triggers", *options)
    best = min((timed(project, COMMAND, "status", "--json") for _ in range(3)), key=lambda done: done.seconds)
    assert [row["stale"] for row in best.json] == [False] * 100
    return held("Seconds for 100 skills of 20 iterations", best.seconds, 3)


if __name__ == "__main__":
    main(hundred_skills)
