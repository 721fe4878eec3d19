"""The suites of Vally: an eval.yaml with `stimuli`, or a folder of several such files.

The meaning of each key is that of `@microsoft/vally` 0.19.
"""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.model import Kind
from skill_evals.suites.parsing.documents import is_yaml, mentions, read_bytes, read_document, read_object
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.written.suite import ANSWERS, CONSULTED, SOURCE
from skill_evals.wording import brief

_USUAL_NAME = re.compile(r"(.+\.)?eval\.ya?ml")
_STIMULI = re.compile(rb"^\W{0,4}stimuli\W?:", re.MULTILINE)


def claim(path: Path) -> Kind | None:
    return "evals" if _is_eval_file(path) or len(parts(path)) > 1 else None


def parts(folder: Path) -> list[Path]:
    """The eval files directly in a folder."""
    with suppress(OSError):
        return sorted(filter(_is_eval_file, folder.iterdir()))
    return []


def _is_eval_file(path: Path) -> bool:
    """Whether a file has `stimuli`. One that cannot be parsed counts, since a typo must not make tests vanish."""
    if path.name.startswith("."):
        return False
    if not mentions(path, b"stimuli"):
        return bool(_USUAL_NAME.fullmatch(path.name)) and _is_empty(path)
    if document := read_object(path):
        rows = document.get("stimuli")
        has_prompts = isinstance(rows, list) and any(map(_has_prompt, rows))
        return has_prompts or ("stimuli" in document and is_yaml(path) and "eval" in path.name.lower())
    return is_yaml(path) and bool(_STIMULI.search(read_bytes(path).replace(b"\0", b"")))


def _is_empty(path: Path) -> bool:
    with suppress(InputError):
        return not read_bytes(path).strip()
    return False


def _has_prompt(row: Any) -> bool:
    return isinstance(row, dict) and ("prompt" in row or "turns" in row)


def read(path: Path, log: ProblemLog) -> dict[str, Any]:
    # Every command asks this module whether a file is its own, and few need the rest.
    from skill_evals.suites.parsing.readers.vally.environments import NamedEnvironments
    from skill_evals.suites.parsing.readers.vally.params import Params
    from skill_evals.suites.parsing.readers.vally.project_file import ProjectFile
    from skill_evals.suites.parsing.readers.vally.references import hidden_files
    from skill_evals.suites.parsing.readers.vally.stimuli import EvalFile

    cases: list[dict[str, Any]] = []
    answers: list[Path] = []
    consulted: list[Path] = []
    files = parts(path) or [path]
    for file in files:
        file_log = log.in_file(file)
        try:
            document = read_document(file)
            if not isinstance(document, dict):
                raise InputError(f"must hold an object with `stimuli`, not {brief(document)}")
            project = ProjectFile(file.parent)
            params = Params(file, project)
            named = NamedEnvironments(project)
            document = params.filled(document)
            # Its parameters may be what the graders expect.
            answers += [*params.files, *hidden_files(document, file.parent, named)]
            cases += EvalFile(document, params, named, file_log).cases()
            consulted += project.consulted
        except InputError as error:
            file_log.error(str(error))
    if len(files) > 1:
        _tell_apart(cases)
    return {"evals": cases, ANSWERS: [*files, *answers], CONSULTED: consulted}


def _tell_apart(cases: list[dict[str, Any]]) -> None:
    """Puts its file's name before each id that several cases have. To Vally, a name is unique only in its file."""
    uses = Counter(case["id"] for case in cases)
    for case in cases:
        if uses[case["id"]] > 1:
            case["id"] = f"{case[SOURCE].stem}/{case['id']}"
