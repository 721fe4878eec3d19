"""The pieces of an iteration's page. report.html holds them all, and the server sends each when it is asked for."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from skill_evals.analysis import Benchmark
from skill_evals.analysis.cases import CaseRow
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.errors import InputError
from skill_evals.records import OLD_SKILL, WITH_SKILL, Results, StoredRun
from skill_evals.report import outline, sentences
from skill_evals.report.html import charts
from skill_evals.report.html.grid import Grid
from skill_evals.report.html.previews import ByteBudget
from skill_evals.report.html.run_reader import Outputs, RunReader
from skill_evals.report.html.templating import render_template
from skill_evals.report.html.text import TextRenderer
from skill_evals.report.html.transcript_view import Transcript
from skill_evals.store import feedback, files
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import SkillFolder
from skill_evals_runner.data import digest

_ITERATIONS_BACK = 10
_QUERY_BYTES, _QUERY_RUN_BYTES, _STEP_BYTES = 1_000_000, 6_000, 100
_ABOUT_TRIGGERS = ("Triggers", "Routing")


@dataclass(frozen=True)
class EarlierRun:
    """The same case in the last iteration that ran it."""

    iteration: str
    run: StoredRun
    outputs: Outputs
    feedback: str | None
    changed: bool
    """Its prompt or files were different then."""


@dataclass(frozen=True)
class ArmColumn:
    """One arm's column where the arms of a run stand side by side."""

    name: str
    run: StoredRun | None
    outputs: Outputs | None = None
    transcript: Transcript | None = None
    earlier: EarlierRun | None = None


class ReviewPage:
    """Renders one iteration's page, its cases and their runs."""

    def __init__(
        self,
        iteration: Iteration,
        results: Results,
        benchmark: Benchmark,
        link: Callable[[Path], str | None],
        player: Callable[[RunFolder, str], str] | None = None,
    ) -> None:
        self.iteration = iteration
        self.results = results
        self.benchmark = benchmark
        self.link = link
        self.live = player is not None
        self._player = player
        self.identity = digest(str(iteration.path.resolve()), str(results.manifest.created_at))
        """Tells it from an iteration of the same name in another project."""
        self._query_budget = ByteBudget(0 if self.live else _QUERY_BYTES)
        self._renderer = TextRenderer()
        self._root = iteration.path.resolve()
        self._preferences = {(item.case, item.number): item for item in results.preferences}
        self.cases = {case.key: case for case in results.manifest.cases}
        self.rows = {row.key: row for row in benchmark.cases}
        self.pairs = defaultdict[str, dict[int, dict[str, StoredRun]]](dict)
        """By case, then by the run's number, then by arm."""
        self.query_runs = defaultdict[int, list[StoredRun]](list)
        for run in results.runs:
            if run.record.case is not None:
                self.pairs[run.record.case].setdefault(run.record.number, {})[run.record.arm] = run
            elif run.record.query is not None and run.record.arm == WITH_SKILL:
                self.query_runs[run.record.query].append(run)
        self._grids: dict[str, Grid] = {}
        self.feedback: dict[str, str] = {}
        self.damaged: list[str] = []
        with files.noting_damage(self.damaged):  # Damaged feedback must not cost the report.
            self.feedback = feedback.read(iteration, results.runs)
        self.commented = {run.record.case for run in results.runs if run.id in self.feedback}
        """The keys of the cases that have feedback."""

    def page(self, cases: Mapping[str, Markup | None], **more: Any) -> Markup:
        """Render the whole page.

        `cases` holds those that can be opened: each one's section, or None to have it fetched.
        """
        page = outline.page(self.benchmark)
        return render_template(
            "review.html",
            review=self,
            live=self.live,
            benchmark=self.benchmark,
            page=page,
            cases=cases,
            links={row.name: f"#case/{quote(row.key, safe='')}" for row in self.benchmark.cases if row.key in cases},
            chart=charts.lift_by_case(self.benchmark, cases.keys()),
            sections=[section for section in page.sections if section.title not in _ABOUT_TRIGGERS],
            trigger_sections=[section for section in page.sections if section.title in _ABOUT_TRIGGERS],
            **more,
        )

    def case(self, row: CaseRow, pairs: Mapping[int, Markup | None]) -> Markup:
        """Render one case's section. `pairs` holds each run's arms by its number, or None to have them fetched."""
        return render_template(
            "case.html",
            review=self,
            row=row,
            case=self.cases[row.key],
            pairs=dict(sorted(pairs.items())),
            stored=self.pairs[row.key],
            grid=self.grid(row.key),
        )

    def pair(self, key: str, number: int, max_bytes: int) -> Markup:
        """Render the arms of one run, side by side. Each may show `max_bytes` bytes."""
        runs = self.pairs[key][number]
        manifest = self.results.manifest
        arms = [WITH_SKILL, manifest.baseline_arm]
        if manifest.sampling == "lazy" or any(run.record.purpose == "confirmation" for run in runs.values()):
            # These arms do not run in pairs, so one that has no run here is not missing.
            arms = [arm for arm in arms if arm in runs]
        columns = []
        for arm in dict.fromkeys(filter(None, [*arms, *runs])):
            columns.append(self._column(self._arm_name(arm), runs.get(arm), max_bytes))
        preference = self._preferences.get((key, number))
        return render_template("pair.html", review=self, columns=columns, preference=preference, grid=self.grid(key))

    def grid(self, key: str) -> Grid:
        if key not in self._grids:
            runs = [run for arms in self.pairs[key].values() for run in arms.values()]
            self._grids[key] = Grid(runs, {run.record.arm: self._arm_name(run.record.arm) for run in runs})
        return self._grids[key]

    def _arm_name(self, arm: str) -> str:
        new, base = sentences.arm_names(self.benchmark)
        manifest = self.results.manifest
        if arm == WITH_SKILL:
            return new
        if arm == manifest.baseline_arm and base:
            return base
        if arm == OLD_SKILL:
            return "Pinned version" if manifest.pin else "Old version"
        return arm.replace("_", " ").capitalize()

    def query_transcript(self, run: StoredRun) -> Transcript:
        """Read the transcript of a query's run. report.html holds its steps, and the server only links to it."""
        budget = ByteBudget(min(_QUERY_RUN_BYTES, self._query_budget.left))
        given = budget.left
        folder = self.iteration.folder_of(run)
        transcript = RunReader(self._root, self.link, self._renderer, budget).transcript(folder)
        self._query_budget.take(given - budget.left + _STEP_BYTES * transcript.total)
        return transcript

    @cached_property
    def _earlier_iterations(self) -> list[tuple[Iteration, SuiteDiff, dict[str, str]]]:
        """The iterations before this one, latest first, with how the suite has changed since and their feedback."""
        known = SkillFolder(self.iteration.path.parent).iterations()
        before = list(takewhile(lambda other: other != self.iteration, known)) if self.iteration in known else []
        measured = MeasuredSuite.of_manifest(self.results.manifest)
        earlier = []
        for other in reversed(before[-_ITERATIONS_BACK:]):
            try:
                comments = {item.run_id: item.feedback for item in feedback.load(other).reviews}
                earlier.append((other, diff_suites(MeasuredSuite.of_manifest(other.manifest()), measured), comments))
            except InputError:
                continue
        return earlier

    def _column(self, name: str, run: StoredRun | None, max_bytes: int) -> ArmColumn:
        if run is None:
            return ArmColumn(name, None)
        reader = RunReader(self._root, self.link, self._renderer, ByteBudget(max_bytes), self._player)
        folder = self.iteration.folder_of(run)
        outputs = reader.outputs(folder)
        earlier = self._earlier(run, reader) if run.record.arm == WITH_SKILL else None
        return ArmColumn(name, run, outputs, reader.transcript(folder), earlier)

    def _earlier(self, run: StoredRun, reader: RunReader) -> EarlierRun | None:
        for other, diff, comments in self._earlier_iterations:
            case = diff.cases.get(run.record.case or "")
            if case is None:
                continue
            for number in (run.record.number, 1):
                folder = other.case_run(case.before.key, WITH_SKILL, number)
                try:
                    record = folder.record()
                    grading = folder.grading()
                except InputError:
                    continue
                if record and record.status != "error":
                    was = StoredRun(other.id_of(folder), record, grading)
                    comment = comments.get(feedback.review_id(was.id))
                    outputs = replace(reader, root=self._root.with_name(other.name)).outputs(folder)
                    return EarlierRun(other.name, was, outputs, comment, bool(case.changed_runs))
        return None
