"""Which message is the answer, on events alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals_runner.answering.choice import answer_of, settled
from skill_evals_runner.answering.work import did_work
from skill_evals_runner.events import AgentText, Answer, ToolCall, ToolResult, UserMessage

PLAN = "Fire slowly to cone six. " * 6 + "Hold for an hour."
CALL = ToolCall(name="Bash", input={"command": "true"})


def said(text, step=1, **marks):
    return AgentText(text=text, step=step, **marks)


@pytest.mark.parametrize(
    ("turn", "answer", "alternative"),
    [
        (
            [said("The wo"), said("rd is ", 2, continues=True), said("otter", 3, continues=True)],
            "The word is otter",
            None,
        ),
        ([said("Writing it."), CALL, said("otter", 2, continues=True)], "otter", None),
        ([said("One.", role="partial"), CALL, said("Two.", 2, role="final")], "One.\n\nTwo.", None),
        ([said("One."), said("Two.")], "One.\n\nTwo.", None),
        ([said("I am using the kiln skill.", role="commentary"), said("feat: x", role="final")], "feat: x", None),
        ([said("The kiln skill fits.", role="commentary"), CALL, said("Done.", 2, role="final")], "Done.", None),
        ([said(PLAN, role="commentary"), CALL, said("Done.", 2, role="final")], "Done.", PLAN),
        ([said("otter"), said("Nothing more to do.", 2, role="housekeeping")], "otter", None),
        ([said("otter"), CALL, said(PLAN, role="subagent")], "otter", None),
        ([said(PLAN), CALL, said("That is all.", 2)], PLAN, "That is all."),
        (
            [said(PLAN), CALL, said("Done! Let me know if you need more.", 2)],
            PLAN,
            "Done! Let me know if you need more.",
        ),
        ([said(PLAN), CALL], PLAN, None),
        ([said(PLAN), CALL, said("Let me save it.", 2), CALL], PLAN, None),
        ([said(PLAN), CALL, said("Done.", 9)], "Done.", PLAN),
        ([said(PLAN), CALL, said("Cone 5.", 2)], "Cone 5.", PLAN),
        ([said(PLAN), CALL, said("Das ist alles.", 2)], "Das ist alles.", PLAN),
        ([said("It is otter."), CALL, said("That is all.", 2)], "That is all.", "It is otter."),
        ([said("Let me look. " * 20), CALL, said("otter", 2)], "otter", None),
        ([said("Let me write it."), CALL], "", None),
        ([], "", None),
    ],
)
def test_the_answer_of_a_turn(turn, answer, alternative):
    assert answer_of(turn) == Answer(text=answer, alternative=alternative)


@pytest.mark.parametrize(
    ("last", "answer"),
    [
        ("Review complete.", PLAN),
        ("The review above is complete.", PLAN),
        ("Great, that completes the code review. Let me know if you want more, or less.", PLAN),
        ("I've marked all tasks as complete.", PLAN),
        ("My plan is above. Want me to apply it?", f"{PLAN}\n\nMy plan is above. Want me to apply it?"),
        ("Shall I push it?", None),
        ("OK", None),
        ("No changes needed.", None),
        ("Good to merge.", None),
        ("False alarm, the code is safe as written.", None),
        ("The input is cleaned in the middleware above.", None),
        ("I could not run the tests, so let me know how to install them.", None),
        ("The review is complete, and it is unsafe.", None),
    ],
)
def test_only_a_message_that_tells_nothing_gives_way_to_the_one_before(last, answer):
    found = answer_of([said(PLAN), CALL, said(last, 2)])
    assert (found.text, found.alternative) == ((answer, last) if answer else (last, PLAN))


WORK = "ALPHA ships in May, and needs no downtime.\n\nIs this the right depth?"
ASKS = "Who is it for?\n\nEngineers want the numbers, while executives want the decision."


@pytest.mark.parametrize(
    ("first", "reply", "then", "answer", "alternative"),
    [
        (
            WORK,
            "Yes",
            [Answer(text="Good, then it stands.")],
            f"{WORK}\n\nGood, then it stands.",
            "Good, then it stands.",
        ),
        (WORK, "Yes", [Answer(text="Engineers it is.")], f"{WORK}\n\nEngineers it is.", "Engineers it is."),
        (WORK, "Yes", [Answer(text="")], WORK, None),
        (WORK, "You decide.", [Answer(text="Sehr wohl.")], f"{WORK}\n\nSehr wohl.", "Sehr wohl."),
        (WORK, "Shorter", [Answer(text="BETA ships in June.")], "BETA ships in June.", WORK),
        (WORK, "Drop it", [CALL, Answer(text="OK.")], "OK.", WORK),
        (ASKS, "You decide.", [Answer(text="ALPHA")], "ALPHA", ASKS),
        (ASKS, "Engineers", [Answer(text="Done.")], "Done.", ASKS),
        ("Who is it for?", "Engineers", [Answer(text="Thanks.")], "Thanks.", None),
    ],
)
def test_the_answer_after_a_simulated_reply(first, reply, then, answer, alternative):
    events = [UserMessage(text="Write."), Answer(text=first), UserMessage(text=reply, simulated=True), *then]
    assert settled(events, cut_short=False, otherwise="You decide.")[-1] == Answer(text=answer, alternative=alternative)


def test_a_written_turn_takes_nothing_from_the_one_before():
    events = [UserMessage(text="Write."), Answer(text=WORK), UserMessage(text="Yes"), Answer(text="Good.")]
    assert settled(events, cut_short=False, otherwise=None) == events


@given(st.text(min_size=1).filter(str.strip), st.lists(st.integers(0, 50)), st.booleans())
def test_a_reply_is_whole_and_stored_once_wherever_it_was_cut(reply, cuts, cut_short):
    edges = [0, *sorted(cuts), len(reply) + 50]
    pieces = [said(reply[edges[n - 1] : edges[n]], n, continues=n > 1) for n in range(1, len(edges))]
    events = pieces if cut_short else [*pieces, answer_of(pieces)]
    assert [(event.type, event.text) for event in settled(events, cut_short=cut_short, otherwise=None)] == [
        ("answer", reply)
    ]


@pytest.mark.parametrize(
    ("name", "given", "denied", "is_work"),
    [
        ("Bash", {"command": "ls; cat a | head"}, False, False),
        ("exec_command", {"cmd": "sed -n 1,200p SKILL.md; find . -name '*.py' 2>/dev/null | sort"}, False, False),
        ("Bash", {"command": "sed -i s/a/b/ /srv/a"}, False, True),
        ("Bash", {"command": "echo x > /srv/a"}, False, True),
        ("Bash", {"command": "echo $(git push)"}, False, True),
        ("Bash", {"command": "git push"}, False, True),
        ("Bash", {"command": "git push"}, True, False),
        ("Read", {"file_path": "a"}, False, False),
        ("Skill", {"skill": "tea"}, False, False),
        ("mcp__slack__post", {}, False, True),
    ],
)
def test_which_calls_are_work(name, given, denied, is_work):
    assert did_work([ToolCall(name=name, input=given), ToolResult(denied=denied)], None) == is_work
