"""Random prices, crashes and `--jobs` never spend more than the overrun that the command states."""

import json
import random
import re
from functools import partial
from unittest import mock

import anyio
import pytest

from skill_evals.errors import CommandStopped
from skill_evals.execution.scheduler import Rank, Scheduler
from skill_evals.execution.tasks import gather
from skill_evals.execution.usage_limit import UsageLimit
from skill_evals.progress import Progress
from skill_evals.spending.budget import LEAST_CEILING, Budget, Work
from skill_evals.spending.overrun import Overrun
from skill_evals_runner.job import Failure, Outcome
from tests.support.project import case

ROUGH, REQUESTS = 0.4, 10


def stated_runs(said, tripled=False):
    in_runs = None if tripled else re.search(r"possible overrun is (\d+) run", said)
    return int((in_runs or re.search(r"up to (\d+) run", said))[1])


class Simulation:
    """The real scheduler and budget, with runs that take some turns of the event loop and make ten requests."""

    def __init__(self, seed, capped):
        self.random = chance = random.Random(seed)
        self.jobs, self.arms = chance.choice([1, 2, 3, 8, 32, 64]), chance.randint(1, 3)
        self.crashes, self.tripled = chance.choice([0, 0.1, 0.6]), chance.random() < 0.2
        self.budget = Budget(10 ** chance.uniform(-1, 2.5), "")
        self.prices, self.bills, self.requests, self.needless_stops = {}, [], [], 0
        for skill in range(chance.randint(1, 3)):
            known, level = chance.choice([0, 0.5, 1]), 10 ** chance.uniform(-1.5, 0.5)
            prices = {str(n): level * 10 ** chance.uniform(-1, 1) for n in range(chance.randint(1, 12))}
            history = {key: price for key, price in prices.items() if chance.random() < known}
            for key, price in prices.items():
                earlier = {"own": history.get(key), "dearest": max(history.values(), default=None)}
                work = Work(skill, ROUGH, key, capped=capped, arms=tuple("abc"[: self.arms]), **earlier)
                self.prices[work] = price * (chance.uniform(1, 30) if self.tripled else 1)
        overrun = Overrun(self.budget)
        overrun.cover(list(self.prices), self.jobs)
        self.said = overrun.warning(self.jobs, asks_model=False)

    async def run(self):
        queue = Scheduler(self.jobs, self.budget, UsageLimit(False, True, Progress()))
        steps = [(work, number) for work in self.prices for number in (1, 2, 3)]
        queue.expect(steps)
        try:
            await gather(partial(self._step, queue, *step) for step in steps)
        except CommandStopped:
            return False
        return True

    async def _step(self, queue, work, number):
        async def arm(ticket):
            try:
                await queue.run_with_retries(ticket, "agent", partial(self._attempt, ticket), 2)
                queue.agent_ended(ticket)
            finally:
                queue.release(ticket)

        async with queue.admitted(work, Rank(number, 0), (work, number)) as tickets:
            await gather(partial(arm, ticket) for ticket in tickets)

    async def _attempt(self, ticket):
        chance, reservation, price = self.random, ticket.reservation, self.prices[ticket.work]
        kind = "crash" if chance.random() < self.crashes else None
        request, bill = price * chance.uniform(0.7, 1.4) / REQUESTS, 0
        for _ in range(chance.randint(1, REQUESTS) if kind else REQUESTS):
            if reservation.ceiling is not None and bill >= reservation.ceiling:
                kind = "ceiling"
                self.needless_stops += bool(ticket.work.own) and bill < LEAST_CEILING * ticket.work.own
                break
            bill += request
        for _ in range(chance.randint(0, 6)):
            await anyio.sleep(0)
        if kind == "crash" and chance.random() < 0.5:  # It dies in silence, having cost no more than a usual run.
            bill = min(bill, ticket.work.own or ROUGH, 0.7 * price)
            reservation.charge_unreported()
        else:
            reservation.whole &= not kind
            reservation.charge(bill, "model")
        self.bills.append(bill)
        self.requests.append(request)
        return Outcome(status="error", failure=Failure(kind=kind, message="")) if kind else Outcome(status="completed")


@pytest.mark.parametrize("capped", [False, True])
@mock.patch("skill_evals.execution.scheduler.retry_delay", lambda *_: 0)
def test_the_scheduler_keeps_within_the_stated_overrun(capped):
    endings = set()
    for seed in range(200):
        world = Simulation(seed, capped)
        finished = anyio.run(world.run)

        over, units = sum(world.bills) - world.budget.limit, world.requests if capped else world.bills
        assert over <= sum(sorted(units)[-stated_runs(world.said, world.tripled) :]) + 1e-9, (seed, world.said)
        assert not world.needless_stops, seed
        assert not finished or len(world.bills) >= 3 * world.arms * len(world.prices), seed
        endings.add("over" if over > 0 else "finished" if finished else "stopped")
    assert endings == {"over", "finished", "stopped"}


@pytest.mark.parametrize("seed", range(4))
def test_a_command_keeps_within_the_overrun_that_it_states(project, seed):
    chance, ledger = random.Random(seed), project.shared / "ledger"
    prices = [0.02] + [round(10 ** chance.uniform(-1, 0.7), 2) for _ in range(11)]
    project.skill(cases=[case(n, prompt=f"brew {n}") for n in range(12)])
    fates = [chance.choice(["ends", "ends", "ends", "crashes", "vanishes"]) for _ in prices]
    agent = project.agent(f"""
        number = int(prompt.split()[-1])
        cost, fate = {prices}[number], {fates}[number]
        with open({str(ledger)!r}, "a") as ledger:
            print(min(cost, {ROUGH}) if fate == "vanishes" else cost, fate, file=ledger)
        if fate != "vanishes":
            emit(type="usage", model="m", cost_usd=cost)
        print("oolong")
        sys.exit(fate != "ends")
    """)
    budget, jobs = chance.choice([1, 2, 5, 9]), [1, 4, 16, 32][seed]

    result = project.cli("run", "skills", "--agent", agent, "--budget", budget, "--jobs", jobs, "--retries", 1, code=3)

    attempts = [line.split() for line in ledger.read_text().splitlines()]
    bills = sorted(float(bill) for bill, _ in attempts)
    assert "ran out" in result.text
    assert sum(bills) - budget <= sum(bills[-stated_runs(result.stderr) :])
    logged = [json.loads(line) for line in project.read("workspaces/tea/costs.jsonl").splitlines()]
    reported = sorted(call["cost_usd"] for call in logged if not call.get("cut_off"))
    assert reported == sorted(float(bill) for bill, fate in attempts if fate != "vanishes")
    assert len(logged) - len(reported) == sum(fate != "ends" for _, fate in attempts)
