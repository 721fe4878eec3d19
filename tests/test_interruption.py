"""Ctrl-C speaks of runs only in a command that makes them."""

import pytest
from click.testing import CliRunner

from skill_evals.cli import cli
from skill_evals.errors import Interrupted
from skill_evals.execution.session import Session
from skill_evals.progress import Progress
from skill_evals.settings import Settings


def press_ctrl_c(*_):
    raise KeyboardInterrupt


def test_an_interrupted_check_says_nothing_of_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("skill_evals.suites.read_suites", press_ctrl_c)
    result = CliRunner().invoke(cli, ["check", "."])
    assert (result.exit_code, result.stderr) == (130, "Interrupted.\n")


@pytest.mark.parametrize(
    ("command", "makes_runs", "message"),
    [("init", False, "Interrupted."), ("run", True, "Interrupted. Finished runs are kept.")],
)
def test_interrupted_work_speaks_of_runs_only_if_it_makes_them(monkeypatch, command, makes_runs, message):
    monkeypatch.setattr("skill_evals.execution.session.drive", press_ctrl_c)
    with pytest.raises(Interrupted) as stop:
        Session(command, Settings(), Progress(), resumable=makes_runs).run(press_ctrl_c)
    assert stop.value.news == message
