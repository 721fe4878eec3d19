"""Puts a run's judged assertions to a model, and counts its votes."""

import json
import re
from dataclasses import dataclass

from anyio import to_thread
from pydantic import ValidationError

from skill_evals.checks import JUDGED_KINDS
from skill_evals.checks.judged import JudgedCheck, Reply, ReplySchema, Verdict, numbered, reply_schema
from skill_evals.judging import blinding
from skill_evals.judging.judge_input import Block, case_blocks, run_blocks
from skill_evals.judging.judge_prompt import LAYOUT, JudgeInput, found_in, normalized, render, size
from skill_evals.judging.judge_schemas import REMARKS, passes, quote_lists, quoted_grounds, verdict_schema
from skill_evals.judging.rows import Row, graded, ungraded
from skill_evals.judging.submission import StoredSubmission
from skill_evals.llm import ask
from skill_evals.llm.base import InvalidReply, Meter, Model, Question, SchemaTooLarge
from skill_evals.records import Grade
from skill_evals.store.cache import ReplyCache
from skill_evals.store.restored import RestoredRun
from skill_evals.suites.model import Case, Skill
from skill_evals.wording import quote
from skill_evals_runner.data import digest, first_few
from skill_evals_runner.secrets.redaction import REDACTED, Redactor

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
_REDACTIONS = (
    f"The work holds the real value of a key, token or password where you see {REDACTED}. Set `needs_omitted` to true "
    "for each assertion whose result could change with what that value is."
)
_ASSERTIONS_SHARE = 8
"""This part of the room is set aside for assertions, so that editing one leaves the others' material as it was."""


@dataclass(frozen=True)
class Judge:
    """The model that grades, how many votes it casts, and where its verdicts are kept."""

    model: Model
    votes: int = 1
    cache: ReplyCache | None = None

    def recall(self, key: str, schema: ReplySchema) -> Verdict | None:
        stored = self.cache.get(key) if self.cache is not None else None
        try:
            return None if stored is None else schema.model_validate_json(stored).model_dump()
        except ValidationError:
            return None

    def remember(self, key: str, verdict: Verdict) -> None:
        if self.cache is not None:
            self.cache.put(key, json.dumps(Redactor().json(verdict)))


async def judge_run(
    checks: list[JudgedCheck], case: Case, run: RestoredRun, skill: Skill, judge: Judge, meter: Meter
) -> tuple[list[Row], list[str]]:
    """A row per check, and notes for the user. Those about the skill go apart, to keep the rest blind."""
    submission, repeat = StoredSubmission(run.folder, run.record, skill), run.record.number
    groups: dict[bool, list[JudgedCheck]] = {}
    about_skill = await to_thread.run_sync(lambda: {c: blinding.is_about_skill(c, submission.skill) for c in checks})
    for check, unblinded in about_skill.items():
        groups.setdefault(not unblinded, []).append(check)
    rows: dict[JudgedCheck, Row] = {}
    notes: list[str] = []
    for blind, group in groups.items():
        shown = await to_thread.run_sync(_judge_input, group, case, submission, judge.model, blind)
        redacted = bool(run.hidden) and any(REDACTED in f"{block.title} {block.text}" for block in shown.blocks)
        votes = [
            await _Vote(shown, judge, meter, repeat, number, redacted).cast(group) for number in range(judge.votes)
        ]
        rows |= {check: _majority(check, [vote[check] for vote in votes]) for check in group}
        notes += shown.notes
    return [rows[check] for check in checks], list(dict.fromkeys(notes))


def _judge_input(
    checks: list[JudgedCheck], case: Case, submission: StoredSubmission, model: Model, blind: bool
) -> JudgeInput:
    reserved = max(sum(map(size, _assertion_blocks(checks))), model.max_chars // _ASSERTIONS_SHARE)
    room = model.max_chars - len(SYSTEM + _GAPS + "".join(kind.guide for kind in JUDGED_KINDS.values())) - reserved
    blocks = [*case_blocks(case, submission.skill, model), *run_blocks(case, submission, model, blind=blind)]
    return JudgeInput.fitted(blocks, room)


def _assertion_blocks(checks: list[JudgedCheck]) -> list[Block]:
    return [
        Block("assertion", check.wording(), {"id": key} | ({"turn": str(check.turn)} if check.turn else {}))
        for key, check in numbered("a", checks).items()
    ]


@dataclass(frozen=True)
class _Vote:
    shown: JudgeInput
    judge: Judge
    meter: Meter
    repeat: int
    number: int
    redacted: bool
    """Secrets are hidden in what is shown."""

    async def cast(self, checks: list[JudgedCheck]) -> dict[JudgedCheck, Row]:
        """Asks, in one call, for the verdicts that the cache lacks."""
        cached = {check: self.judge.recall(self._key(check), self._schema(check)) for check in checks}
        rows = {check: self._row(check, verdict) for check, verdict in cached.items() if verdict}
        pending = [check for check in checks if check not in rows]
        return rows | (await self._ask(pending) if pending else {})

    def _key(self, check: JudgedCheck) -> str:
        question = (SYSTEM, check.guide, check.wording(), self.shown.hash)
        return digest(
            *question,
            *[_REDACTIONS] * self.redacted,
            self.judge.model.name + self.judge.model.origin,
            f"{check.turn} {self.repeat} {self.number}",
        )

    def _schema(self, check: JudgedCheck) -> ReplySchema:
        return verdict_schema(check, gaps=bool(self.shown.gaps) or self.redacted)

    async def _ask(self, checks: list[JudgedCheck]) -> dict[JudgedCheck, Row]:
        """Each check gets its first sound verdict, or is ungraded with the reason why it has none."""
        pending = numbered("a", checks)
        rows: dict[JudgedCheck, Row] = {}
        invented: dict[str, str] = {}

        def accept(reply: Reply) -> None:
            for key, verdict in reply.model_dump(include=set(pending)).items():
                if (unfound := self._unfound_quote(pending[key], verdict)) is None:
                    check = pending.pop(key)
                    self.judge.remember(self._key(check), verdict)
                    rows[check] = self._row(check, verdict)
                else:
                    invented[key] = quote(unfound)
            if pending:
                raise InvalidReply(
                    "; ".join(f"{key} quotes {invented[key]}, which is not in the work" for key in pending)
                )

        guides = [kind.guide for name, kind in JUDGED_KINDS.items() if any(check.type == name for check in checks)]
        system = "\n\n".join([SYSTEM, *guides, *[_GAPS] * bool(self.shown.gaps), *[_REDACTIONS] * self.redacted])
        notice = [Block("omitted", f"The secrets shown as {REDACTED}.")] * self.redacted
        blocks = [*self.shown.blocks, *notice, *_assertion_blocks(checks)]
        question = Question(system, render(blocks), _tokens(checks))
        schema = reply_schema("Verdicts", **numbered("a", map(self._schema, checks)))
        try:
            await ask(self.judge.model, question, schema, self.meter, check=accept, can_split=len(checks) > 1)
        except SchemaTooLarge:
            half = len(checks) // 2
            return await self._ask(checks[:half]) | await self._ask(checks[half:])
        except InvalidReply as error:
            for key, check in pending.items():
                misquoted = f"The judge quoted {invented.get(key)}, which is not in the output or transcript."
                rows[check] = ungraded(check, misquoted if key in invented else f"The judge did not rule: {error}")
        return rows

    def _unfound_quote(self, check: JudgedCheck, verdict: Verdict) -> str | None:
        """Words that may come from a picture cannot be checked. They are dropped, so that every quote shown is real."""
        if verdict.get("passed") is False:
            # In failing an assertion, a judge often quotes the words that it looked for in vain.
            sought = check.text.casefold()
            verdict["quotes"] = [q for q in verdict["quotes"] if q.casefold() not in sought or self.shown.holds(q)]
        if self.shown.has_pictures:
            for quotes in quote_lists(verdict, ("quotes",)):
                quotes[:] = filter(self.shown.holds, quotes)
            return None
        for part in passes(verdict):
            if part["quotes"] and not any(map(self.shown.is_work, part["quotes"])):
                return str(part["quotes"][0])
        claimed = [quote for quotes in quote_lists(verdict) for quote in quotes]
        # In its own words, a judge may also cite what it was asked to look for.
        asked = [check.wording(), *(block.text for block in self.shown.blocks if block.kind == "expected")]
        claimed += (quote for quote in quoted_grounds(verdict) if not found_in(quote, map(normalized, asked)))
        return next((quote for quote in claimed if not self.shown.holds(quote)), None)

    def _row(self, check: JudgedCheck, verdict: Verdict) -> Row:
        """A judge may rule on what it never saw without saying so. Then only a quote shows that it had grounds."""
        unseen = [block.title for block in self.shown.gaps]
        named = [title for title in unseen if _mentions(check.wording(), title)]
        if verdict.get("needs_omitted") or (named and not any(quote_lists(verdict))):
            titles = first_few(
                list(dict.fromkeys(named or unseen + [f"the secrets stored as {REDACTED}"] * self.redacted)), 10
            )
            return ungraded(check, f"It depends on material that the judge was not shown: {titles}.")
        passed, evidence, details = check.score(verdict)
        return graded(check, passed, evidence, remark=REMARKS.get(verdict["remark"]), **details)


def _mentions(text: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text))


def _tokens(checks: list[JudgedCheck]) -> int:
    """Room for thinking, and for each statement, section and fact."""
    entries = sum(check.wording().count("\n") + 1 for check in checks)
    return min(max(8000, 4000 + 250 * entries), 21_000)


def _majority(check: JudgedCheck, votes: list[Row]) -> Row:
    """More than half of the votes asked for must agree, so that no lost vote could have changed the result."""
    if len(votes) == 1:
        return votes[0]
    cast = [vote for vote in votes if isinstance(vote, Grade)]
    for passed in (True, False):
        if len(side := [vote for vote in cast if vote.passed == passed]) * 2 > len(votes):
            side.sort(key=lambda vote: vote.facts.recall if vote.facts else vote.score or 0)
            remark = next((vote.remark for vote in side if vote.remark), None)
            return side[len(side) // 2].model_copy(update={"votes": tuple(v.passed for v in cast), "remark": remark})
    in_favour = sum(vote.passed for vote in cast)
    lost = [vote.reason for vote in votes if not isinstance(vote, Grade)]
    tally = f"No majority in {len(votes)} votes: {in_favour} for a pass, {len(cast) - in_favour} against"
    return ungraded(check, f"{tally}, {len(lost)} unusable. {lost[0]}" if lost else f"{tally}.")
