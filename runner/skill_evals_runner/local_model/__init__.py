"""A llama.cpp model, served on loopback by a child process."""

import importlib.util
import json
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from skill_evals_runner.job import AgentError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_CONTEXT = 16384


@dataclass(frozen=True)
class ModelServer:
    """A running llama.cpp server, and the model that it has loaded."""

    url: str
    version: str
    """Of the runtime."""
    weights: str
    """Changes when the model's file does."""
    context: int
    """In tokens."""
    calls_tools: bool
    """Whether its chat template shows tools to the model."""


@asynccontextmanager
async def serve(model: str, context: int = DEFAULT_CONTEXT) -> AsyncIterator[ModelServer]:
    """Serve a GGUF file, a folder or a Hugging Face name. The first use may download and convert it."""
    if not all(map(importlib.util.find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
        raise AgentError("unavailable", "A local model needs an extra. Run: pip install 'skill-lift[local]'")
    argv = [sys.executable, "-P", "-m", f"{__name__}.server", model, str(context)]
    # The child exits when its input closes, which the system sees to even if this process is killed.
    # A session of its own keeps Ctrl-C from reaching it before the runs have been stopped.
    process = await anyio.open_process(argv, stdin=subprocess.PIPE, stderr=None, start_new_session=True)
    try:
        assert process.stdout
        try:
            report = json.loads(await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", 1 << 16))
        except anyio.IncompleteRead:
            report = {"error": f"llama.cpp stopped with code {await process.wait()} while loading {model}."}
        if "error" in report:
            raise AgentError("unavailable", report["error"])
        yield ModelServer(**report)
    finally:
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                process.kill()
            await process.aclose()
