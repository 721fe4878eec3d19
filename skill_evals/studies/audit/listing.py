"""The skill's own text, with each rule marked and tied to its cases."""

from dataclasses import dataclass, field
from typing import NamedTuple

from skill_evals import wording
from skill_evals.studies.audit.analysis import Audit, AuditedCase, AuditedRule, RuleState
from skill_evals.suites.instructions import instruction_files
from skill_evals.suites.rules import rules_of
from skill_evals_runner.job import Bundle


class RuleMark(NamedTuple):
    """How a rule in one state is shown."""

    label: str
    tone: str
    meaning: str


MARKS: dict[RuleState, RuleMark] = {
    "guarded": RuleMark("guarded", "good", "Removing it made a case fail."),
    "tested": RuleMark("tested", "good", "A model thinks that a case would fail without it."),
    "unprompted": RuleMark("unprompted", "warn", "A case tests it, and passes without it. It may be dead weight."),
    "backed_up": RuleMark("backed up", "warn", "A case broke only when other rules were removed too."),
    "failing": RuleMark("failing", "warn", "The assertion that tests it fails even with the rule in place."),
    "untested": RuleMark("untested", "bad", "A model thinks that no case tests it."),
    "unguarded": RuleMark("unguarded", "bad", "No case broke without it."),
    "unsettled": RuleMark("not settled", "", "The runs do not show whether a case needs it."),
    "unknown": RuleMark("not known", "", "Nothing in this audit says whether a case tests it."),
}


@dataclass
class Passage:
    """Lines that follow each other, and belong to one rule or to none."""

    line: int
    rule: AuditedRule | None
    cases: list[AuditedCase]
    """The one that guards the rule, and those that test it."""
    lines: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


@dataclass(frozen=True)
class ListedFile:
    """One file of the skill, below its frontmatter."""

    path: str
    passages: list[Passage]


def listing(audit: Audit, skill: Bundle) -> list[ListedFile]:
    """The files of the skill that was audited, in passages."""
    audited = {(rule.file, rule.line): rule for rule in audit.rules}
    owners: dict[tuple[str, int], AuditedRule | None] = {}
    for rule in rules_of(skill):
        owners |= {(rule.file, number): audited.get((rule.file, rule.line)) for number in rule.lines}
    listed = []
    for file in instruction_files(skill):
        passages: list[Passage] = []
        for number in range(file.body_start, len(file.lines)):
            owner = owners.get((file.file.path, number))
            if not passages or passages[-1].rule is not owner:
                passages.append(Passage(number + 1, owner, _cases_of(owner, audit) if owner else []))
            passages[-1].lines.append(wording.printable(file.lines[number].rstrip("\r\n")))
        listed.append(ListedFile(file.file.path, passages))
    return listed


def _cases_of(rule: AuditedRule, audit: Audit) -> list[AuditedCase]:
    ids = [rule.guard.case] if rule.guard else []
    ids += rule.tested_by or ()
    return sorted((case for case in audit.cases if case.id in ids), key=lambda case: ids.index(case.id))


def as_text(file: ListedFile) -> str:
    """The file with each rule's mark in the margin, and its cases after it."""
    width = max(len(mark.label) for mark in MARKS.values())
    lines = []
    for passage in file.passages:
        label = MARKS[passage.rule.state].label if passage.rule else ""
        for offset, text in enumerate(passage.lines):
            lines.append(f"{'' if offset else label:<{width}} {passage.line + offset:>4} | {text}".rstrip())
        if passage.cases:
            lines.append(f"{'':<{width}} {'':>4} ^ {', '.join(wording.clip(case.name, 60) for case in passage.cases)}")
    return "\n".join(lines)
