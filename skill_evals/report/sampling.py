"""What `--runs auto` left out, and why."""

from skill_evals.analysis import Benchmark
from skill_evals.records import OLD_SKILL
from skill_evals.wording import count

_ENDINGS = {
    "settled": "which was enough for a verdict",
    "futile": "as more runs, up to --max-runs, were unlikely to give a verdict",
    "limit": "the most that --max-runs allows",
}


def is_lazy(benchmark: Benchmark) -> bool:
    """Whether its cases ran with the skill first, and got other runs only where they failed."""
    return benchmark.sampling.plan == "auto" and bool(benchmark.cases) and benchmark.run_summary.baseline is None


def not_run(benchmark: Benchmark) -> str | None:
    """Say which runs were not bought. A fixed number needs no reason, and a stop gives its own."""
    sampling = benchmark.sampling
    if sampling.plan == "fixed" or sampling.ended == "stopped" or not benchmark.cases:
        return None
    if is_lazy(benchmark):
        return " ".join(_left_out_by_the_gate(benchmark)) or None
    rounds = [len(case.baseline.scores) for case in benchmark.cases if case.baseline and not case.excluded]
    if not (rounds and benchmark.complete):
        return None
    return f"Stopped after {count(min(rounds), 'run')} per case and arm, {_ENDINGS[sampling.ended]}."


def _left_out_by_the_gate(benchmark: Benchmark) -> list[str]:
    about = benchmark.metadata
    sentences = []
    if about.baseline_arm == OLD_SKILL:
        sentences.append(_older_runs(benchmark))
    elif not about.settings.get("no_baseline"):
        sentences.append("Runs without the skill were skipped, as the gate compares with the pin.")
    return sentences


def _older_runs(benchmark: Benchmark) -> str:
    runs = [case.extra_runs[OLD_SKILL] for case in benchmark.cases if OLD_SKILL in case.extra_runs]
    if not runs:
        return "The old version was not run, as no case kept failing."
    if benchmark.regression and benchmark.regression.old_rate is not None:
        return "The pass rate looked lower, so the old version ran every case."
    where = f"{count(sum(runs), 'run')}, in {len(runs):,} of {count(len(benchmark.cases), 'case')}"
    return f"The old version ran only where the new one failed ({where}), so it has no pass rate."
