"""Choosing graded assertions for a person to label, and taking labels from a file."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from skill_evals.checks import Check, JudgedCheck
from skill_evals.checks.base import CannotGrade
from skill_evals.errors import InputError
from skill_evals.judging import blinding, documents
from skill_evals.judging.judge_input import Block, conversation_blocks
from skill_evals.judging.submission import StoredSubmission
from skill_evals.records import StoredRun
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.store.labels import LabelStore, sample_of
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.data import Data, digest
from skill_evals_runner.job import RUN_DIR

ENOUGH = 30
SHOWN_CHARS = 20_000
SHOWN_INPUTS = 10
_HEADINGS = {
    "request": "User",
    "user_reply": "User",
    "message": "Agent",
    "answer": "Answer",
    "skill_loaded": "Loaded the skill",
    "tool_call": "Tool call",
    "tool_result": "Result",
    "tool_error": "Error",
    "tool_denied": "Denied",
    "omitted": "Not recorded",
}


class SheetRow(Data):
    """One thing to label. It says neither which arm did the work nor what the judge made of it."""

    id: str
    passed: bool | None = None
    """Yours to fill in: true or false. Leave null to skip."""
    assertion: str = ""
    prompt: str = ""
    given: str = ""
    """The input files and the expected output, which the judge sees too."""
    work: str = ""


@dataclass(frozen=True)
class GradedAssertion:
    """One assertion on one stored run."""

    iteration: Iteration
    run: StoredRun
    case: Case
    check: Check
    passed: bool
    """Its stored grade."""
    sample: str

    @property
    def id(self) -> str:
        return digest(self.sample, self.check.text)

    def is_blind(self, skill: Skill) -> bool:
        """Whether the judge was kept from seeing which arm did the work."""
        return not (isinstance(self.check, JudgedCheck) and blinding.is_about_skill(self.check, skill))

    def shows_file(self, name: str, skill: Skill) -> bool:
        return not (self.is_blind(skill) and blinding.is_staged(name, skill))

    def conversation(self, skill: Skill) -> list[Block]:
        """All that the judge was shown of the conversation, after the first request."""
        submission = StoredSubmission(self.iteration.folder_of(self.run), self.run.record, skill)
        try:
            _, *blocks = conversation_blocks(self.case, submission, blind=self.is_blind(skill))
        except CannotGrade:  # Its message has the run's path, which names the arm.
            return [Block("omitted", "The stored conversation is damaged.")]
        return blocks

    def row(self, skill: Skill) -> SheetRow:
        """What a person is shown in order to label it. Like the judge, they are not told which arm did the work."""
        folder = self.iteration.folder_of(self.run)
        outputs = {name: path for name, path in folder.outputs().items() if self.shows_file(name, skill)}
        steps = [f"{heading_of(block)}:\n{text_of(block, SHOWN_CHARS)}" for block in self.conversation(skill)]
        return SheetRow(
            id=self.id,
            assertion=_assertion_text(self.check),
            prompt=self.case.prompt.replace(RUN_DIR, "."),
            given="\n\n".join(_given_parts(self.case)),
            work="\n\n".join([*steps, *self._folder_parts(folder, outputs)]),
        )

    def _folder_parts(self, folder: RunFolder, outputs: dict[str, Path]) -> Iterator[str]:
        """The outputs, and then what else the agent did to its folder or saved outside it."""
        for name, path in outputs.items():
            yield f"File {name}:\n{_text(name, path) or self._copy(name, path)}"
        record = folder.folder_record()
        if not record:
            return
        for name, change in record.changes.items():
            if change.diff and name in outputs:
                yield f"Edits to {name}:\n{_cut(change.diff, SHOWN_CHARS)}"
        if record.deleted:
            yield f"Deleted: {', '.join(record.deleted)}"
        for commit in record.commits:
            yield f"Commit:\n{commit.message}"
        for name, path in folder.outside(record).items():
            yield f"File {name}:\n{_text(name, path) or self._copy(path.name, path)}"

    def _copy(self, name: str, path: Path) -> str:
        """Point to a copy of the file, because the stored file's own path would name its arm."""
        copy = SkillFolder(self.iteration.path.parent).cache.path / "shown" / self.sample / name
        if not copy.exists():
            files.write(copy, path.read_bytes())
        return f"[open {copy}]"


def _assertion_text(check: Check) -> str:
    lines = [f"{check.text} (turn {check.turn})" if check.turn else check.text]
    if isinstance(check, JudgedCheck):
        lines += check.terms()
    return "\n".join(lines)


def heading_of(block: Block) -> str:
    """Who or what a step of the conversation comes from. A request and an answer also name their turn."""
    heading = _HEADINGS[block.kind]
    if block.kind in ("request", "answer") and "turn" in block.labels:
        return f"{heading}, turn {block.labels['turn']}"
    return heading


def text_of(block: Block, limit: int) -> str:
    """A step's text. Only a tool's is held to the limit."""
    return _cut(block.text, limit) if block.kind.startswith("tool_") else block.text


def _cut(text: str, limit: int) -> str:
    """The start and the end of a long text, since a command's outcome is often its last line."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} more characters]\n{text[-half:]}"


def _given_parts(case: Case) -> Iterator[str]:
    if case.expected_output:
        yield f"Expected output:\n{case.expected_output}"
    for file in case.fixtures[:SHOWN_INPUTS]:
        text = file.content
        if file.source and file.ignored:
            text = f"[kept out of git; open {file.source}]"
        elif file.source:
            text = _text(file.path, file.source) or f"[open {file.source}]"
        yield f"Input file {file.path}:\n{text}"
    not_shown = len(case.fixtures) - SHOWN_INPUTS
    if not_shown > 0:
        yield f"[{not_shown:,} more input files]"


def graded_items(folder: SkillFolder, wanted: Callable[[Check], bool]) -> Iterator[GradedAssertion]:
    """The wanted assertions on all of a skill's graded runs, newest iteration first. Identical work comes once."""
    seen = set()
    for iteration in reversed(folder.iterations()):
        for item in _graded_in(iteration, wanted):
            if item.id not in seen:
                seen.add(item.id)
                yield item


def _graded_in(iteration: Iteration, wanted: Callable[[Check], bool]) -> Iterator[GradedAssertion]:
    manifest = iteration.manifest()
    cases = {case.key: case for case in manifest.cases if any(map(wanted, case.checks))}
    if not cases:
        return
    for run in iteration.runs():
        case = cases.get(run.record.case or "")
        if not (case and run.grading):
            continue
        sample = sample_of(case, manifest.case_hashes[case.key], iteration.folder_of(run))
        grades = {grade.text: grade.passed for grade in run.grading.expectations}
        for check in case.checks:
            if wanted(check) and check.text in grades:
                yield GradedAssertion(iteration, run, case, check, grades[check.text], sample)


def is_judged(check: Check) -> bool:
    return isinstance(check, JudgedCheck)


def spread(items: Sequence[GradedAssertion], count: int) -> list[GradedAssertion]:
    """A seeded sample with passes and fails in equal parts where there are enough, in an order that hides which."""
    generator = random.Random(0)
    sides = defaultdict(list)
    for item in generator.sample(items, len(items)):
        sides[item.passed].append(item)
    alternating = chain.from_iterable(zip_longest(*sides.values()))
    chosen = [item for item in alternating if item][:count]
    return generator.sample(chosen, len(chosen))


def unlabelled(folder: SkillFolder, store: LabelStore, count: int | None) -> list[GradedAssertion]:
    """A sample of the judged assertions that have no label. Without a count, as many as it takes to have enough."""
    done = store.verdicts()
    if count is None:
        count = max(0, ENOUGH - len(done))
    items = [item for item in graded_items(folder, is_judged) if (item.sample, item.check.text) not in done]
    return spread(items, count)


def label(store: LabelStore, item: GradedAssertion, passed: bool) -> None:
    store.add(item.iteration, item.run, item.case, item.check.text, passed)


def write_sheet(path: Path, items: Sequence[GradedAssertion], skill: Skill) -> int:
    """Write the items to a new file for a person to fill in. Returns how many."""
    if not items:
        raise InputError("No judged assertion is left to label. Run the suite to make some.")
    if path.exists():
        raise InputError(f"{path}: exists already, and may hold your labels; choose another name")
    files.write(path, TypeAdapter(list[SheetRow]).dump_json([item.row(skill) for item in items], indent=2) + b"\n")
    return len(items)


def take_sheet(path: Path, folder: SkillFolder, store: LabelStore) -> int:
    """Record the rows that are filled in, or none of them if one is wrong. Returns how many."""
    rows = _read_sheet(path)
    items = {item.id: item for item in graded_items(folder, is_judged)}
    filled = []
    for number, row in enumerate(rows, 1):
        if row.passed is None:
            continue
        if row.id not in items:
            raise InputError(f"{path}: row {number}: no stored run of this skill has the id {row.id!r}")
        filled.append((items[row.id], row.passed))
    if not filled:
        raise InputError(f"{path}: no row has `passed` set to true or false")
    for item, passed in filled:
        label(store, item, passed)
    return len(filled)


def _read_sheet(path: Path) -> list[SheetRow]:
    try:
        return TypeAdapter(list[SheetRow]).validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from error
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:
            raise InputError(f"{path}: {fault['msg']}") from error
        index, *keys = fault["loc"]
        where = ", ".join([f"row {int(index) + 1}", *map(str, keys)])
        raise InputError(f"{path}: {where}: {fault['msg']}") from error


def _text(name: str, path: Path) -> str | None:
    """The file's text, or None if it is better opened than printed."""
    text = documents.text_if_readable(name, path)
    if text is None or len(text) > SHOWN_CHARS:
        return None
    return text or "[empty]"
