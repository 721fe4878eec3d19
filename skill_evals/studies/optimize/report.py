"""A search for a description, or the trial of one, in words."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from skill_evals.analysis import stats
from skill_evals.report import sentences, terminal
from skill_evals.report.blocks import Block, Bullets, Page, Table, section, table
from skill_evals.studies.optimize.analysis import Candidate, PairedVerdict, QueryGain, Search, Side, Tally
from skill_evals.studies.searching.report import cost, outlook, provenance
from skill_evals.suites.paths import shown
from skill_evals.wording import NOT_MEASURED, count, p_value, percent, quote, signed

_SHOWN_QUERIES = 30
_RESULTS = {"better": "Better", "worse": "Worse", "mixed": "A trade-off", "inconclusive": "No proven difference"}
_MORE = "skill-lift init --draft drafts more."


def page(search: Search) -> Page:
    sections = [
        *section("Description", _texts(search)),
        *section("Scores", [_scores(search)]),
        *section("Queries", ["Runs that loaded the skill:", _queries(search, list(search.queries))]),
        *section("Candidates", _candidates(search)),
        *section(
            "Notes", [*search.notes, cost(search, proposed=search.kind == "optimize"), provenance(search, "queries")]
        ),
    ]
    return Page(f"{search.skill}: description", _headline(search), list(_reading(search)), sections)


def summary(search: Search) -> str:
    """Report for a terminal. Of the queries, it shows only those that went wrong under either description."""
    misrouted = [row for row in search.queries if any(_wrong(row, side) for side in (row.before, row.after))]
    blocks = [
        f"{search.skill}: {_headline(search)}",
        *_reading(search),
        *_texts(search),
        _scores(search),
        "Runs that loaded the skill, where any went wrong:" if misrouted else None,
        _queries(search, misrouted, _SHOWN_QUERIES),
        f"And {len(misrouted) - _SHOWN_QUERIES:,} more in the report." if len(misrouted) > _SHOWN_QUERIES else None,
        *_candidates(search),
        Bullets("Notes:", search.notes),
        cost(search, proposed=search.kind == "optimize"),
    ]
    return terminal.render_blocks(blocks)


def applied(search: Search, file: Path) -> str:
    caveats = {"better": "", "mixed": " It trades one accuracy for the other: see the scores above."}
    caveat = caveats.get(search.verdict.result if search.verdict else "", " The gain is unproven.")
    return f"Applied the new description to {shown(file)}.{caveat}"


def next_step(search: Search) -> str | None:
    if search.kind != "optimize" or not (search.winner and search.verdict) or search.verdict.result == "worse":
        return None
    return "SKILL.md is unchanged. To use the winner, at no further cost: repeat the command with --resume --apply."


def _headline(search: Search) -> str:
    if verdict := search.verdict:
        opening = _RESULTS[verdict.result]
        which = "held-out " if search.kind == "optimize" else ""
        return (
            f"{opening} on {count(verdict.queries, f'{which}query', f'{which}queries')}: {percent(verdict.after)} of "
            f"runs went right, against {percent(verdict.before)} before ({signed(verdict.lift)} points, "
            f"{p_value(verdict.p_value)})." + (" But it takes its neighbours' queries." if search.taken else "")
        )
    if not search.finished:
        state = "A candidate scores better so far, but nothing is proven yet." if search.winner else "No verdict yet."
        return f"Unfinished. {state}"
    if search.candidates[0].score == 1:
        return "The description already routes every development query right, so there is nothing to fix."
    return "No candidate beat the current description, which stays."


def _reading(search: Search) -> Iterator[Block]:
    """Say how far the headline can be believed."""
    if search.stopped:
        yield f"Stopped: {search.stopped}"
    if verdict := search.verdict:
        yield from _losses(verdict)
        option = "--held-out-runs" if search.kind == "optimize" else "--runs"
        if verdict.smallest_p > stats.LEVEL:
            yield f"No result could be proven with so few queries and runs. Raise {option}, or add queries."
        elif verdict.result == "inconclusive" and verdict.lift:
            yield f"Each query had {count(verdict.runs, 'run')} a description. Raising {option} would tell more."
        yield outlook(verdict, verdict.queries, "query", "queries", _MORE)
    elif search.finished:
        harder = f" To find its limits, add harder queries: {_MORE}" if search.candidates[0].score == 1 else ""
        yield f"The held-out queries were not run, so they can still judge a later search.{harder}"
    if taken := [f"{quote(item.query, 100)}, from {item.owner}" for item in search.taken]:
        yield Bullets("Taken from neighbours:", taken)


def _sides(verdict: PairedVerdict) -> list[tuple[str, Side]]:
    named = (("Trigger", verdict.should_trigger), ("No-trigger", verdict.should_not_trigger))
    return [(name, side) for name, side in named if side]


def _losses(verdict: PairedVerdict) -> Iterator[str]:
    for name, side in _sides(verdict):
        was = side.accuracy_before
        now = side.accuracy_after
        chance = "more than chance explains" if side.harmed else "which may be chance"
        if now.correct < was.correct:
            yield f"{name} accuracy fell from {sentences.accuracy(was)} to {sentences.accuracy(now)}, {chance}."
        elif side.harmed:
            yield f"{name} runs that went right fell from {percent(side.before)} to {percent(side.after)}, {chance}."


def _texts(search: Search) -> Iterator[Block]:
    texts = {"Current": search.original}
    if search.challenger:
        texts = {"Before": search.original, "After": search.challenger}
    for label, text in texts.items():
        yield f"{label} ({count(len(text), 'character')}):"
        # A block holds 1,000 characters, and a description is never shown cut.
        yield from textwrap.wrap(text, 1000, break_on_hyphens=False)


def _scores(search: Search) -> Table:
    rows = []
    where = "held-out" if search.kind == "optimize" else "all queries"
    if verdict := search.verdict:
        rows.append([f"Runs right, {where}", percent(verdict.before), percent(verdict.after)])
        for name, side in _sides(verdict):
            accuracies = map(sentences.accuracy, (side.accuracy_before, side.accuracy_after))
            rows.append([f"{name} accuracy, {where}", *accuracies])
    scores = {item.description: item.score for item in search.candidates}
    before = scores.get(search.original)
    if search.kind == "optimize" and before is not None:
        after = scores[search.challenger] if search.challenger else None
        caveat = " (flatters the winner)" if search.winner else ""
        rows.append([f"Runs right, development{caveat}", percent(before), percent(after)])
    return table(["Score", "Before", search.challenger and "After"], rows)


def _wrong(row: QueryGain, tally: Tally | None) -> bool:
    return tally is not None and tally.fired != (tally.runs if row.should_trigger else 0)


def _queries(search: Search, rows: list[QueryGain], limit: int | None = None) -> Table:
    def loads(tally: Tally | None) -> str:
        return f"{tally.fired} of {tally.runs}" if tally else NOT_MEASURED

    ordered = sorted(rows, key=lambda row: (row.split != "held-out", not row.should_trigger))[:limit]
    split = "Split" if search.kind == "optimize" else None
    return table(
        ["Query", split, "Should load", "Before", search.challenger and "After"],
        [
            [row.query, row.split or "", "yes" if row.should_trigger else "no", loads(row.before), loads(row.after)]
            for row in ordered
        ],
    )


def _rejection(candidate: Candidate) -> str:
    line = f"{quote(candidate.description, 60)}: {candidate.reason}"
    if candidate.taken:
        line += f", such as {quote(candidate.taken[0].query, 60)}"
    return line


def _candidates(search: Search) -> Iterator[Block]:
    proposed = search.candidates[1:] if search.kind == "optimize" else ()
    rows = [[str(item.round), item.description, percent(item.score), item.status] for item in proposed]
    rejections = [_rejection(item) for item in proposed if item.reason]
    yield Table(["Round", "Candidate", "Development", "Outcome"], rows)
    yield Bullets("Rejected:", rejections)
    if search.challenger and search.finished and search.neighbour_queries and not search.taken:
        neighbours = count(search.neighbour_queries, "query", "queries")
        yield f"Of {neighbours} of its neighbours, the new description took none that the old one left alone."
