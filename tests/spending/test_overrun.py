"""Random prices, crashes and `--jobs` never spend more than the overrun that the command states."""

import json
import random
import re
from dataclasses import replace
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
    usual = re.search(r"may go over by (\d+) run", said)
    worst = re.search(r"up to (\d+) run", said)
    return int((worst or usual if tripled else usual or worst)[1])


class Simulation:
    """The real scheduler and budget, with runs that take some turns of the event loop and make ten requests."""

    def __init__(self, seed, capped):
        self.random = chance = random.Random(seed)
        self.jobs, self.arms = chance.choice([1, 2, 3, 8, 32, 64]), chance.randint(1, 3)
        self.crashes, self.tripled = chance.choice([0, 0.1, 0.6]), chance.random() < 0.2
        self.budget = Budget(10 ** chance.uniform(-1, 2.5), "")
        self.prices, self.bills, self.requests, self.needless_stops = {}, [], [], 0
        self.steps = []
        for skill in range(chance.randint(1, 3)):
            known, level = chance.choice([0, 0.5, 1]), 10 ** chance.uniform(-1.5, 0.5)
            for key in map(str, range(chance.randint(1, 12))):
                self._add_case(Work(skill, ROUGH, key, capped=capped), known, level)
        overrun = Overrun(self.budget)
        overrun.cover([work for work, _ in self.steps], self.jobs)
        self.said = overrun.warning(self.jobs, asks_model=False)

    def _add_case(self, work, known, level):
        """Three rounds, each in some of the arms. Every arm has its own price, which history may not know."""
        chance, arms, history = self.random, "abc"[: self.arms], {}
        for arm in arms:
            price = level * 10 ** chance.uniform(-1, 1)
            if chance.random() < known:
                history[arm] = price
            self.prices[work.kind, work.case, arm] = price * (chance.uniform(1, 30) if self.tripled else 1)
        before_edit = chance.choice([None, level / 40])
        for number in (1, 2, 3):
            starting = tuple(chance.sample(arms, chance.randint(1, len(arms))))
            own = max((history[arm] for arm in starting if arm in history), default=None)
            new_arms = frozenset(starting) - set(history)
            step = replace(work, arms=starting, new_arms=new_arms, own=own, dearest=own or before_edit)
            self.steps.append((step, number))

    async def run(self):
        queue = Scheduler(self.jobs, self.budget, UsageLimit(False, True, Progress()))
        queue.expect(self.steps)
        try:
            await gather(partial(self._step, queue, *step) for step in self.steps)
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
        chance, reservation, work = self.random, ticket.reservation, ticket.work
        price = self.prices[work.kind, work.case, ticket.arm]
        kind = "crash" if chance.random() < self.crashes else None
        request, bill = price * chance.uniform(0.7, 1.4) / REQUESTS, 0
        for _ in range(chance.randint(1, REQUESTS) if kind else REQUESTS):
            if reservation.ceiling is not None and bill >= reservation.ceiling:
                kind = "ceiling"
                self.needless_stops += not work.new_arms and bill < LEAST_CEILING * work.own
                break
            bill += request
        for _ in range(chance.randint(0, 6)):
            await anyio.sleep(0)
        if kind == "crash" and chance.random() < 0.5:  # It dies in silence, having cost no more than a usual run.
            bill = min(bill, ROUGH if work.new_arms else work.own, 0.7 * price)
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
        assert not finished or len(world.bills) >= sum(len(work.arms) for work, _ in world.steps), seed
        endings.add("over" if over > 0 else "finished" if finished else "stopped")
    assert endings == {"over", "finished", "stopped"}


def test_a_cheap_arm_gives_no_price_to_a_dear_one_that_is_tried_again():
    budget, pair = Budget(10, ""), Work("tea", ROUGH, "1", arms=("new", None))
    dear, cheap = (budget.reserve(pair, 1, arm) for arm in pair.arms)
    dear.charge_unreported()
    cheap.charge(0.01, "model")
    budget.close(dear)
    budget.close(cheap)

    assert [budget.price(replace(pair, arms=arms)) for arms in [(None,), ("new",), pair.arms]] == [0.01, None, None]


def test_the_overrun_is_stated_again_when_a_later_round_goes_beyond_it():
    overrun = Overrun(Budget(6, ""))

    def stated(**known):
        if not overrun.cover([Work("tea", **{"rough": ROUGH, "case": "1", **known})], jobs=8):
            return None
        return re.search(r"go over by (.*?)(, or up to|\. A run that)", overrun.warning(8, asks_model=False))[1]

    assert stated(own=0.1) == "1 run (about $0.10)"
    assert stated(own=0.11) is None
    assert stated(own=1) == "1 run (about $1.00)"
    assert stated(own=0.1, arms=("new", "old")) == "2 runs (about $2.00)"
    assert stated(rough=0.5) == "4 runs (price not known yet)"
    assert stated(rough=0.01) is None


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
