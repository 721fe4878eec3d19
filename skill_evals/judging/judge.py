"""Puts a run's judged assertions to a model, and counts its votes."""

import json
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

from anyio import to_thread
from pydantic import ValidationError

from skill_evals.checks import JUDGED_KINDS
from skill_evals.checks.judged import JudgedCheck, Reply, ReplySchema, Verdict, numbered, reply_schema
from skill_evals.judging import blinding
from skill_evals.judging.hidden_text import PASS_MAY_BE_HIDDEN, may_owe_pass_to
from skill_evals.judging.judge_input import Block, case_blocks, missing_calls, run_blocks
from skill_evals.judging.judge_prompt import LAYOUT, JudgeInput, found_in, normalized, render, size
from skill_evals.judging.judge_schemas import REMARKS, passes, quote_lists, quoted_grounds, verdict_schema
from skill_evals.judging.rows import Row, graded, ungraded
from skill_evals.judging.submission import StoredSubmission
from skill_evals.llm import ask
from skill_evals.llm.base import InvalidReply, MediaRefused, Meter, Model, Question, SchemaTooLarge
from skill_evals.records import Grade
from skill_evals.store.cache import ReplyCache
from skill_evals.store.restored import Hidden, RestoredRun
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
    f"The work holds a real key, token or password, or text from a private file, where you see {REDACTED}. Set "
    "`needs_omitted` to true for each assertion whose result could change with what stands there."
)
_WITHOUT_PICTURES = "The judge's server refused the pictures, so it was asked without them."
_MISSING_CALLS = (
    "The record of this run may lack tool calls, so the absence of one proves nothing. Give the remark `unverifiable` "
    "to each assertion whose result could change with such a call, such as one on what the agent ran or did not run, "
    "and to no other. Judge the answer and the files as usual."
)
_ABOUT_NO_CALL = re.compile(
    r"^(the )?(agent|model|assistant|claude|it)? ?(never|(does|did|must|should) ?n[o'’]t) "
    r"(runs?|ran|execut\w+|invok\w+|(us|call)\w+ .{0,40}\btools?)\b|\b(makes|made|uses|used) no tool",
    re.IGNORECASE,
)
_ASSERTIONS_SHARE = 8
"""This part of the room is set aside for assertions, so that editing one leaves the others' material as it was."""


@dataclass(frozen=True)
class Judge:
    """The model that grades, how many votes it casts, and where its verdicts are kept."""

    model: Model
    votes: int = 1
    cache: ReplyCache | None = None

    @cached_property
    def text_only(self) -> "Judge":
        """The same judge, to be shown no media. It is asked when its server has refused a question with some."""
        model = copy(self.model)
        model.media_types = frozenset()
        return replace(self, model=model)

    def recall(self, key: str, schema: ReplySchema) -> Verdict | None:
        """The cached verdict, or None if there is none that fits the schema."""
        if self.cache is None:
            return None
        stored = self.cache.get(key)
        if stored is None:
            return None
        try:
            verdict = schema.model_validate_json(stored).model_dump()
        except ValidationError:
            return None
        self.cache.note_use(key)
        return verdict

    def remember(self, key: str, verdict: Verdict) -> None:
        """Put a verdict in the cache, with its secrets hidden."""
        if self.cache is not None:
            self.cache.put(key, json.dumps(Redactor().json(verdict)))


async def judge_run(
    checks: list[JudgedCheck], case: Case, run: RestoredRun, skill: Skill, judge: Judge, meter: Meter
) -> tuple[list[Row], list[str]]:
    """A row for each check, and notes for the user. Checks about the skill are asked apart, to keep the rest blind."""
    submission = StoredSubmission(run.folder, run.record, skill)
    groups = await to_thread.run_sync(_by_blindness, checks, skill)
    rows: dict[JudgedCheck, Row] = {}
    notes: list[str] = []
    for blind, group in groups.items():
        shown = await to_thread.run_sync(_judge_input, group, case, submission, judge.model, blind)
        redacted = bool(run.hidden) and any(REDACTED in f"{block.title} {block.text}" for block in shown.blocks)
        missing = await to_thread.run_sync(partial(missing_calls, submission, blind=blind))
        if not missing and any(block.kind == "tool_call" for block in shown.gaps):
            missing = "The judge was not shown all of the tool calls, as they are too large for it."
        votes = []
        try:
            for number in range(judge.votes):
                vote = _Vote(shown, judge, meter, run.record.number, number, redacted, run.hidden, missing)
                votes.append(await vote.cast(group))
        except MediaRefused:
            all_rows, notes = await judge_run(checks, case, run, skill, judge.text_only, meter)
            return all_rows, [_WITHOUT_PICTURES, *notes]
        for check in group:
            rows[check] = _majority(check, [vote[check] for vote in votes])
        notes += shown.notes
    return [rows[check] for check in checks], list(dict.fromkeys(notes))


def _by_blindness(checks: list[JudgedCheck], skill: Skill) -> dict[bool, list[JudgedCheck]]:
    """The distinct checks, by whether they are judged blind."""
    groups: dict[bool, list[JudgedCheck]] = {}
    for check in dict.fromkeys(checks):
        blind = not blinding.is_about_skill(check, skill)
        groups.setdefault(blind, []).append(check)
    return groups


def _judge_input(
    checks: list[JudgedCheck], case: Case, submission: StoredSubmission, model: Model, blind: bool
) -> JudgeInput:
    reserved = max(sum(map(size, _assertion_blocks(checks))), model.max_chars // _ASSERTIONS_SHARE)
    room = model.max_chars - len(SYSTEM + _GAPS + "".join(kind.guide for kind in JUDGED_KINDS.values())) - reserved
    blocks = [*case_blocks(case, submission.skill, model), *run_blocks(case, submission, model, blind=blind)]
    return JudgeInput.fitted(blocks, room)


def _assertion_blocks(checks: list[JudgedCheck]) -> list[Block]:
    blocks = []
    for key, check in numbered("a", checks).items():
        labels = {"id": key}
        if check.turn:
            labels["turn"] = str(check.turn)
        blocks.append(Block("assertion", check.wording(), labels))
    return blocks


@dataclass(frozen=True)
class _Vote:
    """One of the judge's votes on the assertions of one run."""

    shown: JudgeInput
    judge: Judge
    meter: Meter
    repeat: int
    number: int
    redacted: bool
    """Secrets are hidden in what is shown."""
    hidden: Hidden
    missing_calls: str | None
    """Why some of the agent's calls may not be shown."""

    async def cast(self, checks: list[JudgedCheck]) -> dict[JudgedCheck, Row]:
        """A row for each check. The verdicts that the cache lacks are asked for in one call."""
        rows = {}
        pending = []
        for check in checks:
            if verdict := self.judge.recall(self._key(check), self._schema(check)):
                rows[check] = self._row(check, verdict)
            else:
                pending.append(check)
        if pending:
            rows |= await self._ask(pending)
        return rows

    def _key(self, check: JudgedCheck) -> str:
        """The verdict's key in the cache. If its parts change, every verdict has to be paid for again."""
        parts = [SYSTEM, check.guide, check.wording(), self.shown.hash]
        if self.redacted:
            parts.append(_REDACTIONS)
        parts.append(self.judge.model.name + self.judge.model.origin)
        parts.append(f"{check.turn} {self.repeat} {self.number}")
        return digest(*parts)

    def _schema(self, check: JudgedCheck) -> ReplySchema:
        return verdict_schema(check, gaps=bool(self.shown.gaps or self.shown.unrecorded) or self.redacted)

    async def _ask(self, checks: list[JudgedCheck]) -> dict[JudgedCheck, Row]:
        """Each check gets its first sound verdict, or is ungraded with the reason why it has none."""
        pending = numbered("a", checks)
        rows: dict[JudgedCheck, Row] = {}
        invented: dict[str, str] = {}

        def accept(reply: Reply) -> None:
            for key, verdict in reply.model_dump(include=set(pending)).items():
                unfound = self._unfound_quote(pending[key], verdict)
                if unfound is None:
                    check = pending.pop(key)
                    self.judge.remember(self._key(check), verdict)
                    rows[check] = self._row(check, verdict)
                else:
                    invented[key] = quote(unfound)
            if pending:
                faults = [f"{key} quotes {invented[key]}, which is not in the work" for key in pending]
                raise InvalidReply("; ".join(faults))

        question = self._question(checks)
        schema = reply_schema("Verdicts", **numbered("a", map(self._schema, checks)))
        try:
            await ask(self.judge.model, question, schema, self.meter, check=accept, can_split=len(checks) > 1)
        except SchemaTooLarge:
            half = len(checks) // 2
            return await self._ask(checks[:half]) | await self._ask(checks[half:])
        except InvalidReply as error:
            for key, check in pending.items():
                if key in invented:
                    reason = f"The judge quoted {invented[key]}, which is not in the output or transcript."
                else:
                    reason = f"The judge did not rule: {error}"
                rows[check] = ungraded(check, reason)
        return rows

    def _question(self, checks: list[JudgedCheck]) -> Question:
        kinds = {check.type for check in checks}
        system = [SYSTEM, *(kind.guide for name, kind in JUDGED_KINDS.items() if name in kinds)]
        blocks = list(self.shown.blocks)
        if self.shown.gaps or self.shown.unrecorded:
            system.append(_GAPS)
        if self.missing_calls:
            system.append(_MISSING_CALLS)
        if self.redacted:
            system.append(_REDACTIONS)
            blocks.append(Block("omitted", f"The secrets shown as {REDACTED}."))
        blocks += _assertion_blocks(checks)
        return Question("\n\n".join(system), render(blocks), _tokens(checks))

    def _unfound_quote(self, check: JudgedCheck, verdict: Verdict) -> str | None:
        """The first of the verdict's quotes that is not in the run. Those that are no fault are dropped from it."""
        if verdict.get("passed") is False:
            self._drop_sought_words(check, verdict)
        if self.shown.has_pictures:
            # Words that may come from a picture cannot be checked. Without them, every quote that is shown is real.
            for quotes in quote_lists(verdict, ("quotes",)):
                quotes[:] = filter(self.shown.holds, quotes)
            return None
        for part in passes(verdict):
            if part["quotes"] and not any(map(self.shown.is_work, part["quotes"])):
                return str(part["quotes"][0])
        for words in self._claimed_quotes(check, verdict):
            if not self.shown.holds(words):
                return words
        return None

    def _drop_sought_words(self, check: JudgedCheck, verdict: Verdict) -> None:
        """Drop the quotes that only repeat the assertion. A judge often quotes the words that it looked for in vain."""
        sought = check.text.casefold()
        verdict["quotes"] = [
            words for words in verdict["quotes"] if words.casefold() not in sought or self.shown.holds(words)
        ]

    def _claimed_quotes(self, check: JudgedCheck, verdict: Verdict) -> Iterator[str]:
        """All that the judge claims to have copied from the run."""
        for quotes in quote_lists(verdict):
            yield from quotes
        # In its own words, a judge may also cite what it was asked to look for.
        asked = [check.wording(), *(block.text for block in self.shown.blocks if block.kind == "expected")]
        for words in quoted_grounds(verdict):
            if not found_in(words, map(normalized, asked)):
                yield words

    def _row(self, check: JudgedCheck, verdict: Verdict) -> Row:
        """The verdict as a row, which is ungraded if it rests on material that the judge was not shown."""
        if self._rests_on_missing_calls(check, verdict):
            return ungraded(check, f"It depends on what the record lacks. {self.missing_calls}")
        unseen = [block.title for block in self.shown.gaps]
        named = [title for title in unseen if _mentions(check.wording(), title)]
        # A judge may rule on what it never saw without saying so. Then only a quote shows that it had grounds.
        groundless = named and not any(quote_lists(verdict))
        if verdict.get("needs_omitted") or groundless:
            if self.redacted:
                unseen.append(f"the secrets stored as {REDACTED}")
            titles = first_few(dict.fromkeys(named or unseen), 10) or "what the record lacks"
            reason = f"It depends on material that the judge was not shown: {titles}."
            return ungraded(check, " ".join([reason, *self.shown.unrecorded[:3]]))
        passed, evidence, details = check.score(verdict)
        quotes = chain.from_iterable(quote_lists(verdict, ("quotes",)))
        if passed and self.redacted and may_owe_pass_to(self.hidden, check, evidence, quotes):
            return ungraded(check, PASS_MAY_BE_HIDDEN)
        return graded(check, passed, evidence, remark=REMARKS.get(verdict["remark"]), **details)

    def _rests_on_missing_calls(self, check: JudgedCheck, verdict: Verdict) -> bool:
        """Whether the judge says so, or has passed a sentence that plainly asks for the absence of a call."""
        if not self.missing_calls:
            return False
        return verdict["remark"] == "unverifiable" or bool(verdict.get("passed") and _ABOUT_NO_CALL.search(check.text))


def _mentions(text: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text))


def _tokens(checks: list[JudgedCheck]) -> int:
    """The limit on the reply, with room for thinking and for each statement, section and fact."""
    entries = sum(check.wording().count("\n") + 1 for check in checks)
    return min(max(8000, 4000 + 250 * entries), 21_000)


def _majority(check: JudgedCheck, votes: list[Row]) -> Row:
    """The row that the votes agree on, or an ungraded one.

    More than half of the votes asked for must agree, so that no lost vote could have changed the result.
    """
    if len(votes) == 1:
        return votes[0]
    cast = [vote for vote in votes if isinstance(vote, Grade)]
    lost = [vote for vote in votes if not isinstance(vote, Grade)]
    in_favour = [vote for vote in cast if vote.passed]
    against = [vote for vote in cast if not vote.passed]
    larger_side = max(in_favour, against, key=len)
    if 2 * len(larger_side) > len(votes):
        return _median_vote(larger_side).model_copy(update={"votes": tuple(vote.passed for vote in cast)})
    tally = f"No majority in {len(votes)} votes: {len(in_favour)} for a pass, {len(against)} against"
    if lost:
        return ungraded(check, f"{tally}, {len(lost)} unusable. {lost[0].reason}")
    return ungraded(check, f"{tally}.")


def _median_vote(side: list[Grade]) -> Grade:
    """The vote with the middle score, with a remark if any of these votes has one."""
    ranked = sorted(side, key=_score)
    remark = next((vote.remark for vote in ranked if vote.remark), None)
    return ranked[len(ranked) // 2].model_copy(update={"remark": remark})


def _score(vote: Grade) -> float:
    if vote.facts:
        return vote.facts.recall
    return vote.score or 0
