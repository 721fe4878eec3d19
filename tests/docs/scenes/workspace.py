"""Two iterations of tea, between which an edit lost the closing time."""

from tests.docs.tea_shop import DESCRIPTION


def run_two_versions(reader):
    project = reader.project
    project.cli("run", "skills/tea")
    project.skill(body="Our house tea is Misty Ridge.", description=DESCRIPTION)
    project.cli("run", "skills/tea", "--no-baseline", "--runs", 3)


SCENE = {"Workspaces and history": run_two_versions}
