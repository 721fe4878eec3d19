import pytest

from skill_evals.suites import read_suite


@pytest.fixture
def read(project):
    """Writes a document into the skill `tea`, in a repository, and reads the skill."""
    folder = project.skill()
    (project.root / ".git").mkdir()

    def read(document=None, name="evals.json", **options):
        if document is not None:
            project.write(f"skills/tea/evals/{name}", document)
        return read_suite(folder, **options)

    return read


@pytest.fixture
def read_case(read):
    """The one case with these keys (None if it was refused), and the problems as `severity: message`."""

    def read_case(**keys):
        suite = read({"evals": [{"prompt": "Brew", "expected_output": "Tea"} | keys]})
        return next(iter(suite.cases), None), [f"{problem.severity}: {problem.message}" for problem in suite.problems]

    return read_case
