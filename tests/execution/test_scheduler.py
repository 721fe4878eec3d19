import anyio
import pytest

from skill_evals.errors import UsageLimitReached
from skill_evals.execution.scheduler import Rank, Scheduler
from skill_evals.execution.tasks import gather
from skill_evals.execution.usage_limit import UsageLimit
from skill_evals.progress import Progress
from skill_evals.spending.budget import Budget, Work
from skill_evals_runner.job import Failure, Outcome

DONE = Outcome(status="completed")


def failed(kind, retry_after=None):
    return Outcome(status="error", failure=Failure(kind=kind, message="", retry_after=retry_after))


def scheduler(jobs, budget=None, wait=False):
    return Scheduler(jobs, Budget(budget, ""), UsageLimit(wait, True, Progress()))


async def run(queue, attempt, case="1", retries=2):
    async with queue.admitted(Work("tea", 1, case), Rank(1, 0)) as (ticket,):
        await queue.run_with_retries(ticket, "agent", attempt, retries)


def attempts_made(outcomes, cases="1", **options):
    """Each attempt ends as the next of `outcomes` does, and the last is repeated."""
    made = []

    async def attempt():
        made.append(outcomes[min(len(made), len(outcomes) - 1)])
        return made[-1]

    async def main():
        queue = scheduler(1, **options)
        try:
            await gather(lambda case=case: run(queue, attempt, case) for case in cases)
        except UsageLimitReached as stop:
            return len(made), str(stop)
        return len(made), None

    return anyio.run(main)


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("skill_evals.execution.scheduler.retry_delay", lambda *_: 0)


def test_a_rate_limit_pauses_narrows_and_recovers():
    widths, starts = [], []
    running = 0

    async def attempt():
        nonlocal running
        running += 1
        widths.append(running)
        starts.append(anyio.current_time())
        refused = len(starts) <= 8
        await anyio.sleep(0.02)
        running -= 1
        return failed("rate_limit", 0.8) if refused else DONE

    async def main():
        queue = scheduler(8)
        await gather([lambda: run(queue, attempt)] * 60)

    anyio.run(main)
    assert len(starts) == 68
    assert starts[8] - starts[0] >= 0.8
    assert max(widths[8:13]) <= 5
    assert max(widths[13:]) == 8


@pytest.mark.parametrize(
    ("kind", "attempts"), [("setup", 1), ("ceiling", 1), ("hang", 2), ("server", 3), ("rate_limit", 5)]
)
def test_only_what_may_pass_is_retried(no_backoff, kind, attempts):
    assert attempts_made([failed(kind)]) == (attempts, None)


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        (failed("rate_limit", 901), "which resets at 2"),
        (failed("usage_limit", 5), "which resets at 2"),
        (failed("usage_limit"), "does not say when it resets"),
        (failed("rate_limit", 1e300), "does not say when it resets"),
    ],
)
def test_after_a_usage_limit_nothing_starts(outcome, said):
    attempts, stop = attempts_made([outcome, DONE], cases="123")
    assert attempts == 1
    assert said in stop


def test_waiting_for_a_usage_limit_uses_up_no_retries():
    assert attempts_made([failed("usage_limit", 0.01)] * 7 + [DONE], cases="12", wait=True) == (9, None)


def test_two_cases_refused_at_every_attempt_are_taken_for_a_usage_limit(no_backoff):
    refused = [failed("rate_limit")] * 5
    assert attempts_made(refused, cases="11234")[0] == 15
    assert attempts_made([*refused, DONE, *refused], cases="123") == (11, None)


@pytest.mark.parametrize("turns", [0, 1, 500])
def test_first_runs_go_before_repeats_however_late_they_are_queued(turns):
    started = []

    async def step(queue, skill, number):
        for _ in range(turns if skill == "late" else 0):
            await anyio.sleep(0)
        work = Work(skill, 1, "1", own=1, arms=("with", None))
        async with queue.admitted(work, Rank(number, 0), name=(skill, number)):
            started.append(number)

    async def main():
        queue, steps = scheduler(4, budget=100), [(skill, n) for skill in ("early", "late") for n in (1, 2, 3)]
        queue.expect(steps)
        await gather(lambda name=name: step(queue, *name) for name in steps)

    anyio.run(main)
    assert started == [1, 1, 2, 2, 3, 3]
