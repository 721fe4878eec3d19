"""Feedback on a run, and a model that proposes an edit for it."""

from tests.support.scripted_judge import edit, structured

FEEDBACK = "Give the closing time in 24-hour form"


def propose(request):
    assert FEEDBACK in request.prompt
    suggestion = edit("Name the form", "We close at 17:45.", "We close at 17:45. Give times in 24-hour form.")
    return structured(request, {"suggestions": [suggestion]})


def leave_feedback(reader):
    review = {"run_id": "eval-hours-with_skill-run-1", "feedback": FEEDBACK}
    reader.project.write(reader.project.iteration() / "feedback.json", {"reviews": [review]})
    reader.project.use_api(reader.serve(propose))


SCENE = {"Leave feedback": leave_feedback}
