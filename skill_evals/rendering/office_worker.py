"""A program that turns Office files and PDFs into pictures and text. It reads a task on each line, and answers each.

It keeps one LibreOffice running, to which each `soffice --convert-to` hands its file.
"""

import csv
import html
import json
import re
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

_SETTINGS: dict[str, dict[str, object]] = {
    "Common/Security/Scripting": {"DisableMacrosExecution": "true", "BlockUntrustedRefererLinks": "true"},
    "Calc/Formula/Load": {"OOXMLRecalcMode": 0},  # Always, since the values in the file may be missing or made up.
    "Calc/Content/Update": {"Link": 1},  # Never, in each one's own numbering.
    "Writer/Content/Update": {"Link": 2},
}
_EXPORTS = {".docx": "writer", ".pptx": "impress", ".xlsx": "calc", ".xlsm": "calc"}
_EVERY_SHEET = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
_RELATIONSHIP = re.compile(rb"<(?:\w+:)?Relationship\b[^>]*\bTargetMode\s*=\s*[\"']External[^>]*>")
_MAX_UNPACKED = 100_000_000
_MAX_ROWS = 5000
_MAX_PAGES_READ = 200
_LONG_SIDE = 1400


class LibreOffice:
    """Started on first use, with a profile that runs no macro and follows no link."""

    def __init__(self, program: str, home: Path) -> None:
        self._profile = home / "profile"
        self._server: subprocess.Popen[bytes] | None = None
        self._command = [program, f"-env:UserInstallation={self._profile.as_uri()}", "--headless", "--norestore"]

    def convert(self, source: Path, form: str) -> None:
        self._start()
        command = [*self._command, "--convert-to", form, "--outdir", str(source.parent), str(source)]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)

    def _start(self) -> None:
        if self._server and self._server.poll() is None:
            return
        items = "".join(
            f'<item oor:path="/org.openoffice.Office.{path}">'
            f'<prop oor:name="{name}"><value>{value}</value></prop></item>'
            for path, values in _SETTINGS.items()
            for name, value in values.items()
        )
        (self._profile / "user").mkdir(parents=True, exist_ok=True)
        settings = f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
        (self._profile / "user" / "registrymodifications.xcu").write_text(settings, encoding="utf-8")
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        # A new profile makes it start over once, and a file that is handed to it meanwhile is lost.
        subprocess.run([*self._command, "--terminate_after_init"], **quiet)
        # It quits when its last document closes, so a blank one stays open.
        self._server = subprocess.Popen([*self._command, "private:factory/swriter"], **quiet)
        while self._server.poll() is None and not (self._profile / ".lock").exists():
            time.sleep(0.02)


def render(task: dict[str, Any], office: LibreOffice) -> dict[str, Any]:
    """The fields of one file's `Rendering`. An Office file is pictured by way of a PDF."""
    source = Path(task["source"])
    most = task["pages"]
    if source.suffix == ".pdf":
        return _pictures(source, most)
    source = _without_links(source)
    options = {"PageRange": {"type": "string", "value": f"1-{_MAX_PAGES_READ + 1}"}}
    is_workbook = _EXPORTS[source.suffix] == "calc"
    if is_workbook:
        options["SinglePageSheets"] = {"type": "boolean", "value": "true"}
    office.convert(source, f"pdf:{_EXPORTS[source.suffix]}_pdf_Export:{json.dumps(options)}")
    if not source.with_suffix(".pdf").is_file():
        return {"problem": "LibreOffice could not open it"}
    rendering = _pictures(source.with_suffix(".pdf"), most)
    if is_workbook:
        office.convert(source, _EVERY_SHEET)
        rendering |= _workbook(source)
    return rendering


def _workbook(source: Path) -> dict[str, Any]:
    """A workbook's text, from the CSV files that LibreOffice has written beside it."""
    with zipfile.ZipFile(source) as archive:
        parts = {name: archive.read(name).decode(errors="replace") for name in archive.namelist() if ".xml" in name}
    hidden = _hidden_sheets(parts.get("xl/workbook.xml", ""))
    lines = []
    unsure = None
    for sheet in sorted(source.parent.glob("*.csv"), key=lambda path: path.stat().st_mtime_ns):
        name = sheet.stem.removeprefix(source.stem).removeprefix("-")
        lines.append(f"[Sheet] {name} (hidden)" if name in hidden else f"[Sheet] {name}")
        with sheet.open(encoding="utf-8", errors="replace", newline="") as file:
            rows = csv.reader(file)
            lines += _cells(islice(rows, _MAX_ROWS))
            if any(any(row) for row in rows):
                unsure = f"is read as far as row {_MAX_ROWS:,}"
    text = "\n".join(lines)
    # Excel marks its newer functions in this way, and LibreOffice learns them years later.
    newer = sorted(set(re.findall(r"_xlfn\.(?:_xlws\.)?([\w.]+)", "\n".join(parts.values()))))
    if newer and "#NAME?" in text:
        unsure = f"uses {', '.join(newer[:5])}, which this LibreOffice may lack, so #NAME? may be no fault of the file"
    return {"text": text, "unsure": unsure}


def _hidden_sheets(workbook_xml: str) -> set[str]:
    names: set[str] = set()
    for tag in re.findall(r"<sheet\b[^>]*state=\"(?:veryH|h)idden[^>]*>", workbook_xml):
        names.update(map(html.unescape, re.findall(r'\bname="([^"]*)', tag)))
    return names


def _without_links(source: Path) -> Path:
    """A copy that leads to nothing outside itself. Only a real Office archive gets this far, whatever its name."""
    copy = source.with_stem("opened")
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(copy, "w") as stripped:
        original.getinfo("[Content_Types].xml")
        if sum(member.file_size for member in original.infolist()) > _MAX_UNPACKED:
            raise ValueError("it is too large once it is unpacked")
        for name in dict.fromkeys(original.namelist()):
            content = original.read(name)
            stripped.writestr(name, _RELATIONSHIP.sub(_disarmed, content) if name.endswith(".rels") else content)
    return copy


def _disarmed(relationship: re.Match[bytes]) -> bytes:
    return re.sub(rb"""\bTarget\s*=\s*("[^"]*"|'[^']*')""", b'Target="about:blank"', relationship[0])


def _cells(rows: Iterable[list[str]]) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        if cells := [f"{_column(place)}{number}: {value}" for place, value in enumerate(row) if value]:
            yield " | ".join(cells)


def _column(place: int) -> str:
    """The letters of a column, counted from 0."""
    return (_column(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def _pictures(pdf: Path, most: int) -> dict[str, Any]:
    """Save a picture of each of the first `most` pages beside the PDF, and read its text."""
    import pypdfium2

    with pypdfium2.PdfDocument(pdf) as document:
        document.init_forms()
        names = []
        texts = []
        cut = None
        for number, page in enumerate(islice(document, _MAX_PAGES_READ), 1):
            texts += [f"[Page {number}]", page.get_textpage().get_text_bounded().replace("\r\n", "\n")]
            if number <= most:
                # A whole sheet is one page, and a long one would shrink to a strip.
                width, height = page.get_size()
                shown = min(height, max(2 * width, _LONG_SIDE))
                if shown < height:
                    cut = "is pictured without the lower part of a long page"
                names.append(f"{number}.png")
                picture = page.render(scale=min(2, _LONG_SIDE / max(width, shown)), crop=(0, height - shown, 0, 0))
                picture.to_pil().save(pdf.with_name(names[-1]), compress_level=3)
        if len(document) > most:
            cut = f"is pictured as far as page {most}"
        unsure = f"is read as far as page {_MAX_PAGES_READ}" if len(document) > _MAX_PAGES_READ else None
    return {"pictures": names, "text": "\n".join(texts), "cut": cut, "unsure": unsure}


if __name__ == "__main__":
    libreoffice = LibreOffice(sys.argv[1], Path.cwd())
    for line in sys.stdin:
        try:
            reply = render(json.loads(line), libreoffice)
        except Exception as error:  # The file is untrusted, and each library has its own ways to reject one.
            reply = {"problem": f"it could not be opened ({error})"}
        print(json.dumps(reply), flush=True)
