"""`.vally.yaml`, which holds what the eval files of a project share."""

from functools import cached_property
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.readers.vally import values
from skill_evals.suites.parsing.readers.vally.values import Mapping
from skill_evals.suites.paths import project_root, shown

NAME = ".vally.yaml"


class ProjectFile:
    """The nearest one above a folder. It is looked for only once something in it is wanted."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.consulted: list[Path] = []
        """The files that were looked for."""

    def section(self, key: str) -> Mapping:
        """What it has under a key, which is nothing if there is no such file. Raises `InputError` if it is damaged."""
        if self.path is None:
            return {}
        try:
            return values.mapping(self._document, key)
        except InputError as error:
            raise InputError(f"{shown(self.path)}: {error}") from error

    @cached_property
    def path(self) -> Path | None:
        top = project_root(self._folder)
        for folder in (self._folder, *self._folder.parents):
            file = folder / NAME
            self.consulted.append(file)
            if file.is_file():
                return file
            if folder == top:
                break
        return None

    @cached_property
    def _document(self) -> Mapping:
        return values.mapping({NAME: read_document(self.path)}, NAME) if self.path else {}
