"""The README and the pages under docs/, as a list of examples.

A fenced block says on its first line what it is, so that the tests know what to do with it:

| Opening                         | What a test does                                                               |
|---------------------------------|--------------------------------------------------------------------------------|
| sh                              | Runs each command. It must exit 0, or as its `# exits N` says                  |
| console                         | The same for each `$ ` line, whose output must hold the lines shown under it   |
| json file=PATH (any language)   | Saves it there, for the commands that follow                                   |
| json suite, case or assertions  | Makes it the suite of the skill `tea`, which must run with no key ignored      |
| json queries                    | The same with a trigger file                                                   |
| json schema=NAME                | Checks it against that schema                                                  |
| toml settings                   | Makes it the settings of such a run                                            |
| yaml workflow, or workflow=PATH | Checks it against the inputs of the action, and saves it                       |
| python                          | Runs it with pytest                                                            |
| text                            | Nothing. It is a picture, such as a tree of files, and never a command's words |
"""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from tests.support.project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Heading:
    title: str


@dataclass(frozen=True)
class Example:
    place: str
    language: str
    role: str
    """The word after the language, without any `=VALUE`."""
    value: str
    text: str


@dataclass
class Command:
    line: str
    shown: str = ""

    @property
    def exit_code(self):
        promised = re.search(r"#.*\bexits (\d+)", self.line)
        return int(promised[1]) if promised else 0


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def inline(page):
    """The links, pictures, code spans and words of a page."""
    return [child for token in tokens(page) for child in token.children or ()]


def steps(page):
    """The headings and the examples of a page, in order."""
    found = []
    parsed = tokens(page)
    for index, token in enumerate(parsed):
        if token.type == "heading_open":
            found.append(Heading(parsed[index + 1].content))
        elif token.type == "fence":
            language, _, rest = token.info.partition(" ")
            role, _, value = rest.partition("=")
            found.append(Example(f"{page.name}:{token.map[0] + 1}", language, role, value, token.content))
    return found


def examples(page):
    return [step for step in steps(page) if isinstance(step, Example)]


def section(path, title):
    """The text of a page from a heading to the next one. A relative `path` is from the top of the project."""
    text = (ROOT / path).read_text(encoding="utf-8")
    return re.search(rf"^#+ {re.escape(title)}\n(.*?)(?=^#|\Z)", text, re.MULTILINE | re.DOTALL)[1]


def commands(example):
    """The commands of an `sh` or a `console` block, each with the output that is shown for it."""
    found = []
    for line in example.text.replace("\\\n", " ").splitlines():
        if example.language == "sh":
            if line.strip() and not line.startswith("#"):
                found.append(Command(line))
        elif line.startswith("$ "):
            found.append(Command(line.removeprefix("$ ")))
        else:
            assert found, f"{example.place}: output needs the command that prints it"
            found[-1].shown += line + "\n"
    return found
