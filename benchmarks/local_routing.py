"""How often `--agent local` is right about trigger queries.

    python benchmarks/local_routing.py MODEL FOLDER...

Each folder holds skills with trigger queries. A set is scored through `skill-lift triggers`, with one run a query.
"""

import sys
from pathlib import Path

from harness import COMMAND, machine, scratch_project, timed

from tests.support.local_model import model_environment

if __name__ == "__main__":
    model, *folders = sys.argv[1:]
    with scratch_project() as project:
        project.env |= model_environment()
        paths = [Path(folder).resolve() for folder in folders]
        options = ("--agent", "local", "--model", model, "--runs", 1, "--json")
        done = timed(project, COMMAND, "triggers", *paths, *options)
    sets = [benchmark["triggers"]["queries"] for benchmark in done.json]
    print(f"{machine()}\n{model}, {len(sets)} skills, {done.seconds:.0f} s")
    for wanted, label in ((True, "should trigger"), (False, "should not")):
        marks = [query["correct"] for queries in sets for query in queries if query["should_trigger"] == wanted]
        print(f"  {label}: {sum(marks)} of {len(marks)} right")
