"""The project that most pages take for granted: the skill `tea`, in git, with a scripted agent and judge."""

from tests.support.project import case
from tests.support.scripted_judge import judge, with_mapper

DESCRIPTION = "Answers questions about our tea shop. Use when asked what we sell or when we are open."
BODY = "Our house tea is Misty Ridge.\n\nWe close at 17:45."
CASES = [
    case("house", {"type": "contains", "value": "Misty Ridge"}, prompt="What is our house tea?"),
    case("hours", {"type": "contains", "value": "17:45"}, prompt="When do we close?"),
]
# A forced skill's body comes ahead of the prompt, so an agent that repeats statements knows just what the skill says.
SHOPKEEPER = """
if "tea" in skills and "tea" in prompt and "Misty Ridge" not in prompt:
    emit(type="skill_load", skill="tea")
emit(type="no_tool_calls")
emit(type="usage", input_tokens=100 + len(prompt) // 4, output_tokens=20, cost_usd=0.01)
statements = [line for line in prompt.splitlines() if line.endswith(".")]
print(*statements or ["I do not know."], sep="\\n")
"""


def share_a_fact(rule, assertion):
    return any(fact in rule and fact in assertion for fact in ("Misty Ridge", "17:45"))


def open_shop(reader):
    project = reader.project
    project.skill(body=BODY, description=DESCRIPTION, cases=CASES)
    project.write(".gitignore", "workspaces/\n")
    project.commit()
    project.git("config", "user.name", "reader")
    project.git("config", "user.email", "reader@example.invalid")
    use_agent(project, SHOPKEEPER)
    project.use_api(reader.serve(with_mapper(judge(), share_a_fact)))


def use_agent(project, source):
    """Makes a scripted agent the default. It is on PATH, so that no output shows a scratch folder."""
    command = project.agent(source).removeprefix("cmd:")
    script = (project.tools / "agent.py").read_text(encoding="utf-8")
    interpreter = command.rpartition(" ")[0]
    project.write(project.tools / "bin/my-agent", f"#!{interpreter}\n{script}").chmod(0o755)
    project.env["PATH"] = f"{project.tools / 'bin'}:{project.env['PATH']}"
    project.env["SKILL_LIFT_AGENT"] = "cmd:my-agent"
