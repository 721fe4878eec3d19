"""How `skill-lift check` scales with the number of skills, and how quickly it starts.

Run `python benchmarks/check_scaling.py` on a quiet machine. It exits 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 5
SCALING_TARGET = 12
"""1,000 skills, as a multiple of the time for 100."""
START_TARGET = 35
"""One skill, as a multiple of the time for `python -c pass`."""


def write_repository(root: Path, skills: int) -> None:
    """Each skill has the median public suite's size: 4 cases and 20 queries."""
    (root / ".git").mkdir(parents=True)
    for number in range(skills):
        name = f"skill-{number}"
        checks = ["Names a temperature", "Is brief", {"type": "contains", "value": name}, {"regex": rf"{number} ?C"}]
        cases = [
            {"id": id, "prompt": f"Do task {id} of {name}.", "files": ["evals/files/data.csv"], "assertions": checks}
            for id in range(4)
        ]
        queries = [{"query": f"Request {n} for {name}", "should_trigger": n % 2 == 0} for n in range(20)]
        body = "Follow [the guide](references/guide.md), one step at a time.\n" * 100
        files = {
            "SKILL.md": f"---\nname: {name}\ndescription: >\n  Does job {number}.\n---\n{body}",
            "references/guide.md": "A step.\n" * 200,
            "evals/files/data.csv": "item,amount\n" + "tea,3\n" * 200,
            "evals/evals.json": json.dumps({"skill_name": name, "evals": cases}),
            "evals/triggers.json": json.dumps(queries),
        }
        for path, text in files.items():
            target = root / "skills" / name / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, encoding="utf-8")


def best_of(arguments: list[str], folder: Path) -> tuple[float, bytes]:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times), done.stdout


def main() -> int:
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        bare, _ = best_of(["-c", "pass"], Path(scratch))
        print(f"python -c pass      {bare:7.3f} s")
        for skills in (1, 100, 1000):
            root = Path(scratch, str(skills))
            write_repository(root, skills)
            seconds[skills], output = best_of(["-m", "skill_evals", "check", ".", "--json"], root)
            read = [(skill["cases"], skill["queries"], skill["problems"]) for skill in json.loads(output)]
            if read != [(4, 20, [])] * skills:
                raise SystemExit("check did not read what was written")
            print(f"check, {skills:>5,} skills {seconds[skills]:7.3f} s")
    start, scaling = seconds[1] / bare, seconds[1000] / seconds[100]
    print(f"1 skill takes {start:.1f} times a bare start of Python (target: at most {START_TARGET})")
    print(f"1,000 skills take {scaling:.1f} times what 100 take (target: at most {SCALING_TARGET})")
    return int(start > START_TARGET or scaling > SCALING_TARGET)


if __name__ == "__main__":
    sys.exit(main())
