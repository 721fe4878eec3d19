"""`history`, for a terminal."""

from tabulate import tabulate

from skill_evals import wording
from skill_evals.analysis.status.history import History, HistoryEntry, Stability, UsageTotal
from skill_evals.report.sentences import lift_over

_HEADERS = ("#", "When", "Version", "Suite", "Agent", "Pass rate", "Lift", "Status", "Trigger", "No-trigger", "Cost")


def describe(history: History) -> str:
    counts = (
        f"{wording.count(len(history.iterations), 'iteration')} of {wording.count(len(history.versions), 'version')}"
    )
    blocks = [wording.clip(f"{history.skill}: {counts}, in {history.path}", 1000)]
    if history.iterations:
        blocks.append(tabulate([_row(history, entry) for entry in history.iterations], _HEADERS, disable_numparse=True))
    blocks += (wording.clip(f"Left out, because of a damaged file: {message}", 1000) for message in history.damaged)
    if len({entry.suite_hash for entry in history.iterations}) > 1:
        blocks.append("Compare scores only where Suite is the same. It changes with an edit, or a choice of cases.")
    if history.use_by_role:
        rows = [
            (role, f"{total.requests:,}", wording.total(total.tokens, total.known_tokens, wording.number), _cost(total))
            for role, total in history.use_by_role.items()
        ]
        blocks.append(tabulate(rows, ("Role", "Requests", "Tokens", "Cost"), disable_numparse=True))
    if history.stability and history.stability.advisory:
        blocks.append(_advice(history.stability))
    return "\n\n".join(blocks)


def _row(history: History, entry: HistoryEntry) -> tuple[str, ...]:
    if spent := history.use_by_iteration.get(entry.name):
        cost = _cost(spent)
    elif entry.complete:
        cost = wording.dollars(0)
    else:
        cost = wording.NOT_MEASURED
    return (
        entry.name.removeprefix("iteration-"),
        f"{entry.created_at.astimezone():%Y-%m-%d %H:%M}",
        (entry.skill_hash or "")[:8],
        (entry.suite_hash or "")[:4],
        wording.clip(" ".join(filter(None, (entry.agent, entry.model))), 28),
        wording.percent(entry.pass_rate),
        lift_over(entry.lift, entry.baseline_arm),
        entry.status.state if entry.status else "incomplete",
        wording.percent(entry.trigger_accuracy),
        wording.percent(entry.no_trigger_accuracy),
        cost,
    )


def _cost(total: UsageTotal) -> str:
    return wording.total(total.cost_usd, total.priced_cost_usd)


def _advice(stability: Stability) -> str:
    passed = f"the gate would have passed its last {wording.count(stability.streak, 'iteration')}"
    if stability.stable:
        return f"This advisory suite is stable enough to gate: {passed}. Remove `advisory` to enforce it."
    return (
        f"This advisory suite is not yet stable enough to gate: {passed}, and {stability.needed} in a row are needed."
    )
