import anyio
import pytest

from skill_evals.execution.scheduler import Scheduler
from skill_evals.execution.tasks import gather
from skill_evals_runner.job import Failure, Outcome


def failed(kind, retry_after=None):
    return Outcome(status="error", failure=Failure(kind=kind, message="", retry_after=retry_after))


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
        return failed("rate_limit", 0.8) if refused else Outcome(status="completed")

    async def main():
        scheduler = Scheduler(8)
        return await gather([lambda: scheduler.run_with_retries(attempt, 2, lambda: True)] * 60)

    assert {outcome.status for outcome, _ in anyio.run(main)} == {"completed"}
    assert starts[8] - starts[0] >= 0.8
    assert max(widths[8:13]) <= 5
    assert max(widths[13:]) == 8


@pytest.mark.parametrize(
    ("outcome", "affordable", "attempts"),
    [
        (failed("auth"), True, 1),
        (failed("setup"), True, 1),
        (failed("hang"), True, 2),
        (failed("server"), True, 3),
        (failed("server"), False, 1),
        (failed("rate_limit", 901), True, 1),
        (failed("rate_limit", 3600), True, 1),
    ],
)
def test_only_what_may_pass_is_retried(outcome, affordable, attempts):
    async def attempt():
        return outcome

    async def main():
        return await Scheduler(1).run_with_retries(attempt, 2, lambda: affordable)

    assert anyio.run(main) == (outcome, attempts)
