"""The key `draft`, which an entry has itself or takes from the top of its file."""

from skill_evals.suites.editing.document import Document, KeyPath
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.written.suite import WithDefaults, WrittenTop


def top_of(document: Document) -> WrittenTop:
    return WrittenTop(document.value if isinstance(document.value, dict) else {}, ProblemLog(document.path))


def unmark_file(document: Document) -> None:
    """Has the file's entries be drafts only if they say so themselves."""
    for key in top_of(document).keys("draft"):
        document.switch_off((), key)


def unmark(document: Document, where: KeyPath, text_key: str) -> None:
    """Makes the entry at `where` no draft. One that is bare text becomes an object, with that under `text_key`."""
    row = document.at(where)
    must_say_so = bool(where) and bool(top_of(document).draft)
    if isinstance(row, str):
        if must_say_so:
            document.replace(where, {text_key: row, "draft": False})
        return
    keys = WithDefaults(row, ProblemLog(document.path)).keys("draft")
    if must_say_so and not keys:
        document.extend(where, {"draft": False})
    for key in keys:
        if must_say_so:
            document.replace((*where, key), False)
        else:
            document.switch_off(where, key)
