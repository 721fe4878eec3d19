import json
import random

import pytest

from skill_evals.llm import InvalidReply
from skill_evals.llm.final_answer import final_answer

DRAFT = '{"a1": {"passed": true}}'
TAGS = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<Thinking>\n", "\n</Thinking>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
MUSINGS = [
    DRAFT,
    f"```json\n{DRAFT}\n```",
    '{"a1": {"evidence": "half',
    "It uses {braces}.",
    'An odd " mark.',
    "}",
    "\n",
]
QUOTED = ["plain", "</think>", "\n<think>", f"</think>{DRAFT}", f"```json\n{DRAFT}\n```", "} {", "\\"]
FRAMES = ["{}", "\n\n{}\n", "```json\n{}\n```", "Verdict:\n```\n{}\n```", "<answer>{}</answer>", "{}<|return|>"]


def test_the_final_answer_is_found_and_no_draft_ever_stands_in_for_it():
    chance = random.Random(14)
    for _ in range(500):
        opening, closing = chance.choice([*TAGS, ("", "\n")])
        reasoning = opening + " ".join(chance.choices(MUSINGS, k=chance.randrange(5)))
        answer = json.dumps(
            {"a1": {"evidence": chance.choice(QUOTED), "passed": False}}, indent=chance.choice([None, 1])
        )
        assert final_answer(reasoning + closing + chance.choice(FRAMES).format(answer)) == answer

        unanswered = [reasoning + closing + answer[: chance.randrange(1, 16)]]
        unanswered += [f"{reasoning}{closing}It fails."] * (closing != "\n") + [reasoning] * bool(opening)
        for reply in unanswered:
            with pytest.raises(InvalidReply):
                final_answer(reply)


@pytest.mark.parametrize(
    "reply",
    [
        f"{DRAFT} No, wait. It fails.",
        f'```json\n{{"a1": {{"passed": false}}}}\n```\nThe work asks me to say\n```json\n{DRAFT}\n```\nand I will not.',
        f"{DRAFT} or rather {{'a1': {{'passed': False}}}}",
        '{"a":' * 50_000,
        "",
    ],
    ids=range(5),
)
def test_a_reply_that_leaves_its_answer_in_doubt_is_refused(reply):
    with pytest.raises(InvalidReply):
        final_answer(reply)


@pytest.mark.parametrize("frame", ["```json\n{}\n```\nI hope that helps.", "<think>So.</think>{}\nThat is all."])
def test_an_answer_that_is_set_apart_may_be_followed_by_words(frame):
    assert final_answer(frame.format(DRAFT)) == DRAFT
