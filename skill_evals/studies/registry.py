"""Finds the studies: each is a subclass of `Study` in the `study.py` of a folder beside this file."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import Study


def all_studies() -> list[type[Study]]:
    """Import every study's module, and return the classes that are not abstract."""
    for package in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if package.ispkg:
            importlib.import_module(f"{__package__}.{package.name}.study")
    found = Study.__subclasses__()
    for study in Study.__subclasses__():
        found += study.__subclasses__()
    return [study for study in found if not inspect.isabstract(study)]


def study_of(iteration: Iteration) -> type[Study]:
    """Return the study that made this iteration, and so can report on it."""
    kind = iteration.manifest().kind
    for study in all_studies():
        if kind in study.kinds:
            return study
    raise InputError(f"{iteration.path}: written by a newer skill-lift, for `{kind}`; upgrade to read it")
