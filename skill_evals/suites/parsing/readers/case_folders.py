"""A suite with one folder for each case, which holds an eval.json in our own format."""

from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.model import Kind
from skill_evals.suites.parsing import aliases
from skill_evals.suites.parsing.documents import SUFFIXES, read_document, read_object
from skill_evals.suites.parsing.entries import Entry, ProblemLog, brief
from skill_evals.suites.parsing.readers.triggers_json import seems_to_have


def claim(path: Path) -> Kind | None:
    return "evals" if any(map(_is_one_case, _files(path))) else None


def read(path: Path, log: ProblemLog) -> dict[str, Any]:
    cases = []
    for file in _files(path):
        try:
            if not isinstance(case := read_document(file), dict):
                raise InputError(f"must hold one case, not {brief(case)}")
            cases.append({"id": file.parent.name} | case | {aliases.SOURCE: file})
        except InputError as error:
            log.in_file(file).error(str(error))
    return {"evals": cases}


def _files(folder: Path) -> list[Path]:
    return sorted(file for suffix in SUFFIXES for file in folder.glob(f"*/eval{suffix}")) if folder.is_dir() else []


def _is_one_case(file: Path) -> bool:
    if not (document := read_object(file)):
        return seems_to_have(file, aliases.CASE, ("prompt", "turns"))
    entry = Entry(document, aliases.CASE, ProblemLog(file))
    return any(map(entry.values, ("prompt", "prompt_file", "turns")))
