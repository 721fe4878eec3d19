"""A skill, and a scripted model that takes the real Claude Code through over 40 steps with a subagent and a mock."""

from itertools import count

from tests.support.project import case
from tests.support.scripted_api import Reply, text, tool_use
from tests.support.scripted_judge import judge, with_judge, with_mapper

REVIEW = "Review **prices.py** for rounding faults."
ISSUE = "https://example.com/shop/issues/57"
SOURCE = "def total(price):\n    return round(price * 1.19, 1)\n"


def write_skill(project):
    files = [{"path": "prices.py", "content": SOURCE}]
    wanted = ["Names the issue that it filed", {"type": "contains", "path": "NOTES.md", "value": "two places"}]
    mocks = {"commands": {"gh": [{"when": "^issue create", "output": ISSUE}]}}
    cases = [case("rounding", *wanted, prompt="Totals are off. Mend that, and file a bug.", files=files)]
    project.skill("triage", "Have a subagent review the code. File the bug with gh.", cases=cases, mocks=mocks)


def _bash(command, said=None):
    return Reply([*([text(said)] if said else []), tool_use("Bash", command=command)])


def _with_skill(request, files_the_bug):
    delegate = "Agent" if "Agent" in request.tools else "Task"
    task = {"description": "Review prices", "prompt": REVIEW, "subagent_type": "general-purpose"}
    edit = {"file_path": "prices.py", "old_string": "1.19, 1)", "new_string": "1.19, 2)"}
    steps = [
        _bash("ls", "I will look at the **code** first:\n\n- the files\n- the tests"),
        _bash("no-such-tool run pytest"),
        _bash("seq 200"),
        Reply([tool_use(delegate, **task, run_in_background=False)]),
        Reply([tool_use("Read", file_path="prices.py")]),
        Reply([tool_use("Edit", **edit)]),
        *(_bash(f"echo check {number}") for number in range(30)),
        Reply([tool_use("Write", file_path="NOTES.md", content="# Notes\n\nTotals now have two places.\n")]),
    ]
    if files_the_bug:
        steps.append(_bash("gh issue create --title 'Totals are rounded'", "Now the bug report."))
    answer = f"Mended the rounding, and filed it as **issue 57**: {ISSUE}" if files_the_bug else "Mended the rounding."
    return steps[request.step] if request.step < len(steps) else Reply([text(answer)])


def model():
    """The second run with the skill forgets to file the bug. Without the skill, the agent only writes two files."""
    begun = count(1)
    current = 0

    def agent(request):
        nonlocal current
        said = "".join(request.texts("user"))
        if REVIEW in said:
            steps = [_bash("grep -n round prices.py", "Searching for it."), Reply([text("It rounds to *one* place.")])]
            return steps[min(request.step, 1)]
        if "Have a subagent review" not in said:
            steps = [_bash("echo Look again > A-TODO.txt; echo Unsure > NOTES.md"), Reply([text("I could not tell.")])]
            return steps[min(request.step, 1)]
        if request.step == 0:
            current = next(begun)
        return _with_skill(request, files_the_bug=current != 2)

    def decide(assertion, work):
        return "issue 57" in work and {"evidence": "It gives the number.", "quotes": ["filed it as issue 57"]}

    return with_mapper(
        with_judge(agent, judge(decide, prefer=lambda first, _: "first" if "Mended" in first else "second"))
    )
