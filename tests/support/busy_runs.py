"""A skill with files of its own, and a scripted agent whose runs call tools, meet errors and take time."""

from tests.support.project import case

AGENT = r"""
import random
knows = "oolong" in prompt
clock = [0.0, 0]
def call(name, given, output="", seconds=0.01, is_error=False):
    clock[1] += 1
    emit(type="tool_call", id=str(clock[1]), name=name, input=given, at=clock[0], step=clock[1])
    clock[0] += seconds
    emit(type="tool_result", id=str(clock[1]), output=output, is_error=is_error, at=clock[0])
call("Bash", {"command": "grep sugar notes.txt"}, "Exit code 1", is_error=True)
if knows:
    call("Read", {"file_path": ".agents/skills/tea/references/water.md"}, "Soft water. " * 400)
    missing = f"Exit code 127\n/bin/bash: line {random.randint(1, 99)}: uv: command not found"
    call("Bash", {"command": "uv run .agents/skills/tea/scripts/steep.py"}, missing, is_error=True)
    call("Bash", {"command": "python3 .agents/skills/tea/scripts/steep.py"}, "Steeped.", seconds=0.7)
    time.sleep(0.8)
if "gap" in prompt:
    emit(type="gap", of="calls", reason="A subagent's calls were not reported.")
emit(type="usage", input_tokens=900 if knows else 100, output_tokens=20, cost_usd=0.03 if knows else 0.01)
print("Brew oolong, with `care`." if knows else "No idea. Add milk.")
"""
FILES = {
    "references/water.md": "Soft water. See references/history.md.",
    "references/history.md": "Long ago.",
    "scripts/steep.py": "import timer\n",
    "scripts/timer.py": "MINUTES = 3\n",
    "scripts/pour.py": "print('poured')\n",
    "LICENSE.txt": "MIT",
}


def busy(project, prompt="Brew a pot"):
    """Writes the skill, and returns the agent. The last case is the worst."""
    usual = [{"contains": "oolong"}, {"type": "regex", "pattern": r"\w+"}]
    steeps = {"type": "regex", "pattern": r"(?i)steep\s+for \d+ minutes"}
    cases = [
        case(1, *usual, steeps, name="first-cup", prompt=prompt),
        case(2, *usual, steeps, name="second-cup", prompt="Brew another"),
        case(3, {"contains": "milk"}, usual[1], name="with-milk", prompt="Brew a white one"),
    ]
    folder = project.skill(body="Brew oolong. Read references/water.md, and run scripts/steep.py.", cases=cases)
    for path, text in FILES.items():
        project.write(folder / path, text)
    return project.agent(AGENT, name="busy")
