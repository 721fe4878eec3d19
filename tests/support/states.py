"""A workspace with a skill in every state."""

from tests.support.project import case

# It passes on “oolong”, which it knows by itself on an easy day, unless a skill leads it astray.
AGENT = """
emit(type="usage", cost_usd=0.01)
if "crash" in prompt:
    sys.exit("The kettle is on fire.")
print("mint" if "mint" in prompt else "oolong" if "oolong" in prompt or "Easy" in prompt else "no idea")
"""
GOOD, BAD = "Brew oolong.", "Brew mint."
MEASURED = ["broken", "failing", "incomplete", "hurts", "unneeded", "unclear", "held", "improved", "helps"]
STATES = [*MEASURED[:2], "invalid", *MEASURED[2:4], "untested", *MEASURED[4:]]


def cases(day="Hard"):
    return [case(number, prompt=f"{day} day {number}") for number in (1, 2)]


def every_state(project, *options, env=None):
    """Each skill is named after its state. Returns the result of the one command that ran them all."""
    for name, old in {"broken": GOOD, "held": GOOD, "improved": BAD}.items():
        project.write(f"old/{name}/SKILL.md", f"---\nname: {name}\ndescription: Advice on tea.\n---\n{old}\n")
    sections = [f'[skills.{name}]\nbaseline = "old/{name}"' for name in ("broken", "held", "improved")]
    sections += ["[skills.failing.gate]\nmin_pass_rate = 0.9", "[skills.unclear]\nruns = 1"]
    project.write("skill-lift.toml", "\n".join([f"agent = {project.agent(AGENT)!r}", "retries = 0", *sections]))
    for name in MEASURED:
        body = BAD if name in ("broken", "failing", "hurts") else f"{GOOD} Gently."
        project.skill(name, body, cases=cases("Easy" if name in ("hurts", "unneeded") else "Hard"))
    project.skill("incomplete", cases=[*cases(), case(3, prompt="crash")])
    result = project.cli("run", "skills", "--json", *options, code=3, env=env)
    project.skill("untested", cases=cases())
    project.write(project.skill("invalid") / "evals/evals.json", "{")
    return result
