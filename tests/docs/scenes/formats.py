"""The skill has only the suite that the page gives it."""

FOLDER = "skills/tea/evals"


def remove_our_suite(reader):
    (reader.project.root / FOLDER / "evals.json").unlink()


def remove_the_vally_suite(reader):
    (reader.project.root / FOLDER / "eval.yaml").unlink()


SCENE = {"Suites written for other tools": remove_our_suite, "Dialects of evals.json": remove_the_vally_suite}
