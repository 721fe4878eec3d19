"""Rendering, with the real LibreOffice and Chromium. Every server that a page asks for is one that the test starts."""

import io
import json
import os
import shutil
import zipfile

import openpyxl
import psutil
import pytest
from PIL import Image

from skill_evals.rendering.office_worker import LibreOffice, render
from tests.support import documents
from tests.support.programs import require
from tests.support.project import case
from tests.support.scripted_api import Error
from tests.support.scripted_judge import judge

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("chromium")]
RUN = ("run", "skills", "--runs", 1, "--json")
SALES = [{"path": "sales.csv", "content": "12,5,20"}]


@pytest.fixture
def libreoffice():
    require("soffice")


def renderings(project, arm="with_skill"):
    return project.read(project.iteration() / f"eval-1/{arm}/run-1/rendered/index.json")["files"]


def sent(request):
    blocks = request.body["messages"][0]["content"]
    return "".join(request.texts()), sum(block["type"] == "image" for block in blocks)


def test_the_judge_sees_computed_values_a_scripts_text_and_pictures_once_the_renderers_are_there(
    project, serve, libreoffice
):
    made = {"sales.xlsx": documents.workbook(), "index.html": documents.PAGE, "style.css": "h1 { color: teal }"}
    made |= {"a.docx": documents.letter(pages=12), "a.pptx": documents.slides(), "pot.svg": documents.DRAWING}
    error = {"type": "contains", "path": "sales.xlsx", "value": "#DIV/0!"}
    total = {"type": "contains", "path": "index.html", "value": "Sold in all: 37"}
    checks = ["It looks right.", error, total, error | {"rendered": True}, total | {"rendered": True}]
    project.skill(cases=[case(1, *checks, files=SALES)])
    project.use_api(api := serve(judge(lambda assertion, work: True)))
    agent, bare = documents.maker(project, made), {"PATH": project.env["PATH"].split(os.pathsep)[0]}

    assert "LibreOffice is not installed" in project.cli(*RUN, "--agent", agent, "--dry-run", env=bare).stderr
    project.cli(*RUN, "--agent", agent, env=bare, code=3)
    text, pictures = sent(api.requests[0])
    assert "not_seen" in text and "#DIV/0!" not in text and not pictures
    report = project.read(project.iteration() / "report.html")
    assert "LibreOffice is not installed" in report and "=B3/C3</td>" in report and "90 C</td>" in report

    [benchmark] = project.cli("grade", "skills/tea", "--json").json
    for run in benchmark["runs"]:
        assert [row["passed"] for row in run["expectations"]] == [True, False, False, True, True]
    text, pictures = sent(api.requests[-1])
    seen = ("D3: #DIV/0!", "[Sheet] About\nA1: 1200", "Sold in all: 37", "missing is not defined", "as far as page 8")
    assert [part for part in seen if part not in text] == []
    assert pictures == 2 + 1 + 8 + 1 + 1
    assert renderings(project) == renderings(project, "without_skill")
    assert len(list((project.root / "workspaces/tea/.cache/rendered").iterdir())) == 5


def with_linked_picture(target):
    """A document whose one picture is a link."""
    document = documents.docx.Document()
    document.add_picture(io.BytesIO(documents.noise(8)))
    blip = document.element.xpath("//a:blip")[0]
    namespace = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
    kind = document.part.rels[blip.attrib.pop(f"{namespace}embed")].reltype
    blip.set(f"{namespace}link", document.part.relate_to(target, kind, is_external=True))
    return documents._saved(document)


def test_what_is_rendered_reaches_nothing_and_fails_no_run(project, serve, libreoffice):
    bait, listed = serve(lambda request: Error(404)), serve(lambda request: Error(404))
    secret = project.write(project.tmp / "secret.txt", "the-secret-text")
    asks = f"""<p>Here</p><iframe src="{secret.as_uri()}"></iframe>
        <img src="{bait.url}/a"><script src="{bait.url}/b"></script>
        <script>fetch("{secret.as_uri()}").then(r => r.text()).then(t => document.body.append(t)).catch(() => 0);
        fetch("../../../../../../..{secret}").then(r => r.text()).then(t => document.body.append(t));
        new WebSocket("{bait.url.replace("http", "ws")}"); fetch("{listed.url}/c").catch(() => 0)</script>"""
    zipfile.ZipFile(empty := io.BytesIO(), "w").close()
    made = {
        "a-loops.html": "<script>for (;;);</script>",
        "b-asks.html": asks,
        "c-links.docx": with_linked_picture(f"{bait.url}/d.png"),
        "d-no-archive.docx": f'<img src="{bait.url}/e">',
        "e-empty.pptx": empty.getvalue(),
        "f-broken.pdf": "%PDF-1.4",
    }
    project.skill(cases=[case(1, {"contains": "Made"})])
    project.cli(*RUN, "--no-baseline", "--agent", documents.maker(project, made), "--strict")

    found = renderings(project)
    assert [name[0] for name in found if found[name]["problem"]] == ["a", "d", "e", "f"]
    assert bait.url.removeprefix("http://") in found["b-asks.html"]["blocked"]
    assert "the-secret-text" not in json.dumps(found) and bait.requests == listed.requests == []

    project.skill(cases=[case(1, {"contains": "Made"}, network=[listed.url])])
    del made["a-loops.html"]
    project.cli(*RUN, "--no-baseline", "--agent", documents.maker(project, made))
    assert (bait.requests, [request.path for request in listed.requests]) == ([], ["/c"])


def test_a_page_is_given_time_and_its_own_root_and_a_doubtful_text_grades_nothing(project, libreoffice):
    book = openpyxl.Workbook()
    book.active.append([5000])
    book.active["A1"].number_format = '"$"#,##0.00'
    for row in range(2, 400):
        book.active.append([row])
    book.create_sheet("Notes").sheet_state = "hidden"
    money = documents._saved(book)
    book.active["B1"] = "=_xlfn.NOTYETKNOWN(A1)"
    late = """setTimeout(() => document.body.append("Revenue 42"), 400);
        new IntersectionObserver(([seen]) => seen.isIntersecting && (end.textContent = "Pricing")).observe(end)"""
    made = {
        "dist/index.html": '<p style="height: 2000px"><p id="end">…</p><script src="/app.js"></script>',
        "dist/app.js": late,
        "tall.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="9000"><circle r="9"/></svg>',
        "money.xlsx": money,
        "newer.xlsx": documents._saved(book),
        "long.docx": documents.letter(pages=12),
    }
    wanted = {"dist/index.html": ["Revenue 42", "Pricing"], "money.xlsx": ["$5,000.00", "Notes (hidden)"]}
    wanted |= {"long.docx": ["[Page 12]"], "newer.xlsx": ["#NAME?"]}
    checks = [
        {"type": "contains_all", "path": path, "values": texts, "rendered": True} for path, texts in wanted.items()
    ]
    project.skill(cases=[case(1, *checks)])

    [benchmark] = project.cli(*RUN, "--no-baseline", "--agent", documents.maker(project, made), code=3).json

    assert [row["passed"] for row in benchmark["runs"][0]["expectations"]] == [True, True, True]
    assert "NOTYETKNOWN" in benchmark["errors"][0]["message"]
    folder, found = project.iteration() / "eval-1/with_skill/run-1/rendered", renderings(project)
    svg, sheet = (Image.open(folder / found[name]["pictures"][0]).size for name in ("tall.svg", "money.xlsx"))
    assert max(svg) < 8000 and "lower part" in found["money.xlsx"]["cut"] and sheet[0] > 40


def test_one_libreoffice_outlives_every_document_that_it_converts(project, libreoffice):
    def servers():
        return {child for child in psutil.Process().children(recursive=True) if child.name() == "soffice.bin"}

    office, seen = LibreOffice(shutil.which("soffice"), project.tmp), []
    made = {"docx": documents.letter("A", 1), "xlsx": documents.workbook(1), "pptx": documents.slides("A")}
    try:
        for kind, content in made.items():
            assert render({"source": str(project.write(f"{kind}/a.{kind}", content)), "pages": 1}, office)["pictures"]
            seen.append(servers())
    finally:
        for server in servers():
            server.kill()

    assert len(seen[0]) == 1
    assert seen == [seen[0]] * 3
