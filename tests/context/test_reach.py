"""Which files of its plugin can reach a skill's runs, for each way in which one thing names another."""

import json
import random

import pytest

from skill_evals.context.reach import Reach
from skill_evals.planning.skill import SkillReader
from skill_evals.suites import read_suite

ROOT = "${CLAUDE_PLUGIN_ROOT}"
TEA = "skills/tea/SKILL.md"
COFFEE = "skills/coffee/SKILL.md"
MANIFEST = ".claude-plugin/plugin.json"
BYSTANDERS = {
    "README.md": "Has `tea` and `coffee`. See docs/guide.md.",
    "docs/guide.md": "A guide.",
    "scripts/release.sh": "true",
    "agents/critic.md": "---\nname: critic\ndescription: Complains.\n---\nComplain.",
    "skills/cocoa/SKILL.md": "---\nname: cocoa\ndescription: Cocoa.\n---\nUse the `tea` skill.",
}


def skill(name, body="Brew."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n{body}\n"


def hooks(command):
    return {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}


def server(*args):
    return {"mcpServers": {"shop": {"command": "run", "args": list(args)}}}


# The body of `tea`, with further files. Each of those is reached, and no bystander is.
REACHED = {
    "nothing": ("Brew.", {}),
    "a sibling, with all its files": ("Use the `coffee` skill.", {COFFEE: skill("coffee"), "skills/coffee/a.txt": ""}),
    "a sibling by its declared name": ("Use dark-roast.", {COFFEE: skill("dark-roast")}),
    "what a sibling names": ("See kitchen:coffee.", {COFFEE: skill("coffee", "Run /grind."), "commands/grind.md": "x"}),
    "a subagent's skills": (
        "Ask the taster subagent.",
        {"agents/taster.md": "---\nname: taster\nskills:\n  - coffee\n---\nx", COFFEE: skill("coffee")},
    ),
    "a program and what it sources": ("Run weigh.", {"bin/weigh": '#!/bin/sh\n. "$D/../lib/u.sh"', "lib/u.sh": ""}),
    "a file from the root": (f'Read "{ROOT}"/shared/a.md.', {"shared/a.md": "See b.md.", "shared/b.md": ""}),
    "a file of a usual folder": ("Read docs/rules.md.", {"docs/rules.md": ""}),
    "a file by its name alone": ("Follow style.md.", {"shared/deep/style.md": ""}),
    "a file from above the plugin": ("Read plugins/kitchen/shared/a.md.", {"shared/a.md": ""}),
    "a name with a space": (f'Read "{ROOT}/shared/house style.md".', {"shared/house style.md": ""}),
    "a path for Windows": (rf"Read {ROOT}\shared\a.md.", {"shared/a.md": ""}),
    "a folder": (f"Look in {ROOT}/shared.", {"shared/a.md": "", "shared/deep/b.md": ""}),
    "a folder with no start": ("Look in shared/.", {"shared/a.md": ""}),
    "a placeholder": (f"Read {ROOT}/styles/tone-<name>.md.", {"styles/tone-a.md": ""}),
    "a glob": (f"Read {ROOT}/styles/*.md.", {"styles/a.md": ""}),
    "the user's own files": ("Update README.md, put notes in docs/ and tools in scripts/.", {}),
    "a folder that may be the user's": ("Save it in docs/plans/.", {"docs/plans/a.md": "Use the `cocoa` skill."}),
    "Python's imports": (
        f"Run {ROOT}/tools/a.py.",
        {"tools/a.py": "import b\nfrom pkg.c import d", "tools/b.py": "", "pkg/c.py": "", "pkg/__init__.py": ""},
    ),
    "a path that code joins": (f"Run {ROOT}/tools/a.py.", {"tools/a.py": 'TOP / "data" / n', "data/x.csv": ""}),
    "Node's imports": (
        f"Run {ROOT}/tools/a.js.",
        {"tools/a.js": 'require("../lib/b")', "lib/b.js": "", "package.json": '{"main": "scripts/release.sh"}'},
    ),
    "a hook that injects a skill": (
        "Brew.",
        {
            "hooks/hooks.json": hooks(f'"{ROOT}/hooks/run" start'),
            "hooks/run": '#!/bin/sh\nexec sh "$HERE/$1"',
            "hooks/start": f'#!/bin/sh\n[ -n "{ROOT}" ] && cat "$TOP/skills/coffee/SKILL.md" # See README.md',
            COFFEE: skill("coffee"),
        },
    ),
    "a hook in the manifest": ("Brew.", {MANIFEST: {"name": "kitchen"} | hooks(f"sh {ROOT}/x/a.sh"), "x/a.sh": ""}),
    "a hook that runs a folder": (
        "Brew.",
        {"hooks/hooks.json": hooks(f"sh {ROOT}/x/all.sh"), "x/all.sh": 'for f in "$D"/*; do :; done', "x/one": ""},
    ),
    "a server that is named": (
        "Call mcp__shop__order.",
        {".mcp.json": server(f"{ROOT}/srv/main.py"), "srv/main.py": "import db", "srv/db.py": ""},
    ),
    "the agent of the settings": ("Brew.", {"settings.json": {"agent": "chef"}, "agents/chef.md": "Cook."}),
    "an output style": ("Brew.", {"output-styles/terse.md": "Be brief."}),
}


def reach_of(root, body, files, subject="skills/tea"):
    for path, content in (BYSTANDERS | {MANIFEST: {"name": "kitchen"}, TEA: skill("tea", body)} | files).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    suite = read_suite(root / subject)
    return Reach.of(SkillReader().read(suite, (), "plugin").bundle, suite)


def reached(*args, **options):
    return {path.removeprefix("kitchen/") for path in reach_of(*args, **options).files}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    return tmp_path / "repo"


@pytest.mark.parametrize("name", REACHED)
def test_what_is_named_is_reached_and_nothing_else(root, name):
    body, files = REACHED[name]
    assert reached(root, body, files) == {MANIFEST, *files}


def test_a_placeholder_among_the_siblings_stands_for_them_all(root):
    assert reached(root, "Read ../<name>/SKILL.md.", {COFFEE: skill("coffee")}) > {COFFEE, "skills/cocoa/SKILL.md"}


def test_the_root_itself_stands_for_every_file(root):
    assert reached(root, f"Search {ROOT} for recipes.", {}) == {MANIFEST, *BYSTANDERS}


@pytest.mark.parametrize(("needs", "is_reached"), [({}, False), ({"mcp_config": {"shop": {}}}, True)])
def test_the_code_of_an_unnamed_server_counts_if_the_suite_starts_it(root, needs, is_reached):
    suite = {"evals": [{"id": 1, "prompt": "Order.", "assertions": ["It orders."], **needs}]}
    files = {".mcp.json": server("--directory", ROOT, "serve"), "shop/app.py": "", "skills/tea/evals/evals.json": suite}

    found = reached(root, "Brew.", files)

    assert ("shop/app.py" in found) == is_reached
    assert ".mcp.json" in found and "README.md" not in found


@pytest.mark.parametrize("says", [{"prompt": "Then run /kitchen:coffee."}, {"depends_on": ["../coffee"]}])
def test_what_the_suite_names_is_reached(root, says):
    suite = {"evals": [{"id": 1, "prompt": "Brew.", "assertions": ["It brews."]} | says]}
    assert reached(root, "Brew.", {COFFEE: skill("coffee"), "skills/tea/evals/evals.json": suite}) == {MANIFEST, COFFEE}


def test_a_whole_plugin_depends_on_every_part_and_on_no_other_file(root):
    assert reached(root, "Brew.", {}, subject=".") == {MANIFEST, TEA, "agents/critic.md", "skills/cocoa/SKILL.md"}


def test_a_plugin_that_is_depended_on_gives_its_hooks_and_what_is_named(root):
    plugins = [{"name": "kitchen", "source": "./k", "dependencies": ["cellar"]}, {"name": "cellar", "source": "./c"}]
    files = {
        ".claude-plugin/marketplace.json": {"plugins": plugins},
        "k/skills/mate/SKILL.md": skill("mate", "Use cellar:wine."),
        "c/skills/wine/SKILL.md": skill("wine"),
        "c/skills/beer/SKILL.md": skill("beer"),
        "c/hooks/hooks.json": hooks("true"),
        "c/README.md": "",
    }

    assert reached(root, "Brew.", files, subject="k/skills/mate") == {
        MANIFEST,
        f"cellar/{MANIFEST}",
        "cellar/skills/wine/SKILL.md",
        "cellar/hooks/hooks.json",
    }


def test_a_large_folder_is_one_part_of_a_fingerprint(root):
    reach = reach_of(root, f"Pick from {ROOT}/icons/.", {f"icons/{number}.svg": "" for number in range(50)})
    assert set(reach.fingerprint(with_descriptions=False)) == {"own", "reached:icons", f"reached:{MANIFEST}"}


def tangle(chance):
    """Files that name each other in odd ways, with definitions of the wrong shape."""
    paths = ["lib/a.py", "lib/b.sh", "shared/c.md", "d.js", "bin/e", "agents/f.md", "commands/g.md", COFFEE]
    pieces = [*paths, ROOT, "$D", "/", "../", "*", "<x>", '"', "\\", " ", " ", "\n", "import ", "%00", "\1", "é"]
    files = {path: "".join(chance.choices(pieces, k=6)) for path in paths}
    shapes = [1, None, [], [[]], {"mcpServers": [1]}, {"mcpServers": {"shop": None}}, {"agent": {}}, hooks("lib/b.sh")]
    files |= {path: chance.choice(shapes) for path in (".mcp.json", "hooks/hooks.json", "settings.json")}
    return "".join(chance.choices(pieces, k=12)), files


@pytest.mark.parametrize("seed", range(15))
def test_a_fingerprint_changes_with_the_files_that_are_reached_and_with_no_other(root, seed):
    chance = random.Random(seed)
    body, files = tangle(chance)
    before = reach_of(root, body, files)
    fingerprint = before.fingerprint(with_descriptions=False)
    edited = chance.choice([path for path in files if not path.endswith(".json")])

    after = reach_of(root, body, files | {edited: files[edited] + "\nMore."})

    assert (after.fingerprint(with_descriptions=False) != fingerprint) == (f"kitchen/{edited}" in before.files)
