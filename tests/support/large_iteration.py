"""An iteration of any size, written straight into a workspace."""

from skill_evals.records import Grade, Grading, Manifest, Provenance, RunRecord, now
from skill_evals.store.workspace import Workspace
from skill_evals.suites import bundle, read_skill
from skill_evals.suites.model import Case
from skill_evals_runner.events import Answer, ToolCall, ToolResult
from skill_evals_runner.job import Outcome

ANSWER = "## Result\n\n" + "- A line of the answer, with **some** emphasis in it.\n" * 20


def write_large(skill, workspace, cases, runs, outputs=()):
    """Two arms of `runs` runs for each case."""
    made_by = Provenance(agent="scripted")
    listed = [Case(id=n, key=str(n), name=f"case-{n}", prompt=f"Prompt {n}") for n in range(1, cases + 1)]
    manifest = Manifest(
        skill=skill.name, created_at=now(), provenance=made_by, runs=runs, cases=listed, baseline_arm="without_skill"
    )
    iteration = Workspace(workspace).open(read_skill(skill)).create(manifest, bundle(skill))
    events = [ToolCall(name="Bash", input={"command": "ls"}), ToolResult(output="a.txt\n" * 50), Answer(text=ANSWER)]
    outcome = Outcome(status="completed", events=events, outputs=outputs)
    for case in listed:
        for arm, failing in (("with_skill", 7), ("without_skill", 2)):
            for number in range(1, runs + 1):
                folder = iteration.case_run(case.key, arm, number)
                record = RunRecord(case=case.key, arm=arm, number=number, status="completed", provenance=made_by)
                folder.save(record, case.prompt, outcome)
                grade = Grade(text="Is right", passed=bool((case.id + number) % failing), evidence="Seen.")
                folder.save_grading(Grading.of([grade], []))
    return iteration
