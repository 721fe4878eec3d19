"""Every option, once. Flags, `SKILL_LIFT_*` variables and `skill-lift.toml` are all generated from this table.

These are plain dataclasses so that `--help` need not import a validation library.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from annotated_types import Ge, Gt, Le

T = TypeVar("T")
Share = Annotated[float, Ge(0), Le(1)]
Amount = Annotated[float, Ge(0)]

DEFAULT_JUDGE_MODEL = "claude-sonnet-5-5"
_STRICT = {"extra": "forbid", "allow_inf_nan": False, "coerce_numbers_to_str": True}


def option(default: T, help: str, metavar: str | None = None) -> T:
    metadata: dict[str, Any] = {"help": help, "metavar": metavar}
    return field(default=default, metadata=metadata)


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
    __pydantic_config__ = _STRICT

    agent: tuple[str, ...] = option(
        ("claude",),
        'claude (default), api, local, codex, gemini, opencode or "cmd:PROGRAM ARGS". NAME:MODEL fixes its model. '
        "Repeat for a matrix.",
        "NAME",
    )
    model: tuple[str, ...] = option((), "The agent's model. Repeat for a matrix.", "NAME")
    agent_option: tuple[str, ...] = option((), "A setting of the agent's adapter. Repeatable.", "KEY=VALUE")
    runs: Annotated[int, Ge(1), Le(1000)] = option(3, "Runs per case and arm, and at most per query.", "N")
    jobs: Annotated[int, Ge(1), Le(1024)] | None = option(
        None, "Runs at once. Default: 8, or what fits in memory.", "N"
    )
    timeout: Annotated[float, Gt(0)] = option(600.0, "The deadline for one run.", "SECONDS")
    max_turns: Annotated[int, Ge(1)] = option(50, "Model turns that a case may take.", "N")
    trigger_turns: Annotated[int, Ge(1)] = option(5, "Model turns within which a load counts as a trigger.", "N")
    retries: Annotated[int, Ge(0), Le(20)] = option(2, "Further attempts after an error that may pass.", "N")
    activation: Literal["forced", "auto"] = option("forced", "Load the skill for certain, or let the agent choose.")
    baseline: str = option("none", "none (the agent without the skill), previous, a git ref or a folder.", "WHAT")
    no_baseline: bool = option(False, "Run the with-skill arm alone.")
    no_triggers: bool = option(False, "Skip the trigger queries.")
    no_confirm: bool = option(False, "Buy no extra runs for a case that looks broken.")
    case: tuple[str, ...] = option((), "Only this case, by id or name; implies --no-triggers. Repeatable.", "ID")
    failed: bool = option(False, "Only the cases that failed last time.")
    evals: Path | None = option(None, "The suite, if it is not found by itself.", "FILE")
    queries: Path | None = option(None, "The trigger queries, if they are not found by themselves.", "FILE")
    with_: tuple[Path, ...] = option((), "Stage the skills under this path too, in both arms. Repeatable.", "PATH")
    together: bool = option(False, "Stage all the skills at once and report who takes whose queries.")
    changed_since: str | None = option(None, "Only skills whose files or suite differ from this git ref.", "REF")

    judge: str = option(
        "auto", "Who answers for the judge: auto, api, claude, gateway, local, codex, gemini or opencode.", "NAME"
    )
    judge_model: str | None = option(None, f"The judge's model. Default: {DEFAULT_JUDGE_MODEL}.", "NAME")
    judge_url: str | None = option(None, "An OpenAI-compatible base URL. Its key is SKILL_LIFT_JUDGE_KEY.", "URL")
    judge_votes: Annotated[int, Ge(1), Le(15)] = option(1, "Judge each run this many times; the majority wins.", "N")
    pairwise: bool = option(False, "Also judge the arms side by side, blind and in both orders.")

    budget: Amount | None = option(None, "Stop launching work before this command spends more.", "USD")
    dry_run: bool = option(False, "Print the plan and an estimate; call nothing.")
    resume: bool = option(False, "Finish the latest unfinished work instead of starting anew.")
    reuse: bool = option(False, "Take stored runs whose every input is the same.")
    sandbox: Literal["auto", "require", "off"] = option("auto", "Confine the agent's commands.")
    env: tuple[str, ...] = option((), "Hand this environment variable to the agent. Repeatable.", "NAME")
    cluster: str | None = option(None, "Run on the Dask scheduler at this address, or `local`.", "ADDRESS")

    workspace: Path | None = option(None, "Where results go. Default: ./workspaces.", "DIR")
    strict: bool = option(False, "Exit 1 on a regression or a missed threshold.")
    junit: Path | None = option(None, "Write JUnit XML here.", "FILE")
    otel: Literal["off", "metadata", "content"] = option("off", "Send traces to OTEL_EXPORTER_OTLP_ENDPOINT.")
    json: bool = option(False, "Print one JSON list on stdout, with an entry per skill.")

    gate: Thresholds = Thresholds()
    prices: dict[str, Price] = field(default_factory=dict)
