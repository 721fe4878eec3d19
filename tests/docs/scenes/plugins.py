"""The plugin `kitchen`, in which `tea` names the skill `brew-coffee`."""

from tests.docs.tea_shop import BODY, DESCRIPTION


def make_the_plugin(reader):
    project = reader.project
    project.skill(body=f"{BODY}\n\nFor coffee, use the brew-coffee skill.", description=DESCRIPTION)
    project.skill("brew-coffee", body="Use a filter.", description="Brews coffee.")
    project.write("kitchen/.claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("kitchen/README.md", "# Kitchen\n")
    (project.root / "skills").rename(project.root / "kitchen/skills")
    project.commit()


SCENE = {"Skills in plugins": make_the_plugin}
