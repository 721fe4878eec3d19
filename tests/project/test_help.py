"""`--help` puts the everyday commands and options first, and leaves none out."""

import re

import click
import pytest

from skill_evals.cli import cli
from skill_evals.cli.help import OPTION_SECTIONS
from skill_evals.settings import OPTIONS

ROOT_CONTEXT = click.Context(cli)
COMMANDS = cli.list_commands(ROOT_CONTEXT)


def sections(text):
    """The first word of each row, by the title of its section."""
    found = re.findall(r"^([A-Z][\w '-]+):\n((?:  .*\n)+)", text, re.M)
    return {title: re.findall(r"^  (?:-h, )?(\S+)", rows, re.M) for title, rows in found}


def test_every_command_stands_once_in_a_section_for_its_job(project):
    listed = sections(project.cli("--help").stdout)

    assert list(listed) == ["Options", "Set up", "Measure", "Read results", "Improve a skill", "Guard and diagnose"]
    del listed["Options"]
    assert sorted(name for names in listed.values() for name in names) == sorted(COMMANDS)


def test_run_begins_with_the_everyday_options(project):
    listed = sections(project.cli("run", "--help").stdout)

    title, flags = next(iter(listed.items()))
    assert title == "Everyday options"
    assert flags[:4] == ["--dry-run", "--budget", "--baseline", "--strict"]
    assert max(map(len, listed.values())) <= 8


def test_a_command_begins_with_the_options_that_are_its_own(project):
    assert sections(project.cli("audit", "--help").stdout)["Everyday options"][0] == "--mutate"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_of_a_command_stands_once(name):
    command = cli.get_command(ROOT_CONTEXT, name)
    text = command.get_help(click.Context(command, ROOT_CONTEXT, name)) + "\n"

    listed = [flag for flags in sections(text).values() for flag in flags]
    taken = [parameter.opts[0] for parameter in command.params if isinstance(parameter, click.Option)]
    assert sorted(listed) == sorted([*taken, "--help"])


def test_the_sections_name_only_options_that_exist():
    named = {name for names in OPTION_SECTIONS.values() for name in names}
    assert named - {option.flag for option in OPTIONS.values()} == {"--help"}


def test_approve_offers_only_the_parts_that_it_takes(project):
    assert "assertions" not in project.cli("approve", "--help").stdout
    assert "assertions" in project.cli("init", "--help").stdout
