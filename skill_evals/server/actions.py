"""What the browser can change. Each takes a checked JSON body."""

import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skill_evals.errors import InputError
from skill_evals.judging import labelling
from skill_evals.report.dry_run import describe
from skill_evals.server.catalog import analysed
from skill_evals.server.launcher import estimates, to_its_end
from skill_evals.server.orders import Application, Order
from skill_evals.server.pages import entry_of
from skill_evals.store import feedback
from skill_evals.store.labels import LabelStore
from skill_evals.suites.editing import approving, revising
from skill_evals_runner.data import Data

B = TypeVar("B", bound=Data)
Endpoint = Callable[[Request], Awaitable[Response]]
_writing = threading.Lock()  # Each write reads its file first, and requests are served on several threads.


class Comment(Data):
    """Feedback on one run. `was` is the text that its writer last saw there."""

    run: str
    text: str
    was: str | None = None


class Completion(Data):
    """Whether the author has finished reviewing an iteration."""

    complete: bool


class Approval(Data):
    """The drafts that the user has read, each by the `Draft.id` that it had on the page."""

    drafts: list[str]


class UserLabel(Data):
    """The user's own pass or fail for one assertion of one run."""

    id: str
    passed: bool


def _json_endpoint(shape: type[B]) -> Callable[[Callable[[Request, B], object]], Endpoint]:
    def decorate(act: Callable[[Request, B], object]) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            try:
                body = shape.model_validate_json(await request.body())
            except ValidationError as error:
                first = error.errors()[0]
                raise InputError(": ".join([*map(str, first["loc"]), first["msg"]])) from error
            return JSONResponse(await run_in_threadpool(act, request, body))

        return endpoint

    return decorate


@_json_endpoint(Comment)
def comment(request: Request, body: Comment) -> str:
    iteration = entry_of(request).iteration(request.path_params["iteration"])
    if not any(run.id == body.run for run in analysed(iteration)[0].runs):
        raise InputError(f"{iteration.name} has no run {body.run}")
    with _writing:
        return feedback.save(iteration, body.run, body.text, body.was)


@_json_endpoint(Completion)
def complete(request: Request, body: Completion) -> None:
    with _writing:
        feedback.mark(entry_of(request).iteration(request.path_params["iteration"]), body.complete)


@_json_endpoint(UserLabel)
def label(request: Request, body: UserLabel) -> int:
    entry = entry_of(request)
    items = labelling.graded_items(entry.folder, labelling.is_judged)
    item = next((item for item in items if item.id == body.id), None)
    if not item:
        raise InputError("That run is no longer stored. Reload the page.")
    store = LabelStore(entry.suite())
    with _writing:
        labelling.label(store, item, body.passed)
        return len(store.verdicts())


@_json_endpoint(revising.QueryRevision)
def revise(request: Request, body: revising.QueryRevision) -> None:
    with _writing:
        revising.revise(entry_of(request).suite(), body)


@_json_endpoint(Approval)
def approve(request: Request, body: Approval) -> None:
    with _writing:
        suite = entry_of(request).suite()
        chosen = [draft for draft in approving.drafts_of(suite) if draft.id in body.drafts]
        if len(chosen) < len(set(body.drafts)):
            raise InputError("A draft has changed in its file. Reload the page, and read it again.")
        approving.approve(suite, chosen)


def estimate_of(shape: type[Order]) -> Endpoint:
    """The endpoint that prices an order of this kind."""

    @_json_endpoint(shape)
    def estimate(request: Request, order: Order) -> str:
        entry = entry_of(request)
        return describe(estimates(entry.id, order.arguments(entry)), entry.config.settings.budget)

    return estimate


def start_of(shape: type[Order]) -> Endpoint:
    """The endpoint that starts an order of this kind."""

    @_json_endpoint(shape)
    def start(request: Request, order: Order) -> None:
        entry = entry_of(request)
        request.app.state.launcher.start(entry.id, order.arguments(entry))

    return start


@_json_endpoint(Application)
def apply(request: Request, body: Application) -> str:
    """Make a suggestion's edit, and return what `suggest --apply` says of it."""
    entry = entry_of(request)
    with _writing:
        return to_its_end(entry.id, body.arguments(entry)).log


@_json_endpoint(Data)
def cancel(request: Request, body: Data) -> None:
    if process := request.app.state.launcher.process:
        process.cancel()


def progress(request: Request) -> Response:
    process = request.app.state.launcher.process
    return JSONResponse(process.status() if process else None)
