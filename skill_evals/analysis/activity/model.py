"""What the runs did, as benchmark.json holds it."""

from skill_evals_runner.data import Data


class RecurringError(Data):
    """One error that tool calls met in several with-skill runs."""

    message: str
    """Its most telling line, without what differs from run to run."""
    runs: tuple[str, ...]
    """The folders of the with-skill runs that met it."""
    baseline_runs: int | None
    """How many runs of the baseline met it. Null if that arm has no record of its calls."""
    case: str
    """The key of the first run's case."""
    run_number: int


class PerRun(Data):
    """A mean over the runs of each arm."""

    with_skill: float
    baseline: float

    @property
    def extra(self) -> float:
        return self.with_skill - self.baseline


class ToolShare(Data):
    """What one tool took. A subagent's own calls count as part of the call that started it."""

    tool: str
    """Its standard name. The shell is divided by program, and reading the skill's files stands apart."""
    calls: PerRun
    returned_tokens: PerRun
    """An estimate, from the length of its results."""
    seconds: PerRun | None
    """Null if the agent does not say when its calls begin and end."""


class UsageByArm(Data):
    """Where the tokens and the time of a run went, in each arm."""

    tokens: dict[str, PerRun]
    """By kind, as the agent reported them: `input`, `cache_read`, `cache_write` and `output`."""
    model_turns: PerRun | None
    body_tokens: int | None
    """An estimate of the skill's body, which the model is sent again at every turn after it loads."""
    tools: tuple[ToolShare, ...]
    """The largest difference first. It is empty unless every call of both arms is on record."""
    seconds_outside_tools: PerRun | None
    """That of the model, and of starting the agent."""


class Activity(Data):
    """What the runs of the cases did. Its counts include the runs that followed a failure, and its means do not."""

    runs: int
    """With the skill. Neither this nor `baseline_runs` counts those that errored."""
    baseline_runs: int
    recurring_errors: tuple[RecurringError, ...]
    """Those that the skill adds most come first."""
    unopened_files: tuple[str, ...] | None
    """The skill's files that no run read, searched or started. Null if the record cannot show that."""
    unopened_unknown: str | None = None
    """Why `unopened_files` is null."""
    usage: UsageByArm | None
    """Null without a baseline."""
