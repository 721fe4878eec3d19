"""The one next step of a result, as benchmark.json holds it."""

from typing import Literal

from skill_evals_runner.data import Data

StepKind = Literal["finish", "more_runs", "mend", "extend_suite", "decide"]


class NextStep(Data):
    """What to do about a result that is not green."""

    kind: StepKind
    """`finish` makes what is missing, and `more_runs` buys more evidence. `mend` needs an edit before its command.
    With `extend_suite` and `decide`, more runs are unlikely to help."""
    message: str
    """The step and its price, in words."""
    runs: int | None = 0
    """About how many runs of the agent it takes. Null if that is not known."""
    cost_usd: float | None = 0
    """About what it costs, with the judge, at this iteration's prices. Null if that is not known."""
    command: str | None = None
    """For a POSIX shell. Null if the step is not a command."""
    folder: str | None = None
    """Where to run the command, which is where the one that made this result ran."""
