"""A scripted model for `api`. The real local model has a test of its own, which takes too long to repeat."""

from tests.docs.scenes.agents import log_in_to


def skip_the_download(reader):
    reader.tested_elsewhere = {
        "pip install .[local]": "tests/project/test_install.py",
        "skill-lift run skills/team-facts --agent local --runs 1": "tests/runner/test_local_model.py",
    }


SCENE = {"`api`": lambda reader: log_in_to(reader, "api"), "`local`": skip_the_download}
