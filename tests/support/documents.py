"""Small documents and pages, as an agent would make them."""

import io
import shlex

import docx
import openpyxl
import pptx
from PIL import Image

PAGE = """<!doctype html><title>Sales</title><link rel=stylesheet href=style.css><h1>Tea sales</h1><p id=total></p>
<canvas id=chart width=600 height=200></canvas>
<script>fetch("sales.csv").then(r => r.text()).then(text => {
  const sold = text.split(",").map(Number), pen = chart.getContext("2d");
  total.textContent = "Sold " + "in all: " + sold.reduce((a, b) => a + b);
  pen.fillStyle = "teal";
  sold.forEach((cups, day) => pen.fillRect(day * 90, 200 - cups * 9, 70, cups * 9));
  missing();
})</script>"""
DRAWING = '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="120"><text x="20" y="60">A teapot</text></svg>'


def _saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def workbook(cups=12):
    book = openpyxl.Workbook()
    book.active.title = "Sales"
    for row in (["Tea", "Cups", "Days", "A day"], ["Oolong", cups, 4, "=B2/C2"], ["Sencha", 5, 0, "=B3/C3"]):
        book.active.append(row)
    book.create_sheet("About").append(["=Sales!B2*100"])
    return _saved(book)


def letter(title="Brewing", pages=1):
    document = docx.Document()
    document.add_heading(title)
    table = document.add_table(2, 2, style="Light Grid Accent 1")
    for cell, text in zip(table._cells, ("Tea", "Water", "Oolong", "90 C"), strict=True):
        cell.text = text
    for page in range(2, pages + 1):
        document.add_page_break()
        document.add_paragraph(f"Leaf {page}")
    return _saved(document)


def slides(title="Tea in spring"):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = title
    return _saved(deck)


def noise(side, form="PNG"):
    Image.effect_noise((side, side), 90).save(file := io.BytesIO(), form)
    return file.getvalue()


def maker(project, with_skill, without=None):
    """An agent that writes these files, by name."""
    for arm, made in (("with", with_skill), ("without", with_skill if without is None else without)):
        for name, content in made.items():
            project.write(project.tools / "made" / arm / name, content)
    agent = project.agent("""
        import shutil
        shutil.copytree(pathlib.Path(sys.argv[1], "with" if skills else "without"), ".", dirs_exist_ok=True)
        print("Made them.")
    """)
    # The sandbox shows an agent the paths on its command line.
    return f"{agent} {shlex.quote(str(project.tools / 'made'))}"
