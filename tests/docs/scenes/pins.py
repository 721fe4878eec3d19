from tests.docs.scenes.ci import change_the_closing_time


def expect_the_new_time(reader):
    suite = reader.project.root / "skills/tea/evals/evals.json"
    reader.project.write(suite, suite.read_text(encoding="utf-8").replace("17:45", "18:00"))


SCENE = {"Catch a break": change_the_closing_time, "Accept an intended change": expect_the_new_time}
