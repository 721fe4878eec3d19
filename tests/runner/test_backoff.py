"""The one policy for waiting before another attempt."""

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals_runner.active import ActiveRun
from skill_evals_runner.agents.api import Api
from skill_evals_runner.backoff import can_retry, retry_after, retry_delay
from skill_evals_runner.job import Failure
from tests.support.jobs import job


def failure(kind="rate_limit", seconds=None):
    return Failure(kind=kind, message="", retry_after=seconds)


@pytest.mark.parametrize(("attempts", "longest"), [(1, 0.5), (2, 1), (3, 2), (4, 4), (5, 8), (6, 8), (41, 8)])
def test_waits_double_up_to_a_cap_and_are_spread(attempts, longest):
    delays = {retry_delay(failure(), attempts) for _ in range(20)}
    assert len(delays) > 1
    assert all(0.75 * longest <= delay <= longest for delay in delays)


@given(st.floats(0, 900), st.integers(1, 41))
def test_a_wait_within_the_limit_is_never_cut_short(seconds, attempts):
    assert can_retry(failure(seconds=seconds))
    assert seconds <= retry_delay(failure(seconds=seconds), attempts) <= max(seconds, 8)


@pytest.mark.parametrize("lasting", [failure(seconds=900.5), failure("auth"), failure("request", 1)])
def test_what_will_not_pass_soon_is_not_retried(lasting):
    assert not can_retry(lasting)


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("0.5", 0.5), ("-1", None), ("inf", None), ("soon", None)])
def test_only_a_number_of_seconds_is_taken_from_the_header(header, seconds):
    assert retry_after({"retry-after": header}) == seconds


@pytest.mark.parametrize(("discounted", "ending"), [(0, "timeout"), (600, None)])
def test_a_wait_moves_the_deadline_of_its_run(tmp_path, discounted, ending):
    class Waiting(Api):
        async def converse(self, run):
            run.discount(discounted)
            await anyio.sleep(0.3)

    async def play():
        run = ActiveRun(job("api", timeout=0.05), Waiting(), tmp_path, sandboxed=False, user_model=None)
        await run.play()
        return run.ending

    assert anyio.run(play) == ending
