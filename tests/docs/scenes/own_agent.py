"""The page's events must be valid, and its package is made to look installed."""

import tomllib

from skill_evals_runner.events import event_parser
from tests.support.project import ROOT


def check_the_events(project):
    files = list(project.root.glob("*.jsonl"))
    assert files
    for file in files:
        for line in file.read_text(encoding="utf-8").splitlines():
            event_parser().validate_json(line)


def install_the_parrot(project):
    """As an editable install would, so the module is the one that the page goes on to write."""
    declared = tomllib.loads(project.read(ROOT / "examples/parrot/pyproject.toml"))["project"]["entry-points"]
    [(group, points)] = declared.items()
    project.write("parrot/parrot-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: parrot\nVersion: 1\n")
    project.write("parrot/parrot-1.dist-info/entry_points.txt", f"[{group}]\nparrot = {points['parrot']}\n")
    project.env["PYTHONPATH"] = str(project.root / "parrot")


def before_the_package(reader):
    check_the_events(reader.project)
    install_the_parrot(reader.project)


SCENE = {"Adding an agent": before_the_package}
