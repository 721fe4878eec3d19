"""A program that imports the product once, then forks a copy of itself for each command that a test runs.

`warm_process.py` starts it and talks to it. Each request and each reply is one JSON message on a socket.
"""

import atexit
import gc
import importlib
import io
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

PACKAGES = ("skill_evals", "skill_evals_runner")
# The product imports these inside functions, so importing its modules does not load them.
LIBRARIES = (
    "anthropic",
    "anyio._backends._asyncio",
    "filelock",
    "genai_prices.data",
    "jsonschema",
    "markdown_it",
    "matplotlib.backends.backend_svg",
    "matplotlib.figure",
    "matplotlib.style",
    "pygments.formatters.html",
    "pygments.lexers",
    "regex",
    "tabulate",
)
MAX_MESSAGE = 2**20


def import_tree(name):
    # A module that cannot be imported is left for the command that needs it, which then shows the real error.
    with suppress(Exception):
        for child in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", ())):
            if child.name != "__main__":
                import_tree(f"{name}.{child.name}")


def compile_ahead():
    """Does what Jinja, Pydantic and Matplotlib put off until first use. None of it depends on the command."""
    import jinja2
    import pydantic
    from matplotlib.figure import Figure

    modules = [module for name, module in sys.modules.items() if name.startswith(PACKAGES)]
    for value in [value for module in modules for value in vars(module).values()]:
        with suppress(Exception):  # As with an import, the command that needs it shows the error.
            if isinstance(value, type) and issubclass(value, pydantic.BaseModel):
                value.model_rebuild()
            elif hasattr(value, "cache_info") and value.__annotations__ == {"return": jinja2.Environment}:
                environment = value()
                for template in environment.list_templates():
                    environment.get_template(template)
    Figure().add_subplot().figure.savefig(io.BytesIO(), format="svg")


def spare_libraries_at_exit():
    """Python takes every module apart as it exits, and for the libraries that would cost more than most commands."""
    kept = sys.stdlib_module_names | {"__main__", *PACKAGES}
    libraries = {name: module for name, module in sys.modules.items() if name.partition(".")[0] not in kept}
    names = list(libraries)
    libraries["self"] = libraries  # A cycle that `gc.freeze` has frozen is never freed.
    atexit.register(lambda: [sys.modules.pop(name, None) for name in names])


def warm_up():
    for name in LIBRARIES:
        with suppress(ImportError):
            importlib.import_module(name)
    for name in PACKAGES:
        import_tree(name)
    compile_ahead()
    spare_libraries_at_exit()
    gc.freeze()  # Otherwise each copy would visit, and so copy, every object when it collects garbage.


def serve(connection):
    """Answers requests until the tests end. It returns only in a forked copy, with the command for that copy."""
    children = set()
    while True:
        message, pipes, _, _ = socket.recv_fds(connection, MAX_MESSAGE, 3)
        if not message:
            break
        request = json.loads(message)
        if "poll" in request:
            pid, status = os.waitpid(request["poll"], os.WNOHANG)
            children.discard(pid)
            reply = os.waitstatus_to_exitcode(status) if pid else None
        else:
            reply = fork_session()
            if reply == 0:
                return request, pipes
            children.add(reply)
            for pipe in pipes:
                os.close(pipe)
        connection.send(json.dumps(reply).encode())
    for pid in children:
        os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def fork_session():
    """Like `os.fork`, but the child leads its own session by the time anyone can signal its process group."""
    ready, unready = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.setsid()
    os.close(unready)
    os.read(ready, 1)
    os.close(ready)
    return pid


def become(command, pipes):
    """Turns this copy into `python -m MODULE ARGS`. It ends as any interpreter does, with its exit handlers."""
    for number, pipe in enumerate(pipes):
        os.dup2(pipe, number)
        os.close(pipe)
    os.chdir(command["cwd"])
    os.environ.clear()
    os.environ.update(command["env"])
    tempfile.tempdir = None
    sys.path.insert(0, str(Path.cwd()))
    sys.argv[1:] = command["args"]
    runpy.run_module(command["module"], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    warm_up()
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        command, pipes = serve(connection)
    become(command, pipes)
