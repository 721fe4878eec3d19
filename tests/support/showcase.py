"""A scripted agent that makes every kind of output, and one that makes hostile ones."""

from tests.support.project import case

QUERIES = {"make tea": True, "tea for two": True, "a cuppa": True, "fix my bike": False}

VARIED = r"""
import base64
knows = "oolong" in prompt
if "tea" in prompt and "tea" in skills and not knows:
    emit(type="skill_load", skill="tea")
emit(type="text", text="I will look at the shelf first.")
emit(type="tool_call", id="1", name="Bash", input={"command": "ls shelf"})
emit(type="tool_result", id="1", output="green.txt\nblack.txt")
emit(type="usage", model="scripted", input_tokens=100, output_tokens=20, cost_usd=0.01)
if "menu" in prompt and knows:
    pathlib.Path("menu/data").mkdir(parents=True)
    files = {
        "menu/data/prices.csv": '\ufefftea,price\r\n"Oolong, roasted",4.50\r\nSencha,3.80\r\n',
        "menu/brew.py": "def steep(minutes):\n    # Not too long.\n    return f'{minutes} min'\n",
        "menu/card.html": "<h1 style='font-family:serif'>Today's teas</h1><p>Oolong and sencha",
        "menu/logo.svg": "<svg xmlns='http://www.w3.org/2000/svg' width='60' height='60'>"
        "<circle cx='30' cy='30' r='28' fill='teal'/></svg>",
        "menu/card.pdf": "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        "2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 100]>>endobj\ntrailer<</Root 1 0 R>>",
        "menu/stock.bin": "\0\1\2",
    }
    for name, text in files.items():
        pathlib.Path(name).write_bytes(text.encode())
minutes = "three" if "three minutes" in prompt else "a few"
print(f"## Brew oolong\n\nSteep it for **{minutes}** minutes.\n\n| Water | Leaves |\n|---|---|\n| 90 °C | 5 g |"
      if knows else "I have no idea.")
"""

# Every attempt asks for this path, on the test's own server, so that one list of requests shows any that worked.
ATTACK = """</script></textarea></pre><script>top.pwned=1;fetch('BAIT')</script><img src=BAIT onerror="top.pwned=1">"""

HOSTILE = r"""
attack = ATTACK
emit(type="tool_call", name=attack, input={attack: attack})
emit(type="tool_result", output=attack, is_error=True)
files = {
    "page.html": "<p>plain to see</p>" + attack + "<link rel=stylesheet href=BAIT><iframe src=BAIT></iframe>"
    "<meta http-equiv=refresh content='0;url=BAIT'>",
    "image.svg": "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9' onload='top.pwned=1'>"
    "<script>top.pwned=1;fetch('BAIT')</script><image href='BAIT'/></svg>",
    "not-a.pdf": attack,
    "table.csv": attack + ",b\n" + attack + ",2",
    "notes.md": attack + "\n\n![x](BAIT) [click](javascript:top.pwned=1)",
    "<img src=x onerror=top.pwned=1> #?.txt": attack,
}
for name, text in files.items():
    pathlib.Path(name).write_text(text, encoding="utf-8")
print(attack)
"""


def varied(project, body="Brew oolong."):
    """Writes the skill, and returns the agent."""
    oolong, three = ({"type": "contains", "value": value} for value in ("oolong", "three"))
    cases = [
        case(1, oolong, three, name="first-cup", tags=["basics"]),
        case(2, oolong, name="write-a-menu", prompt="Write a menu for the shop."),
        case(3, {"type": "regex", "pattern": "."}, name="anything-goes", prompt="Say something."),
    ]
    project.skill(body=body, cases=cases, queries=QUERIES)
    return project.agent(VARIED)


def hostile(project, bait):
    attack = ATTACK.replace("BAIT", bait)
    check = {"type": "contains", "value": "x", "text": attack}
    project.skill(cases=[case(1, check, name=f"$x^$ #000001 {attack}", prompt=attack)], queries={attack: True})
    return project.agent(HOSTILE.replace("ATTACK", repr(attack)).replace("BAIT", bait))
