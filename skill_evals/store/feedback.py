"""feedback.json: what the author wrote about each run, in the shape that skill-creator reads and writes."""

import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import ConfigDict

from skill_evals.records import StoredRun, now
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals_runner.data import Data

FILE_NAME = "feedback.json"


class Review(Data):
    """The author's feedback on one run."""

    model_config = ConfigDict(extra="allow")

    run_id: str
    """The run's folder in the iteration, with dashes for slashes."""
    feedback: str
    timestamp: str | None = None


class Feedback(Data):
    """feedback.json: the reviews of one iteration."""

    model_config = ConfigDict(extra="allow")

    reviews: tuple[Review, ...] = ()
    status: str = "in_progress"
    """`complete` once the author has finished reviewing."""


def review_id(run_id: str) -> str:
    return run_id.replace("/", "-")


def load(iteration: Iteration) -> Feedback:
    """Another tool's file counts until the first save here, which goes to a copy of it."""
    places = (_path(iteration), iteration.path / FILE_NAME)
    return next((files.read(path, Feedback) for path in places if path.is_file()), Feedback())


def read(iteration: Iteration, runs: Iterable[StoredRun] | None = None) -> dict[str, str]:
    """The feedback that is not blank, by `Run.id`. Give `runs` if they have been read already."""
    texts = {review.run_id: review.feedback for review in load(iteration).reviews if review.feedback.strip()}
    if not texts:
        return {}
    ids = (run.id for run in (iteration.runs() if runs is None else runs))
    return {run_id: texts[review_id(run_id)] for run_id in ids if review_id(run_id) in texts}


def start(iteration: Iteration) -> None:
    """Give the iteration an empty file, unless it has one."""
    if not (_path(iteration).exists() or (iteration.path / FILE_NAME).exists()):
        files.write(_path(iteration), Feedback())


def save(iteration: Iteration, run_id: str, text: str, was: str | None = None) -> str:
    """Replace one run's feedback, and return it. Blank text removes it.

    `was` is what the writer saw there. Words that were saved from elsewhere since then are kept.
    """
    stored = load(iteration)
    reviews = {review.run_id: review for review in stored.reviews}
    key = review_id(run_id)
    earlier = reviews.get(key) or Review(run_id=key, feedback="")
    if was is not None and earlier.feedback.split() != was.split():
        text = merged(earlier.feedback, was, text)
    if text.strip():
        reviews[key] = earlier.model_copy(update={"feedback": text, "timestamp": now().isoformat(timespec="seconds")})
    else:
        reviews.pop(key, None)
    files.write(_path(iteration), stored.model_copy(update={"reviews": tuple(reviews.values())}))
    return text


def merged(stored: str, was: str, text: str) -> str:
    """Make the edit from `was` to `text` in a note that someone else has changed meanwhile.

    It goes by paragraphs. One that both have changed is kept in both forms, and each writer then goes on in their own.
    """
    before = _paragraphs(was)
    after = _paragraphs(text)
    replaced = [paragraph.strip() for paragraph in before if paragraph not in after]
    written = [paragraph for paragraph in after if paragraph not in before]
    kept: list[str] = []
    place = None
    for paragraph in _paragraphs(stored):
        words = paragraph.strip()
        # This same edit may have arrived before, whole or in part, with no answer reaching its writer.
        is_superseded = words and paragraph not in before and any(new.strip().startswith(words) for new in written)
        if words in replaced:
            replaced.remove(words)
        elif not is_superseded:
            kept.append(paragraph)
            continue
        if place is None:
            place = len(kept)
    if place is None:
        place = len(kept)
    return "\n\n".join([*kept[:place], *written, *kept[place:]])


def _paragraphs(text: str) -> list[str]:
    """Further blank lines stay with the paragraph before them, whose writer may be about to go on."""
    return re.split(r"\n\n(?!\n)", text.replace("\r\n", "\n")) if text else []


def mark(iteration: Iteration, complete: bool) -> None:
    status = "complete" if complete else "in_progress"
    files.write(_path(iteration), load(iteration).model_copy(update={"status": status}))


def _path(iteration: Iteration) -> Path:
    return iteration.report_path(FILE_NAME)
