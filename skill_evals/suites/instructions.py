"""The Markdown that a skill leads an agent to read: SKILL.md, its references, and the files that those name."""

import posixpath
import re

from skill_evals.suites.cutting import MarkdownFile, is_licence, path_between, staged_files
from skill_evals.suites.paths import SKILL_FILE
from skill_evals_runner.job import Bundle

_MARKDOWN = (".md", ".mdx", ".markdown")
_REFERENCES = ("references/", "reference/")


def instruction_files(skill: Bundle) -> list[MarkdownFile]:
    """SKILL.md first. A bundle that stands for a whole plugin has none.

    A file that git ignores is left out, since a report is made from the snapshot, which lacks it.
    """
    if not skill.files:
        return []
    waiting = {}
    for path, file in staged_files(skill).items():
        is_other_skill = posixpath.basename(path) == SKILL_FILE
        if path.lower().endswith(_MARKDOWN) and not (file.ignored or is_other_skill or is_licence(path)):
            waiting[path] = MarkdownFile(file.model_copy(update={"path": path}))
    main = MarkdownFile.main_of(skill)
    found = [main, *(waiting.pop(path) for path in list(waiting) if path.startswith(_REFERENCES))]
    for reader in found:
        text = "".join(reader.lines)
        found += [waiting.pop(path) for path in list(waiting) if _names(text, reader.file.path, path, skill)]
    return [main, *sorted(found[1:], key=lambda each: (each.file.path.startswith("../"), each.file.path))]


def _names(text: str, reader: str, path: str, skill: Bundle) -> bool:
    """Whether a file's text names another: from the skill, from its own folder or the plugin's, or by its folder."""
    ways = {path, path_between(posixpath.dirname(reader), path)}
    if skill.surroundings and skill.surroundings.plugins and path.startswith("../"):
        ways.add(f"PLUGIN_ROOT}}/{posixpath.normpath(f'{skill.surroundings.place}/{path}')}")
    if any(way in text for way in ways):
        return True
    folder = posixpath.dirname(path)
    return bool(folder and f"{folder}/" in text and re.search(rf"(?<![\w-]){re.escape(folder)}/(?![\w.-]*\w)", text))
