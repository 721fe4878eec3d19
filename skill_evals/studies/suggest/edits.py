"""An exact edit to a skill: whether it applies, and the skill that results."""

import re
from pathlib import Path
from typing import Literal

from skill_evals.errors import InputError
from skill_evals.store import files
from skill_evals.studies.suggest.records import Edit, Suggestion
from skill_evals.suites import with_text
from skill_evals.suites.bundles import skill_text
from skill_evals.suites.paths import shown
from skill_evals_runner.job import Bundle, File

_NEW_PATH = re.compile(r"(scripts|references|assets)(/\w[\w.-]{0,80}){1,3}")


class Inapplicable(InputError):
    """An edit cannot be made. The message completes "the suggestion …"."""


def edited(skill: Bundle, edit: Edit) -> Bundle:
    """Return the skill with the edit made, or raise `Inapplicable`."""
    held = {file.path: file for file in skill.files}
    if edit.file not in held:
        raise Inapplicable(f"edits {edit.file}, which the skill does not have")
    if held[edit.file].ignored:
        raise Inapplicable(f"edits {edit.file}, which is kept out of git")
    content = held[edit.file].content
    # A model writes \n whatever the file uses.
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    quote = _with_line_ending(edit.quote, ending)
    replacement = _with_line_ending(edit.replacement, ending)
    if not quote.strip() or quote not in content:
        raise Inapplicable(f"quotes text that is not in {edit.file}")
    if content.find(quote) != content.rfind(quote):
        raise Inapplicable(f"quotes text that is in {edit.file} more than once")
    if quote == replacement:
        raise Inapplicable("changes nothing")
    held[edit.file] = held[edit.file].model_copy(update={"content": content.replace(quote, replacement)})
    for new in edit.new_files:
        if not _NEW_PATH.fullmatch(new.path) or any(_overlap(new.path, path) for path in held):
            raise Inapplicable(f"adds {new.path}, which is not a new file in scripts/, references/ or assets/")
        held[new.path] = File(path=new.path, content=files.encode(new.content), executable=new.content.startswith("#!"))
    result = with_text(skill.model_copy(update={"files": tuple(held.values())}), held["SKILL.md"].content)
    if _frontmatter(result) != _frontmatter(skill):
        raise Inapplicable("changes the frontmatter, which `optimize` measures")
    return result


def standing(suggestion: Suggestion, skill: Bundle) -> Literal["open", "applied", "reverted", "no longer applies"]:
    """Say what has become of a suggestion, going by the skill as it is now."""
    texts = (file.content.replace(b"\r\n", b"\n") for file in skill.files if file.path == suggestion.file)
    text = next(texts, b"")
    new = files.encode(suggestion.replacement)
    old = files.encode(suggestion.quote)
    if suggestion.applied and new in text and (old in new or old not in text):
        return "applied"
    try:
        edited(skill, suggestion)
    except Inapplicable:
        return "reverted" if suggestion.applied and old in text else "no longer applies"
    return "reverted" if suggestion.applied else "open"


def write_changes(folder: Path, before: Bundle, after: Bundle) -> list[str]:
    """Write the files that differ, and return a warning for each that a link put outside the folder."""
    unchanged = set(before.files)
    changed = [file for file in after.files if file not in unchanged]
    warnings = []
    # SKILL.md goes last, so that it never mentions a file that is not there yet.
    for file in sorted(changed, key=lambda file: file.path == "SKILL.md"):
        target = (folder / file.path).resolve()
        is_new_script = file.executable and not target.exists()
        files.write(target, file.content, keep_mode=True)
        if is_new_script:
            target.chmod(0o755)
        if not target.is_relative_to(folder.resolve()):
            warnings.append(f"{file.path} is a link, so {shown(target)} changed. Test whatever else uses that file.")
    return warnings


def _with_line_ending(text: str, ending: bytes) -> bytes:
    return files.encode(text).replace(b"\r\n", b"\n").replace(b"\n", ending)


def _frontmatter(skill: Bundle) -> str:
    text = skill_text(skill).replace("\r\n", "\n").rstrip()
    return text.removesuffix(skill.body.replace("\r\n", "\n").strip()).rstrip()


def _overlap(one: str, other: str) -> bool:
    first = f"{one.lower()}/"
    second = f"{other.lower()}/"
    return first.startswith(second) or second.startswith(first)
