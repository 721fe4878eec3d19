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
from skill_evals.report.estimates import describe
from skill_evals.server.launcher import Order
from skill_evals.server.library import analysed
from skill_evals.server.pages import shelf_of
from skill_evals.store import feedback
from skill_evals.store.labels import LabelBook
from skill_evals.suites.editing import revising
from skill_evals_runner.data import Data

B = TypeVar("B", bound=Data)
Endpoint = Callable[[Request], Awaitable[Response]]
_writing = threading.Lock()  # Each write reads its file first, and requests are served on several threads.


class Comment(Data):
    run: str
    text: str
    was: str | None = None


class Completion(Data):
    complete: bool


class Verdict(Data):
    id: str
    passed: bool


def _taking(shape: type[B]) -> Callable[[Callable[[Request, B], object]], Endpoint]:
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


@_taking(Comment)
def comment(request: Request, body: Comment) -> str:
    iteration = shelf_of(request).iteration(request.path_params["iteration"])
    if not any(run.id == body.run for run in analysed(iteration)[0].runs):
        raise InputError(f"{iteration.name} has no run {body.run}")
    with _writing:
        return feedback.save(iteration, body.run, body.text, body.was)


@_taking(Completion)
def complete(request: Request, body: Completion) -> None:
    with _writing:
        feedback.mark(shelf_of(request).iteration(request.path_params["iteration"]), body.complete)


@_taking(Verdict)
def label(request: Request, body: Verdict) -> int:
    shelf = shelf_of(request)
    items = labelling.graded_items(shelf.folder, labelling.is_judged)
    if not (item := next((item for item in items if item.id == body.id), None)):
        raise InputError("That run is no longer stored. Reload the page.")
    book = LabelBook(shelf.suite())
    with _writing:
        labelling.label(book, item, body.passed)
        return len(book.verdicts())


@_taking(revising.Revision)
def revise(request: Request, body: revising.Revision) -> None:
    with _writing:
        revising.revise(shelf_of(request).suite(), body)


@_taking(Order)
def estimate(request: Request, body: Order) -> str:
    estimates = request.app.state.launcher.estimate(shelf_of(request), body)
    return describe(estimates, request.app.state.library.config.settings.budget)


@_taking(Order)
def start(request: Request, body: Order) -> None:
    request.app.state.launcher.start(shelf_of(request), body)


@_taking(Data)
def cancel(request: Request, body: Data) -> None:
    if job := request.app.state.launcher.job:
        job.cancel()


def progress(request: Request) -> Response:
    job = request.app.state.launcher.job
    return JSONResponse(job.status().model_dump() if job else None)
