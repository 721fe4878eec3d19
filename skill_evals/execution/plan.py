"""What `run` or `triggers` will do for one skill on one agent. Planning spends nothing and writes nothing."""

from dataclasses import dataclass
from typing import Literal

from skill_evals.analysis import failed_cases
from skill_evals.analysis.diff import diff
from skill_evals.errors import InputError
from skill_evals.execution.past import made_by
from skill_evals.execution.resume import resumable
from skill_evals.execution.run_spec import Arm
from skill_evals.execution.subject import Subject, require_sound, thresholds_of
from skill_evals.execution.versions import NoOlderVersion, Older, find_baseline, find_pinned
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Manifest, Pin
from skill_evals.store.committed import read_pin
from skill_evals.store.workspace import ITERATION
from skill_evals.suites.bundles import fields_of
from skill_evals.suites.model import Case, Query, Suite

Kind = Literal["run", "triggers"]


@dataclass(frozen=True)
class Plan:
    subject: Subject
    manifest: Manifest
    cases: list[Case]
    queries: list[Query]
    arms: list[Arm]
    """The with-skill arm, then the baseline if there is one."""
    old: Arm | None
    """The version that confirmation runs compare with."""
    prefix: str = ITERATION
    """Names its folder. Only iterations are history."""

    @property
    def confirms(self) -> bool:
        """A pin is compared with for free, and buys fresh runs only for --strict."""
        wanted = self.manifest.strict if self.manifest.pin else self.old is not None
        return wanted and bool(self.cases) and not self.manifest.no_confirm


def make_plan(subject: Subject, kind: Kind, alone: bool) -> Plan | None:
    """None if nothing is selected. A new skill has no older version, which is an error only if it is `alone`."""
    suite, settings = subject.suite, subject.settings
    cases = selected_cases(subject) if kind == "run" else []
    triggers = kind == "triggers" or not (settings.no_triggers or settings.case or settings.failed)
    queries = (list(suite.queries) if kind == "run" else all_queries(suite)) if triggers else []
    require_sound(suite, cases if kind == "run" else [c for c in suite.cases if c.should_trigger is not None])
    if not cases and not queries:
        return None

    # A pin's trigger accuracy was measured without the competition of --together.
    older, pin, notes = (
        _comparison(subject, alone) if cases else (None, None if subject.beside else read_pin(suite), [])
    )
    old = Arm(OLD_SKILL, older.skill) if older else None
    if older and older.path:
        subject.also_hidden.append(older.path)
    arms = [Arm(WITH_SKILL, subject.skill)]
    if cases and not settings.no_baseline:
        arms.append(old if old and not pin else Arm(WITHOUT_SKILL, None))
    manifest = subject.manifest(
        kind,
        cases,
        queries,
        triggers=triggers,
        baseline_arm=arms[1].name if arms[1:] else None,
        old_version=older.version if older else None,
        diff=diff(older.skill, subject.skill) if older else None,
        frontmatter_changed=older is not None and fields_of(older.skill) != fields_of(subject.skill),
        strict=settings.strict,
        no_confirm=settings.no_confirm,
        thresholds=thresholds_of(suite, settings),
        pin=pin,
        notes=tuple(notes),
    )
    resumable(subject, manifest)  # Refuse now, before another skill's runs are paid for.
    return Plan(subject, manifest, cases, queries, arms, old)


def all_queries(suite: Suite) -> list[Query]:
    """The trigger queries, then the cases that say whether they should trigger."""
    queries = list(suite.queries)
    for case in suite.cases:
        if case.should_trigger is not None and not case.explicit:
            shared = {name: getattr(case, name) for name in ("should_trigger", "split", "fixtures", "inputs", "draft")}
            queries.append(Query(number=len(queries) + 1, text=case.prompt, **shared))
    return queries


def is_named(case: Case, name: str) -> bool:
    return name in (str(case.id), case.key, case.name)


def selected_cases(subject: Subject) -> list[Case]:
    """By `--case` and `--failed`."""
    settings = subject.settings
    cases = [c for c in subject.suite.cases if not settings.case or any(is_named(c, name) for name in settings.case)]
    if not settings.failed or not cases:
        return cases
    found = [(it, was) for it in subject.folder.iterations()[::-1] if (was := it.manifest()).cases]
    if not (found := [pair for pair in found if made_by(pair[1], subject.choice)] or found):
        raise InputError(f"--failed: {subject.suite.skill.name} has no earlier iteration in {subject.workspace.path}")
    if settings.resume:
        return [case for case in cases if case.key in found[0][1].case_hashes]
    # A case's last time is when it last ran, as an iteration may cover only some cases, or have been cut short.
    undecided, failed = {case.key for case in cases}, set[str]()
    hashes = {case.key: subject.case_hash(case) for case in subject.suite.cases}
    for iteration, manifest in found:
        today = _keys_today(manifest.case_hashes, hashes)
        if not undecided.isdisjoint(today.values()):
            results = iteration.results()
            failed |= undecided.intersection(map(today.get, failed_cases(results)))
            undecided -= {today.get(run.record.case or "") for run in results.runs if run.record.arm == WITH_SKILL}
    return [case for case in cases if case.key in failed]


def _keys_today(then: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """Both give hashes by key. A case with no id changes its key when it moves, and its hash when it is edited."""
    found = {key: key for key, hash in then.items() if now.get(key) == hash}
    moved = {hash: key for key, hash in now.items() if key not in found}
    found |= {key: moved.pop(hash) for key, hash in then.items() if key not in found and hash in moved}
    unclaimed = now.keys() - found.values()
    return found | {key: key for key in then if key not in found and key in unclaimed}


def _comparison(subject: Subject, alone: bool) -> tuple[Older | None, Pin | None, list[str]]:
    """The older version or the pin that this iteration is held to, and what the user should know of it."""
    suite, settings = subject.suite, subject.settings
    notes = []
    if settings.baseline != "none" and not settings.no_baseline:
        try:
            return find_baseline(settings.baseline, suite, subject.skill, subject.folder), None, []
        except NoOlderVersion as error:
            if alone:
                raise
            notes.append(f"{error}, so it is compared with no skill.")
    elif settings.baseline != "none":
        notes.append(f"--no-baseline is set, so this is not compared with --baseline {settings.baseline}.")
    if not (pin := read_pin(suite)):
        return None, None, notes
    if not (older := find_pinned(pin, suite, subject.folder)) and settings.strict:
        notes.append("The pinned version is in neither git nor the workspace, so only its stored scores are used.")
    return older, pin, notes
