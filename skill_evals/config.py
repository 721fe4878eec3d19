"""Resolve settings: a flag, else `SKILL_LIFT_<NAME>`, else the skill's section, else the top of the file."""

import copy
import difflib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skill_evals import granting
from skill_evals.errors import InputError
from skill_evals.settings import OPTIONS, Option, Settings
from skill_evals_runner.processes.environment import at_home

if TYPE_CHECKING:
    from skill_evals.suites.model import Skill

FILE_NAME = "skill-lift.toml"
Layer = dict[str, Any]


class Config:
    """The settings from every source. `flags` come from the command line, and `given` from a Python caller."""

    def __init__(self, given: Mapping[str, Any] | None = None, flags: Mapping[str, Any] | None = None) -> None:
        from pydantic import TypeAdapter  # Not at the top, so that --help starts quickly.

        self._adapter = TypeAdapter(Settings)
        self._top: Layer = {}
        self._sections: dict[str, Layer] = {}
        self._warnings: dict[str, str] = {}
        self._refusals: dict[str, str] = {}
        self.file = _nearest_file(Path.cwd())
        if self.file:
            self._read(self.file)
        self._overrides = self._environment() | self._layer(given or {}, "{flag}")
        self._variables = tuple(name.rstrip("_") for name in self._overrides)
        self.flags = flags or {}
        self._overrides |= self._layer(self.flags, "{flag}", command_line=True)

    @cached_property
    def settings(self) -> Settings:
        """The settings of the command as a whole, without any skill's section."""
        return self._merge({})

    @property
    def section_names(self) -> list[str]:
        return list(self._sections)

    def beneath(self, flags: Mapping[str, Any]) -> "Config":
        """A copy that has these flags too, wherever this command sets no value of its own."""
        merged = copy.copy(self)
        vars(merged).pop("settings", None)
        merged.flags = {**flags, **self.flags}
        merged._overrides = self._layer(flags, "{flag}", command_line=True) | self._overrides
        return merged

    def for_skill(self, skill: "Skill") -> Settings:
        """The settings with the skill's own section of the file applied."""
        section = self._section(skill)
        return self._merge(section) if section else self.settings

    def sets(self, name: str, skill: "Skill") -> bool:
        """Whether the user gave this setting a value, anywhere."""
        return any(name in layer for layer in (self._overrides, self._section(skill), self._top))

    def vet(self, options: Iterable[Option]) -> list[str]:
        """The warnings on what the file would grant through these options. Raises `InputError` for what it may not."""
        keys = [option.key for option in options if option.name not in self._overrides]
        for key in keys:
            if key in self._refusals and not self.settings.trust_suite:
                raise InputError(self._refusals[key])
        return [self._warnings[key] for key in keys if key in self._warnings]

    def in_file(self, name: str) -> list[Any]:
        """Every value that the file gives this setting, for any skill."""
        return [layer[name] for layer in (self._top, *self._sections.values()) if name in layer]

    def _section(self, skill: "Skill") -> Layer:
        return self._sections.get(skill.name) or self._sections.get(skill.path.name, {})

    def _merge(self, section: Layer) -> Settings:
        tables = {name: self._top.get(name, {}) | section.get(name, {}) for name in ("gate", "prices")}
        sources = {"flags": self.flags, "variables": self._variables}
        return self._adapter.validate_python(self._top | section | tables | self._overrides | sources)

    def _read(self, file: Path) -> None:
        try:
            table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{file}: {error}") from error
        sections = table.pop("skills", {})
        if not isinstance(sections, dict) or not all(isinstance(section, dict) for section in sections.values()):
            raise InputError(f"{file}: `skills` must hold one section per skill, as in [skills.my-skill]")
        where = str(file).replace("{", "{{").replace("}", "}}")
        self._top = _anchored(self._layer(table, f"{where}: {{key}}"), file.parent)
        for name, section in sections.items():
            layer = self._layer(section, f"{where}: skills.{{skill}}.{{key}}", skill=name)
            if misplaced := sorted(name for name in layer if OPTIONS[name.rstrip("_")].scope == "command"):
                raise InputError(f"{file}: skills.{name}.{misplaced[0]} covers a whole command; move it to the top")
            self._sections[name] = _anchored(layer, file.parent)
        for layer in (self._top, *self._sections.values()):
            values = self._adapter.validate_python(layer)
            for option in OPTIONS.values():
                if option.name not in layer:
                    continue
                if grant := granting.grant(option, getattr(values, option.name), file.parent):
                    self._withhold(option, grant, layer, file)

    def _withhold(self, option: Option, grant: str, layer: Layer, file: Path) -> None:
        """Keep a file that came with a clone from giving runs more than their sandbox does through this option."""
        from skill_evals.git import as_cloned

        if not granting.may_set(option, as_cloned(file)):
            if option.key == "trust_suite":
                notice = f"{file} sets `trust_suite`, so the suite's own code runs outside the sandbox."
                self._warnings[option.key] = notice
            return
        objection = (
            f"a file that came with a clone cannot {grant}. If you trust it, give that with {option.flag} or "
            f"SKILL_LIFT_{option.key.upper()}."
        )
        if option.key in granting.HAVE_A_SAFE_DEFAULT:
            del layer[option.name]
            self._warnings[option.key] = f"warning: {file}: `{option.key}` is ignored, because {objection}"
        else:
            self._refusals[option.key] = f"{file}: `{option.key}` is refused, because {objection}"

    def _environment(self) -> Layer:
        values: dict[str, Any] = {}
        for key, option in OPTIONS.items():
            value = os.environ.get(f"SKILL_LIFT_{key.upper()}")
            if value and option.commands and option.scope != "flag":
                values[key] = [part.strip() for part in value.split(",")] if option.commas else value
        return self._layer(values, "SKILL_LIFT_{variable}")

    def _layer(self, values: Mapping[str, Any], where: str, command_line: bool = False, **names: str) -> Layer:
        """The values of one source by the options' names, checked on their own so that an error can name the source.

        `where` is the template of that name.
        """
        from pydantic import ValidationError

        def place(key: str) -> str:
            flag = OPTIONS[key].flag if key in OPTIONS else "--" + key.replace("_", "-")
            return where.format(key=key, flag=flag, variable=key.upper(), **names)

        layer: Layer = {}
        for written, value in values.items():
            key = written.replace("-", "_").rstrip("_")
            if key not in OPTIONS:
                close = difflib.get_close_matches(key, OPTIONS, 1)
                hint = f"; did you mean {close[0]}?" if close else ""
                raise InputError(f"{place(written)}: no such setting{hint}")
            option = OPTIONS[key]
            if option.scope == "flag" and not command_line:
                raise InputError(f"{place(written)}: this can only be given on the command line, as {option.flag}")
            lone = option.repeatable and not isinstance(value, list | tuple)
            layer[option.name] = [value] if lone else value
        try:
            settings = self._adapter.validate_python(layer)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(part.rstrip("_") for part in first["loc"] if isinstance(part, str))
            reason = "no such setting" if first["type"] == "unexpected_keyword_argument" else first["msg"]
            if first["loc"][0] == "runs":  # The library reports on each of its two types.
                key = "runs"
                reason = "Input should be auto, or a whole number from 1 to 1000"
            raise InputError(f"{place(key)}: {reason} (got {first['input']!r})") from error
        for key, truth in _truths_read_as_numbers(layer, self._adapter.dump_python(settings)):
            raise InputError(f"{place(key)}: Input should be a number, not true or false (got {truth})")
        return layer


def _truths_read_as_numbers(written: Mapping[str, Any], read: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each `true` or `false` that stands where a number belongs, with its dotted key.

    The library takes them for 1 and 0, so `runs = true` would quietly mean one run, and `budget = false` no money.
    """
    for key, value in written.items():
        if isinstance(value, Mapping):
            for inner, truth in _truths_read_as_numbers(value, read[key]):
                yield f"{key}.{inner}", truth
        elif isinstance(value, bool) and not isinstance(read[key], bool):
            yield key, value


def _nearest_file(start: Path) -> Path | None:
    """The settings file in this folder, or in the nearest one above it."""
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
    return None


def _anchored(layer: Layer, folder: Path) -> Layer:
    """The layer with its paths taken from the file's folder, so that they mean the same wherever the command runs."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        return folder / at_home(value)

    anchored = {name: anchor(value) if OPTIONS[name.rstrip("_")].is_path else value for name, value in layer.items()}
    # A baseline may be a git ref too, and a bare word is one unless a skill has that folder.
    if baseline := str(layer.get("baseline", "")):
        place = anchor(baseline)
        if os.path.lexists(place if "/" in baseline else place / "SKILL.md"):
            anchored["baseline"] = str(place)
    return anchored
