"""Choosing graded assertions for a person to label, and taking labels from a file."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from skill_evals.checks import Check, JudgedCheck
from skill_evals.errors import InputError
from skill_evals.judging import blinding, documents
from skill_evals.records import StoredRun
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.store.labels import LabelStore, sample_of
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.data import Data, digest
from skill_evals_runner.events import Answer, SkillLoad, ToolCall

ENOUGH = 30
SHOWN_CHARS = 20_000
SHOWN_INPUTS = 10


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

    def row(self, skill: Skill) -> SheetRow:
        folder, case = self.iteration.folder_of(self.run), self.case
        blind = not (isinstance(self.check, JudgedCheck) and blinding.is_about_skill(self.check, skill))
        parts = []
        for event in blinding.blind(folder.events(), skill) if blind else folder.events():
            if isinstance(event, Answer):
                parts.append(f"Answer:\n{event.text}")
            elif isinstance(event, ToolCall):
                parts.append(f"Tool call: {event.name} {json.dumps(event.input, ensure_ascii=False)[:SHOWN_CHARS]}")
            elif isinstance(event, SkillLoad):
                parts.append(f"Loaded the skill {event.skill}")
        for name, path in folder.outputs().items():
            if not (blind and blinding.is_staged(name, skill)):
                parts.append(f"File {name}:\n{_text(name, path) or self._copy(name, path)}")
        if record := folder.folder_record():
            parts += [f"Deleted: {', '.join(record.deleted)}"] * bool(record.deleted)
            parts += [f"Commit:\n{commit.message}" for commit in record.commits]
            for name, path in folder.outside(record).items():
                parts.append(f"File {name}:\n{_text(name, path) or self._copy(path.name, path)}")
        given = [f"Expected output:\n{case.expected_output}"] if case.expected_output else []
        for file in case.fixtures[:SHOWN_INPUTS]:
            text = (_text(file.path, file.source) or f"[open {file.source}]") if file.source else file.content
            given.append(f"Input file {file.path}:\n{text}")
        if more := case.fixtures[SHOWN_INPUTS:]:
            given.append(f"[{len(more):,} more input files]")
        turn = f" (turn {self.check.turn})" if self.check.turn else ""
        terms = self.check.terms() if isinstance(self.check, JudgedCheck) else ()
        return SheetRow(
            id=self.id,
            assertion="\n".join([self.check.text + turn, *terms]),
            prompt="\n\nThen: ".join((case.prompt, *case.follow_ups)),
            given="\n\n".join(given),
            work="\n\n".join(parts),
        )

    def _copy(self, name: str, path: Path) -> str:
        """The stored file's own path would name its arm."""
        copy = SkillFolder(self.iteration.path.parent).cache.path / "shown" / self.sample / name
        if not copy.exists():
            files.write(copy, path.read_bytes())
        return f"[open {copy}]"


def graded_items(folder: SkillFolder, wanted: Callable[[Check], bool]) -> Iterator[GradedAssertion]:
    """Newest iteration first. Identical work comes once."""
    seen = set()
    for iteration in reversed(folder.iterations()):
        manifest = iteration.manifest()
        cases = {case.key: case for case in manifest.cases if any(map(wanted, case.checks))}
        for run in iteration.runs() if cases else ():
            if not (case := cases.get(run.record.case or "")) or not run.grading:
                continue
            sample = sample_of(case, manifest.case_hashes[case.key], iteration.folder_of(run))
            grades = {grade.text: grade.passed for grade in run.grading.expectations}
            for check in filter(wanted, case.checks):
                if check.text in grades and (sample, check.text) not in seen:
                    seen.add((sample, check.text))
                    yield GradedAssertion(iteration, run, case, check, grades[check.text], sample)


def is_judged(check: Check) -> bool:
    return isinstance(check, JudgedCheck)


def spread(items: Sequence[GradedAssertion], count: int) -> list[GradedAssertion]:
    """A seeded sample with passes and fails in equal parts where there are enough, in an order that hides which."""
    generator = random.Random(0)
    sides = defaultdict(list)
    for item in generator.sample(items, len(items)):
        sides[item.passed].append(item)
    chosen = [item for item in chain(*zip_longest(*sides.values())) if item][:count]
    return generator.sample(chosen, len(chosen))


def unlabelled(folder: SkillFolder, store: LabelStore, count: int | None) -> list[GradedAssertion]:
    """Without a count, as many as it takes to have enough."""
    done = store.verdicts()
    count = max(0, ENOUGH - len(done)) if count is None else count
    items = [item for item in graded_items(folder, is_judged) if (item.sample, item.check.text) not in done]
    return spread(items, count)


def label(store: LabelStore, item: GradedAssertion, passed: bool) -> None:
    store.add(item.iteration, item.run, item.case, item.check.text, passed)


def write_sheet(path: Path, items: Sequence[GradedAssertion], skill: Skill) -> int:
    if not items:
        raise InputError("No judged assertion is left to label. Run the suite to make some.")
    if path.exists():
        raise InputError(f"{path}: exists already, and may hold your labels; choose another name")
    files.write(path, TypeAdapter(list[SheetRow]).dump_json([item.row(skill) for item in items], indent=2) + b"\n")
    return len(items)


def take_sheet(path: Path, folder: SkillFolder, store: LabelStore) -> int:
    """Records the rows that are filled in, or none of them if one is wrong. Returns how many."""
    try:
        rows = TypeAdapter(list[SheetRow]).validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from error
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        where = f"row {int(place[0]) + 1}{''.join(f', {key}' for key in place[1:])}: " if place else ""
        raise InputError(f"{path}: {where}{error.errors()[0]['msg']}") from error
    items = {item.id: item for item in graded_items(folder, is_judged)}
    for number, row in enumerate(rows, 1):
        if row.passed is not None and row.id not in items:
            raise InputError(f"{path}: row {number}: no stored run of this skill has the id {row.id!r}")
    if not (filled := [(items[row.id], row.passed) for row in rows if row.passed is not None]):
        raise InputError(f"{path}: no row has `passed` set to true or false")
    for item, passed in filled:
        label(store, item, passed)
    return len(filled)


def _text(name: str, path: Path) -> str | None:
    """None if it is better opened than printed."""
    text = documents.text_if_readable(name, path)
    return None if text is None or len(text) > SHOWN_CHARS else text or "[empty]"
