"""The command line. Each module in `commands` defines one `command`, and imports its work only when it runs."""

import gc
import importlib
import pkgutil
import sys
import traceback
from typing import Any

import click

from skill_evals.cli import commands
from skill_evals.cli.help import write_commands
from skill_evals.cli.output import ARGUMENTS, prepare_streams, say, say_how_to_resume, settle_json, stop_line
from skill_evals.errors import CommandStopped, Exit, InputError, Interrupted


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        summaries = {}
        for name in self.list_commands(ctx):
            if command := self.get_command(ctx, name):
                summaries[name] = command.get_short_help_str(formatter.width)
        write_commands(summaries, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGUMENTS] = tuple(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            code = super().invoke(ctx)
        except InputError as error:
            say(f"error: {error}")
            code = Exit.BAD_INPUT
        except CommandStopped as stop:
            say(stop_line(stop))
            say_how_to_resume(stop)
            code = Exit.INTERRUPTED if isinstance(stop, Interrupted) else Exit.INCOMPLETE
        except OSError as error:
            say(f"stopped: {error}")
            code = Exit.INCOMPLETE
        except (KeyboardInterrupt, click.Abort):
            say("Interrupted.")
            code = Exit.INTERRUPTED
        if code in (Exit.INCOMPLETE, Exit.INTERRUPTED):
            settle_json()
        ctx.exit(int(code or 0))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="skill-lift")
def cli() -> None:
    """Measure an Agent Skill: does it help, did an edit break it, and does it load for the right requests?

    \b
    skill-lift init SKILL            starts a suite of test cases
    skill-lift run SKILL --dry-run   says what running them will cost
    skill-lift run SKILL             runs them with and without the skill
    """


def main() -> None:
    gc.set_threshold(50_000)  # At the default, reading a workspace spends about 7% of its time in vain collections.
    prepare_streams()
    try:
        cli(prog_name="skill-lift")
    except OSError as error:
        say(f"stopped: {error}")
        sys.exit(Exit.INCOMPLETE)
    except Exception:  # Python would exit 1, which means that a gate failed.
        say(f"{traceback.format_exc()}\nstopped: this is a bug in skill-lift. Any finished runs are kept.")
        sys.exit(Exit.INCOMPLETE)
    finally:
        gc.freeze()  # Python's last collections would only delay the exit.
