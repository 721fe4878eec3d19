from tests.docs.tea_shop import BODY, DESCRIPTION


def change_the_closing_time(reader):
    reader.project.skill(body=BODY.replace("17:45", "18:00"), description=DESCRIPTION)


def make_a_harmless_edit(reader):
    reader.project.skill(body=f"{BODY}\n\nWe sell pots too.", description=DESCRIPTION)


SCENE = {"Gating in CI": change_the_closing_time, "From pytest": make_a_harmless_edit}
