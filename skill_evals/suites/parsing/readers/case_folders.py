"""A suite with one folder for each case, which holds an eval.json in our own format."""

from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.model import Kind
from skill_evals.suites.parsing.documents import SUFFIXES, read_document, read_object
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.readers.triggers_json import seems_to_have
from skill_evals.suites.parsing.written.suite import (
    ANSWERS,
    SOURCE,
    WrittenCase,
)
from skill_evals.wording import brief


def claim(path: Path) -> Kind | None:
    return "evals" if any(map(_is_one_case, _files(path))) else None


def read(path: Path, log: ProblemLog) -> dict[str, Any]:
    cases = []
    files = _files(path)
    for file in files:
        try:
            case = read_document(file)
            if not isinstance(case, dict):
                raise InputError(f"must hold one case, not {brief(case)}")
            cases.append({"id": file.parent.name} | case | {SOURCE: file})
        except InputError as error:
            log.in_file(file).error(str(error))
    return {"evals": cases, ANSWERS: files}


def _files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(file for suffix in SUFFIXES for file in folder.glob(f"*/eval{suffix}"))


def _is_one_case(file: Path) -> bool:
    document = read_object(file)
    if not document:
        return seems_to_have(file, WrittenCase, ("prompt", "turns"))
    entry = WrittenCase(document, ProblemLog(file))
    return any(map(entry.values, ("prompt", "prompt_file", "turns")))
