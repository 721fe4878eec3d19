"""The files that we keep beside a suite, for the user to commit."""

from pathlib import Path

from skill_evals.records import Calibration, Pin, Versioned
from skill_evals.store import files
from skill_evals.suites.model import Suite


class Calibrations(Versioned):
    """calibration.json: the latest result for each judge model."""

    judges: dict[str, Calibration]


def pin_path(suite: Suite) -> Path:
    return suite.folder / "pin.json"


def read_pin(suite: Suite) -> Pin | None:
    return files.read_if_present(pin_path(suite), Pin)


def calibrations_path(suite: Suite) -> Path:
    return suite.folder / "calibration.json"


def read_calibration(suite: Suite, judge_model: str | None) -> Calibration | None:
    stored = files.read_if_present(calibrations_path(suite), Calibrations) if judge_model else None
    return stored.judges.get(judge_model) if stored and judge_model else None
