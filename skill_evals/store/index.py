"""The history: a SQLite index over a workspace. The files are the record, so it can always be built again."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from skill_evals.records import Entry, Grading, Manifest, Results, Run, RunRecord, Use, VersionEntry
from skill_evals.store import files
from skill_evals.store.iteration import MANIFEST, Iteration, natural
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals_runner.data import Data

FILE_NAME = "history.sqlite"
_LAYOUT = 1
_TABLES = """
CREATE TABLE sources (folder TEXT, name TEXT, stamp TEXT, PRIMARY KEY (folder, name));
CREATE TABLE iterations (
    folder TEXT, name TEXT, created_at TEXT, skill_hash TEXT, git_commit TEXT, manifest TEXT, entry TEXT,
    PRIMARY KEY (folder, name));
CREATE TABLE runs (
    folder TEXT, name TEXT, run TEXT, arm TEXT, purpose TEXT, status TEXT, pass_rate REAL, seconds REAL,
    tokens INTEGER, cost_usd REAL, record TEXT, grading TEXT, PRIMARY KEY (folder, name, run));
CREATE TABLE calls (folder TEXT, name TEXT, role TEXT, model TEXT, tokens INTEGER, cost_usd REAL);
CREATE INDEX calls_by_iteration ON calls (folder, name);
CREATE VIEW versions AS
    SELECT folder, skill_hash, min(created_at) AS first_tested, count(*) AS iterations
    FROM iterations GROUP BY folder, skill_hash
"""


class _Report(Data):
    """The part of benchmark.json that the index keeps."""

    complete: bool
    pass_rate: float | None = None
    verdict: dict[str, Any] = Field(default_factory=dict)
    triggers: dict[str, Any] | None = None
    gate: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Index:
    """Each query first takes in whatever changed on disk, so nothing else has to keep the index current."""

    _db: sqlite3.Connection

    def entries(self, folder: SkillFolder) -> list[Entry]:
        rows = self._select(folder, "SELECT entry FROM iterations WHERE folder = ?")
        return sorted((Entry.model_validate_json(row["entry"]) for row in rows), key=lambda entry: natural(entry.name))

    def versions(self, folder: SkillFolder) -> list[VersionEntry]:
        query = "SELECT skill_hash AS hash, first_tested, iterations FROM versions WHERE folder = ? ORDER BY 2"
        return [VersionEntry(**row) for row in self._select(folder, query)]

    def use(self, folder: SkillFolder) -> list[Use]:
        """By iteration, role and model. Searches count too, and calls outside any iteration."""
        query = """
            SELECT name AS iteration, role, model, count(*) AS requests,
                CASE WHEN count(tokens) = count(*) THEN sum(tokens) END AS tokens,
                CASE WHEN count(cost_usd) = count(*) THEN round(sum(cost_usd), 8) END AS cost_usd,
                coalesce(sum(tokens), 0) AS known_tokens, round(total(cost_usd), 8) AS priced_cost_usd
            FROM calls WHERE folder = ? GROUP BY name, role, model ORDER BY min(rowid)"""
        return [Use(**row) for row in self._select(folder, query)]

    def results(self, iteration: Iteration) -> Results:
        """Its manifest, runs and grades."""
        folder, where = SkillFolder(iteration.path.parent), "WHERE folder = ? AND name = ?"
        if not (found := self._select(folder, f"SELECT manifest FROM iterations {where}", iteration.name)):
            return iteration.results()
        runs = [
            Run(run, RunRecord.model_validate_json(record), Grading.model_validate_json(grading) if grading else None)
            for run, record, grading in self._select(
                folder, f"SELECT run, record, grading FROM runs {where}", iteration.name
            )
        ]
        runs.sort(key=lambda run: natural(run.id))
        return Results(iteration.name, Manifest.model_validate_json(found[0]["manifest"]), runs)

    def _select(self, folder: SkillFolder, query: str, *more: str) -> list[sqlite3.Row]:
        with self._db:
            self._refresh(folder)
        return self._db.execute(query, (folder.path.name, *more)).fetchall()

    def _refresh(self, folder: SkillFolder) -> None:
        key, log = folder.path.name, folder.costs
        log.settle()
        known = dict(self._db.execute("SELECT name, stamp FROM sources WHERE folder = ?", (key,)).fetchall())
        present = {log.path.name: _stamp(log.path)}
        for it in folder.iterations():
            # An unfinished iteration gains runs without its manifest changing, but every run adds to the log.
            growing = log.path if it.manifest().stopped else None
            present[it.name] = _stamp(it.path / MANIFEST, it.report_path("benchmark.json"), growing)
        for name in known.keys() | present.keys():
            if known.get(name) == present.get(name):
                continue
            for table in ("sources", "iterations", "runs"):
                self._db.execute(f"DELETE FROM {table} WHERE folder = ? AND name = ?", (key, name))
            if name == log.path.name:
                self._add_calls(folder)
            elif name in present:
                self._add(Iteration(folder.path / name))
            if name in present:
                self._db.execute("INSERT INTO sources VALUES (?, ?, ?)", (key, name, present[name]))

    def _add_calls(self, folder: SkillFolder) -> None:
        key = folder.path.name
        self._db.execute("DELETE FROM calls WHERE folder = ?", (key,))
        self._db.executemany(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)",
            ((key, c.iteration, c.role, c.model, c.tokens and c.tokens.total, c.cost_usd) for c in folder.costs.read()),
        )

    def _add(self, iteration: Iteration) -> None:
        manifest, runs, key = iteration.manifest(), iteration.runs(), (iteration.path.parent.name, iteration.name)
        entry = _entry(iteration, manifest, len(runs))
        about = (entry.created_at.isoformat(), entry.skill_hash, entry.commit)
        texts = (manifest.model_dump_json(), entry.model_dump_json())
        self._db.execute("INSERT INTO iterations VALUES (?, ?, ?, ?, ?, ?, ?)", (*key, *about, *texts))
        self._db.executemany(f"INSERT INTO runs VALUES ({', '.join('?' * 12)})", ((*key, *_row(run)) for run in runs))


@contextmanager
def open_index(workspace: Workspace, rebuild: bool = False) -> Iterator[Index]:
    """One command uses the index at a time. A damaged or outdated one is built again."""
    from filelock import FileLock

    path = workspace.path / FILE_NAME
    with FileLock(workspace.path / f".{FILE_NAME}.lock"):
        if fresh := rebuild or not _usable(path):
            for stale in (path, path.with_name(f"{FILE_NAME}-journal")):
                stale.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as db:
            db.row_factory = sqlite3.Row
            if fresh:
                db.executescript(f"BEGIN; {_TABLES}; PRAGMA user_version = {_LAYOUT}; COMMIT")
            yield Index(db)


def _usable(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as db:
            state = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "quick_check")]
    except sqlite3.DatabaseError:
        return False
    return state == [_LAYOUT, "ok"]


def _stamp(*paths: Path | None) -> str:
    return repr([(path.stat().st_mtime_ns, path.stat().st_size) for path in paths if path and path.exists()])


def _row(run: Run) -> tuple[object, ...]:
    record, grading = run.record, run.grading
    figures = (grading and grading.summary.pass_rate, record.seconds, record.tokens and record.tokens.total)
    texts = (record.model_dump_json(), grading and grading.model_dump_json())
    return (run.id, record.arm, record.purpose, record.status, *figures, record.cost_usd, *texts)


def _entry(iteration: Iteration, manifest: Manifest, runs: int) -> Entry:
    scores: dict[str, Any] = {}
    if report := files.read_if_present(iteration.report_path("benchmark.json"), _Report):
        scores = {"complete": report.complete and not manifest.stopped, "pass_rate": report.pass_rate}
        scores |= {"verdict": report.verdict.get("result"), "gate_passed": not report.gate.get("reasons")}
        scores |= {name: report.verdict.get(name) for name in ("lift", "interval")}
        scores |= {name: (report.triggers or {}).get(name) for name in ("trigger_accuracy", "no_trigger_accuracy")}
    return Entry(
        name=iteration.name,
        kind=manifest.kind,
        created_at=manifest.created_at,
        skill_hash=manifest.version.hash if manifest.version else None,
        commit=manifest.version.commit if manifest.version else None,
        suite_hash=manifest.suite_hash,
        agent=manifest.provenance.agent,
        model=manifest.provenance.model,
        baseline_arm=manifest.baseline_arm,
        advisory=manifest.thresholds.advisory,
        runs=runs,
        **scores,
    )
