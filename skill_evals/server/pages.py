"""What the server shows. Nothing here changes a file."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from skill_evals.analysis import compare
from skill_evals.analysis.spend import spend_by, total_spend
from skill_evals.analysis.status.trends import trends
from skill_evals.changes.skill_diff import diff
from skill_evals.errors import InputError
from skill_evals.judging import labelling
from skill_evals.planning.skill import SkillReader
from skill_evals.records import Call
from skill_evals.report import comparisons
from skill_evals.report.html import charts
from skill_evals.report.html.previews import IMAGE_TYPES, ByteBudget
from skill_evals.report.html.review import ReviewPage
from skill_evals.report.html.run_reader import RunReader
from skill_evals.report.html.templating import render_template
from skill_evals.report.html.text import TextRenderer
from skill_evals.report.status_table import StatusTable
from skill_evals.server.catalog import SkillCatalog, SkillEntry, analysed, summary_of
from skill_evals.server.launcher import baselines
from skill_evals.store import feedback, files
from skill_evals.store.iteration import Iteration
from skill_evals.store.labels import LabelStore
from skill_evals.studies.audit.report import page_values
from skill_evals.studies.audit.study import audit_of
from skill_evals.studies.improve.analysis import Improvement
from skill_evals.studies.improve.study import BodyStudy
from skill_evals.studies.suggest import records as suggestions
from skill_evals.studies.suggest.edits import standing
from skill_evals.studies.suggest.study import agent_flags
from skill_evals.suites import bundle
from skill_evals.suites.editing import revising
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals.workflows.compare import last_comparable
from skill_evals_runner.data import digest

_RUN_BYTES = 8_000_000
_LABEL_BYTES = 600_000
_ITERATIONS_CHARTED = 40
_SANDBOXED = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_SHOWN_AS = IMAGE_TYPES | {".html": "text/html", ".htm": "text/html", ".pdf": "application/pdf"}


def entry_of(request: Request) -> SkillEntry:
    entry: SkillEntry = request.app.state.catalog.entry(request.path_params["skill"])
    return entry


def _home(request: Request, entry: SkillEntry) -> str:
    return f"{request.app.state.base}skills/{quote(entry.id, safe='')}/"


def navigation(request: Request, tab: str) -> dict[str, Any]:
    """Return the values that the navigation's template needs."""
    entries = request.app.state.catalog.entries()
    entry = entries.get(request.path_params.get("skill"))
    home = entry and _home(request, entry)
    return {"base": request.app.state.base, "entries": entries, "entry": entry, "home": home, "tab": tab}


def html(text: str, status: int = 200) -> Response:
    return HTMLResponse(files.encode(text), status)


def _page(request: Request, tab: str, **values: Any) -> Response:
    return html(render_template(f"{tab}.html", live=True, **navigation(request, tab), **values))


def _link(home: str, entry: SkillEntry, path: Path) -> str:
    return f"{home}files/{quote(files.encode(path.relative_to(entry.folder.path).as_posix()))}"


def skills(request: Request) -> Response:
    catalog = request.app.state.catalog
    catalog.look_for_new_skills()
    finder = SuiteFinder()
    reader = SkillReader()
    rows = []
    for entry in catalog.entries().values():
        home = f"skills/{quote(entry.id, safe='')}/review"
        row = entry.status(finder, reader).shown(home)
        has_a_page = row.status.state != "invalid" or entry.iterations()
        rows.append(replace(row, start=home) if has_a_page else row)
    return _page(request, "skills", table=StatusTable(sorted(rows, key=lambda row: row.status.rank)))


def latest_review(request: Request) -> Response:
    entry = entry_of(request)
    iterations = entry.iterations()
    return RedirectResponse(_home(request, entry) + (f"review/{quote(iterations[-1].name)}/" if iterations else "run"))


def _review(request: Request) -> ReviewPage:
    entry = entry_of(request)
    iteration = entry.iteration(request.path_params["iteration"])
    link = partial(_link, _home(request, entry), entry)
    return ReviewPage(iteration, *analysed(iteration), link, request.app.state.player.address)


def review(request: Request) -> Response:
    page = _review(request)
    complete = feedback.load(page.iteration).status == "complete"
    today = entry_of(request).status().status
    return html(page.page(dict.fromkeys(page.rows), complete=complete, today=today, **navigation(request, "review")))


def case(request: Request) -> Response:
    """A case's section, or with `run` one pair of its runs."""
    page = _review(request)
    key = request.query_params.get("key", "")
    numbers = {str(number): number for number in page.pairs[key]}
    run = request.query_params.get("run")
    if key not in page.rows or run not in (None, *numbers):
        raise HTTPException(404, "There is no such case or run.")
    if run is None:
        return html(page.case(page.rows[key], dict.fromkeys(numbers.values())))
    return html(page.pair(key, numbers[run], _RUN_BYTES))


def stored_file(request: Request) -> Response:
    entry = entry_of(request)
    try:
        path = (entry.folder.path / request.path_params["path"]).resolve()
        known = entry.holds(path) and path.is_file()
    except (OSError, ValueError, RuntimeError):
        known = False
    if not known:
        raise HTTPException(404, "There is no such file in the workspace.")
    with path.open("rb") as stream:
        plain = "application/octet-stream" if b"\0" in stream.read(8192) else "text/plain"
    media_type = _SHOWN_AS.get(path.suffix.lower(), plain)
    # Browsers show no PDF in a sandbox. Their viewer is one itself.
    policy = "frame-ancestors 'none'" if media_type == "application/pdf" else _SANDBOXED
    return FileResponse(path, media_type=media_type, headers={"Content-Security-Policy": policy})


def queries(request: Request) -> Response:
    suite = entry_of(request).suite()
    return _page(request, "queries", suite=suite, queries=revising.written_queries(suite))


def labels(request: Request) -> Response:
    entry = entry_of(request)
    store = LabelStore(entry.suite())
    renderer = TextRenderer()
    verdicts = {digest(*key): passed for key, passed in store.verdicts().items()}
    correcting = "given" in request.query_params
    address = request.app.state.player.address
    if correcting:
        items = [item for item in labelling.graded_items(entry.folder, labelling.is_judged) if item.id in verdicts]
    else:
        items = labelling.unlabelled(entry.folder, store, None if len(verdicts) < labelling.ENOUGH else 10)
    shown = []
    for item in items:
        folder = item.iteration.folder_of(item.run)
        # A file's own path would name its arm.
        links = {path: address(folder, name) for name, path in folder.outputs().items()}
        reader = RunReader(entry.folder.path, links.get, renderer, ByteBudget(_LABEL_BYTES), address)
        if all(map(entry.holds, (folder.outputs_path, folder.transcript_path))):
            shown.append((item.row(store.suite.skill), reader.outputs(folder)))
    return _page(request, "labels", items=shown, verdicts=verdicts, correcting=correcting, enough=labelling.ENOUGH)


def run(request: Request) -> Response:
    entry = entry_of(request)
    suite = entry.suite()
    settings = entry.config.for_skill(suite.skill)
    return _page(request, "run", suite=suite, settings=settings, baselines=baselines(entry, settings.baseline))


def comparison(request: Request) -> Response:
    entry = entry_of(request)
    own = [f"{entry.id}/{iteration.name}" for iteration in entry.iterations()]
    comparable = [] if {"a", "b"} <= {*request.query_params} else last_comparable(entry.iterations())
    defaults = [f"{entry.id}/{iteration.name}" for iteration in comparable] or ["", ""]
    names = [request.query_params.get(side, default) for side, default in zip("ab", defaults, strict=True)]
    if not all(names):
        return _page(request, "compare", chosen=own * 2, page=None)
    catalog = request.app.state.catalog
    a, b = (_named_iteration(catalog, name) for name in names)
    changes = None
    if _is_plain_folder(a.snapshot_path) and _is_plain_folder(b.snapshot_path):
        changes = diff(bundle(a.snapshot_path), bundle(b.snapshot_path))
    page = comparisons.comparison(compare(analysed(a)[0], analysed(b)[0]))
    return _page(request, "compare", chosen=names, page=page, changes=changes)


def _named_iteration(catalog: SkillCatalog, name: str) -> Iteration:
    skill, _, iteration = name.partition("/")
    return catalog.entry(skill).iteration(iteration)


def _is_plain_folder(path: Path) -> bool:
    """Whether it is a folder with no link in it, so that reading it reads nothing outside the workspace."""
    return path.is_dir() and not any(map(Path.is_symlink, (path, *path.rglob("*"))))


def trend_charts(request: Request) -> Response:
    benchmarks = []
    damaged: list[str] = []
    for iteration in entry_of(request).iterations():
        with files.noting_damage(damaged):
            benchmarks.append(summary_of(iteration))
    recent = benchmarks[-_ITERATIONS_CHARTED:]
    names = [(benchmark.metadata.iteration or "").removeprefix("iteration-") for benchmark in recent]
    figures = [(title, lines, charts.over_time(title, names, lines)) for title, lines in trends(recent).items()]
    return _page(request, "trends", benchmarks=benchmarks, figures=figures, names=names, damaged=damaged)


def cost(request: Request) -> Response:
    entries = [entry_of(request)] if "skill" in request.path_params else request.app.state.catalog.entries().values()
    logs = {entry.id: entry.folder.calls() for entry in entries if entry.holds(entry.folder.costs.path)}
    calls = [call.model_copy(update={"skill": name}) for name, log in logs.items() for call in log]
    alone = len(logs) == 1
    breakdowns: dict[str, Callable[[Call], str]] = {
        **({} if alone else {"Skill": lambda call: call.skill}),
        "Role": lambda call: call.role,
        "Model": lambda call: call.model or "unknown",
        "Command": lambda call: call.command,
        "Iteration": lambda call: ("" if alone else f"{call.skill}/") + (call.iteration or "none"),
    }
    tables = {name: spend_by(reversed(calls), key) for name, key in breakdowns.items()}
    for name in tables.keys() - {"Iteration"}:
        tables[name] = dict(sorted(tables[name].items(), key=lambda row: (-row[1].priced_cost_usd, row[0])))
    return _page(request, "cost", total=total_spend(calls) if calls else None, tables=tables)


def audit(request: Request) -> Response:
    entry = entry_of(request)
    readable = (each for each in reversed(entry.folder.iterations("audit")) if entry.holds(each.path))
    stored = {each.name: each for each in readable if _is_plain_folder(each.snapshot_path)}
    chosen = request.query_params.get("name") or next(iter(stored), None)
    if chosen and chosen not in stored:
        raise HTTPException(404, f"{entry.id} has no {chosen}.")
    values = page_values(audit_of(stored[chosen]), stored[chosen]) if chosen else {"page": None}
    skill = [str(entry.skill_path or "SKILL"), "--workspace", str(entry.folder.workspace_path)]
    command = shlex.join(["skill-lift", "audit", *skill])
    return _page(request, "audit", audits=list(stored), chosen=chosen, command=command, **values)


def suggested_edits(request: Request) -> Response:
    entry = entry_of(request)
    stored = suggestions.read(entry.folder)
    skill = None
    command = ["skill-lift", "suggest"]
    with suppress(InputError):  # Without the skill, only what was recorded can be shown.
        suite = entry.suite()
        command += [str(suite.skill.path), "--workspace", str(entry.folder.workspace_path)]
        skill = bundle(suite.skill.path, private=suite.private)
    for iteration, manifest in entry.folder.readable_iterations():
        if stored and iteration.name == stored.iteration:
            command += agent_flags(manifest)

    def state(item: suggestions.Suggestion) -> str:
        if skill:
            return standing(item, skill)
        return "applied" if item.applied else "open"

    return _page(request, "suggestions", stored=stored, standing=state, command=skill and shlex.join(command))


def improvement(request: Request) -> Response:
    entry = entry_of(request)
    stored = {
        search.name: search for search in reversed(entry.folder.iterations("improve")) if entry.holds(search.path)
    }
    chosen = request.query_params.get("search") or next(iter(stored), None)
    if chosen and chosen not in stored:
        raise HTTPException(404, f"{entry.id} has no {chosen}.")
    result = files.read_if_present(BodyStudy.result_path(stored[chosen]), Improvement) if chosen else None
    skill = [str(entry.skill_path or "SKILL"), "--workspace", str(entry.folder.workspace_path)]
    return _page(
        request,
        "improve",
        searches=list(stored),
        chosen=chosen,
        result=result,
        page=result and BodyStudy.in_words(result)[0],
        command=shlex.join(["skill-lift", "improve", *skill]),
    )
