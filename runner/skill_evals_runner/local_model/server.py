"""The child process: finds the weights, serves them, and reports on one line of JSON."""

import json
import os
import sys
import tempfile
import threading
import urllib.request
from pathlib import Path
from typing import Any

from skill_evals_runner.data import digest
from skill_evals_runner.job import AgentError
from skill_evals_runner.local_model.weights import find_weights


def main(model: str, context: int) -> None:
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as parent:
        try:
            weights = find_weights(model)
            server = _start(weights, context)
            report = _describe(server.listening_address, weights)
        except (AgentError, OSError) as error:
            report = {"error": str(error)}
        print(json.dumps(report), file=parent)
    watcher.join()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _start(weights: Path, context: int) -> Any:
    import gguf
    import psutil
    import xllamacpp

    with weights.open("rb") as file:
        if int.from_bytes(file.read(4), "little") != gguf.GGUF_MAGIC:
            raise AgentError("model", f"{weights} is not a GGUF file.")
    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.ui = params.endpoint_slots = False
    params.n_ctx = context
    # Requests that share a batch or a cached prefix are rounded differently, so a reply would depend on its neighbours.
    params.n_parallel = 1
    params.cache_prompt = False
    params.cache_ram_mib = 0
    # Its threads spin while they wait for each other, which is ruinous once they compete with the runs for a core.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = max(1, (psutil.cpu_count(logical=False) or 2) - 1)
    params.verbosity = 1
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            log.seek(0)
            reason = log.read().decode(errors="replace").strip().partition("\n")[0] or error
            raise AgentError("model", f"llama.cpp could not load {weights}: {reason}") from error


def _describe(url: str, weights: Path) -> dict[str, Any]:
    import xllamacpp

    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/props") as response:
        props = json.load(response)
    status = weights.stat()
    with weights.open("rb") as file:
        # Hashing gigabytes on every start would be slow, and any other training changes the last tensor too.
        file.seek(max(0, status.st_size - (1 << 20)))
        fingerprint = digest(str(status.st_size), file.read())
    return {
        "url": url,
        "version": f"xllamacpp {xllamacpp.__version__}",
        "weights": f"{weights.name} {fingerprint}",
        "context": props["default_generation_settings"]["n_ctx"],
        "calls_tools": props["chat_template_caps"]["supports_tools"],
    }


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
