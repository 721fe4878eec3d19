"""Results that an agent saved outside its folder."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skill_evals_runner.calls.standard_form import standardised
from skill_evals_runner.confinement.bubblewrap import lies_in
from skill_evals_runner.confinement.leak_detection import paths_named
from skill_evals_runner.confinement.sandbox import Space
from skill_evals_runner.confinement.toolchains import find_toolchains
from skill_evals_runner.events import Answer, Event, ToolCall
from skill_evals_runner.job import File, Job
from skill_evals_runner.processes.environment import at_home

MAX_FILES = 50
MAX_BYTES = 50 * 2**20
TEMPORARY = "$TMPDIR/"
_MAX_SEARCHED = 5000
_MAX_PREPARED = 200
_PACKAGES = "lib*/python*/site-packages"
_NEVER_RESULTS = {"node_modules", "site-packages", "__pycache__", ".git"}

Version = tuple[Path, int, int]
"""A file, with its size and the time of its last change."""


def versions(places: Mapping[Path, str]) -> set[Version]:
    """The files that are in these places now."""
    return {_version(path) for place in places for _, path in _files(place, places)}


def _version(path: Path) -> Version:
    status = path.lstat()
    return path, status.st_size, status.st_mtime_ns


def collect(
    places: Mapping[Path, str], job: Job, events: Sequence[Event], prepared: Container[Version]
) -> tuple[list[File], dict[str, str]]:
    """The files in `places`, which only this run could write to, and why others there are not kept.

    Each place comes with the prefix by which the agent knew it. A place inside another is searched on its own.
    What was `prepared` before the agent began is no result.
    """
    kept: list[File] = []
    unkept: dict[str, str] = {}
    room = MAX_BYTES
    staged = job.skill_files
    for name, path in _candidates(places, events, prepared)[: 4 * MAX_FILES]:
        with suppress(OSError):
            if len(kept) >= MAX_FILES or path.stat().st_size > room:
                unkept[name] = f"past the limit of {MAX_FILES} files and {MAX_BYTES >> 20} MB outside the run folder"
                continue
            content = path.read_bytes()
            # A copy of one of the skill's files is no result, and would tell the judge which arm this is.
            if not any(content == file.content for file in staged):
                kept.append(File(path=name, content=content))
                room -= len(content)
    return kept, unkept


def _candidates(
    places: Mapping[Path, str], events: Sequence[Event], prepared: Container[Version]
) -> list[tuple[str, Path]]:
    """The files that may be results, each under the name that the agent knew. Those that it mentioned come first."""
    said = "\n".join(_words(event) for event in events)
    toolchains = [place.resolve() for toolchain, place in find_toolchains() if toolchain.has_parts]
    mentioned = []
    others = []
    for place, prefix in places.items():
        new = ((name, path) for name, path in _files(place, places) if _version(path) not in prepared)
        for name, path in islice(new, _MAX_SEARCHED):
            # Programs keep their own state in hidden folders, in TMPDIR and in their toolchain's folder.
            is_state = prefix == TEMPORARY or "/." in f"/{name}" or lies_in(at_home(prefix + name), toolchains)
            if name in said:
                mentioned.append((prefix + name, path))
            elif not is_state:
                others.append((prefix + name, path))
    return mentioned + others


def prepared_paths(places: Mapping[Path, str], prepared: Iterable[Version]) -> tuple[str, ...]:
    """The names by which the run knew the files that `setup` left in `places`. Shallow ones come first."""
    names = set()
    for path, _, _ in prepared:
        place = next(parent for parent in path.parents if parent in places)
        names.add(places[place] + path.relative_to(place).as_posix())
        if places[place] == TEMPORARY:  # What `mktemp` printed may have been saved, as the address of a git remote.
            names.add(path.as_posix())
    return tuple(sorted(names, key=lambda name: (name.count("/"), name))[:_MAX_PREPARED])


def installed_modules(space: Space) -> tuple[str, ...]:
    """The modules that the run installed with `pip install --user`, or into a Python among the user's toolchains."""
    folders = [*space.tools.glob(f"python/{_PACKAGES}")]
    for installation in ("*", "python/*"):
        folders += space.layers.glob(f"*/*/written/{installation}/{_PACKAGES}")
    modules = set()
    for folder in folders:
        with suppress(OSError):
            if os.path.realpath(folder) == str(folder):
                entries = (entry for entry in folder.iterdir() if entry.suffix in ("", ".py", ".so"))
                modules |= {entry.name.partition(".")[0] for entry in entries}
    return tuple(sorted(filter(str.isidentifier, modules - {"__pycache__"})))


def named_on_machine(events: Sequence[Event], folder: Path, since: float) -> dict[str, str]:
    """Without bubblewrap, files that the agent named and that were written during the run. They cannot be kept."""
    reason = "without bubblewrap, other runs share that place"
    written = {}
    for path in paths_named(events, folder):
        with suppress(OSError):
            if not path.is_relative_to(folder.parent) and path.is_file() and path.stat().st_mtime >= since:
                written[path.as_posix()] = reason
    return dict(sorted(written.items())[:MAX_FILES])


def _words(event: Event) -> str:
    if isinstance(event, ToolCall):
        return str([call.input for call in standardised(event)])
    if isinstance(event, Answer):
        return event.text
    return ""


def _files(place: Path, others: Mapping[Path, str]) -> Iterator[tuple[str, Path]]:
    """The files below a place, shallow ones first.

    No link is followed. An empty file is left out, since it may be only a mount point of the sandbox.
    """
    if os.path.realpath(place) != str(place):
        return
    pending = [("", place)]
    for prefix, parent in pending:
        with suppress(OSError), os.scandir(parent) as listing:
            for entry in sorted(listing, key=lambda entry: entry.name):
                name = prefix + entry.name
                path = parent / entry.name
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _NEVER_RESULTS and path not in others:
                        pending.append((f"{name}/", path))
                elif entry.is_file(follow_symlinks=False) and entry.stat().st_size and name.isprintable():
                    yield name, path
