import io
import sys
import zipfile

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, TextStringObject

from skill_evals.judging import documents
from skill_evals.llm.base import Media
from tests.support.scripted_judge import blocks


def saved(save, **options):
    buffer = io.BytesIO()
    save(buffer, **options)
    return buffer.getvalue()


def word():
    document = docx.Document()
    document.add_heading("Menu")
    left, right = document.add_table(1, 2).rows[0].cells
    left.text, right.text = "oolong", "4"
    document.add_paragraph("Enjoy.")
    return saved(document.save)


def revised_word():
    document = docx.Document()
    run = "<w:r><w:t>{}</w:t></w:r>".format
    for xml in (
        f"<w:p {nsdecls('w')}><w:del><w:r><w:delText>x</w:delText></w:r></w:del><w:ins>{run('oolong')}</w:ins></w:p>",
        f"<w:sdt {nsdecls('w')}><w:sdtContent><w:p>{run('filled in')}</w:p></w:sdtContent></w:sdt>",
    ):
        document.element.body.sectPr.addprevious(parse_xml(xml))
    document.add_table(1, 1).cell(0, 0).add_table(1, 1).cell(0, 0).text = "nested"
    document.sections[0].first_page_header.paragraphs[0].text = "Draft"
    return saved(document.save)


def pdf_form(well_formed=True):
    writer = PdfWriter(io.BytesIO(pdf()))
    entries = {"/FT": NameObject("/Tx"), "/T": TextStringObject("tea"), "/V": TextStringObject("oolong")}
    field = DictionaryObject({NameObject(key): value for key, value in entries.items()})
    fields = ArrayObject([writer._add_object(field) if well_formed else field])
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject({NameObject("/Fields"): fields})
    return saved(writer.write)


def excel():
    book = openpyxl.Workbook()
    book.active.append(["oolong", 4, None, "=B1*2"])
    book.create_sheet("Far")["C9"] = 0
    return saved(book.save)


def slides():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "oolong"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "grouped"
    slide.notes_slide.notes_text_frame.text = "Smile."
    return saved(deck.save)


def pdf():
    from matplotlib.figure import Figure

    figure = Figure()
    figure.text(0, 0, "oolong")
    return saved(figure.savefig, format="pdf")


def picture(kind="PNG", size=(4, 4)):
    return saved(Image.new("RGB", size).save, format=kind)


@pytest.mark.parametrize(
    ("name", "make", "expected"),
    [
        ("a.docx", word, "[Heading 1] Menu\noolong | 4\nEnjoy."),
        ("a.XLSX", excel, "[Sheet] Sheet\nA1: oolong | B1: 4 | D1: =B1*2\n[Sheet] Far\nC9: 0"),
        ("a.pptx", slides, "[Slide 1]\noolong\ngrouped\n[Notes] Smile."),
        ("a.pdf", pdf, "oolong"),
        ("b.docx", revised_word, "oolong\nfilled in\nnested\n[Header] Draft"),
        ("b.pdf", pdf_form, "oolong\n[Field] tea: oolong"),
        ("c.pdf", lambda: pdf_form(well_formed=False), "oolong\n[Not shown: form fields]"),
    ],
)
def test_documents_are_text_to_checks_and_to_a_text_only_judge(bench, name, make, expected):
    judge = bench.judge(media_types=frozenset())
    case = bench.case("is fine", {"type": "contains", "value": "oolong", "path": name})
    assert bench.grade(case, bench.run(files={f"deep/{name}": make()}), judge).summary.passed == 2
    assert [block.text for block in blocks(judge.model.texts[0]) if block.kind == "file"] == [expected]


def test_images_and_pdfs_go_as_such_under_their_true_type(bench):
    judge, files = bench.judge(), {"a.png": picture("JPEG"), "b.pdf": pdf()}
    assert bench.grade(bench.case("is fine"), bench.run(files=files), judge).notes == ()
    sent = [part for part in judge.model.questions[0].parts if isinstance(part, Media)]
    assert sent == [Media("image/jpeg", files["a.png"]), Media("application/pdf", files["b.pdf"])]


def test_quotes_are_checked_in_a_pdf_but_cannot_be_in_an_image(bench):
    judge = bench.judge(lambda *_: {"quotes": ["sencha"]})
    assert bench.check("is fine", files={"a.pdf": pdf()}, judge=judge)[0] is None
    passed, evidence = bench.check("is fine", files={"a.png": picture()}, judge=judge)
    assert passed
    assert "sencha" not in evidence


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.pptx", "a.pdf", "a.png"])
def test_a_corrupt_file_is_the_agents_fault(bench, name):
    judge = bench.judge()
    grading = bench.grade(bench.case("is fine"), bench.run(files={name: b"just text"}), judge)
    assert grading.notes == ()
    assert f'defect="it is not a valid .{name[2:]} file"' in judge.model.texts[0]
    assert all(isinstance(part, str) for part in judge.model.questions[0].parts)


def test_a_check_on_a_corrupt_document_fails(bench):
    assertion = {"type": "not_contains", "value": "x", "path": "a.docx"}
    assert bench.check(assertion, files={"a.docx": word()[:-40]}) == (False, "a.docx is not a valid .docx file.")


def test_what_cannot_be_shown_is_named(bench, monkeypatch):
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 1_000_000)
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2_000_000))
    files = {"bomb.xlsx": bomb.getvalue(), "a.docx": word(), "wide.png": picture(size=(9000, 1)), "a.bin": b"\0"}
    files |= {f"p{n:02}.png": picture() for n in range(21)}
    monkeypatch.setitem(sys.modules, "docx", None)
    grading = bench.grade(bench.case("a.docx has a title", "is polite"), bench.run(files=files), bench.judge())
    assert [row.text for row in grading.ungraded] == ["a.docx has a title"]
    reasons = ["not UTF-8", "skill-lift[documents]", "unpacks to more than 1 MB", "p20.png", "8000 pixels"]
    assert all(reason in note for reason, note in zip(reasons, grading.notes, strict=True))


WORD = word()


@given(st.integers(0, len(WORD) - 1), st.binary(min_size=1, max_size=8))
def test_a_damaged_document_is_read_or_refused(at, noise):
    try:
        read = documents.text("a.docx", WORD[:at] + noise + WORD[at + len(noise) :])
    except (documents.Corrupt, documents.Unreadable):
        return
    assert "oolong" in read
