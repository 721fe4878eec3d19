"""What the judge said beyond pass and fail, and how far it can be believed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from skill_evals.analysis import looks, sequential, stats
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.triggers import Accuracy
from skill_evals.checks import JUDGED_KINDS
from skill_evals.records import Calibration, Grade, Preference, Results
from skill_evals_runner.data import Data


class SectionRow(Data):
    """A rubric section's mean score, 0 to 100."""

    case: str
    rubric: str
    section: str | None
    """Null for the weighted total."""
    with_skill: float | None
    baseline: float | None
    change: float | None


class FactsArm(Data):
    """How well one arm's outputs stated the expected facts."""

    recall: float | None
    precision: float | None
    missing: dict[str, int]
    """In how many runs, as for `invented` and `misplaced`."""
    invented: dict[str, int]
    misplaced: dict[str, int]


class FactsRow(Data):
    """One facts assertion of a case, in each arm."""

    case: str
    assertion: str
    with_skill: FactsArm | None
    baseline: FactsArm | None


class Votes(Data):
    """How often the judge disagreed with itself, among grades that had several votes."""

    grades: int
    split: int
    """Those on which the votes disagreed."""


class Pairwise(Data):
    """The judge's side-by-side preferences, and signs of bias in them."""

    wins: int
    """Pairs in which the with-skill output was preferred in both orders."""
    ties: int
    losses: int
    unjudged: int
    p_value: float | None
    """A sign test over cases, since the pairs of one case are not independent."""
    first_position: Accuracy
    """Of the single judgements that chose a side, those that chose the first. Unbiased is a half."""
    longer_won: Accuracy
    """Of the decided pairs of unequal length."""


class Judging(Data):
    """The judge's scores and preferences, and the evidence of its reliability."""

    used: bool = False
    """Whether a model graded or compared anything."""
    calibration: Calibration | None = None
    votes: Votes | None = None
    sections: tuple[SectionRow, ...] = ()
    facts: tuple[FactsRow, ...] = ()
    pairwise: Pairwise | None = None


def section_scores(grades: Sequence[Grade]) -> dict[str | None, float | None]:
    """Return the mean score of each rubric section by its name, and of the weighted total under None."""
    found = defaultdict[str | None, list[float]](list)
    for grade in grades:
        if grade.score is not None:
            found[None].append(grade.score)
        for name, score in (grade.sections or {}).items():
            found[name].append(score)
    return {name: stats.mean(values) for name, values in found.items()}


def _sections(case: str, rubric: str, new: Sequence[Grade], base: Sequence[Grade]) -> Iterator[SectionRow]:
    after = section_scores(new)
    before = section_scores(base)
    for name in after | before:
        now = after.get(name)
        was = before.get(name)
        change = stats.difference(now, was)
        yield SectionRow(case=case, rubric=rubric, section=name, with_skill=now, baseline=was, change=change)


def _facts(grades: Sequence[Grade]) -> FactsArm | None:
    found = [grade.facts for grade in grades if grade.facts]
    if not found:
        return None
    return FactsArm(
        recall=stats.mean(facts.recall for facts in found),
        precision=stats.mean(facts.precision for facts in found),
        missing=Counter(text for facts in found for text in facts.missing),
        invented=Counter(text for facts in found for text in facts.invented),
        misplaced=Counter(text for facts in found for text in facts.misplaced),
    )


def _sign_p(won: int, lost: int, cases: Sequence[CaseRuns]) -> float:
    """The sign test over cases, allowing for rounds that ended on what the same outputs scored."""
    p_value = stats.sign_p(won, lost)
    rounds = looks.common_rounds(looks.lift_pairs(cases))
    return p_value if rounds is None else sequential.adjusted(p_value, rounds)


def _pairwise(preferences: Sequence[Preference], cases: Sequence[CaseRuns]) -> Pairwise:
    judged = [item for item in preferences if item.is_judged]
    margins = Counter[int]()
    net_by_case = Counter[str]()
    positions = Counter[str | None]()
    longer_won = []
    for item in judged:
        margin = item.margin
        margins[margin] += 1
        net_by_case[item.case] += margin
        positions.update((item.skill_first, item.skill_second))
        winners_extra_length = margin * (item.skill_length - item.baseline_length)
        if winners_extra_length:
            longer_won.append(winners_extra_length > 0)
    cases_won = sum(net > 0 for net in net_by_case.values())
    cases_lost = sum(net < 0 for net in net_by_case.values())
    return Pairwise(
        wins=margins[1],
        ties=margins[0],
        losses=margins[-1],
        unjudged=len(preferences) - len(judged),
        p_value=_sign_p(cases_won, cases_lost, cases) if judged else None,
        first_position=Accuracy.of(positions["first"], positions["first"] + positions["second"]),
        longer_won=Accuracy.of(longer_won.count(True), len(longer_won)),
    )


def _votes(grades: Sequence[Grade]) -> Votes | None:
    ballots = [grade.votes for grade in grades if grade.votes and len(grade.votes) > 1]
    if not ballots:
        return None
    return Votes(grades=len(ballots), split=sum(len(set(votes)) > 1 for votes in ballots))


def judging(results: Results, cases: Sequence[CaseRuns]) -> Judging:
    """Gather the judge's rubric scores, facts, votes and preferences over all the cases."""
    grades: list[Grade] = []
    sections: list[SectionRow] = []
    facts = []
    for case in cases:
        for text in case.new.grades | case.base.grades:
            new = case.new.grades.get(text, [])
            base = case.base.grades.get(text, [])
            grades += new + base
            sections += _sections(case.label, text, new, base)
            if any(grade.facts for grade in new + base):
                facts.append(FactsRow(case=case.label, assertion=text, with_skill=_facts(new), baseline=_facts(base)))
    return Judging(
        used=bool(results.preferences) or any(grade.kind in JUDGED_KINDS for grade in grades),
        calibration=results.manifest.calibration,
        votes=_votes(grades),
        sections=tuple(sections),
        facts=tuple(facts),
        pairwise=_pairwise(results.preferences, cases) if results.preferences else None,
    )
