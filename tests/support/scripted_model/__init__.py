"""One scripted model behind four APIs on loopback: Messages, Responses, chat completions and Gemini.

A policy maps what the model is `Shown` to an agent-neutral action, so one test serves every agent. `actions` lists
what a model can do, and a module for each API says it in that API's terms.
"""

from tests.support.scripted_model.actions import (
    Ask,
    Call,
    Comment,
    Load,
    Overflow,
    Read,
    Rejection,
    Say,
    Shell,
    SpentCredit,
    Turn,
    UseServer,
    Write,
    in_order,
    play,
)
from tests.support.scripted_model.server import ScriptedModel
from tests.support.scripted_model.shown import CACHED, INPUT, OUTPUT, REASONING

__all__ = [
    "CACHED",
    "INPUT",
    "OUTPUT",
    "REASONING",
    "Ask",
    "Call",
    "Comment",
    "Load",
    "Overflow",
    "Read",
    "Rejection",
    "Say",
    "ScriptedModel",
    "Shell",
    "SpentCredit",
    "Turn",
    "UseServer",
    "Write",
    "in_order",
    "play",
]
