"""A `cmd:` agent that asks the Messages API at the URL in its argument, as a user's own agent might."""

import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path
from urllib.request import urlopen


def emit(type, **fields):
    with Path(os.environ["SKILL_LIFT_EVENTS"]).open("a", encoding="utf-8") as file:
        file.write(json.dumps({"type": type, "step": step, **fields}) + "\n")


def use(call):
    skill = call["input"].get("skill")
    emit("tool_call", id=call["id"], name=call["name"], input=call["input"], loads_skill=bool(skill))
    if skill:
        emit("skill_load", skill=skill)
        output = skills[skill]
    else:
        output = subprocess.getoutput(call["input"]["command"])
    emit("tool_result", id=call["id"], output=output)
    return output


skills = {path.parent.name: path.read_text(encoding="utf-8") for path in Path(".agents/skills").glob("*/SKILL.md")}
listing = "\n".join(text.split("---")[1] for text in skills.values())
messages = json.loads(Path(os.environ["SKILL_LIFT_HISTORY"]).read_text(encoding="utf-8"))
messages.append({"role": "user", "content": sys.stdin.read()})
for step in count(len(messages) // 2 + 1):  # noqa: B007
    with urlopen(f"{sys.argv[1]}/v1/messages", json.dumps({"system": listing, "messages": messages}).encode()) as http:
        reply = json.load(http)
    used, [block] = reply["usage"], reply["content"]
    counts = {name: used[name] for name in ("input_tokens", "output_tokens")}
    emit("usage", **counts, cache_read_tokens=used["cache_read_input_tokens"])
    if block["type"] == "text":
        print(block["text"])
        break
    messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": use(block)}]
