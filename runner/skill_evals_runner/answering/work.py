"""Whether a run that gave no answer did any work. One that did neither says nothing about the skill."""

from collections.abc import Sequence

from skill_evals_runner.calls import actions
from skill_evals_runner.calls.shell_reading import is_idle, only_looks
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import Event, ToolCall, ToolResult
from skill_evals_runner.job import FinalFolder
from skill_evals_runner.shell import read_commands

_PREPARATIONS = (
    actions.ReadFile,
    actions.SearchFiles,
    actions.ListFiles,
    actions.WebFetch,
    actions.WebSearch,
    actions.UseSkill,
    actions.UpdatePlan,
)
_ALSO_HARMLESS = (":", "false", "sleep", "which")
"""These change nothing either, though no agent has a tool in their place."""


def did_work(events: Sequence[Event], folder: FinalFolder | None) -> bool:
    """Whether the run changed a file, or made a call that may have changed anything else."""
    if folder and (folder.changes or folder.commits or folder.outside or folder.outside_unkept):
        return True
    denied = {event.id for event in events if isinstance(event, ToolResult) and event.denied}
    calls = [event for event in events if isinstance(event, ToolCall) and event.by == "agent"]
    made = [action for call in calls if call.id not in denied for action in actions_of(call)]
    return not all(map(_only_prepares, made))


def _only_prepares(action: actions.Action) -> bool:
    if not isinstance(action, actions.Shell):
        return isinstance(action, _PREPARATIONS)
    for command in read_commands(action.command, inline_scripts=True):
        is_harmless = command.program in _ALSO_HARMLESS and not command.redirections
        if not (is_harmless or is_idle(command) or only_looks(command)):
            return False
    return True
