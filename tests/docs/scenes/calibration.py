"""Fifteen judged cases, and a reader who labels the sheet as the scripted judge would."""

from tests.docs.tea_shop import BODY, DESCRIPTION
from tests.support.project import case
from tests.support.scripted_judge import judge

CHECK = {"type": "contains", "value": "17:45"}


def write_judged_cases(reader):
    cases = [case(n, "Names the house tea", CHECK, prompt=f"Which tea for table {n}?") for n in range(1, 16)]
    reader.project.skill(body=BODY, description=DESCRIPTION, cases=cases)
    reader.project.use_api(reader.serve(judge(lambda assertion, work: "Misty Ridge" in work)))


def fill_in_the_sheet(reader):
    rows = reader.project.read("sheet.json")
    reader.project.write("sheet.json", [row | {"passed": "Misty Ridge" in row["work"]} for row in rows])


SCENE = {"Calibrating the judge": write_judged_cases, "Label the sample": fill_in_the_sheet}
