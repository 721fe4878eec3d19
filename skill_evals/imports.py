"""Importing a slow library before it is needed."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from types import ModuleType

_importer = ThreadPoolExecutor(1, "import")


@cache
def import_ahead(module: str) -> Future[ModuleType]:
    """Start to import a module on another thread, so that it takes the time in which agents wait for their model."""
    return _importer.submit(import_module, module)
