"""Asking a model for the rows of cases, queries and assertions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar, cast

from skill_evals.execution.metered_model import MeteredModel
from skill_evals.planning.selection import is_named
from skill_evals.suites.editing.extending import Row
from skill_evals.suites.model import Case
from skill_evals.suites.parsing.prompts import without_invocation
from skill_evals.suites.rules import SkillRule
from skill_evals.workflows.drafting import instructions
from skill_evals.workflows.drafting.material import Material, SkillMaterial
from skill_evals.workflows.drafting.replies import DraftedAssertions, DraftedCases, DraftedQueries
from skill_evals.workflows.drafting.stored_work import ArmRun
from skill_evals_runner.data import Data
from skill_evals_runner.secrets.redaction import map_strings, redact

T = TypeVar("T", bound=Data)
_MOST_TOKENS = 16_000


@dataclass(frozen=True)
class Drafter:
    """Asks a model for the parts of one suite. `rejected` are earlier drafts with their faults, to be replaced."""

    model: MeteredModel
    material: SkillMaterial
    _names: set[str] = field(default_factory=set, init=False)
    """Those of the cases that it has drafted, and that were not rejected."""

    async def cases(self, untested: Sequence[SkillRule], rejected: Sequence[Material]) -> list[Row]:
        reply = await self._ask(instructions.FOR_CASES, self.material.for_cases(untested, rejected), DraftedCases)
        self._names.difference_update(cast(Row, each["draft"])["name"] for each in rejected)
        rows = [case.row() for case in reply.cases]
        return [row | {"name": self._free_name(row["name"])} for row in rows]

    async def assertions(self, case: Case, runs: Sequence[ArmRun], rejected: Sequence[Material]) -> list[Row]:
        """One row, with the case's name and the assertions that its stored runs suggest."""
        material = self.material.for_assertions(case, runs, rejected)
        reply = await self._ask(instructions.FOR_ASSERTIONS, material, DraftedAssertions)
        return [{"name": case.label} | reply.row()]

    async def queries(self) -> list[Row]:
        """New queries of both labels. A near miss names the sibling that should win it, if that skill exists."""
        reply = await self._ask(instructions.FOR_QUERIES, self.material.for_queries(), DraftedQueries)
        existing = [query.text for query in self.material.tested.suite.queries]
        winners = {each.query: each.skill for each in reply.for_siblings}
        siblings = {skill.name for skill in self.material.siblings}
        misses = [*reply.near_misses, *winners]
        rows: list[Row] = []
        for text in self._new(reply.should_trigger, [*existing, *misses]):
            rows.append({"query": text, "should_trigger": True, "draft": True})
        for text in self._new(misses, [*existing, *reply.should_trigger]):
            winner = {"near_miss_of": winners[text]} if winners.get(text) in siblings else {}
            rows.append({"query": text, "should_trigger": False, **winner, "draft": True})
        return rows

    async def _ask(self, system: str, material: Material, shape: type[T]) -> T:
        redacted = cast(Material, map_strings(material, redact))
        wanted = f"drafts for {self.material.tested.suite.skill.name}"
        return await self.model.propose(wanted, system, redacted, shape, max_tokens=_MOST_TOKENS)

    def _free_name(self, name: str) -> str:
        """The name, with a number if it is taken. Else `approve --case` would accept a draft that was not meant."""
        cases = self.material.tested.suite.cases
        numbers = count(2)
        free = name
        while free in self._names or free.isdecimal() or any(is_named(case, [free]) for case in cases):
            free = f"{name} {next(numbers)}"
        self._names.add(free)
        return free

    def _new(self, texts: Iterable[str], existing: Iterable[str]) -> list[str]:
        """The texts without repeats, without those that exist, and without any that calls the skill by name."""
        skill = self.material.tested.suite.skill
        taken = {"", *map(plain, existing)}
        fresh = {plain(text): text for text in texts if without_invocation(text.strip(), skill) is None}
        return [text for key, text in fresh.items() if key not in taken]


def plain(text: str) -> str:
    """The text in a form that is the same for its repeats."""
    return " ".join(text.casefold().split())
