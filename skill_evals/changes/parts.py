"""The parts of a fingerprint: the keys under which they are stored, and the words that messages use for them."""

from collections.abc import Iterable
from enum import StrEnum

from skill_evals.records import Dependencies, Fingerprint, Manifest, RunRecord, StoredRun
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
    """The skill with every file that is staged around it."""
    OWN = "own"
    """The own files of a skill in a plugin. With the next two, it says which edits of that plugin can reach a run."""
    REACHED = "reached"
    DESCRIPTIONS = "descriptions"
    """Of the plugin's other parts. It is recorded only if the agent had to choose among them."""
    NEIGHBOUR = "neighbour"
    MODES = "modes"
    """Which files are executable. It is the one part that differs between systems, since Windows has no such mode."""
    INPUTS = "inputs"
    """The prompt, the fixtures and `setup` together, where a result records nothing finer."""

    def named(self, subject: str) -> str:
        """The key of one field, file, folder or neighbour."""
        return f"{self}:{subject}"


_MOST_NAMED = 4
_OF_THE_REACH = (Part.OWN, Part.REACHED, Part.DESCRIPTIONS)
_WORDS = {
    Part.PROMPT: "the prompt",
    Part.FIXTURES: "the fixtures",
    Part.FIELD: "`{}`",
    Part.FILE: "the file {}",
    Part.FOLDER: "the folder {}",
    Part.ASSERTION: "the assertion",
    Part.REFERENCE: "the reference file",
    Part.SKILL: "the skill",
    Part.OWN: "the skill",
    Part.REACHED: "the plugin's {}",
    Part.DESCRIPTIONS: "the description of another part of the plugin",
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
    words = list(map(describe, keys))
    if len(words) > _MOST_NAMED + 1:
        words[_MOST_NAMED:] = [f"{len(words) - _MOST_NAMED} more"]
    return f"{' and '.join(words)} changed"


def changed_parts(before: Fingerprint, after: Fingerprint) -> list[str]:
    """The keys of the parts that differ, or that only one side has."""
    return [key for key in before | after if not is_same_hash(before.get(key), after.get(key))]


def portable(fingerprint: Fingerprint) -> Fingerprint:
    """The fingerprint without file modes, as it would be on any system."""
    return {key: value for key, value in fingerprint.items() if key != Part.MODES}


def is_of_the_version(key: str) -> bool:
    """Whether a part belongs to the version of the skill, and not to what that was run beside."""
    return kind_of(key) in (Part.SKILL, *_OF_THE_REACH)


def is_of_the_plugin(key: str) -> bool:
    return kind_of(key) in (Part.REACHED, Part.DESCRIPTIONS)


def changed_staged(before: Fingerprint, after: Fingerprint) -> list[str]:
    """The parts of the staged skills that differ, and that can reach a run.

    A side that does not say what reaches its runs is compared by all that was staged.
    """
    ignored: tuple[str, ...] = (Part.SKILL,)
    if is_same_hash(before.get(Part.SKILL), after.get(Part.SKILL)) or Part.OWN not in before.keys() & after:
        ignored = _OF_THE_REACH
    elif Part.DESCRIPTIONS not in before.keys() & after:
        ignored += (Part.DESCRIPTIONS,)
    return [key for key in changed_parts(before, after) if kind_of(key) not in ignored]


def changed_version(before: Fingerprint, after: Fingerprint) -> list[str]:
    """Those of the changed parts that make it another version of the skill."""
    return list(filter(is_of_the_version, changed_staged(before, after)))


def as_used_by(runs: Iterable[StoredRun], fingerprint: Fingerprint) -> Fingerprint:
    """The fingerprint to hold these runs to. If a case used a part that nothing names, the whole plugin counts."""
    if not any(_may_have_strayed(run.record) for run in runs):
        return fingerprint
    return {key: value for key, value in fingerprint.items() if kind_of(key) not in _OF_THE_REACH}


def _may_have_strayed(record: RunRecord) -> bool:
    """A run that was taken over from an earlier release does not say what it used."""
    is_unknown = record.skill_hash is not None and record.reach_hash is None
    return record.case is not None and (is_unknown or bool(record.unnamed))


def changed_staging(recorded: Dependencies, today: Fingerprint) -> list[str]:
    """The parts of the staged skills that differ from those that an iteration ran."""
    if recorded.has_modes:
        return changed_staged(recorded.staged, today)
    return changed_staged(recorded.staged, portable(today))


def skill_edits(manifest: Manifest, today: Fingerprint) -> list[str]:
    """The parts of the skill that differ from what an iteration ran. `today` is of the skill without neighbours."""
    if manifest.version is None:  # Another tool made it, so no edit can be shown.
        return []
    if manifest.neighbours:  # The file modes that it recorded are theirs too.
        return changed_version(manifest.dependencies.staged, today)
    return changed_staging(manifest.dependencies, today)


def is_same_skill(manifest: Manifest, today: Fingerprint) -> bool:
    """Whether an iteration ran the skill as it is today."""
    return not skill_edits(manifest, today)
