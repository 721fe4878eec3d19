"""The sections of `--help`, so that the commands and options of every day are not lost among the rare ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click

COMMAND_SECTIONS = {
    "Set up": ("init", "check", "doctor", "audit", "approve"),
    "Measure": ("run", "triggers", "grade"),
    "Read results": ("view", "status", "compare", "history", "report"),
    "Improve a skill": ("suggest", "improve", "optimize", "ablate"),
    "Guard and diagnose": ("pin", "bisect", "calibrate"),
}
OTHER_COMMANDS = "Other commands"

EVERYDAY_OPTIONS = "Everyday options"
"""Also takes each option that no section names, which is one that belongs to a few commands."""
OPTION_SECTIONS = {
    EVERYDAY_OPTIONS: ("--dry-run", "--budget", "--baseline", "--strict", "--case", "--agent", "--model", "--resume"),
    "What to run": ("--failed", "--changed-since", "--no-baseline", "--no-triggers", "--evals", "--queries"),
    "How many runs": ("--runs", "--max-runs", "--no-confirm", "--reuse"),
    "Time and retries": ("--jobs", "--timeout", "--max-turns", "--trigger-turns", "--retries", "--wait", "--cluster"),
    "The agent's set-up": ("--activation", "--with", "--context", "--env", "--agent-option"),
    "The sandbox": ("--sandbox", "--trust-suite"),
    "The judge": ("--judge", "--judge-model", "--judge-url", "--judge-votes", "--pairwise", "--rejudge"),
    "Output": ("--json", "--workspace", "--junit", "--otel", "--help"),
}

Row = tuple[str, str]


def commands_by_section(names: Iterable[str]) -> dict[str, Sequence[str]]:
    """The names of all the commands, under the title of their section."""
    return {**COMMAND_SECTIONS, OTHER_COMMANDS: _unlisted(names, COMMAND_SECTIONS)}


def write_commands(summaries: Mapping[str, str], formatter: click.HelpFormatter) -> None:
    """List the commands under their sections. `summaries` has one line for each command's name."""
    rows = {name: (name, summary) for name, summary in summaries.items()}
    _write(commands_by_section(summaries), rows, formatter)


class SectionedCommand(click.Command):
    """A command whose help lists its options by section, unless they are few enough to take in at once."""

    FEW_OPTIONS = 8

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                long_flag = max(parameter.opts, key=len)
                rows[long_flag] = row
        if len(rows) <= self.FEW_OPTIONS:
            super().format_options(ctx, formatter)
            return
        sections = {title: [name for name in names if name in rows] for title, names in OPTION_SECTIONS.items()}
        sections[EVERYDAY_OPTIONS] = _unlisted(rows, OPTION_SECTIONS) + sections[EVERYDAY_OPTIONS]
        _write(sections, rows, formatter)


def subcommand(name: str, short_help: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a function a command of skill-lift. `short_help` is its line in the list of commands."""
    return click.command(name, cls=SectionedCommand, short_help=short_help)


def _unlisted(names: Iterable[str], sections: Mapping[str, Sequence[str]]) -> list[str]:
    listed = {name for section in sections.values() for name in section}
    return [name for name in names if name not in listed]


def _write(sections: Mapping[str, Sequence[str]], rows: Mapping[str, Row], formatter: click.HelpFormatter) -> None:
    # Every name is padded to the longest, so that the descriptions of all sections start in one column.
    width = max(len(name) for name, _ in rows.values())
    for title, names in sections.items():
        if names:
            with formatter.section(title):
                formatter.write_dl([(rows[name][0].ljust(width), rows[name][1]) for name in names], col_max=width)
