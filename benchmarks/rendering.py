"""Rendering 48 mixed documents with one LibreOffice, against a start for each.

python benchmarks/rendering.py
"""

import subprocess
import time

import anyio
from harness import held, main

from skill_evals.rendering.renderer import Renderer
from skill_evals.store.renderings import Renderings
from skill_evals.store.runs import RunFolder
from tests.support import documents


def mixed(project) -> bool:
    paths = []
    for n in range(16):
        made = {"docx": documents.letter(f"{n}", 2), "xlsx": documents.workbook(n), "pptx": documents.slides(f"{n}")}
        paths += [project.write(f"{kind}-{n}/outputs/a.{kind}", content) for kind, content in made.items()]

    async def render() -> None:
        renderer = Renderer()
        for path in paths:
            await renderer.render_run(RunFolder(path.parents[1]), project.tmp / "cache")
        await renderer.aclose()

    def convert(path) -> None:
        profile = f"-env:UserInstallation={(project.tmp / 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", project.tmp, path]
        subprocess.run(command, check=True, capture_output=True)

    convert(paths[0])  # Making its profile is not counted against the starts.
    started = time.monotonic()
    anyio.run(render)
    between = time.monotonic()
    for path in paths:
        convert(path)
    once, each = between - started, time.monotonic() - between
    pictured = sum(bool(r.pictures) for path in paths for r in Renderings(path.parents[1]).read().values())
    print(f"  {pictured} rendered in {once:.1f} s; as bare PDFs, with a start for each, in {each:.1f} s")
    return held("wall time", once / each, 1 / 3) and pictured == 48


if __name__ == "__main__":
    main(mixed)
