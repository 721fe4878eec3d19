"""A skill that lacks three rules of style. The reader adds one, `suggest` the second and `improve` the third."""

from tests.docs.tea_shop import DESCRIPTION, share_a_fact
from tests.support.project import case
from tests.support.scripted_judge import edit, structured, with_mapper

BODY = """\
## History

The shop opened in 1998, in a former bakery by the river.

## Facts

Our house tea is Misty Ridge.

We close at 17:45.

## Style

Be brief.
"""
STYLE = [
    {"type": "contains", "value": "Enjoy your tea", "text": "Signs off"},
    {"type": "contains", "value": "welcome", "text": "Greets the customer"},
    {"type": "contains", "value": "tasting", "text": "Offers a tasting"},
]
NAMES_THE_TEA = {"type": "contains", "value": "Misty Ridge", "text": "Names the house tea"}
GIVES_THE_TIME = {"type": "contains", "value": "17:45", "text": "Gives the closing time"}
CASES = [
    case("house", NAMES_THE_TEA, *STYLE, prompt="What is our house tea?"),
    case("gift", NAMES_THE_TEA, *STYLE, prompt="Which tea makes a good gift?"),
    case("hours", GIVES_THE_TIME, *STYLE, prompt="When do we close?"),
    case("late", GIVES_THE_TIME, *STYLE, prompt="Can I come by at six?"),
]
GREETING = edit(
    "Greet the customer",
    "Be brief.",
    "Be brief.\nStart with a welcome.",
    diagnosis="No answer greets the customer.",
    rationale="The skill never asks for a greeting.",
)
TASTING = edit("Offer a tasting", "Be brief.", "Be brief.\nOffer a tasting.")
HISTORY = edit("Tell more history", "by the river.", "by the river, which floods in spring.")


def write_skill(reader):
    reader.project.skill(body=BODY, description=DESCRIPTION, cases=CASES)
    reader.project.commit("Add sections")


def proposing(*edits):
    def script_the_proposer(reader):
        policy = with_mapper(lambda request: structured(request, {"suggestions": edits}), share_a_fact)
        reader.project.use_api(reader.serve(policy))

    return script_the_proposer


def break_a_case_among_other_commits(reader):
    project = reader.project
    project.commit("Add rules of style")
    project.git("tag", "v1")
    for old, new, message in [
        ("1998", "1997", "Correct the year"),
        ("We close at 17:45.", "We close in the evening.", "Simplify the hours"),
        ("Be brief.", "Be short.", "Reword the style"),
    ]:
        text = (project.root / "skills/tea/SKILL.md").read_text(encoding="utf-8")
        project.write("skills/tea/SKILL.md", text.replace(old, new))
        project.commit(message)


SCENE = {
    "Improving a skill's body": write_skill,
    "`suggest`": proposing(GREETING),
    "`improve`": proposing(HISTORY, TASTING),
    "`bisect`": break_a_case_among_other_commits,
}
