"""An example of a suite format."""

from pathlib import Path
from typing import Any

from skill_evals.suites.model import Kind
from skill_evals.suites.parsing.problems import ProblemLog


def claim(path: Path) -> Kind | None:
    return "evals" if path.suffix == ".qa" else None


def read(path: Path, log: ProblemLog) -> dict[str, Any]:
    """Each line is `question => answer`."""
    pairs = (line.partition(" => ") for line in path.read_text(encoding="utf-8-sig").splitlines())
    return {"evals": [{"prompt": asked, "assertions": [{"contains": answer}]} for asked, _, answer in pairs]}
