"""The same jobs on a Dask cluster. Jobs and outcomes travel as JSON, and each worker uses its own agent and login."""

import asyncio
import json
import logging
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import anyio

from skill_evals_runner.agents import load_agent
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec, Failure, Job, Outcome
from skill_evals_runner.simulation.model import Dialogue, UserModel

T = TypeVar("T")
LOCAL_WORKERS = 2
PATIENCE = 60
"""Seconds to wait for a first worker, or for a new one when all are gone."""
_CONNECT_SECONDS = 10


class _ClusterGone(AgentError):
    """Whatever the workers were doing is lost."""


def _lost() -> Outcome:
    return Outcome(status="error", failure=Failure(kind="crash", message="The worker that ran it died."), lost=True)


class Cluster:
    """A connection to a Dask cluster, which prepares agents and runs jobs on its workers."""

    def __init__(self, client: Any, threads: int) -> None:
        self.threads = threads
        self._client = client
        self._token = uuid.uuid4().hex
        self._versions: dict[str, str | None] = {}

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        """Have a worker describe the agent. Jobs keep the spec as given, since each worker prepares it for itself."""
        info = AgentInfo.model_validate_json(await self._submit(_describe, spec.model_dump_json()))
        self._versions[spec.model_dump_json()] = info.version
        yield spec, info

    async def run(self, job: Job, user_model: UserModel | None = None) -> Outcome:
        from distributed import Event, KilledWorker

        version = self._versions[job.agent.model_dump_json()]
        started = Event(client=self._client)
        try:
            async with _answering(self._client, started.name, user_model):
                reply = await self._submit(_run, job.model_dump_json(), version, started.name)
        except KilledWorker:
            return _lost()
        except AgentError as error:
            return Outcome(status="error", failure=error.failure, lost=isinstance(error, _ClusterGone))
        await started.clear()  # Or the scheduler would keep it for ever.
        return Outcome.model_validate_json(reply)

    async def release(self) -> None:
        """Ask each worker to end what is ours, since Dask cannot interrupt a running task."""
        with anyio.move_on_after(_CONNECT_SECONDS, shield=True), suppress(OSError):
            await self._client.run(_release, self._token, on_error="ignore")

    async def _submit(self, function: Callable[..., Any], *arguments: object) -> str:
        future = self._client.submit(function, self._token, *arguments, pure=False)
        try:
            while True:
                with anyio.move_on_after(PATIENCE):
                    return str(await future)
                await self._client.wait_for_workers(1, timeout=PATIENCE)
        except (CancelledError, TimeoutError) as error:
            raise _ClusterGone("unavailable", "The cluster's scheduler or all of its workers are gone.") from error
        finally:
            future.release()


@asynccontextmanager
async def _answering(client: Any, name: str, user_model: UserModel | None) -> AsyncIterator[None]:
    """Answer a worker's questions to the model that plays a user. Its login and the budget are here."""
    from distributed import Queue

    async def answer(model: UserModel) -> None:
        questions = await Queue(f"{name}-questions", client)
        replies = await Queue(f"{name}-replies", client)
        try:
            while True:
                dialogue = Dialogue.model_validate_json(await questions.get())
                try:
                    await replies.put(json.dumps(await model(dialogue)))
                except AgentError as error:
                    await replies.put(json.dumps(str(error)))
        finally:
            questions.close()
            replies.close()

    tasks = [asyncio.create_task(answer(user_model))] if user_model else []
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()


@asynccontextmanager
async def connect(address: str, jobs: int) -> AsyncIterator[Cluster]:
    """Connect to the scheduler at this address. `local` starts a cluster with room for `jobs` runs."""
    try:
        from distributed import Client
    except ImportError as error:
        raise AgentError("unavailable", "--cluster needs skill-lift's extra `cluster`.") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    stack = AsyncExitStack()
    try:
        try:
            target = await stack.enter_async_context(_local(jobs)) if address == "local" else address
            options = {"asynchronous": True, "timeout": _CONNECT_SECONDS, "set_as_default": False}
            client = await stack.enter_async_context(Client(target, **options))
            await client.wait_for_workers(1, timeout=PATIENCE)
        except (OSError, ValueError) as error:
            raise AgentError(
                "unavailable", f"--cluster {address}: no scheduler with a worker answered: {error}"
            ) from error
        cluster = Cluster(client, sum((await client.nthreads()).values()))
        stack.push_async_callback(cluster.release)
        yield cluster
    finally:
        with anyio.CancelScope(shield=True):
            await stack.aclose()


def _local(jobs: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=LOCAL_WORKERS,
        threads_per_worker=jobs,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        security=True,  # A worker runs whatever it is sent, and a sandboxed agent can reach loopback.
        memory_limit=None,
        silence_logs=logging.CRITICAL,
        asynchronous=True,
    )


# The rest runs on a worker, on its event loop.


@dataclass
class _ClientState:
    """What one command has on this worker."""

    agents: dict[str, "asyncio.Future[tuple[AgentSpec, AgentInfo]]"] = field(default_factory=dict)
    tasks: dict["asyncio.Task[Any]", anyio.CancelScope] = field(default_factory=dict)
    gone: bool = False

    async def agent(self, spec: AgentSpec) -> tuple[AgentSpec, AgentInfo]:
        """The agent as prepared on this worker. The first job to ask has it prepared, and it stays so."""
        key = spec.model_dump_json()
        if key not in self.agents:
            self.agents[key] = asyncio.get_running_loop().create_future()
            self.start(partial(_hold, spec, self.agents[key]))
        return await self.agents[key]

    def start(self, work: Callable[[], Awaitable[T]]) -> "asyncio.Task[T]":
        """Start the work under a cancel scope, because a run's clean-up is not shielded from `Task.cancel`."""
        scope = anyio.CancelScope()

        async def scoped() -> T:
            with scope:
                return await work()
            raise AgentError("unavailable", "The command has ended.")

        if self.gone:
            raise AgentError("unavailable", "The command has ended.")
        task = asyncio.create_task(scoped())
        self.tasks[task] = scope
        task.add_done_callback(self.tasks.pop)
        return task


_clients: defaultdict[str, _ClientState] = defaultdict(_ClientState)


async def _hold(spec: AgentSpec, ready: "asyncio.Future[tuple[AgentSpec, AgentInfo]]") -> None:
    try:
        async with load_agent(spec.name).prepare(spec) as prepared:
            ready.set_result(prepared)
            await anyio.sleep_forever()
    except Exception as error:
        if not ready.done():
            ready.set_exception(error)
    finally:
        ready.cancel()


async def _describe(token: str, spec: str) -> str:
    _, info = await _clients[token].agent(AgentSpec.model_validate_json(spec))
    return info.model_dump_json()


async def _run(token: str, text: str, version: str | None, event: str) -> str:
    from distributed import Event, get_client

    # Dask hands a dead worker's tasks to another. Only the command may repeat a run, since it must count the cost.
    started = Event(event, client=get_client())
    if await started.is_set():
        return _lost().model_dump_json()
    await started.set()
    state = _clients[token]
    job = Job.model_validate_json(text)
    spec, info = await state.agent(job.agent)
    if info.version != version:
        raise AgentError(
            "unavailable", f"The workers' agents differ: {version} and {info.version}. Make them the same."
        )
    outcome = await state.start(partial(run_job, job.model_copy(update={"agent": spec}), partial(_ask_client, event)))
    return outcome.model_dump_json()


async def _ask_client(name: str, dialogue: Dialogue) -> list[str]:
    from distributed import Queue, get_client

    questions = await Queue(f"{name}-questions", get_client())
    replies = await Queue(f"{name}-replies", get_client())
    try:
        await questions.put(dialogue.model_dump_json())
        reply: list[str] | str = json.loads(await replies.get())
    finally:
        questions.close()
        replies.close()
    if isinstance(reply, str):
        raise AgentError("user", reply)
    return reply


async def _release(token: str) -> None:
    state = _clients[token]
    state.gone = True
    for scope in state.tasks.values():
        scope.cancel()
    await asyncio.gather(*state.tasks, return_exceptions=True)
