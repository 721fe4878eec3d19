"""The suite's own servers. Each run starts its own, on a port of its own, and they end with it."""

import secrets
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio

from skill_evals_runner.confinement.hindrance import hindrance
from skill_evals_runner.confinement.sandbox import Sandbox
from skill_evals_runner.job import SKILL_VARIABLE, AgentError
from skill_evals_runner.processes.quoting import with_whole_paths
from skill_evals_runner.secrets.redaction import redact
from skill_evals_runner.simulation.model import Service
from skill_evals_runner.staging import machine

START_SECONDS = 60
_STOP_SECONDS = 1
_PORTS = range(20000, 32768)
"""Below those that systems hand out by themselves, so that no connection takes one before its service does."""


@asynccontextmanager
async def running(service: Service, sandbox: Sandbox, variables: Mapping[str, str]) -> AsyncIterator[int]:
    """Start a service and yield its port once it answers. Raises `AgentError` if it does not, or dies later."""
    with _own_port() as port:
        command = machine.for_shell(with_whole_paths(service.command, variables, sandbox.cwd), SKILL_VARIABLE, "PORT")
        env = {**variables, "PORT": str(port), "PYTHONUNBUFFERED": "1"}

        async def failure(what: str) -> AgentError:
            child.kill()
            printed = redact(await child.read() + child.stderr).strip()
            if cause := hindrance(sandbox, env, command, printed):
                what += f". {redact(cause).removesuffix('.')}"
            return AgentError("setup", f"The service `{service.command}` {what}. {printed[-1000:]}".strip())

        async with sandbox.start(command, env) as child:
            with anyio.move_on_after(START_SECONDS) as waiting:
                while not await _answers(port):
                    if child.has_exited:
                        raise await failure(f"exited with {await child.wait()} before it answered")
                    await anyio.sleep(0.02)
            if waiting.cancelled_caught:
                raise await failure(f"did not answer on 127.0.0.1:$PORT within {START_SECONDS} s")
            yield port
            code = await child.wait() if child.has_exited else 0
            if code:
                raise await failure(f"exited with {code} during the run")
            child.interrupt_all()  # So that it can write what it holds, for the checks to read.
            with anyio.move_on_after(_STOP_SECONDS):
                await child.wait()


async def _answers(port: int) -> bool:
    try:
        await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
    except OSError:
        return False
    return True


@contextmanager
def _own_port() -> Iterator[int]:
    """A free TCP port. Holding the UDP port of the same number keeps all other runs off it, of any command."""
    for _ in range(200):
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            port = secrets.choice(_PORTS)
            free = False
            with suppress(OSError), socket.socket() as trial:
                claim.bind(("127.0.0.1", port))
                trial.bind(("127.0.0.1", port))
                free = True
            if free:
                yield port
                return
    raise AgentError("setup", f"No port between {_PORTS[0]} and {_PORTS[-1]} is free for a service.")
