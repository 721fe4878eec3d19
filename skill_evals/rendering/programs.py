"""Which renderers this machine has."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from importlib.util import find_spec

from skill_evals.store.renderings import Kind
from skill_evals.suites.model import Suite

_MENTIONS: dict[Kind, str] = {
    "office": "docx|xlsx|pptx|excel|powerpoint|workbook|spreadsheet|slide",
    "page": "html|svg|web ?page|dashboard",
    "pdf": "pdf",
}
_TITLES: dict[Kind, str] = {"office": "Office files", "page": "HTML and SVG files", "pdf": "PDF files"}
_LIBREOFFICE = (
    *("soffice", "libreoffice", "/Applications/LibreOffice.app/Contents/MacOS/soffice"),
    r"%ProgramFiles%\LibreOffice\program\soffice.exe",
)
_CHROMIUM = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"),
    *(f"/Applications/{name}.app/Contents/MacOS/{name}" for name in ("Google Chrome", "Chromium")),
    r"%ProgramFiles%\Google\Chrome\Application\chrome.exe",
)


def program_for(kind: Kind) -> str | None:
    """The path of the program that opens such files, if it is installed. PDFs need none."""
    names: Iterable[str] = {"office": _LIBREOFFICE, "page": _CHROMIUM}.get(kind, ())
    for name in names:
        if program := shutil.which(os.path.expandvars(name)):
            return program
    return None


def what_is_missing(kind: Kind) -> str | None:
    """Why such files cannot be rendered here, with the remedy."""
    if kind == "office" and not program_for(kind):
        return "LibreOffice is not installed (on Debian: apt install libreoffice)"
    if kind == "page" and not program_for(kind):
        return "neither Chromium nor Chrome is installed (on Debian: apt install chromium)"
    if not find_spec("playwright" if kind == "page" else "pypdfium2"):
        return "the extra `documents` is not installed (pip install 'skill-lift[documents]')"
    return None


def missing_for(suite: Suite | None) -> Iterator[str]:
    """A sentence for each renderer that is missing and, given a suite, that its skill seems to need."""
    texts = _texts_of(suite) if suite else ""
    for kind, words in _MENTIONS.items():
        if suite and not re.search(rf"\b({words})s?\b", texts, re.IGNORECASE):
            continue
        if missing := what_is_missing(kind):
            yield f"The judge and the report will not see how {_TITLES[kind]} look, because {missing}."


def _texts_of(suite: Suite) -> str:
    """The skill's body, and the suite's prompts and assertions."""
    texts = [suite.skill.body]
    for case in suite.cases:
        texts.append(case.prompt)
        texts += [f"{check.text} {check.describe()}" for check in case.checks]
    return " ".join(texts)
