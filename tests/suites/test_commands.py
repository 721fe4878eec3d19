"""Which words of a `setup` command are made to start from the skill's folder. Those are in braces here."""

import re

import pytest

from skill_evals.suites import read_suite
from skill_evals.suites.commands import ProjectPaths
from skill_evals_runner.job import Needs
from tests.support.project import case


@pytest.mark.parametrize(
    "command",
    [
        "A=1 uv run python -u {evals/seed.py} {evals/a.txt} > evals/b.txt",
        "if sh {evals/seed.sh}; then sort < {evals/a.txt}; fi",
        'echo "$(cat {evals/a.txt})" evals/b.txt',
        "cp {evals/a.txt} evals/b.txt",
        "git apply {evals/a.txt} # sh evals/seed.sh",
        "cat > x <<END\nsh evals/seed.sh\nEND\npython {evals/seed.py}",
        "echo true > evals/seed.sh && sh evals/seed.sh",
        "cd app && sh evals/seed.sh",
        "sh -c 'sh evals/seed.sh'",
    ],
)
def test_only_what_is_surely_read_is_rewritten(project, command):
    skill = project.skill(cases=[case(1)])
    for name in ("seed.py", "seed.sh", "a.txt", "b.txt"):
        project.write(skill / "evals" / name, "1")
    written = re.sub(r"[{}]", "", command)

    resolved = ProjectPaths(read_suite(skill), []).resolved(Needs(setup=written))

    assert resolved.setup == re.sub(r"\{(.*?)\}", r'"$SKILL_LIFT_SKILL/\1"', command)
