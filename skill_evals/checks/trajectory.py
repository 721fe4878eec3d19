"""Checks on how the agent worked: its tools, and what it spent."""

import json
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from skill_evals.checks.base import (
    Bound,
    CannotGrade,
    Check,
    NotBlank,
    Result,
    Submission,
    bounds_in_words,
    within_bounds,
)
from skill_evals.checks.calls import CallRecord, Unseen, Use, WantedCall, is_skill_tool
from skill_evals.checks.patterns import Pattern
from skill_evals.wording import count, quote
from skill_evals_runner.data import first_few
from skill_evals_runner.events import Gap

InputMatch = Annotated[Pattern | None, Field(exclude_if=lambda pattern: pattern is None)]


def _inventory(record: CallRecord) -> str:
    names = Counter(use.call.name for use in record.matching(WantedCall("*")))
    counts = [f"{name} ×{times}" for name, times in names.items()]
    return f"The agent called {first_few(counts, 10)}." if names else "The agent reported no tool calls."


def _no_call(wanted: WantedCall, record: CallRecord) -> str:
    matching = f" matches {wanted.expression}" if wanted.expression else ""
    return f"No call of {wanted.tool}{matching}. {_inventory(record)}"


def _certain(uses: Sequence[Use]) -> list[Use]:
    return [use for use in uses if not use.doubt]


def _open_places(record: CallRecord, wanted: WantedCall) -> list[Unseen]:
    """Where such a call may or may not have been made, in order."""
    doubts = [Unseen(use.place, use.place, use.doubt) for use in record.matching(wanted) if use.doubt]
    return sorted([*record.unseen(wanted), *doubts], key=lambda stretch: stretch.first)


def _cannot_tell(tool: str, why: Unseen) -> CannotGrade:
    return CannotGrade(f"The record does not settle the calls of {tool}. {why.reason}")


class CallCheck(Check):
    """The base of the checks on tool calls."""

    @property
    def reads_calls(self) -> bool:
        return True

    @abstractmethod
    def grade_calls(self, record: CallRecord) -> Result:
        """The result. It raises `CannotGrade` if that could change with the calls that are missing or in doubt."""

    def grade(self, submission: Submission) -> Result:
        """A program that reports calls in its other runs is taken at its word that it left one out, but earns no pass.

        Otherwise the runs in which an agent skipped the work would be the very ones that go ungraded.
        """
        record = submission.calls(self.turn)
        if record.unreported and record.reports_elsewhere:
            passed, evidence = self.grade_calls(replace(record, unreported=None))
            if not passed:
                return False, evidence
        return self.grade_calls(record)


class ToolUse(CallCheck):
    """The agent called a tool, or did not call it."""

    type: Literal["tool_called", "tool_not_called"]
    tool: NotBlank
    pattern: Pattern | None = None
    """A regular expression that the call's input must match."""
    input_match: InputMatch = None
    """One that its input must match as compact JSON, such as `"skill":"tea"`."""
    argument_match: InputMatch = None
    """One that its command alone must match or, for a tool that takes none, its path."""
    min: Bound = None
    """The fewest such calls that pass."""
    max: Bound = None

    judge_can_verify = True

    def describe(self) -> str:
        pattern = self.pattern or self.input_match or self.argument_match
        matching = f" with input matching /{pattern}/" if pattern else ""
        times = bounds_in_words(self.min, self.max)
        return f"{self.tool} is {'called' if self.type == 'tool_called' else 'not called'}{times}{matching}"

    def only_tests_loading(self, skill: str) -> bool:
        literal = (self.pattern or self.input_match or self.argument_match or "").replace("\\", "")
        if is_skill_tool(self.tool):
            return not literal or skill in literal
        return literal.strip("^$.*/") in ("SKILL.md", f"{skill}/SKILL.md")

    def passes_without_work(self, answer: str) -> bool:
        return within_bounds(0, self.min, self.max) == (self.type == "tool_called")

    def grade_calls(self, record: CallRecord) -> Result:
        wanted = WantedCall(self.tool, self.pattern, self.input_match, self.argument_match)
        possible = record.matching(wanted)
        found = _certain(possible)
        most = len(possible)
        if record.unseen(wanted):
            most += max(self.min or 0, self.max or 0) + 1
        # Between the fewest and the most calls, the result can only change at a bound.
        counts = [len(found), most]
        if self.min is not None and len(found) < self.min < most:
            counts.append(self.min)
        results = {within_bounds(times, self.min, self.max) for times in counts}
        if len(results) > 1:
            raise _cannot_tell(self.tool, _open_places(record, wanted)[0])
        passed = results.pop() == (self.type == "tool_called")
        if not found:
            return passed, _no_call(wanted, record)
        is_bounded = self.min is not None or self.max is not None
        name = found[0].call.name
        written = quote(json.dumps(found[0].call.input, ensure_ascii=False))
        if is_bounded and any(use.call.name != name for use in found):
            return passed, f"The agent made {count(len(found), 'such call')}, first of {name} with {written}."
        times = f" {count(len(found), 'time')}, first" if is_bounded else ""
        return passed, f"The agent called {name}{times} with {written}."


class ToolBefore(CallCheck):
    """The agent called two tools, and its first call of one came before its first call of the other."""

    type: Literal["tool_before"] = "tool_before"
    tool: NotBlank
    then: NotBlank
    input_match: InputMatch = None
    """Only the calls of `tool` whose input, as compact JSON, matches this count."""
    then_match: InputMatch = None

    shorthand = False

    def describe(self) -> str:
        return f"{self.tool} is first called before {self.then}"

    def only_tests_loading(self, skill: str) -> bool:
        return is_skill_tool(self.tool) or is_skill_tool(self.then)

    def grade_calls(self, record: CallRecord) -> Result:
        earlier = WantedCall(self.tool, input_match=self.input_match)
        later = WantedCall(self.then, input_match=self.then_match)
        for wanted in (earlier, later):
            if not record.matching(wanted) and not record.unseen(wanted):
                return False, _no_call(wanted, record)
        soonest_earlier, latest_earlier = _first_call(record, earlier)
        soonest_later, latest_later = _first_call(record, later)
        if latest_earlier < soonest_later and latest_later < math.inf:
            return True, f"Of {self.tool} and {self.then}, the agent called {self.tool} first."
        if latest_later <= soonest_earlier:
            return False, f"Of {self.tool} and {self.then}, the agent called {self.then} first."
        doubts = [*_open_places(record, earlier), *_open_places(record, later)]
        raise _cannot_tell(f"{self.tool} and {self.then}", doubts[0])


def _first_call(record: CallRecord, wanted: WantedCall) -> tuple[float, float]:
    """The soonest and the latest place of the first such call. The latest is infinite if there may be none."""
    latest = min((use.place for use in _certain(record.matching(wanted))), default=math.inf)
    return min([latest, *(stretch.first for stretch in _open_places(record, wanted))]), latest


class ToolOrder(CallCheck):
    """The agent called tools in a given order."""

    type: Literal["tool_order"] = "tool_order"
    tools: tuple[str, ...] = Field(min_length=2)
    """Called in this order, with any others in between."""

    def describe(self) -> str:
        return f"Tools are called in the order {', '.join(self.tools)}"

    def only_tests_loading(self, skill: str) -> bool:
        return any(map(is_skill_tool, self.tools))

    def grade_calls(self, record: CallRecord) -> Result:
        reached = self._reached(record, with_doubts=False)
        if reached == len(self.tools):
            return True, f"The agent called {', then '.join(self.tools)}."
        if self._reached(record, with_doubts=True) == len(self.tools):
            doubts = [stretch for tool in self.tools for stretch in _open_places(record, WantedCall(tool))]
            raise _cannot_tell(first_few(dict.fromkeys(self.tools)), doubts[0])
        after = f" after {self.tools[reached - 1]}" if reached else ""
        return False, f"No call of {self.tools[reached]}{after}. {_inventory(record)}"

    def _reached(self, record: CallRecord, with_doubts: bool) -> int:
        """How many of the tools were called in order, or with `with_doubts`, how many may have been."""
        soonest = 0
        for reached, tool in enumerate(self.tools):
            wanted = WantedCall(tool)
            following = [use.place + 1 for use in _certain(record.matching(wanted)) if use.place >= soonest]
            if with_doubts:
                stretches = _open_places(record, wanted)
                following += [max(stretch.first, soonest) for stretch in stretches if stretch.last >= soonest]
            if not following:
                return reached
            soonest = min(following)
        return len(self.tools)


class CeilingCheck(Check):
    """The run took no more than so many tokens, US dollars, seconds or model turns."""

    type: Literal["max_tokens", "max_cost", "max_seconds", "max_turns"]
    value: float = Field(ge=0)

    def describe(self) -> str:
        return {
            "max_tokens": "The run uses at most {:,.12g} tokens",
            "max_cost": "The run costs at most ${:,.12g}",
            "max_seconds": "The run takes at most {:,.12g} seconds",
            "max_turns": "The run takes at most {:,.12g} model turns",
        }[self.type].format(self.value)

    def passes_without_work(self, answer: str) -> bool:
        return True

    def grade(self, submission: Submission) -> Result:
        tokens, cost, seconds = submission.spent(self.turn)
        steps = {event.step for event in submission.events(self.turn) if event.step} if self.type == "max_turns" else ()
        what, amount, form = {
            "max_turns": ("number of model turns", len(steps) or None, "{:,.0f} model turns"),
            "max_tokens": ("token count", tokens, "{:,.0f} tokens"),
            "max_cost": ("cost", cost, "${:.4f}"),
            "max_seconds": ("duration", seconds, "{:.2f} s"),
        }[self.type]
        scope = "the run" if self.turn is None else f"turn {self.turn}"
        if amount is None:
            raise CannotGrade(f"The {what} of {scope} is unknown.")
        # Costs are sums of floats, and 0.1 + 0.2 must not exceed 0.3.
        passed = round(amount, 9) <= self.value
        if passed and self.type != "max_seconds":
            for event in submission.calls(self.turn).events:
                if isinstance(event, Gap) and event.of == "usage":
                    raise CannotGrade(f"The {what} of {scope} is only known in part. {event.reason}")
        return passed, f"{scope.capitalize()} took {form.format(amount)}; the ceiling is {form.format(self.value)}."
