"""`doctor`: whether a measurement would work here, and the remedy for whatever would not.

To check something more, write an async generator like those in `machine`, and add it to `_checks`.
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import anyio

from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import Exit, InputError
from skill_evals.execution.tasks import drive
from skill_evals.planning.agents import agent_configs
from skill_evals.progress import Progress
from skill_evals.wording import count
from skill_evals.workflows.doctor import machine, models, skill
from skill_evals.workflows.doctor.base import Check, Diagnosis, Setup, problem, title
from skill_evals.workflows.doctor.live import try_live
from skill_evals.workflows.locate import one_skill
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.secrets.redaction import conceal, redact


def _checks(setup: Setup) -> list[tuple[str, Check]]:
    """The checks that cost nothing, each with the topic under which it is reported if it breaks."""
    return [
        ("installation", machine.installation),
        ("workspace", machine.workspace),
        ("sandbox", machine.sandbox),
        ("rendering", machine.rendering),
        *((f"agent {title(config)}", partial(models.agent, config)) for config in setup.agents),
        ("judge", models.judge),
        ("skill", skill.suite),
        ("skill", skill.needs),
    ]


def doctor(path: Path | None, config: Config, progress: Progress) -> CommandResult:
    """Checks this machine, the agents, the judge and, given a `path`, that skill."""
    suite = None
    settings = config.settings
    if path:
        suite, settings = one_skill(path, config, or_plugin=True)
    setup = Setup(settings, agent_configs(settings), suite, progress)
    # Whatever their names, these may be keys, and a failing program may print them.
    conceal(*named_variables(settings.env).values())
    found: list[Diagnosis] = []
    for topic, check in _checks(setup):
        found += drive(partial(_diagnose, topic, check, setup))
    faulty = {item.topic for item in found if item.state == "problem"}
    if settings.live:
        agents = [agent for agent in setup.agents if f"agent {title(agent)}" not in faulty]
        has_judge = any(item.topic == "judge" and item.state == "ok" for item in found)
        found += try_live(setup, agents, judge=has_judge)
    found = list(map(_fit_to_share, found))

    code = Exit.MEASURED
    if faulty:
        code = Exit.BAD_INPUT
    elif any(item.state == "problem" for item in found):  # Only the live checks failed.
        code = Exit.INCOMPLETE
    return CommandResult(found, _render(found, settings.live), code)


async def _diagnose(topic: str, check: Check, setup: Setup) -> list[Diagnosis]:
    """Runs one check. If it breaks or hangs, as another package's adapter may, that is reported as a problem."""
    found: list[Diagnosis] = []
    with anyio.move_on_after(setup.settings.timeout) as deadline:
        try:
            async for item in check(setup):
                found.append(item)
        except (InputError, OSError) as error:
            found.append(problem(topic, str(error), "Fix that, and run doctor again."))
        except Exception as error:
            remedy = "Report this to the makers of skill-lift or, for an agent from another package, to its makers."
            found.append(problem(topic, f"The check broke: {type(error).__name__}: {error}", remedy))
    if deadline.cancelled_caught:
        detail = f"The check did not end within {setup.settings.timeout:g} s."
        found.append(problem(topic, detail, "Check the network, or raise --timeout."))
    return found


def _fit_to_share(item: Diagnosis) -> Diagnosis:
    """The diagnosis without any secret or the path of the user's home, since it gets pasted into bug reports."""
    home = re.compile(rf"{re.escape(str(Path.home()))}(?![\w.-])")

    def cleaned(text: str) -> str:
        return home.sub("~", redact(text)) if Path.home().name else redact(text)

    return item.model_copy(update={name: cleaned(text) for name, text in item if text and name != "state"})


def _render(found: Sequence[Diagnosis], live: bool) -> str:
    width = max(len(item.topic) for item in found)
    lines = []
    for item in found:
        texts = item.detail.splitlines()
        if item.remedy:
            texts.append(f"Remedy: {item.remedy}")
        first, *rest = texts or [""]
        label = f"{item.state:<7}  {item.topic:<{width}}  "
        lines.append(label + first)
        lines += [" " * len(label) + text for text in rest]
    states = [item.state for item in found]
    total = " and ".join(count(states.count(state), state) for state in ("problem", "warning") if state in states)
    untried = "" if live else " No model was called, so no login was tried: --live does that."
    return "\n".join([*lines, "", f"{total or 'No problems'}.{untried}"])
