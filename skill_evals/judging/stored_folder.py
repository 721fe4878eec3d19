"""A stored run's folder as checks see it: every file that was there at the end, touched or not."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from skill_evals.checks.base import CannotGrade
from skill_evals.errors import InputError
from skill_evals.judging.paths import fits_whole, matching, relative
from skill_evals.store.folder import FolderRecord, Listing, restore
from skill_evals.store.runs import RunFolder
from skill_evals_runner.job import ChangeKind


@contextmanager
def ungraded_if_damaged() -> Iterator[None]:
    """Leave the assertion ungraded if a stored file turns out to be damaged."""
    try:
        yield
    except InputError as error:
        raise CannotGrade(f"The stored run is damaged: {error}.") from error


class StoredFolder:
    """A `checks.base.Folder`."""

    def __init__(self, run: RunFolder, record: FolderRecord, outputs: dict[str, Path]) -> None:
        self._run = run
        self._record = record
        self._outputs = outputs

    @cached_property
    def _listing(self) -> Listing:
        with ungraded_if_damaged():
            return self._run.blobs.listing(self._record)

    @cached_property
    def _names(self) -> dict[str | None, list[str]]:
        """Every name, by the `.git` or dependency folder that it is in. Such a folder is itself a name, under None."""
        listing = self._listing
        names: dict[str | None, list[str]] = {}
        everything = {*self._outputs, *listing.blobs, *listing.links, *listing.missing, *listing.caches}
        for name in sorted(everything.union(listing.tool_folders)):
            names.setdefault(listing.tool_folder_of(name), []).append(name)
        return names

    def present(self, pattern: str) -> list[str]:
        deleted = set(self._record.deleted)
        names = self._matching(pattern)
        if names == [relative(pattern)] and names[0] in deleted:  # A folder may have taken the file's place.
            return [name for name in self._names.get(None, []) if name.startswith(f"{names[0]}/")]
        return [name for name in names if name not in deleted]

    def given(self, pattern: str) -> dict[str, ChangeKind | None]:
        listing = self._listing
        changes = self._record.changes
        if within := listing.tool_folder_of(f"{relative(pattern)}/"):
            raise CannotGrade(f"Changes inside {within} are not recorded.")
        uncompared = {*listing.tool_folders, *listing.caches}.difference(changes)
        given: dict[str, ChangeKind | None] = {}
        for name in self._matching(pattern):
            kind = changes[name].kind if name in changes else None
            if kind != "added" and name not in uncompared:
                given[name] = kind
        return given

    def untouched(self, pattern: str, changed: list[str]) -> list[str]:
        """The matching files that the agent left alone. `changed` are those of its own that match."""
        if relative(pattern) in changed:
            return []
        names = self._names.get(None, [])
        return [
            name
            for name in matching(pattern, names)
            if name in self._listing.blobs and name not in self._record.changes
        ]

    def files(self, pattern: str) -> dict[str, Path]:
        """The matching files, or those that they link to. Caches, and tools' folders as a whole, are passed over."""
        listing = self._listing
        found = {}
        for name in self.present(pattern):
            target = self._followed(name)
            if target in self._outputs:
                found[name] = self._outputs[target]
            elif target in listing.blobs:
                with ungraded_if_damaged():
                    found[name] = self._run.blobs.checked_path(listing.blobs[target])
            elif target in listing.missing and (target not in listing.tool_folders or target == relative(pattern)):
                raise CannotGrade(f"{name} was not stored ({listing.missing[target]}).")
        return found

    def fitting(self, glob: str) -> list[str]:
        """A `.git` or a dependency folder is looked into only if the glob has its name."""
        listing = self._listing
        glob = relative(glob).removeprefix("/")
        parts = glob.split("/")
        no_files = {*self._record.deleted, *listing.links, *listing.tool_folders}
        names = list(self._names.get(None, []))
        named = [folder for folder in listing.tool_folders if posixpath.basename(folder) in parts[:-1]]
        for folder in named:
            names += self._names.get(folder, [])
        found = [name for name in names if name not in no_files and fits_whole(glob, name)]
        for folder in named:
            if not found and folder in listing.missing:
                raise CannotGrade(f"{folder} was not stored ({listing.missing[folder]}).")
        return found

    def content(self, name: str) -> bytes:
        if name in self._outputs:
            return self._outputs[name].read_bytes()
        listing = self._listing
        if name not in listing.blobs:
            raise CannotGrade(f"{name} was not stored ({listing.missing.get(name, 'it is a cache')}).")
        with ungraded_if_damaged():
            return self._run.blobs.get(listing.blobs[name])

    def is_tools(self, name: str) -> bool:
        """Whether this is a `.git` or a folder of installed dependencies."""
        return name in self._listing.tool_folders

    def restore(self, target: Path) -> dict[str, str]:
        with ungraded_if_damaged():
            restore(target, self._record, self._run.blobs, self._outputs)
        return self._listing.missing

    def _matching(self, pattern: str) -> list[str]:
        """The matching names. Deleted files count, so that a moved file's name does not come to mean its new place."""
        listing = self._listing
        within = listing.tool_folder_of(relative(pattern))
        if within in listing.missing:
            raise CannotGrade(f"{within} was not stored ({listing.missing[within]}).")
        return matching(pattern, [*self._names.get(within, []), *self._record.deleted])

    def _followed(self, name: str) -> str:
        """The name that a link leads to in the end, or the name itself if it is no link."""
        for _ in self._listing.links:  # Enough steps for any chain, and an end to a loop.
            leads_to = self._listing.links.get(name)
            if leads_to is None:
                break
            name = posixpath.normpath(posixpath.join(posixpath.dirname(name), leads_to))
            name = name.removeprefix(f"{self._record.path}/")
        return name
