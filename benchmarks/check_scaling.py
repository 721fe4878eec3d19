"""How `skill-lift check` scales with the number of skills, apart and in one plugin, and how quickly it starts.

Run `python benchmarks/check_scaling.py` on a quiet machine. It exits 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

REPEATS = 5
SCALING_TARGET = 12
"""1,000 skills, as a multiple of the time for 100."""
START_TARGET = 35
"""One skill, as a multiple of the time for `python -c pass`."""


def write_repository(root: Path, skills: int) -> None:
    """Each skill has the median public suite's size: 4 cases and 20 queries."""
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


def write_plugin(root: Path, skills: int) -> None:
    """The same skills as one plugin that a marketplace lists. It has a hook, so each is staged with all the others.

    Every other suite lies outside its skill, and each skill calls on the next.
    """
    write_repository(root, skills)
    places = [f"./skills/skill-{number}" for number in range(skills)]
    hook = {"hooks": [{"type": "command", "command": "true"}]}
    files = {
        ".claude-plugin/plugin.json": {"name": "large"},
        ".claude-plugin/marketplace.json": {"plugins": [{"name": "large", "source": "./", "skills": places}]},
        "hooks/hooks.json": {"hooks": {"SessionStart": [hook]}},
    }
    for path, content in files.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(json.dumps(content), encoding="utf-8")
    (root / "evals").mkdir()
    for number, place in enumerate(places):
        with (root / place / "SKILL.md").open("a", encoding="utf-8") as file:
            file.write(f"Then use skill-{(number + 1) % skills}.\n")
        if number % 2:
            moved = (root / place / "evals").rename(root / "evals" / f"skill-{number}")
            suite = moved / "evals.json"
            suite.write_text(suite.read_text(encoding="utf-8").replace("evals/files", "files"), encoding="utf-8")


def best_of(arguments: list[str], folder: Path) -> tuple[float, bytes]:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times), done.stdout


def time_check(write: Callable[[Path, int], None], skills: int, layout: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch), skills)
        for arguments in (["init", "--quiet"], ["add", "--all"]):
            subprocess.run(["git", *arguments], cwd=scratch, check=True)
        seconds, output = best_of(["-m", "skill_evals", "check", ".", "--json"], Path(scratch))
    read = [(skill["cases"], skill["queries"], skill["problems"]) for skill in json.loads(output)]
    if read != [(4, 20, [])] * skills:
        raise SystemExit("check did not read what was written")
    print(f"check, {skills:>5,} skills {layout:<13} {seconds:7.3f} s")
    return seconds


def main() -> int:
    bare, _ = best_of(["-c", "pass"], Path.cwd())
    print(f"python -c pass {bare:26.3f} s")
    start = time_check(write_repository, 1, "apart") / bare
    print(f"1 skill takes {start:.1f} times a bare start of Python (target: at most {START_TARGET})")
    missed = start > START_TARGET
    for layout, write in (("apart", write_repository), ("in one plugin", write_plugin)):
        hundred = time_check(write, 100, layout)
        scaling = time_check(write, 1000, layout) / hundred
        print(f"1,000 skills {layout} take {scaling:.1f} times what 100 take (target: at most {SCALING_TARGET})")
        missed = missed or scaling > SCALING_TARGET
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
