"""Reading and writing stored files, so that a crash never leaves half of one."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from skill_evals.errors import InputError
from skill_evals.records import Versioned
from skill_evals.store.upgrade import upgraded
from skill_evals_runner.data import digest
from skill_evals_runner.job import File

M = TypeVar("M", bound=BaseModel)
DRAFT_PREFIX = ".partial-"


@contextmanager
def draft(parent: Path) -> Iterator[Path]:
    """A free name in `parent` to build something under. What is not renamed away is removed."""
    parent.mkdir(parents=True, exist_ok=True)
    path = parent / f"{DRAFT_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        yield path
    finally:
        remove(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def encode(content: str | BaseModel) -> bytes:
    text = content if isinstance(content, str) else content.model_dump_json(indent=2) + "\n"
    return text.encode("utf-8", "replace")


def write(path: Path, content: str | bytes | BaseModel, *, keep_mode: bool = False) -> None:
    """`keep_mode` is for a file of the user's, whose permissions are to stay."""
    with draft(path.parent) as temporary:
        temporary.write_bytes(content if isinstance(content, bytes) else encode(content))
        if keep_mode and path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)


def read(path: Path, shape: type[M]) -> M:
    """A stored file, upgraded if an earlier release wrote it. Raises `InputError`, naming it, if it is damaged."""
    try:
        return _parse(path.read_bytes().decode("utf-8-sig"), shape, path)
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {_fault(error, shape)}") from error


def _parse(text: str, shape: type[M], path: Path) -> M:
    try:
        return shape.model_validate_json(text)
    except ValidationError as error:
        if _other_format(error) is None:
            raise
        try:
            table = upgraded(shape, json.loads(text), path)
        except (AttributeError, KeyError, TypeError) as damage:
            raise InputError(f"{path}: a part of it is missing or damaged ({damage}){_remedy(shape)}") from damage
        if table is None:
            raise
        return shape.model_validate(table)


def _other_format(error: ValidationError) -> int | None:
    """The file's format number, if that is not today's."""
    for item in error.errors():
        if item["loc"] == ("format_version",) and isinstance(item["input"], int):
            return item["input"]
    return None


def _fault(error: ValidationError, shape: type[BaseModel]) -> str:
    if _other_format(error) is not None:
        return "written by a newer skill-lift; upgrade to read it"
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    fault = f"{place}: {first['msg']}" if place else first["msg"]
    return fault + _remedy(shape)


def _remedy(shape: type[BaseModel]) -> str:
    return f". {shape.remedy}" if issubclass(shape, Versioned) and shape.remedy else ""


def read_if_present(path: Path, shape: type[M]) -> M | None:
    return read(path, shape) if path.is_file() else None


@contextmanager
def noting_damage(messages: list[str]) -> Iterator[None]:
    """Ends the block at a file that cannot be read, and adds the message that names it to `messages`."""
    try:
        yield
    except InputError as error:
        messages.append(str(error))


def stamp(*paths: Path) -> str:
    """Changes when any of these files is written, made or removed."""
    states = []
    for path in paths:
        with suppress(OSError):
            state = path.stat()
            states.append(f"{path} {state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}")
    return digest(*sorted(states))


def inside(root: Path, name: str) -> Path:
    target = Path(os.path.normpath(root / name))
    if not target.is_relative_to(os.path.normpath(root)):
        raise InputError(f"{name}: leaves {root}")
    return target


def write_tree(root: Path, files: Iterable[File]) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for file in files:
        target = inside(root, file.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.content)
        if file.executable:
            target.chmod(0o755)
