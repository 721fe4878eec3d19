"""How a run's documents and pages look when they are opened, as stored beside its outputs."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import Field

from skill_evals.records import Versioned
from skill_evals.store import files
from skill_evals_runner.data import Data

RENDERED = "rendered"
Kind = Literal["office", "page", "pdf"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((".docx", ".xlsx", ".xlsm", ".pptx"), "office"),
    **dict.fromkeys((".html", ".htm", ".svg"), "page"),
    ".pdf": "pdf",
}


def kind_of(name: str) -> Kind | None:
    return _KINDS.get(PurePosixPath(name).suffix.lower())


class Rendering(Data):
    """One file, opened."""

    pictures: tuple[str, ...] = ()
    """The files of its pages, from the folder of renderings."""
    text: str = ""
    """What a reader sees: a workbook's computed values, or a page's text once its scripts have run."""
    errors: tuple[str, ...] = ()
    """Those of a page's console."""
    blocked: tuple[str, ...] = ()
    """The hosts that a page asked for in vain."""
    cut: str | None = None
    """What the pictures leave out."""
    unsure: str | None = None
    """Why the text may not be all, or not what, a reader sees."""
    problem: str | None = None
    """Why it was not rendered. That is never the agent's failure."""

    @property
    def caveat(self) -> str | None:
        """What a reader must know before trusting it. It follows the file's name."""
        if self.problem:
            return f"was not seen as it looks when opened: {self.problem}"
        hosts = ", ".join(self.blocked[:5])
        blocked = hosts and f"could not load from {hosts}, which the case's network does not list"
        return ", and ".join(filter(None, (blocked, self.unsure, self.cut))) or None


class _Index(Versioned):
    files: dict[str, Rendering] = Field(default_factory=dict)


@dataclass(frozen=True)
class Renderings:
    """The folder `rendered` of one run."""

    run: Path

    @property
    def path(self) -> Path:
        return self.run / RENDERED

    def read(self) -> dict[str, Rendering]:
        """By the file's name. Damage is as good as absence, since they can be made again."""
        with files.noting_damage([]):
            index = files.read_if_present(self.path / "index.json", _Index) or _Index()
            return {name: each for name, each in index.files.items() if all(map(Path.is_file, self.pictures(each)))}
        return {}

    def pictures(self, rendering: Rendering) -> list[Path]:
        return [files.inside(self.path, name) for name in rendering.pictures]

    def save(self, renderings: dict[str, Rendering]) -> None:
        files.write(self.path / "index.json", _Index(files=renderings))
