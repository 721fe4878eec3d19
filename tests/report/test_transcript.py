"""Which step each event belongs to, where the record is odd. tests/browser/ follows a real run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.report.html.previews import ByteBudget
from skill_evals.report.html.text import TextRenderer
from skill_evals.report.html.transcript import every_step, steps_of
from skill_evals.report.html.transcript_view import fitted
from skill_evals_runner.events import AgentText, ToolCall, ToolResult


def shell(command, **rest):
    return ToolCall(name="Bash", input={"command": command}, **rest)


def task(id):
    return ToolCall(id=id, name="Task", input={"description": id, "prompt": "Look."})


def outline(steps):
    return [(step.subject or step.label, step.result and step.result.text, *outline(step.inner)) for step in steps]


SUBAGENT = AgentText(text="Looking.", role="subagent")
MOCK = ToolCall(id="mock-1", name="gh", input={"arguments": "issue create"})


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (
            [shell("a", id="1"), shell("b", id="2"), ToolResult(id="2", output="B"), ToolResult(id="1", output="A")],
            [("a", "A"), ("b", "B")],
        ),
        ([shell("a"), shell("b"), ToolResult(output="A"), ToolResult(output="B")], [("a", "A"), ("b", "B")]),
        ([shell("a", id="1"), ToolResult(id="9", output="X")], [("a", None), ("Result", "X")]),
        ([shell("gh", id="1"), MOCK, ToolResult(id="1", output="57")], [("gh", "57", ("issue create", None))]),
        ([task("x"), SUBAGENT], [("x", None, ("Subagent", None))]),
        (
            [task("x"), task("y"), SUBAGENT, shell("a", parent="x")],
            [("x", None, ("a", None)), ("y", None), ("Subagent", None)],
        ),
    ],
    ids=["out of order", "no ids", "no call", "a mock of an older run", "one subagent", "two subagents"],
)
def test_each_event_goes_where_it_belongs(events, expected):
    assert outline(steps_of(events)) == expected


IDS = st.sampled_from(["", "1", "2", "mock-1"])
CALLS = st.builds(shell, st.just("ls"), id=IDS, parent=st.none() | IDS)


@given(st.lists(CALLS | st.builds(ToolResult, id=IDS, output=st.just("out"), at=st.none(), step=st.none())))
def test_no_call_and_no_result_is_lost_or_shown_twice(events):
    steps = list(every_step(steps_of(events)))

    assert sum(step.subject == "ls" for step in steps) == sum(isinstance(event, ToolCall) for event in events)
    assert sum(step.result is not None for step in steps) == sum(isinstance(event, ToolResult) for event in events)


def test_a_long_output_keeps_its_end_and_the_steps_that_do_not_fit_are_counted():
    events = [shell("<i>", id=str(number), parent=str(number - 1)) for number in range(1000)]
    events.append(ToolResult(id="0", output="start\n" + "x\n" * 100_000 + "the <b>cause", is_error=True))

    transcript = fitted(steps_of(events), None, ByteBudget(100_000), TextRenderer())

    assert (transcript.total, transcript.errors, transcript.note) == (1000, 1, "600 more steps did not fit here.")
    result = transcript.steps[0].result
    assert result.start.startswith("start") and result.folded.endswith("the <b>cause")
