"""A skill's rules: each paragraph, list item and table row, with the code block that belongs to it."""

import difflib
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from markdown_it.tree import SyntaxTreeNode

from skill_evals.suites.cutting import MarkdownFile, without_lines
from skill_evals.suites.instructions import instruction_files
from skill_evals_runner.job import Bundle

_CODE = ("fence", "code_block")
_LISTS = ("bullet_list", "ordered_list")
_MARKUP = re.compile(r"<!--.*?-->|</?[A-Za-z][^<>]*>", re.DOTALL)
_LIST_MARKER = re.compile(r"\A[\s>]*(?:[-+*]|\d+[.)])\s+")
_LABEL = re.compile(r"\*\*[^*\n]{1,60}(?:[:：]\*\*|\*\*[:：])|\w+(?: \w+)?:")


@dataclass(frozen=True)
class SkillRule:
    """One instruction, which can be taken out by itself."""

    file: str
    lines: tuple[int, ...]
    """Counted from 0. A list item's are without those of the items inside it."""
    text: str
    heading: str
    """The nearest one above it, and the label of its list or table."""

    @property
    def line(self) -> int:
        """Where an editor shows its start."""
        return self.lines[0] + 1

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def rules_of(skill: Bundle) -> list[SkillRule]:
    """The rules of the skill and of its references, in the order in which they are written."""
    return [rule for file in instruction_files(skill) for rule in _rules_in(file)]


def without_rules(skill: Bundle, rules: Iterable[SkillRule]) -> Bundle:
    """A copy of the skill without these rules. Its frontmatter, headings and table headers stay."""
    removed = defaultdict[str, set[int]](set)
    for rule in rules:
        removed[rule.file].update(rule.lines)
    return without_lines(skill, removed)


def edited_rules(old: Bundle, new: Bundle) -> tuple[list[SkillRule], list[SkillRule]]:
    """The rules that an edit wrote or reworded, and those that it removed with nothing in their place.

    A rule that was only moved, renumbered or wrapped anew is neither. A heading can give an order too, so it counts
    as a rule here.
    """
    before = _rules_and_headings(old)
    after = _rules_and_headings(new)
    old_texts = list(map(_plain, before))
    new_texts = list(map(_plain, after))
    known = set(old_texts)
    kept = set(new_texts)
    written = [rule for rule in after if _plain(rule) not in known]
    removed: list[SkillRule] = []
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, old_texts, new_texts, False).get_opcodes():
        gone = [rule for rule in before[start:end] if _plain(rule) not in kept]
        in_their_place = [text for text in new_texts[new_start:new_end] if text not in known]
        if len(gone) > len(in_their_place):
            removed += [rule for rule in gone if not difflib.get_close_matches(_plain(rule), in_their_place)]
    return written, removed


def _rules_and_headings(skill: Bundle) -> list[SkillRule]:
    found = []
    for file in instruction_files(skill):
        labels = [label for label, _ in _labelled(SyntaxTreeNode(file.tokens).children)]
        titles = {_lines(label).start: label.children[0].content for label in labels}
        titles |= {heading.start: heading.title for heading in file.headings}
        headings = [SkillRule(file.file.path, (line,), title, "") for line, title in titles.items() if title]
        found += sorted([*_rules_in(file), *headings], key=lambda rule: rule.line)
    return found


def _plain(rule: SkillRule) -> str:
    return " ".join(rule.text.split())


def _rules_in(file: MarkdownFile) -> Iterator[SkillRule]:
    blocks = SyntaxTreeNode(file.tokens).children
    labels: dict[int, str] = {}
    taken: set[int] = set()
    for label, labelled in _labelled(blocks):
        taken.update(_lines(label))
        labels |= dict.fromkeys(_lines(labelled), label.children[0].content)
    for span in sorted(_spans(blocks), key=lambda span: span[:1]):
        lines = [number for number in span if number < len(file.lines) and number not in taken]
        while lines and not file.lines[lines[-1]].strip(" \t\r\n>"):
            lines.pop()
        written = "".join(file.lines[number] for number in lines).lstrip("\ufeff")
        text = _LIST_MARKER.sub("", textwrap.dedent(re.sub(r"\r\n?", "\n", written))).strip()
        if any(map(str.isalnum, _MARKUP.sub("", text))):
            taken.update(lines)
            above = [heading.title for heading in file.headings if heading.start < lines[0]]
            heading = " > ".join(filter(None, [*above[-1:], labels.get(lines[0])]))
            yield SkillRule(file.file.path, tuple(lines), text, heading)


def _labelled(blocks: Sequence[SyntaxTreeNode]) -> Iterator[tuple[SyntaxTreeNode, SyntaxTreeNode]]:
    """Each label such as `**Steps:**`, with its list or table. It serves as a heading, and is no rule."""
    for block, following in pairwise(blocks):
        leads_up = block.type == "paragraph" and following.type in (*_LISTS, "table")
        if leads_up and _LABEL.fullmatch(block.children[0].content):
            yield block, following


def _spans(blocks: Sequence[SyntaxTreeNode]) -> list[list[int]]:
    """The lines of each rule in these blocks. A code block belongs to the paragraph that leads up to it."""
    spans: list[list[int]] = []
    takes_code = False
    for block in blocks:
        if block.type in _CODE and takes_code:
            spans[-1] = list(range(spans[-1][0], _lines(block).stop))
            continue
        takes_code = block.type in ("paragraph", *_CODE)
        if takes_code or block.type == "html_block":
            spans.append(list(_lines(block)))
        elif block.type in _LISTS:
            spans += [span for item in block.children for span in _spans_of_item(item)]
        elif block.type == "table":
            spans += [list(_lines(row)) for part in block.children if part.type == "tbody" for row in part.children]
        elif block.type == "blockquote":
            spans += _spans(block.children)
    return spans


def _spans_of_item(item: SyntaxTreeNode) -> list[list[int]]:
    """The item's own lines, and then those of each rule in the lists and tables inside it."""
    inner = [child for child in item.children if child.type in (*_LISTS, "table")]
    of_others = {number for child in inner for number in _lines(child)}
    return [[number for number in _lines(item) if number not in of_others], *_spans(inner)]


def _lines(block: SyntaxTreeNode) -> range:
    return range(*block.map or (0, 0))
