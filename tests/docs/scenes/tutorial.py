"""A repository with no skill, and the real Claude Code on a scripted model at the price that estimates assume."""

import shutil

from tests.docs.tea_shop import share_a_fact
from tests.support.scripted_api import Reply, text
from tests.support.scripted_judge import with_judge, with_mapper

ANSWERS = {"Misty Ridge": "It is Misty Ridge.", "17:45": "You close at 17:45."}
TOKENS_OF_A_RUN = {"input_tokens": 99_900, "output_tokens": 20}


def shopkeeper(request):
    told = "\n".join(request.texts("user"))
    known = [answer for fact, answer in ANSWERS.items() if fact in told]
    return Reply([text(" ".join(known) or "I do not know.")], **TOKENS_OF_A_RUN)


def start_with_no_skill(reader):
    project = reader.project
    shutil.rmtree(project.root / "skills")
    (project.root / ".gitignore").unlink()
    project.write("README.md", "A tea shop.")
    project.commit()
    del project.env["SKILL_LIFT_AGENT"]
    project.use_claude(reader.serve(with_mapper(with_judge(shopkeeper), share_a_fact)))


def check_what_is_left(reader):
    project = reader.project
    states = [project.read(project.iteration(number) / "benchmark.json")["status"]["state"] for number in (1, 2, 3)]
    assert states == ["helps", "broken", "held"]
    assert (project.iteration() / "report.html").is_file()
    assert project.git("status", "--porcelain") == ""


SCENE = {"1. Write a suite": start_with_no_skill, "Next": check_what_is_left}
