"""Every option, once. Flags, `SKILL_LIFT_*` variables and `skill-lift.toml` are all generated from this table.

These are plain dataclasses so that `--help` need not import a validation library.
"""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from annotated_types import Ge, Gt, Le

T = TypeVar("T")
Share = Annotated[float, Ge(0), Le(1)]
Amount = Annotated[float, Ge(0)]
RunCount = Annotated[int, Ge(1), Le(1000)]
Context = Literal["skill", "plugin"]
ContextChoice = Literal["auto", "skill", "plugin"]

DEFAULT_JUDGE_MODEL = "claude-sonnet-5-5"
DEFAULT_MAX_RUNS = 6
_USUAL_REPEATS = 3
_STRICT = {"extra": "forbid", "allow_inf_nan": False, "coerce_numbers_to_str": True}


@dataclass(frozen=True)
class Option:
    """All that is known of one option."""

    name: str
    type: Any
    default: Any
    commands: str
    """The commands that take it, between spaces. A word in capitals is a group that a command can join: AGENT runs
    the agent, MODEL asks the judge's model, GRADING grades, CASES runs cases, STUDY stores runs, and RESULTS prints
    a result from a workspace."""
    help: str
    metavar: str | None = None
    scope: Literal["skill", "command", "flag"] = "skill"
    """It can be set for each skill, for a whole command only, or on the command line only."""
    affects: Literal["nothing", "results", "runs"] = "nothing"
    """`--resume` refuses a change of one that affects results, and `--reuse` too minds one that affects runs."""
    commas: bool = False
    """Its variable may hold several values, between commas."""
    spelling: str | None = None
    """Its flag, where that is not its name."""

    @property
    def key(self) -> str:
        return self.name.rstrip("_")

    @property
    def flag(self) -> str:
        return "--" + (self.spelling or self.key).replace("_", "-")

    @property
    def repeatable(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def is_path(self) -> bool:
        return Path in get_args(self.type)

    def as_json(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(self.as_json, value))
        return str(value) if isinstance(value, Path) else value

    def is_for(self, commands: str) -> bool:
        return not set(self.commands.split()).isdisjoint(commands.split())


def option(default: T, commands: str, help: str, metavar: str | None = None, **traits: Any) -> T:
    """One row of the table. `traits` are the other fields of `Option`."""
    return field(default=default, metadata={"commands": commands, "help": help, "metavar": metavar, **traits})


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """What `--strict` demands of the with-skill arm. Cost and seconds are means per run."""

    __pydantic_config__ = _STRICT

    min_pass_rate: Share | None = None
    min_trigger_accuracy: Share | None = None
    min_no_trigger_accuracy: Share | None = None
    max_cost: Amount | None = None
    max_seconds: Amount | None = None
    advisory: bool = False


@dataclass(frozen=True, kw_only=True)
class Price:
    """US dollars per million tokens, or per run for an agent that reports no tokens."""

    __pydantic_config__ = _STRICT

    input: Amount | None = None
    output: Amount | None = None
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    per_run: Amount | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The value of every option, for one skill or for a whole command."""

    __pydantic_config__ = _STRICT

    # fmt: off
    description: str | None = option(
        None, "triggers", "Compare this description with the current one. Edits nothing.", "TEXT", scope="flag")
    together: bool = option(
        False, "triggers", "Install all the skills at once, and report which takes another's queries.", scope="command")
    apply: bool = option(
        False, "optimize improve", "Write the winner to the skill. With --resume, that of the last search.",
        scope="flag")
    seed: int = option(
        0, "optimize improve", "Another seed holds out other queries or cases. Default: 0.", "N", affects="results")
    held_out: Annotated[int, Ge(10), Le(90)] = option(
        40, "optimize improve", "Queries or cases kept for the final test, unless the suite says which.", "PERCENT",
        affects="results")
    held_out_runs: RunCount | None = option(
        None, "optimize improve", "Runs of each held-out query or case, on each side. Default: --runs, raised to as "
        "many as 6 if few are held out.", "N", affects="results")
    rounds: Annotated[int, Ge(1), Le(20)] = option(
        3, "optimize improve", "Rounds of proposals.", "N", affects="results")
    candidates: Annotated[int, Ge(1), Le(10)] = option(
        3, "optimize improve", "Proposals a round. `improve` takes at most 5.", "N", affects="results")
    try_suggestion: int | None = option(
        None, "suggest", "Measure suggestion N on a copy, against the skill.", "N", scope="flag", spelling="try")
    apply_suggestion: int | None = option(
        None, "suggest", "Make suggestion N in the skill.", "N", scope="flag", spelling="apply")
    mutate: bool = option(
        False, "audit", "Run the agent without some of the skill's rules, to see which are guarded.", scope="flag",
        affects="results")
    yes: bool = option(
        False, "ablate audit improve", "In a terminal, start without asking after the estimate.", scope="command")
    no_files: bool = option(
        False, "ablate", "Remove sections only, not reference files and scripts.", affects="results")
    good: str | None = option(
        None, "bisect", "Where it worked. Default: the pin's commit, else the skill's first.", "REF", scope="flag")
    bad: str | None = option(None, "bisect", "Where it is broken. Default: the working copy.", "REF", scope="flag")
    sample: Annotated[int, Ge(0)] | None = option(
        None, "calibrate", "How many to label. Default: enough to have 30.", "N", scope="flag")
    sheet: Path | None = option(
        None, "calibrate", "Write the sample to a JSON file to fill in, and stop.", "FILE", scope="flag")
    labels: Path | None = option(
        None, "calibrate", "Take labels from a sheet that you filled in.", "FILE", scope="flag")
    from_checks: bool = option(False, "calibrate", "Use the results of typed checks as labels.", scope="flag")
    draft: bool = option(
        False, "init", "Have the judge's model propose cases, queries and missing assertions.", scope="flag")
    only: tuple[Literal["cases", "queries", "assertions"], ...] = option(
        (), "init approve", "With --draft, write only this part: cases, queries or assertions. Repeatable.", "PART",
        scope="flag")
    from_transcript: Path | None = option(
        None, "init", "Turn a Claude Code conversation's log into a draft.", "FILE", scope="flag")
    request: Annotated[int, Ge(1)] | None = option(
        None, "init", "Which of the conversation's requests went wrong.", "N", scope="flag")
    as_: Literal["case", "trigger", "no-trigger"] | None = option(
        None, "init", "What the request becomes. Default: a case if the skill loaded, else a query that should "
        "trigger.", "case|trigger|no-trigger", scope="flag")
    markdown: bool = option(False, "compare", "Print Markdown, as for a pull request.", scope="flag")
    rebuild: bool = option(False, "history", "Build the index again from the workspace's files.", scope="flag")
    from_logs: Path | None = option(
        None, "history", "Rank skills by their real use in Claude Code's logs instead.", "DIR", scope="flag")
    port: Annotated[int, Ge(0), Le(65535)] | None = option(
        None, "view", "Default: 8642, or any free one.", "N", scope="command")
    no_open: bool = option(False, "view", "Only print the address.", scope="command")
    live: bool = option(
        False, "doctor", "Also make one small real run and one judged grade, which cost money.", scope="flag")

    agent: tuple[str, ...] = option(
        ("claude",), "AGENT", 'claude (default), api, local, codex, copilot, gemini, opencode or "cmd:PROGRAM ARGS". '
        "NAME:MODEL chooses its model too. Repeat to compare agents.", "NAME")
    model: tuple[str, ...] = option((), "AGENT", "The agent's model. Repeat to compare models.", "NAME", commas=True)
    agent_option: tuple[str, ...] = option(
        (), "AGENT", "A setting that only this kind of agent has. Repeatable.", "KEY=VALUE")
    runs: RunCount | Literal["auto"] = option(
        "auto", "AGENT", "Runs of each case with the skill, and as many on the baseline. Also the most runs of a "
        "query. auto stops once the result is clear.", "auto|N", affects="results")
    max_runs: Annotated[int, Ge(1), Le(30)] = option(
        DEFAULT_MAX_RUNS, "run", "The limit of --runs auto, from 1 to 30. Runs that confirm a break are extra.",
        "N", affects="results")
    jobs: Annotated[int, Ge(1), Le(1024)] | None = option(
        None, "AGENT GRADING", "Runs at once. Default: 8, or what fits in memory.", "N", scope="command")
    timeout: Annotated[float, Gt(0)] = option(600.0, "AGENT", "The deadline for one run.", "SECONDS", affects="runs")
    max_turns: Annotated[int, Ge(1)] = option(50, "AGENT", "Model turns that a case may take.", "N", affects="runs")
    trigger_turns: Annotated[int, Ge(1)] = option(
        5, "AGENT", "Model turns within which a load counts as a trigger.", "N", affects="runs")
    retries: Annotated[int, Ge(0), Le(20)] = option(2, "AGENT", "Further attempts after an error that may pass.", "N")
    activation: Literal["forced", "auto"] = option(
        "forced", "run view", "forced always loads the skill in a case. auto lets the agent choose.", affects="results")
    baseline: str = option(
        "none", "run", "What to compare with: none (the agent without the skill), or an old version of the skill. That "
        "is a git ref, a folder, or previous (the last one tested).", "WHAT", affects="results")
    no_baseline: bool = option(False, "run", "Run only with the skill, and compare it with nothing.", affects="results")
    no_triggers: bool = option(False, "run", "Skip the trigger queries.", affects="results")
    no_confirm: bool = option(False, "run", "Make no extra runs to confirm a case that looks broken.")
    case: tuple[str, ...] = option(
        (), "CASES approve", "Only this case, by id or name, and no query. Repeatable.", "ID", affects="results",
        commas=True)
    failed: bool = option(
        False, "run", "Only the cases that failed last time, or that you have edited since.", affects="results")
    changed_since: str | None = option(
        None, "run triggers", "Only skills whose files or suite differ from this git ref.", "REF", scope="command")
    evals: Path | None = option(
        None, "STUDY GRADING approve check doctor init pin", "The suite, if it is not found by itself.", "FILE")
    queries: Path | None = option(
        None, "run triggers optimize approve check init", "The trigger queries, if they are not found by themselves.",
        "FILE")
    context: ContextChoice = option(
        "auto", "AGENT check", "Install the skill alone, or with its plugin. auto does as the pin did, or else adds a "
        "plugin that has hooks or a part that the skill names.")
    with_: tuple[Path, ...] = option(
        (), "AGENT", "Also install the skills under this path, in every run. Repeatable.", "PATH", commas=True)
    env: tuple[str, ...] = option(
        (), "AGENT", "Hand this environment variable to the agent. Repeatable.", "NAME", affects="runs", commas=True)

    judge: str = option(
        "auto", "MODEL", "Where the judge runs: auto, api, claude, gateway, local, codex, copilot, gemini or "
        "opencode.", "NAME")
    judge_model: str | None = option(None, "MODEL", f"The judge's model. Default: {DEFAULT_JUDGE_MODEL}.", "NAME")
    judge_url: str | None = option(
        None, "MODEL", "An OpenAI-compatible base URL. Its key is SKILL_LIFT_JUDGE_KEY.", "URL")
    judge_votes: Annotated[int, Ge(1), Le(15)] = option(
        1, "GRADING view", "Judge each run this many times; the majority wins.", "N", affects="results")
    pairwise: bool = option(
        False, "run grade view", "Also ask the judge which output is better: the skill's or the baseline's.",
        affects="results")
    rejudge: bool = option(
        False, "GRADING init", "Delete the skill's cached verdicts, so that the judge is asked again.", scope="flag")

    budget: Amount | None = option(
        None, "AGENT MODEL", "Start no work that would take this command over this many dollars.", "USD",
        scope="command")
    wait: bool = option(
        False, "AGENT MODEL", "At a usage limit, sleep until it resets and then carry on.", scope="command")
    dry_run: bool = option(False, "STUDY init", "Print the plan and its cost, and call no model.", scope="command")
    resume: bool = option(False, "STUDY", "Finish the latest unfinished work instead of starting anew.")
    reuse: bool = option(False, "STUDY", "Use stored runs whose inputs are the same, instead of paying again.")
    sandbox: Literal["auto", "require", "off"] = option(
        "auto", "AGENT grade", "Confine the agent's commands and the suite's own code.", affects="runs")
    trust_suite: bool = option(
        False, "AGENT grade", "Run the suite's setup, services, script checks and MCP servers outside the sandbox.",
        affects="runs")
    cluster: str | None = option(
        None, "AGENT", "Run on the Dask scheduler at this address, or `local`.", "ADDRESS", scope="command")

    workspace: Path | None = option(None, "RESULTS view", "Where results go. Default: ./workspaces.", "DIR")
    strict: bool = option(
        False, "run triggers grade report audit", "Exit 1 if the skill fails the gate, as on a regression or a missed "
        "threshold.")
    junit: Path | None = option(None, "run triggers grade report", "Write JUnit XML here.", "FILE", scope="command")
    otel: Literal["off", "metadata", "content"] = option(
        "off", "run triggers report", "Send traces to OTEL_EXPORTER_OTLP_ENDPOINT.")
    json: bool = option(
        False, "RESULTS approve check", "Print one JSON list on stdout, with an entry per skill.", scope="command")
    # fmt: on

    gate: Thresholds = option(Thresholds(), "", "What --strict demands.")
    prices: dict[str, Price] = field(default_factory=dict, metadata={"commands": "", "help": "By model or agent."})
    flags: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Those of the options that were given on the command line. It is no option itself."""
    variables: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The keys of those that came from the environment or from a Python caller. Nor is this one."""

    @property
    def repeats(self) -> int:
        """`--runs` as a number, for queries and for the studies that do not adapt it."""
        return _USUAL_REPEATS if self.runs == "auto" else self.runs


OPTIONS = {
    row.name.rstrip("_"): Option(row.name, row.type, row.default, **row.metadata)
    for row in fields(Settings)
    if row.metadata
}
"""By the key that the settings file uses."""
