"""Vally's parameters: `${NAME}` or `${NAME=default}` in any text of an eval file, and `$${` for a plain `${`."""

import re
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.entries import as_text, quoted
from skill_evals.suites.parsing.readers.vally import values
from skill_evals.suites.parsing.readers.vally.project_file import ProjectFile
from skill_evals.suites.parsing.readers.vally.values import Mapping

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?:=([^}$]*(?:\$(?!\{)[^}$]*)*))?\}", re.ASCII)
_FLAGS = ("negate", "case_sensitive", "expect_activation")
_LONGEST_VALUE = 100_000
_MOST_COMBINATIONS = 100
"""Vally refuses a larger matrix."""


class Unfilled(str):
    """A text that still holds parameters, since they have no one value."""

    names: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    """What it is in each run of a matrix. Empty if some parameter's values are not known."""


class Params:
    """The parameters of one eval file. Those of `eval.yaml` are in `eval.params.yaml`, or else in `.vally.yaml`."""

    def __init__(self, eval_file: Path, project: ProjectFile) -> None:
        self._project = project
        self.file = eval_file.with_name(f"{eval_file.stem}.params{eval_file.suffix}")
        self.files = [self.file]
        """Those that it takes values from."""
        self._given: Mapping = {}
        self._unreadable: str | None = None
        if self.file.is_file():
            try:
                self._given = values.mapping(values.mapping({"it": read_document(self.file)}, "it"), "params")
            except InputError as error:
                self._unreadable = f"{self.file.name} cannot be read: {error}"

    def filled(self, value: Any, key: str = "") -> Any:
        """The value with each parameter put in. A text in which one is left becomes `Unfilled`."""
        if isinstance(value, dict):
            return {name: self.filled(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.filled(item) for item in value]
        if not isinstance(value, str) or "${" not in value:
            return value
        text = _PLACEHOLDER.sub(lambda match: match[0] if (own := self._value(match)) is None else own, value)
        if names := [match[1] for match in _PLACEHOLDER.finditer(value) if self._value(match) is None]:
            unfilled = Unfilled(text)
            unfilled.names = tuple(dict.fromkeys(names))
            unfilled.choices = tuple(self._choices(value, unfilled.names))
            return unfilled
        return text == "true" if key in _FLAGS and text in ("true", "false") else text

    def _choices(self, text: str, names: tuple[str, ...]) -> Iterator[str]:
        lists = [given if isinstance(given := self._given.get(name), list) else [] for name in names]
        for combination in islice(product(*lists), _MOST_COMBINATIONS):
            yield self._with(dict(zip(names, combination, strict=True)), text)

    def _with(self, chosen: Mapping, text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: str(chosen.get(match[1], self._value(match))), text)

    def _value(self, match: re.Match[str]) -> str | None:
        name, default = match.groups()
        if name is None:
            return "${"
        if name not in self._given and not self._unreadable:
            self._take_from_project(name)
        if self._unreadable:
            return None
        if name not in self._given:
            return default
        given = self._given[name]
        text = str(given).lower() if isinstance(given, bool | float) else as_text(given)
        return text if text is not None and len(text) <= _LONGEST_VALUE else None

    def _take_from_project(self, name: str) -> None:
        try:
            shared = self._project.section("params")
        except InputError as error:
            self._unreadable = f"its project's settings cannot be read: {error}"
            return
        if name in shared and self._project.path:
            self._given = {**self._given, name: shared[name]}
            self.files.append(self._project.path)

    def why_unfilled(self, *parts: Any) -> str | None:
        """Why these parts of a filled document cannot be used, if a parameter is left in them."""
        names = list(dict.fromkeys(_names_in(list(parts))))
        if not names:
            return None
        if self._unreadable:
            return f"it has the parameter {quoted(names)}, and {self._unreadable}"
        if several := [name for name in names if name in self._given]:
            given_in = " or ".join(dict.fromkeys(file.name for file in self.files))
            return f"{given_in} does not give its parameter {quoted(several)} one value, and no matrix is run"
        return (
            f"its parameter {quoted(names)} has no value; write `${{{names[0]}=value}}`, "
            f"or `$${{{names[0]}}}` for the plain text"
        )


def _names_in(value: Any) -> Iterator[str]:
    if isinstance(value, Unfilled):
        yield from value.names
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names_in(item)


def paths_of(written: str, folder: Path) -> list[Path]:
    """The path that a text gives or, if a parameter is left in it, each one that it could give."""
    if not isinstance(written, Unfilled):
        return [folder / written]
    if written.choices:
        return [folder / choice for choice in written.choices if choice.isprintable() and 0 < len(choice) < 1000]
    if not _PLACEHOLDER.sub("", written).strip("./"):  # It could be any file, even one of the skill's.
        return []
    found = [Path("/") if written.startswith("/") else folder]
    for part in _PLACEHOLDER.sub("\0", written).split("/"):
        if "\0" not in part:
            found = [path / part for path in found]
            continue
        name = ".*".join(map(re.escape, part.split("\0")))
        found = [child for path in found for child in sorted(path.glob("*")) if re.fullmatch(name, child.name)]
    return found
