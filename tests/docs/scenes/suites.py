"""The files that the page's suites name."""


def add_files(reader):
    reader.project.write("skills/tea/evals/files/menu.csv", "tea,kind\nsencha,green\n")
    reader.project.write("skills/tea/evals/seed.db", "42 tins\n")


SCENE = {"Cases": add_files}
