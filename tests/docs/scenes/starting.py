"""A skill with no tests, a model that drafts some, and the log of a conversation in which the skill loaded."""

import json
import shutil
from datetime import UTC, datetime, timedelta

from tests.support.scripted_drafter import check, drafted, drafter

FACTS = {"house tea": "Misty Ridge", "closing time": "17:45"}
REQUEST = "Tell sam@example.org when we close on Sundays"


def remove_tests(reader):
    shutil.rmtree(reader.project.root / "skills/tea/evals")


def use_drafter(reader):
    cases = [
        drafted(name, check("contains", fact), prompt=f"What is our {name}?", solution={"answer": f"It is {fact}."})
        for name, fact in FACTS.items()
    ]
    reader.project.use_api(reader.serve(drafter(*cases)))


def write_log(reader):
    """The few fields that are read. tests/workflows/test_logs.py has logs that Claude Code itself wrote."""
    project = reader.project
    load = {"type": "tool_use", "id": "load", "name": "Skill", "input": {"skill": "tea"}}
    loaded = f"Base directory for this skill: {project.root / 'skills/tea'}\nOur house tea is Misty Ridge."
    usage = {"input_tokens": 900, "output_tokens": 40}
    records = [
        {"type": "user", "message": {"content": REQUEST}},
        {"type": "assistant", "message": {"id": "first", "content": [load]}},
        {"type": "user", "isMeta": True, "sourceToolUseID": "load", "message": {"content": loaded}},
        {"type": "assistant", "message": {"id": "second", "content": "At noon.", "usage": usage}},
    ]
    start = datetime.now(UTC) - timedelta(days=1)
    log = ""
    for number, record in enumerate(records):
        stamp = {"uuid": str(number), "timestamp": (start + timedelta(seconds=4 * number)).isoformat()}
        log += json.dumps(record | stamp) + "\n"
    project.write(project.home / ".claude/projects/shop/conversation.jsonl", log)
    project.write("conversation.jsonl", log)


SCENE = {"Write them yourself": remove_tests, "Drafts": use_drafter, "Real use": write_log}
