"""One class for each kind of check. Any class in this package that derives from `Check` and has a `type` is one."""

import importlib
import pkgutil
from functools import reduce
from operator import or_
from typing import Annotated

from pydantic import Field, GetPydanticSchema

from skill_evals.checks.base import REGISTRY, Check
from skill_evals.checks.judged import JudgedCheck, Sentence

__all__ = ["JUDGED_KINDS", "REGISTRY", "SUPPORTED_KINDS", "Assertion", "Check", "JudgedCheck", "Sentence"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

SUPPORTED_KINDS = {name: kind for name, kind in REGISTRY.items() if kind.supported}
"""The kinds that a suite can name."""
JUDGED_KINDS = {name: kind for name, kind in REGISTRY.items() if issubclass(kind, JudgedCheck)}
_ANY_KIND = Annotated[reduce(or_, REGISTRY.values()), Field(discriminator="type")]  # type: ignore[valid-type]
Assertion = Annotated[Check, GetPydanticSchema(lambda _, handler: handler.generate_schema(_ANY_KIND))]
"""A check as the field of a stored model, which reads it back as the class that its `type` names."""
