"""Puts a run's judged assertions to a model, and counts its votes."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from anyio import to_thread
from pydantic import ValidationError

from skill_evals.checks import Judged
from skill_evals.judging import blinding, judge_schemas
from skill_evals.judging.judge_input import Block, case_blocks, run_blocks
from skill_evals.judging.judge_prompt import LAYOUT, Exhibit, bare, found_in, size, written
from skill_evals.judging.judge_schemas import Form, Ruling
from skill_evals.judging.rows import Row, listed, quoted, ungraded
from skill_evals.judging.submission import Submission
from skill_evals.llm import ask
from skill_evals.llm.base import InvalidReply, Meter, Model, Question
from skill_evals.records import Grade, RunRecord
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.data import digest

SYSTEM = f"""\
You grade an AI agent's work against assertions. Judge each assertion on its own, by what the work shows. A claim by \
the agent that it did something is no proof, and length earns nothing.

{LAYOUT}

`request` is what the user asked, `input` a file they gave, and `expected` their idea of a good result. The rest is \
the agent's work. An assertion with a `turn` is about the agent's work in that turn only.

Reply with JSON that has one entry per assertion id. `evidence` is one or two sentences in your own words. `quotes` \
are short passages copied exactly from the work; they are checked, so give none rather than a paraphrase. `remark` is \
`trivial` if even poor work would meet the assertion, `unverifiable` if this material cannot show it, else `none`."""
_GAPS = (
    "Some material is marked `omitted`. Set `needs_omitted` to true for each assertion whose result could change with "
    "what you were not shown."
)
_ASSERTIONS_SHARE = 8
"""This part of the room is set aside for assertions, so that editing one leaves the others' material as it was."""


class Cache(Protocol):
    """Keeps the judge's usable replies. Keys are safe as file names."""

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, value: str) -> None: ...


@dataclass(frozen=True)
class Judge:
    model: Model
    votes: int = 1
    cache: Cache | None = None

    def recall(self, key: str, form: type[Form]) -> Ruling | None:
        stored = self.cache.get(key) if self.cache is not None else None
        try:
            return None if stored is None else form.model_validate_json(stored).model_dump()
        except ValidationError:
            return None

    def remember(self, key: str, ruling: Ruling) -> None:
        if self.cache is not None:
            self.cache.put(key, json.dumps(ruling))


async def judge_run(
    assertions: list[Judged],
    case: Case,
    submission: Submission,
    record: RunRecord,
    skill: Skill,
    judge: Judge,
    meter: Meter,
) -> tuple[list[Row], list[str]]:
    """A row per assertion, and notes for the user. Those about the skill go apart, to keep the rest blind."""
    blind = await to_thread.run_sync(lambda: [not blinding.is_about_skill(each, skill) for each in assertions])
    rows: dict[Judged, Row] = {}
    notes: list[str] = []
    for hidden in dict.fromkeys(blind):
        group = list(dict.fromkeys(each for each, flag in zip(assertions, blind, strict=True) if flag == hidden))
        exhibit = await to_thread.run_sync(_exhibit, group, case, submission, skill, judge.model, hidden)
        hearing = _Hearing(exhibit, judge, meter, record.number)
        votes = [await hearing.vote(group, number) for number in range(judge.votes)]
        rows |= {each: _majority(each, [vote[each] for vote in votes]) for each in group}
        notes += exhibit.notes
    return [rows[each] for each in assertions], list(dict.fromkeys(notes))


def _exhibit(
    group: list[Judged], case: Case, submission: Submission, skill: Skill, model: Model, blind: bool
) -> Exhibit:
    reserved = max(size(_assertion_blocks(group)), model.max_chars // _ASSERTIONS_SHARE)
    room = model.max_chars - len(SYSTEM + _GAPS + "".join(judge_schemas.GUIDES.values())) - reserved
    blocks = [*case_blocks(case, skill, model), *run_blocks(case, submission, skill, model, blind=blind)]
    return Exhibit.fitted(blocks, room)


def _assertion_blocks(assertions: list[Judged]) -> list[Block]:
    return [
        Block(
            "assertion",
            judge_schemas.wording(each),
            {"id": f"a{number}"} | ({"turn": str(each.turn)} if each.turn else {}),
        )
        for number, each in enumerate(assertions, 1)
    ]


@dataclass(frozen=True)
class _Hearing:
    exhibit: Exhibit
    judge: Judge
    meter: Meter
    repeat: int

    async def vote(self, assertions: list[Judged], number: int) -> dict[Judged, Row]:
        """Asks, in one call, for the rulings that the cache lacks."""
        keys = {each: self._key(each, number) for each in assertions}
        rulings = {each: found for each in assertions if (found := self.judge.recall(keys[each], self._form(each)))}

        def accept(assertion: Judged, ruling: Ruling) -> None:
            rulings[assertion] = ruling
            self.judge.remember(keys[assertion], ruling)

        pending = [each for each in assertions if each not in rulings]
        problems = await self._ask(pending, accept) if pending else {}
        return {
            each: self._row(each, rulings[each]) if each in rulings else ungraded(each, problems[each])
            for each in assertions
        }

    def _key(self, assertion: Judged, vote: int) -> str:
        question = (SYSTEM, judge_schemas.GUIDES[assertion.type], judge_schemas.wording(assertion), self.exhibit.hash)
        return digest(*question, self.judge.model.name, f"{assertion.turn} {self.repeat} {vote}")

    def _form(self, assertion: Judged) -> type[Form]:
        return judge_schemas.form(assertion, gaps=bool(self.exhibit.gaps))

    async def _ask(self, assertions: list[Judged], accept: Callable[[Judged, Ruling], None]) -> dict[Judged, str]:
        """Accepts each assertion's first sound ruling, and says why the others have none."""
        pending = {f"a{number}": each for number, each in enumerate(assertions, 1)}
        invented: dict[str, str] = {}

        def check(reply: Form) -> None:
            for key, ruling in reply.model_dump(include=set(pending)).items():
                if (quote := self._unfound_quote(pending[key], ruling)) is None:
                    accept(pending.pop(key), ruling)
                else:
                    invented[key] = quote
            if pending:
                raise InvalidReply(
                    "; ".join(f"{key} quotes {quoted(invented[key])}, which is not in the work" for key in pending)
                )

        guides = [
            guide for kind, guide in judge_schemas.GUIDES.items() if any(each.type == kind for each in assertions)
        ]
        system = "\n\n".join([SYSTEM, *guides, *([_GAPS] if self.exhibit.gaps else [])])
        question = Question(
            system, written([*self.exhibit.blocks, *_assertion_blocks(assertions)]), _tokens(assertions)
        )
        shape = judge_schemas.reply_form(tuple(map(self._form, assertions)))
        try:
            await ask(self.judge.model, question, shape, self.meter, check=check)
        except InvalidReply as error:
            return {
                each: f"The judge quoted {quoted(invented[key])}, which is not in the output or transcript."
                if key in invented
                else f"The judge did not rule: {error}"
                for key, each in pending.items()
            }
        return {}

    def _unfound_quote(self, assertion: Judged, ruling: Ruling) -> str | None:
        """Words that may come from a picture cannot be checked. They are dropped, so that every quote shown is real."""
        if ruling.get("passed") is False:
            # In failing an assertion, a judge often quotes the words that it looked for in vain.
            sought = assertion.text.casefold()
            ruling["quotes"] = [q for q in ruling["quotes"] if q.casefold() not in sought or self.exhibit.holds(q)]
        if self.exhibit.has_pictures:
            for quotes in judge_schemas.quote_lists(ruling, ("quotes",)):
                quotes[:] = filter(self.exhibit.holds, quotes)
            return None
        for part in judge_schemas.passes(ruling):
            if part["quotes"] and not any(map(self.exhibit.is_work, part["quotes"])):
                return str(part["quotes"][0])
        claimed = [quote for quotes in judge_schemas.quote_lists(ruling) for quote in quotes]
        # In its own words, a judge may also cite what it was asked to look for.
        asked = [
            judge_schemas.wording(assertion),
            *(block.text for block in self.exhibit.blocks if block.kind == "expected"),
        ]
        claimed += (quote for quote in judge_schemas.quoted_grounds(ruling) if not found_in(quote, map(bare, asked)))
        return next((quote for quote in claimed if not self.exhibit.holds(quote)), None)

    def _row(self, assertion: Judged, ruling: Ruling) -> Row:
        """A judge may rule on what it never saw without saying so. Then only a quote shows that it had grounds."""
        unseen = [block.title for block in self.exhibit.gaps]
        named = [title for title in unseen if _mentions(judge_schemas.wording(assertion), title)]
        if ruling.get("needs_omitted") or (named and not any(judge_schemas.quote_lists(ruling))):
            titles = listed(list(dict.fromkeys(named or unseen)))
            return ungraded(assertion, f"It depends on material that the judge was not shown: {titles}.")
        return judge_schemas.scored(assertion, ruling)


def _mentions(text: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text))


def _tokens(assertions: list[Judged]) -> int:
    """Room for thinking, and for each statement, section and fact."""
    entries = sum(judge_schemas.wording(each).count("\n") + 1 for each in assertions)
    return min(max(8000, 4000 + 250 * entries), 21_000)


def _majority(assertion: Judged, votes: list[Row]) -> Row:
    """More than half of the votes asked for must agree, so that no lost vote could have changed the result."""
    if len(votes) == 1:
        return votes[0]
    cast = [vote for vote in votes if isinstance(vote, Grade)]
    for passed in (True, False):
        if len(side := [vote for vote in cast if vote.passed == passed]) * 2 > len(votes):
            side.sort(key=lambda vote: vote.facts.recall if vote.facts else vote.score or 0)
            remark = next((vote.remark for vote in side if vote.remark), None)
            return side[len(side) // 2].model_copy(update={"votes": tuple(v.passed for v in cast), "remark": remark})
    passes = sum(vote.passed for vote in cast)
    lost = [vote.reason for vote in votes if not isinstance(vote, Grade)]
    tally = f"No majority in {len(votes)} votes: {passes} for a pass, {len(cast) - passes} against"
    return ungraded(assertion, f"{tally}, {len(lost)} unusable. {lost[0]}" if lost else f"{tally}.")
