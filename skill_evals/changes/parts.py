"""The parts of a fingerprint: the keys under which they are stored, and the words that messages use for them."""

from collections.abc import Iterable
from enum import StrEnum

from skill_evals.records import Dependencies, Fingerprint, Manifest
from skill_evals_runner.data import is_same_hash


class Part(StrEnum):
    """One kind of thing that a run or a grade depends on. The values are stored, so they never change."""

    PROMPT = "prompt"
    FIXTURES = "fixtures"
    FIELD = "field"
    FILE = "file"
    FOLDER = "folder"
    ASSERTION = "assertion"
    REFERENCE = "reference"
    SKILL = "skill"
    NEIGHBOUR = "neighbour"
    MODES = "modes"
    """Which files are executable. It is the one part that differs between systems, since Windows has no such mode."""
    INPUTS = "inputs"
    """The prompt, the fixtures and `setup` together, where a result records nothing finer."""

    def named(self, subject: str) -> str:
        """The key of one field, file, folder or neighbour."""
        return f"{self}:{subject}"


_WORDS = {
    Part.PROMPT: "the prompt",
    Part.FIXTURES: "the fixtures",
    Part.FIELD: "`{}`",
    Part.FILE: "the file {}",
    Part.FOLDER: "the folder {}",
    Part.ASSERTION: "the assertion",
    Part.REFERENCE: "the reference file",
    Part.SKILL: "the skill",
    Part.NEIGHBOUR: "the skill {}",
    Part.MODES: "which files are executable",
    Part.INPUTS: "the prompt, the fixtures or `setup`",
}


def kind_of(key: str) -> str:
    return key.partition(":")[0]


def describe(key: str) -> str:
    """A part as a sentence names it, such as "the file evals/check.sh"."""
    kind, _, subject = key.partition(":")
    if kind not in _WORDS:
        return key
    return _WORDS[Part(kind)].format(subject)


def describe_change(keys: Iterable[str]) -> str:
    return f"{' and '.join(map(describe, keys))} changed"


def changed_parts(before: Fingerprint, after: Fingerprint) -> list[str]:
    """The keys of the parts that differ, or that only one side has."""
    return [key for key in before | after if not is_same_hash(before.get(key), after.get(key))]


def portable(fingerprint: Fingerprint) -> Fingerprint:
    """The fingerprint without file modes, as it would be on any system."""
    return {key: value for key, value in fingerprint.items() if key != Part.MODES}


def changed_staging(recorded: Dependencies, today: Fingerprint) -> list[str]:
    """The parts of the staged skills that differ from those that an iteration ran."""
    if recorded.has_modes:
        return changed_parts(recorded.staged, today)
    return changed_parts(recorded.staged, portable(today))


def is_same_skill(manifest: Manifest, today: Fingerprint) -> bool:
    """Whether an iteration ran the skill as it is today. `today` is of the skill alone, without neighbours."""
    if manifest.version is None:  # Another tool made it, so no edit can be shown.
        return True
    if manifest.neighbours:  # The file modes that it recorded are theirs too.
        return is_same_hash(manifest.version.hash, today[Part.SKILL])
    return not changed_staging(manifest.dependencies, today)
