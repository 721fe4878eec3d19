"""Whether a `setup` is run depends on its text, and never on the programs that a machine has."""

import pytest

RUN, WARNING, ERROR = "run", "warning", "error"
SETUPS = [
    ("git init", RUN),
    ("git add -A && git commit -qm 'Start the shop'", RUN),
    ("./evals/seed.sh", RUN),
    ("CI=1 make the-thing", RUN),
    ("# Make a repo\ngit init", RUN),
    ("Rscript evals/seed.R", RUN),
    ("R CMD INSTALL .", RUN),
    ("R -e 'print(1)'", RUN),
    ("Xvfb :99 &", RUN),
    ("command Seed data.csv", RUN),
    ("A repo with a file", WARNING),
    ("Make a repo with two commits", WARNING),
    ("Install the packages with npm install --no-audit", WARNING),
    ("Run `make && make test` first", WARNING),
    ("R project with one package", WARNING),
    ("Empty folder", WARNING),
    ("User's first day", WARNING),
    ("the user has an empty repo", WARNING),
    ("Seed data.csv", WARNING),
    ("Seed data.csv --all", ERROR),
    ("Run npm install && npm test", ERROR),
]


@pytest.fixture(params=["no programs", "every first word is a program"])
def machine(request, tmp_path, monkeypatch):
    programs = tmp_path / "programs"
    programs.mkdir()
    if request.param != "no programs":
        for word in {setup.split()[0] for setup, _ in SETUPS if "/" not in setup.split()[0]}:
            (programs / word).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(programs))


@pytest.mark.parametrize(("setup", "outcome"), SETUPS)
def test_the_text_alone_decides(project, read_case, machine, setup, outcome):
    for script in ("seed.sh", "seed.R"):
        project.write(f"skills/tea/evals/{script}", "")
    case, problems = read_case(setup=setup)
    if outcome == RUN:
        assert (case.needs.setup, problems) == (setup, [])
    else:
        [problem] = problems
        assert case.needs.setup is None
        assert problem.startswith(f"{outcome}: case 1: `setup`")
        assert "write `command` before it" in problem
