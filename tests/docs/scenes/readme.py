"""The tea shop, which gains queries where the README turns to the description."""

from tests.docs.tea_shop import BODY, CASES, DESCRIPTION

QUERIES = {"Which tea do you sell?": True, "Is the tea shop open?": True, "Boil an egg": False, "Fix my bike": False}


def skip_installing(reader):
    reader.tested_elsewhere = {
        "pip install .": "tests/project/test_install.py",
        "make demo": "tests/runner/test_local_model.py",
        "make test": ".ci/run",
    }


def reword_the_body(reader):
    reader.project.skill(body=f"{BODY}\n\nBe brief.", description=DESCRIPTION, cases=CASES)


def add_queries(reader):
    reader.project.skill(body=BODY, description=DESCRIPTION, queries=QUERIES)


SCENE = {"Install": skip_installing, "Iterate on the body": reword_the_body, "Tune the description": add_queries}
