"""The sections below a report's first screen."""

import json
from collections.abc import Iterator, Mapping

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.judging import FactsArm, Pairwise
from skill_evals.records import Version
from skill_evals.report import sentences
from skill_evals.report.blocks import Block, Linked, Piece, Table, case_anchor, table
from skill_evals.report.sampling import is_lazy
from skill_evals.wording import NOT_MEASURED, count, percent, signed


def scores(first: float | None, second: float | None, change: float | None) -> list[str]:
    """Two scores of a rubric, which runs from 0 to 100, and their difference."""
    cells = (first, ""), (second, ""), (change, "+")
    return [NOT_MEASURED if value is None else f"{value:{sign}z.0f}" for value, sign in cells]


def _pairwise(found: Pairwise, subject: str) -> Iterator[Block]:
    evidence = f" ({wording.p_value(found.p_value)} over cases)" if found.wins + found.losses else ""
    yield (
        f"Side by side and blind, {subject} had {count(found.wins, 'win')}, {count(found.ties, 'tie')} and "
        f"{count(found.losses, 'loss', 'losses')}{evidence}. "
        "If swapping the order changed the judge's choice, that is a tie."
    )
    biases = {"Chose the first position": found.first_position, "The longer answer won": found.longer_won}
    yield Table(
        ["Bias (50% is none)", "Share", "95% interval"],
        [[name, sentences.accuracy(item), sentences.bounds(item)] for name, item in biases.items() if item.queries],
    )


def _facts(arm: FactsArm) -> list[str]:
    def listed(claims: dict[str, int]) -> str:
        return wording.some([wording.clip(text, 45) for text in sorted(claims, key=lambda text: -claims[text])])

    return [percent(arm.recall), percent(arm.precision), *map(listed, (arm.missing, arm.invented, arm.misplaced))]


def judge(benchmark: Benchmark) -> Iterator[Block | None]:
    """Show how reliable the judge is, what it preferred, and its scores of rubrics and facts."""
    found = benchmark.judging
    new, base = sentences.arm_names(benchmark)
    yield sentences.calibration(benchmark)
    if found.votes:
        yield f"The judge's votes disagreed on {found.votes.split:,} of {count(found.votes.grades, 'grade')}."
    if found.pairwise:
        yield from _pairwise(found.pairwise, "the new version" if benchmark.run_summary.old_skill else "the skill")
    yield table(
        ["Case", "Rubric", "Section", new, base, base and "Difference"],
        (
            [row.case, row.rubric, row.section or "total", *scores(row.with_skill, row.baseline, row.change)]
            for row in found.sections
        ),
    )
    facts = []
    for row in found.facts:
        for name, arm in ((new, row.with_skill), (base, row.baseline)):
            if name and arm:
                facts.append([row.case, row.assertion, name, *_facts(arm)])
    yield Table(["Case", "Facts", "Arm", "Recall", "Precision", "Missing", "Invented", "Misplaced"], facts)


def slices(benchmark: Benchmark) -> Iterator[Block]:
    """Show the rates by tag and split, and the spread within each group of variants."""
    new, base = sentences.arm_names(benchmark)
    yield table(
        ["", "Cases", new, base, base and "Difference", base and "95% interval"],
        (
            [
                f"{item.by} {item.name}",
                str(item.cases),
                percent(item.with_skill),
                percent(item.baseline),
                signed(item.lift),
                wording.span(item.interval),
            ]
            for item in benchmark.slices
        ),
    )
    anchors = {case.name: case_anchor(case.key) for case in benchmark.cases}
    yield Table(
        ["Group", "Variants", "Lowest", "Highest", "Spread"],
        [
            [
                item.name,
                str(item.cases),
                _rate_of(item.lowest, item.lowest_case, anchors),
                _rate_of(item.highest, item.highest_case, anchors),
                wording.points(item.spread),
            ]
            for item in benchmark.groups
        ],
    )


def _rate_of(rate: float, case: str, anchors: Mapping[str, str]) -> Linked:
    return Linked.of([Piece(f"{percent(rate)} ("), Piece(case, anchors.get(case)), Piece(")")])


def _noise(benchmark: Benchmark) -> Iterator[Block | None]:
    seen = benchmark.sensitivity
    if seen is None or is_lazy(benchmark):  # The lazy gate buys its repeats only where it needs them.
        return
    if seen.noise is None:
        yield "With one run per case, the run-to-run noise is unknown, and so is the smallest detectable change."
    elif not seen.noise:
        yield "Repeats of a case always scored the same, so no run-to-run noise was seen."
    else:
        yield f"Run-to-run noise is {wording.points(seen.noise)} (the standard deviation of one case's runs)."
    yield sentences.too_small(benchmark)
    if seen.detectable is not None:
        size = wording.points(seen.detectable)
        yield f"The smallest change that this suite would detect, four times in five, is about {size}."
    yield Table(
        ["To detect", "Runs per case", "Or cases"],
        [[wording.points(need.change), f"{need.runs:,}", f"{need.cases:,}"] for need in seen.needs],
    )


def sensitivity(benchmark: Benchmark) -> Iterator[Block | None]:
    """Show the noise, the smallest detectable change and, for a large suite, a second interval."""
    yield from _noise(benchmark)
    interval = benchmark.verdict.bootstrap_interval
    if interval and not wording.spans_everything(interval):
        yield f"A second method (a paired bootstrap over cases) gives {wording.span(interval)} points (95% interval)."


def spend(benchmark: Benchmark) -> Table:
    total = [benchmark.spend] if benchmark.spend and len(benchmark.spend_by_role) > 1 else []
    return Table(
        ["Role", "Calls", "Tokens", "Cost, errored attempts included"],
        [
            [item.role or "total", f"{item.calls:,}", wording.number(item.tokens), sentences.cost(item)]
            for item in (*benchmark.spend_by_role, *total)
        ],
    )


def _version(version: Version | None) -> str | None:
    if version is None:
        return None
    if not version.commit:
        return f"{version.hash} ({version.label})"
    relation = "changed since commit" if version.uncommitted else "commit"
    return f"{version.hash} ({version.label}, {relation} {version.commit[:12]})"


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _other_settings(benchmark: Benchmark) -> str:
    """List the settings that have a value, and no row of their own."""
    shown = {}
    for name, value in benchmark.metadata.settings.items():
        if name == "max_runs" and benchmark.sampling.plan == "fixed":
            continue
        if value in (None, [], (), {}) or name in ("agent", "runs", "activation"):
            continue
        shown[name] = value if isinstance(value, str) else json.dumps(value, default=str)
    return _pairs(shown)


def _runs(benchmark: Benchmark) -> str | None:
    runs = benchmark.metadata.runs_per_configuration
    if benchmark.sampling.plan == "auto":
        return f"auto ({benchmark.sampling.ended})"
    return str(runs) if runs else None


def provenance(benchmark: Benchmark) -> Table:
    """List what made the result: the agent, the models, the versions and the settings."""
    about = benchmark.metadata
    change = benchmark.regression
    facts = {
        "Agent": about.agent,
        "Agent version": about.agent_version,
        "Agent settings": _pairs(about.agent_details),
        "Model": about.executor_model,
        "Effort": about.effort,
        "Judge": about.judge_model if benchmark.judging.used else None,
        "Skill": _version(about.version),
        "Compared with": _version(change.version if change else about.old_version),
        "Context": "in its plugin, which both arms have" if about.context == "plugin" else None,
        "Neighbours": _pairs(about.neighbours),
        "Suite": about.suite_hash,
        "Runs": _runs(benchmark),
        "Activation": about.activation if about.evals_run and about.kind != "imported" else None,
        "Sandbox": ", ".join(about.sandboxes),
        "Settings": _other_settings(benchmark),
        "Started": about.timestamp and about.timestamp.astimezone().isoformat(" ", "seconds"),
        "skill-lift": about.tool_version,
    }
    return Table(["", "Value"], [[name, value] for name, value in facts.items() if value])
