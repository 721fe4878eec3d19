"""How an iteration is named in a list to choose from."""

from contextlib import suppress

from skill_evals import wording
from skill_evals.errors import InputError
from skill_evals.server.catalog import summary_of
from skill_evals.store.iteration import Iteration


def caption(iteration: Iteration) -> str:
    """The name, date and state of an iteration or a trial."""
    with suppress(InputError):
        benchmark = summary_of(iteration)
        started = benchmark.metadata.timestamp
        date = wording.local_time(started, brief=True) if started else "no date"
        return f"{iteration.name} · {date} · {benchmark.status.state}"
    return f"{iteration.name} · damaged"


def plain_caption(iteration: Iteration) -> str:
    """The same with no analysis, so the state is only whether it came to its end. A search has no other."""
    if not iteration.ours:
        return iteration.name
    with suppress(InputError):
        manifest = iteration.manifest()
        state = "unfinished" if manifest.stop else "finished"
        return f"{iteration.name} · {wording.local_time(manifest.created_at, brief=True)} · {state}"
    return f"{iteration.name} · damaged"
