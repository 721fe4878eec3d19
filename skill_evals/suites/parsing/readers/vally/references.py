"""The answers in a Vally suite: its reference solutions, and the files that only its graders are given."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.entries import as_list
from skill_evals.suites.parsing.readers.vally import values
from skill_evals.suites.parsing.readers.vally.environments import NamedEnvironments
from skill_evals.suites.parsing.readers.vally.params import Unfilled, paths_of
from skill_evals.suites.parsing.readers.vally.values import Mapping
from skill_evals.suites.parsing.written.suite import SOURCE_FOLDER
from skill_evals.suites.paths import within

_REFERENCES = ("golden_patch", "golden_trajectory", "golden_custom_metrics")
_APPLY = "git apply --whitespace=nowarn"
_LONGEST_INLINE_PATCH = 100_000
"""In bytes. It goes into a command, and Linux takes no argument of over 128 KiB."""


def hidden_files(document: Mapping, folder: Path, named: NamedEnvironments) -> list[Path]:
    """The files and folders that hold answers. It never raises, since a mistake in a stimulus must not expose them.

    What the agent is given by the very same `src` is no secret. Graders take such a file to undo the agent's edits.
    """
    holders = [document, *(row for row in as_list(document.get("stimuli")) if isinstance(row, dict))]
    given: set[Path] = set()
    for holder in holders:
        with suppress(InputError):
            given.update(_sources(named.of(holder), folder, certain=True))
    hidden = []
    for holder in holders:
        for source in _sources(holder.get("grading_environment"), folder):
            hidden += _apart_from(given, source)
        for key in _REFERENCES:
            reference = holder.get(key)
            path = reference.get("path") if isinstance(reference, dict) else reference
            if isinstance(path, str) and _is_path(path):
                hidden += paths_of(path, folder)
    return hidden


def _apart_from(given: set[Path], path: Path) -> list[Path]:
    """The path or, if it is a folder from which the agent is given something, the rest of what it holds."""
    if path in given:
        return []
    if not any(path in each.parents for each in given):
        return [path]
    with suppress(OSError):
        return [rest for child in sorted(path.iterdir()) for rest in _apart_from(given, child)]
    return [path]


def hides_an_input(holders: Iterable[Mapping], environments: Iterable[Mapping], folder: Path) -> bool:
    """Whether a project that the agent is given has a file for graders in it. That may be a secret, or needed."""
    given = {path for environment in environments for path in _sources(environment, folder)}
    projects = [path for path in given if not folder.is_relative_to(path)]
    graded = {path for holder in holders for path in _sources(holder.get("grading_environment"), folder)}
    return any(within(path, projects) for path in graded - given)


def _sources(environment: Any, folder: Path, *, certain: bool = False) -> Iterator[Path]:
    """The paths that its `files` may come from. With `certain`, none in which a parameter is left."""
    files = environment.get("files") if isinstance(environment, dict) else None
    for file in as_list(files):
        if isinstance(file, dict) and _is_path(file.get("src")) and not (certain and isinstance(file["src"], Unfilled)):
            yield from (Path(os.path.normpath(path)) for path in paths_of(file["src"], folder))


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) < 1000 and value.isprintable()


def solution(stimulus: Mapping, folder: Path) -> Mapping | None:
    """A stimulus's reference: the patch and then the command do the work, and the trajectory has the answer."""
    steps = []
    if patch := values.mapping(stimulus, "golden_patch"):
        steps.append(_applying(patch, folder))
    if stimulus.get("golden_command") is not None:
        steps.append(f"({values.text(stimulus, 'golden_command')}\n)")
    answer = ""
    if trajectory := values.mapping(stimulus, "golden_trajectory"):
        answer = _last_message(trajectory, folder)
    if not (steps or answer):
        return None
    return {"answer": answer, "command": " &&\n".join(steps)}


def _file_of(reference: Mapping, key: str, folder: Path) -> str | None:
    """The path that a reference gives, or None if it is `inline`."""
    if len(reference.keys() & {"inline", "path"}) != 1:
        raise InputError(f"`{key}` needs either `inline` or `path`")
    if "inline" in reference:
        return None
    path = values.text(reference, "path")
    if not (_is_path(path) and os.path.isfile(folder / path)):  # noqa: PTH113 (never raises)
        raise InputError(f"`{key}`: {path} was not found")
    return path


def _applying(patch: Mapping, folder: Path) -> str:
    if path := _file_of(patch, "golden_patch", folder):
        return f"{_APPLY} {SOURCE_FOLDER}/{shlex.quote(path)}"
    written = shlex.quote(values.text(patch, "inline").removesuffix("\n"))
    if len(written.encode()) > _LONGEST_INLINE_PATCH:
        raise InputError(f"`golden_patch` has more than {_LONGEST_INLINE_PATCH:,} bytes `inline`; give its `path`")
    return f"printf '%s\\n' {written} | {_APPLY}"


def _last_message(trajectory: Mapping, folder: Path) -> str:
    """The last thing that the agent says in an ATIF trajectory."""
    document = trajectory.get("inline")
    if path := _file_of(trajectory, "golden_trajectory", folder):
        try:
            document = read_document(folder / path)
        except InputError as error:
            raise InputError(f"`golden_trajectory`: {path}: {error}") from error
    if not isinstance(document, dict):
        raise InputError("`golden_trajectory` must be an object with `steps`")
    for step in reversed(values.objects(document, "steps")):
        message = "".join(map(_text_of_part, as_list(step.get("message"))))
        if step.get("source") == "agent" and message:
            return message
    return ""


def _text_of_part(part: Any) -> str:
    return str(part.get("text") or "") if isinstance(part, dict) else str(part)
