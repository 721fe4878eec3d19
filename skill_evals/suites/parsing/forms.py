"""How the objects of an input file are declared. `written.py` holds the declarations.

A form is a class with one `Key` for each key. On an instance, that attribute is the key's checked value. The same keys
give the form's JSON Schema, so an editor and the reader cannot disagree about which there are.
"""

import inspect
from collections.abc import Collection
from typing import Any, ClassVar, Generic, TypeVar

from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import Definitions, Entry, Schema, Table, ValueType, nearest, normal, quoted
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.wording import brief

V = TypeVar("V")
_NOTES_IN_A_STRICT_FORM = ("comment", "note", "name", "description")


class Key(Generic[V]):
    """One key of a form: its type, its description, and the other names that it is read under.

    `also` separates those by spaces. They match in any case, as `entries.normal` says. Editors offer our name, and
    those in `offered`.
    """

    def __init__(self, value_type: ValueType[V], description: str, *, also: str = "", offered: str = "") -> None:
        self.value_type = value_type
        self.description = description
        self.offered = offered.split()
        self.other_names = (*self.offered, *also.split())

    def __set_name__(self, form: type, name: str) -> None:
        self.name = name

    def __get__(self, entry: Entry, form: type) -> V:
        return entry.read(self.name, self.value_type)

    def properties(self, definitions: Definitions) -> dict[str, Schema]:
        """The key's part of the `properties` of its form's schema."""
        schema = self.value_type.schema(definitions)
        description = self.description
        if self.other_names:
            description += f" Also read as {', '.join(f'`{name}`' for name in self.other_names)}."
        properties = {self.name: {"description": description} | schema}
        for name in self.offered:
            properties[name] = {"description": f"Another name for `{self.name}`."} | schema
        return properties


class Form(Entry):
    """An entry whose keys are declared. A form has the keys of the forms that it derives from too."""

    declared: ClassVar[dict[str, Key[Any]]] = {}
    names: ClassVar[Table] = {}
    required: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Groups of keys. An entry needs one key of each group."""

    def __init_subclass__(cls) -> None:
        cls.declared = {}
        for form in cls.__mro__:
            for name, key in vars(form).items():
                if isinstance(key, Key):
                    cls.declared.setdefault(name, key)
        cls.names = {name: (name, *key.other_names) for name, key in cls.declared.items()}

    def __init__(self, raw: dict[str, Any], log: ProblemLog) -> None:
        super().__init__(raw, self.names, log)

    @classmethod
    def object_schema(cls, definitions: Definitions, without: Collection[str] = ()) -> Schema:
        """The JSON Schema of such an object. Those of the objects inside it are added to `definitions`."""
        properties: dict[str, Schema] = {}
        for name, key in cls.declared.items():
            if name not in without:
                properties |= key.properties(definitions)
        summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
        schema: Schema = {"description": summary, "type": "object", "properties": properties}
        for group in cls.required:
            if len(group) == 1:
                schema.setdefault("required", []).append(group[0])
            else:
                schema.setdefault("allOf", []).append({"anyOf": [{"required": [name]} for name in group]})
        return schema

    @classmethod
    def reference(cls, definitions: Definitions) -> Schema:
        """A `$ref` to the form's schema, which is added to `definitions` if it is not there."""
        name = cls.__name__.removeprefix("Written")
        if name not in definitions:
            definitions[name] = cls.object_schema(definitions)
        return {"$ref": f"#/$defs/{name}"}


class StrictForm(Form):
    """A form in which every mistake raises `InputError`, an unknown key too.

    `place` is its path from the entry that it is in, such as `user.answers[0]`.
    """

    def __init__(self, written: Any, place: str, log: ProblemLog) -> None:
        fields = {normal(key): value for key, value in require_object(written, place).items() if value is not None}
        super().__init__(fields, log)
        self.place = place
        for name in fields:
            is_note = name in _NOTES_IN_A_STRICT_FORM or name.startswith(("$", "_"))
            if name not in self.names and not is_note:
                raise InputError(f"`{place}` has no key {quoted([name])}; {self._hint(name)}")

    def read(self, role: str, value_type: ValueType[V]) -> V:
        value = super().read(role, value_type)
        if (role,) in self.required and not str(value).strip():
            raise InputError(f"`{self.place}` needs `{role}`")
        return value

    def name_of(self, role: str) -> str:
        return f"{self.place}.{role}"

    def _hint(self, unknown: str) -> str:
        if close := nearest(unknown, tuple(self.names)):
            return f"did you mean `{close}`?"
        return f"it takes {quoted(self.names)}"


def require_object(written: Any, name: str) -> dict[str, Any]:
    """The value itself. Raises `InputError` unless it is an object."""
    if not isinstance(written, dict):
        raise InputError(f"`{name}` must be an object, not {brief(written)}")
    return written
