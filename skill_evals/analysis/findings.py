"""What an author should look at, most pressing first. Messages are plain text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pydantic import Field

from skill_evals import wording
from skill_evals.analysis.arms import in_arm
from skill_evals.analysis.cases import AssertionRow, CaseRow, Count, RunSummary
from skill_evals.analysis.conditions import differing_from_pin
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.trigger_change import TriggerChange
from skill_evals.analysis.judging import Pairwise
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.titles import quoted_title
from skill_evals.analysis.verdict import Verdict, verdict
from skill_evals.records import Design, Grading, Manifest, Results, RunRecord, StoredRun
from skill_evals.wording import percent, quote
from skill_evals_runner.data import Data

IMPORTED = "imported"
UNTESTED_EDIT = "untested_edit"
_FAULTS = {
    "not_loaded": "the skill did not load",
    "tool_failed": "a tool failed",
    "wrong_output": "the output was wrong",
}
_OBSTACLES = {
    "edit": (
        "skill_edited",
        "A run changed its copy of the skill, so its grades may not be those of the skill as you ship it:",
    ),
    "load": ("load_failed", "The agent asked for the skill, and got an error instead of its instructions:"),
    "file": ("missing_files", "You have these files and the runs did not; move them into the skill or a case's files:"),
    "program": ("missing_programs", "You have these programs and the runs did not; `skill-lift doctor` shows why:"),
    "module": ("missing_modules", "Your Python has these modules and the runs' did not; install them in `setup`:"),
    "variable": ("missing_variables", "Your shell has these variables and the runs did not; pass each with --env:"),
    "part": (
        "missing_parts",
        "The skill calls on these and the runs lacked them; use --context plugin, --with or mcp_config:",
    ),
    "protected": (
        "protected_paths",
        "These need a user's approval, whatever allowed_tools says. With Claude Code, skill-lift approves them only "
        "in a sandbox, and .claude/ and .git/ only under bubblewrap:",
    ),
    "hook": (
        "failed_hooks",
        "These hooks failed, perhaps because the run or its baseline lacks a file that they need:",
    ),
    "mock": ("unmatched_mocks", "No rule of `mocks` matched some calls, so they failed. Add a rule such as:"),
    "sandbox": ("sandbox_refusals", "The sandbox refused these; write in the run folder, or use --sandbox off:"),
}
"""For each kind of obstacle, the kind and the message of its finding."""


class CaseRemark(Data):
    """What a finding says of one case."""

    key: str
    label: str
    text: str = ""

    @property
    def line(self) -> str:
        return f"{self.label}: {self.text}" if self.text else self.label


class Finding(Data):
    """Something that an author should look at, and the items that it concerns."""

    kind: str
    message: str
    items: tuple[str, ...] = ()
    before_verdict: bool = False
    """The set-up of the runs got in the way, so reports say this first."""
    remarks: tuple[CaseRemark, ...] = Field(default=(), exclude_if=lambda remarks: not remarks)
    """The items again, if each is about one case."""

    @property
    def line(self) -> str:
        return f"{self.message} {wording.some(self.items)}".rstrip()


def _listed(kind: str, message: str, items: Iterable[str]) -> Iterator[Finding]:
    if found := tuple(dict.fromkeys(items)):
        yield Finding(kind=kind, message=message, items=found)


def _by_case(kind: str, message: str, remarks: Iterable[CaseRemark]) -> Iterator[Finding]:
    if found := tuple(dict.fromkeys(remarks)):
        items = tuple(dict.fromkeys(remark.line for remark in found))
        yield Finding(kind=kind, message=message, items=items, remarks=found)


def _on_row(row: CaseRow, text: str = "") -> CaseRemark:
    return CaseRemark(key=row.key, label=row.name, text=text)


def _on_case(case: CaseRuns, text: str) -> CaseRemark:
    return CaseRemark(key=case.case.key, label=case.label, text=text)


def _counted(remarks: Iterable[CaseRemark]) -> Iterator[CaseRemark]:
    """Each different remark once, with the number of runs that it was made of."""
    for remark, runs in Counter(remarks).most_common():
        yield remark.model_copy(update={"text": f"{remark.text} ({wording.count(runs, 'run')})"})


def _tallied_by_arm(items: Iterable[tuple[str, str]]) -> list[str]:
    """Each subject with the number of runs that met it, in each arm."""
    counts = Counter(items).most_common()
    return [f"{subject} ({wording.count(runs, 'run')} {in_arm(arm)})" for (subject, arm), runs in counts]


def _tallied(items: Iterable[str]) -> list[str]:
    return [f"{item} ({wording.count(runs, 'run')})" for item, runs in Counter(items).most_common()]


def about_set_up(results: Results) -> list[Finding]:
    """The steps that failed through our staging, sandbox or permissions. Queries are denied tools on purpose."""
    records = [run.record for run in results.runs if run.record.case is not None and not run.record.failure]
    found = list(
        _listed(
            "denied_tools",
            "Tool calls were denied; if the skill needs them, add them to allowed_tools "
            '(["default", "WebFetch"] adds one tool to files and shell):',
            _tallied_by_arm((tool, record.arm) for record in records for tool in dict.fromkeys(record.denied_tools)),
        )
    )
    met = [(obstacle, run.record.arm) for run in results.runs for obstacle in run.record.obstacles]
    for kind, (name, message) in _OBSTACLES.items():
        found += _listed(name, message, _tallied_by_arm((item.subject, arm) for item, arm in met if item.kind == kind))
    message = (
        "The agent reported different models or efforts in the arms, so the skill is not the only cause of the lift:"
    )
    unequal = list(_listed("unequal_arms", message, _unequal_arms(records)))
    found += unequal or _mixed_models(results)
    return [finding.model_copy(update={"before_verdict": True}) for finding in found] + list(
        _questions(results, failed=True)
    )


def _questions(results: Results, failed: bool) -> Iterator[Finding]:
    """A question that was left open in a run that failed may well be why it did."""
    runs = [run for run in results.runs if bool(run.grading and run.grading.summary.failed) == failed]
    met = [(item, run.record.arm) for run in runs for item in run.record.obstacles]
    asked = [(quote(item.subject), arm) for item, arm in met if item.kind == "question"]
    message = (
        "The agent asked a question that nobody answered. To answer it, give the case "
        '"user": {"answers": [{"when": "a word of the question", "say": "your reply"}], "otherwise": "You decide."}:'
    )
    for finding in _listed("unanswered_questions", message, _tallied_by_arm(asked)):
        yield finding.model_copy(update={"before_verdict": failed})


def _mixed_models(results: Results) -> Iterator[Finding]:
    """Even where every arm had the same models, they may have had them in different cases or shares."""
    records = [run.record for run in results.runs if run.record.tokens and not run.record.failure]
    of_cases = [record for record in records if record.case is not None]
    of_queries = [record for record in records if record.case is None]
    answered = []
    for group in (of_cases, of_queries):  # A skill's own `model` applies to its cases only.
        if len({model for record in group for model in record.models}) > 1:
            answered += [(model, record.arm) for record in group for model in sorted(record.models)]
    message = "More than one model answered, so the skill may not be what made runs differ:"
    return _listed("mixed_models", message, _tallied_by_arm(answered))


def _unequal_arms(records: Sequence[RunRecord]) -> Iterator[str]:
    # A run with no tokens reported no model, and has only the name that it was asked for.
    models = [(record.arm, model) for record in records if record.tokens for model in record.models]
    efforts = [(record.arm, record.effort and f"{record.effort} effort") for record in records]
    for reported in (models, efforts):
        seen: dict[str, set[str]] = {}
        for arm, value in reported:
            if value:
                seen.setdefault(arm, set()).add(value)
        if len({frozenset(values) for values in seen.values()}) > 1:
            yield from (f"{' and '.join(sorted(values))} {in_arm(arm)}" for arm, values in sorted(seen.items()))


def from_notes(manifest: Manifest) -> list[Finding]:
    return [Finding(kind="note", message=note) for note in (*manifest.notes, *manifest.not_regraded)]


def about_cases(rows: Sequence[CaseRow], reference: Reference, design: Design) -> Iterator[Finding]:
    """The cases that got worse, and the assertions that are flaky or tell nothing."""
    counted = [row for row in rows if row.excluded is None]
    compared = "than the old version" if reference.is_old_version else "with the skill"
    yield from _by_case("worse", f"Scored lower {compared} (one case alone may be noise):", _worse_cases(counted))
    faults = (_FAULTS[fault] for row in rows for fault in Counter(row.faults).elements())
    yield from _listed("faults", "The first thing that went wrong in failed runs with the skill:", _tallied(faults))

    in_both = _graded_in_both_arms(counted)
    always_fail = [on for on, item in in_both if not item.with_skill.passed and not item.baseline.passed]
    message = "Failed every run of both arms, so the skill does not cover it or the assertion is wrong:"
    has_repeats = any(item.with_skill.graded > 1 for _, item in in_both)
    if not has_repeats:
        message = "Failed its one run in each arm, so the skill may not cover it or the assertion may be wrong:"
    yield from _by_case("fails_in_both", message, always_fail)
    yield from _by_case("flaky", "Flaky with the skill:", _flaky_assertions(rows, design))
    if not reference.is_old_version:
        always_pass = [on for on, item in in_both if item.with_skill.all_passed and item.baseline.all_passed]
        message = "Passed every run of both arms, so it shows nothing about the skill:"
        if not has_repeats:
            message = "Passed its one run in each arm, so it may show nothing about the skill:"
        yield from _by_case("passes_in_both", message, always_pass)
    to_review = [_on_row(row) for row in rows if row.excluded == "review"]
    yield from _by_case("review", "Nothing to grade, so read the outputs yourself:", to_review)


def _worse_cases(rows: Sequence[CaseRow]) -> Iterator[CaseRemark]:
    for row in sorted(rows, key=lambda row: row.lift or 0):
        if row.baseline and (row.lift or 0) < 0:
            yield _on_row(row, f"{percent(row.baseline.pass_rate)} to {percent(row.with_skill.pass_rate)}")


def _graded_in_both_arms(rows: Sequence[CaseRow]) -> list[tuple[CaseRemark, AssertionRow]]:
    found = []
    for row in rows:
        for item in row.assertions:
            if item.with_skill.graded and item.baseline.graded and not item.about_skill:
                found.append((_on_row(row, quoted_title(item.text)), item))
    return found


def _flaky_assertions(rows: Sequence[CaseRow], design: Design) -> Iterator[CaseRemark]:
    """Those that both passed and failed. Under the lazy gate, a case's only repeats may be its fresh runs."""
    for row in rows:
        for item in row.assertions:
            count = item.with_skill
            if design == "lazy":
                count = Count(passed=count.passed + item.fresh.passed, graded=count.graded + item.fresh.graded)
            if 0 < count.passed < count.graded:
                yield _on_row(row, f"{quoted_title(item.text)} passed {count.passed} of {count.graded} runs")


def about_runs(results: Results, cases: Sequence[CaseRuns]) -> Iterator[Finding]:
    """What stands out in single runs and their grades, and what is still a draft."""
    runs = [(case, run) for case in cases for arm in case.arms for run in arm.usable]
    yield from _by_case("cut_short", "Cut short, and graded on what was left:", _counted(_cut_short(runs)))
    yield from _about_grades(runs)
    if not any(_questions(results, failed=True)):
        yield from _questions(results, failed=False)
    yield from _about_notes(results, [run.grading for _, run in runs if run.grading])
    drafts = [case.label for case in cases if case.case.draft]
    drafts += [quote(query.text) for query in results.manifest.queries if query.draft]
    yield from _listed("drafts", "Drafted by a model or from a conversation, and not yet reviewed:", drafts)


def _cut_short(runs: Sequence[tuple[CaseRuns, StoredRun]]) -> Iterator[CaseRemark]:
    limits = {"timeout": "ran out of time", "max_turns": "ran out of turns"}
    for case, run in runs:
        if run.record.status in limits:
            yield _on_case(case, f"{limits[run.record.status]} {in_arm(run.record.arm)}")


def _about_grades(runs: Sequence[tuple[CaseRuns, StoredRun]]) -> Iterator[Finding]:
    doubts: dict[tuple[str, str], CaseRemark] = {}
    split_votes = []
    unsupported = []
    unclear = []
    for case, run in runs:
        if run.grading is None:
            continue
        for grade in run.grading.expectations:
            if grade.remark:
                doubt = _on_case(case, f"{quoted_title(grade.text)}: {wording.clip(grade.remark)}")
                doubts.setdefault((case.case.key, grade.text), doubt)
            if len(set(grade.votes or ())) > 1:
                split_votes.append(_on_case(case, quoted_title(grade.text)))
        unclear += [_on_case(case, f"{quoted_title(text)} {in_arm(run.record.arm)}") for text in run.grading.unclear]
        for item in run.grading.ungraded:
            if item.unsupported:
                unsupported.append(_on_case(case, f"{quoted_title(item.text)}: {item.reason}"))
    message = "It is unclear which message is the answer, and another message would be graded differently on:"
    yield from _by_case("unclear_answer", message, _counted(unclear))
    yield from _by_case("remarks", "The judge doubts these assertions:", doubts.values())
    yield from _by_case("split_votes", "The judge's votes disagreed on:", _counted(split_votes))
    yield from _by_case("unsupported", "Never graded, so left out of the pass rates:", unsupported)


def _about_notes(results: Results, gradings: Sequence[Grading]) -> Iterator[Finding]:
    notes = [note for run in results.runs for note in dict.fromkeys(run.record.notes)]
    notes += [note for grading in gradings for note in dict.fromkeys(grading.notes)]
    yield from _listed(
        "unread_files", "Passes in doubt:", _tallied(doubt for grading in gradings for doubt in grading.doubts)
    )
    yield from _listed("run_notes", "Noted during the runs:", _tallied(notes))


def about_held_out(cases: Sequence[CaseRuns], overall: Verdict) -> Iterator[Finding]:
    if (overall.lift or 0) <= 0 or not any(case.case.split for case in cases):
        return
    held_out = verdict([case for case in cases if case.case.split == "held-out"])
    if held_out.result != "better":
        detail = "none was measured"
        if held_out.lift is not None:
            lift = f"{wording.signed(held_out.lift)} points, {wording.p_value(held_out.p_value)}"
            detail = f"the lift on {wording.count(held_out.cases, 'such case')} is {lift}"
        yield Finding(kind="held_out", message=f"The gain is not yet shown on held-out cases: {detail}.")


def about_cost(summary: RunSummary, lift: float | None) -> Iterator[Finding]:
    new = summary.with_skill
    base = summary.baseline
    if base is None or lift is None:
        return
    parts = []
    for now, was, show, more, less in (
        (new.tokens.mean, base.tokens.mean, wording.number, "uses {} more tokens", "uses {} fewer tokens"),
        (new.time_seconds.mean, base.time_seconds.mean, wording.seconds, "takes {} longer", "takes {} less"),
        (new.cost_usd.mean, base.cost_usd.mean, wording.dollars, "costs {} more", "costs {} less"),
    ):
        if now is not None and was and any(digit in show(abs(now - was)) for digit in "123456789"):
            phrase = more if now > was else less
            parts.append(f"{phrase.format(show(abs(now - was)))} ({now / was - 1:+z.0%})")
    if not parts:
        return
    *others, last = parts
    costs = f"{', '.join(others)} and {last}" if others else last
    rate = "the same"
    if lift:
        rate = f"{wording.points(lift)} {'higher' if lift > 0 else 'lower'}"
    yield Finding(kind="cost", message=f"The pass rate is {rate}, and each run {costs}.")


def about_the_judge(pairwise: Pairwise | None) -> Iterator[Finding]:
    if pairwise is None:
        return
    for kind, found, what, advice in (
        ("position_bias", pairwise.first_position, "chose the first answer in", "so its preferences say little"),
        ("length_bias", pairwise.longer_won, "chose the longer answer in", "so check that length is not what won"),
    ):
        if found.interval and not found.interval[0] <= 0.5 <= found.interval[1]:
            message = f"Side by side, the judge {what} {found.correct} of {found.queries} decisions, {advice}."
            yield Finding(kind=kind, message=message)


def about_old_suite(manifest: Manifest) -> Iterator[Finding]:
    message = "Both versions are graded on today's suite, so the scores do not show these edits to the suite:"
    return _listed("suite_edited", message, manifest.suite_edits)


def about_the_edit(manifest: Manifest) -> Iterator[Finding]:
    """The changed rules that no case tests, about which a green gate says nothing."""
    lines: dict[bool | None, list[str]] = {True: [], False: [], None: []}
    for rule in manifest.edited_rules:
        place = f"{rule.file}:{rule.line}{' (removed)' if rule.is_removed else ''}"
        lines[rule.is_tested].append(f"{place} {quote(rule.text)}")
    which = "the lines" if len(lines[False]) == len(manifest.edited_rules) else "some of the lines"
    yield from _listed(UNTESTED_EDIT, f"No case tests {which} that you changed, in a model's opinion:", lines[False])
    yield from _listed("unchecked_edit", "The model did not say whether a case tests these changed lines:", lines[None])


def about_pin(results: Results, covered: Coverage | None, changes: Sequence[TriggerChange]) -> Iterator[Finding]:
    if covered is None:
        return
    yield from _listed(
        "pin_differs",
        "The pin was made under other conditions, so the skill may not be the cause of a change:",
        differing_from_pin(results, covered.pin),
    )
    yield from _listed(
        "pin_stale",
        "The suite has changed since the pin, so these are not compared with it. Pin again once they pass:",
        covered.differences,
    )
    lower = []
    for change in changes:
        if (change.new_rate or 0) < (change.old_rate or 0):
            name = "trigger accuracy" if change.should_trigger else "no-trigger accuracy"
            lower.append(f"{name}: {percent(change.old_rate)} to {percent(change.new_rate)}")
    yield from _listed("pin_triggers", "Lower than when pinned:", lower)
