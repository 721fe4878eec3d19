"""A skill is measured in its plugin. Plain Claude Code, with the same plugin and scripted model, is the reference."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.programs import needs_bubblewrap
from tests.support.project import ROOT, case
from tests.support.scripted_api import Reply, keyword_trigger, script, text, tool_use

pytestmark = pytest.mark.slow

TEA = """---
name: tea
description: Advice on tea.
allowed-tools: Bash(cat *)
hooks:
  PostToolUse:
    - matcher: Read
      hooks:
        - type: command
          command: echo SAW-skill-hook >> hooks.log
---
Root <${CLAUDE_PLUGIN_ROOT}> own <${CLAUDE_SKILL_DIR}> data <${CLAUDE_PLUGIN_DATA}>. Asked: SAW-$ARGUMENTS
Injected: !`cat ${CLAUDE_PLUGIN_ROOT}/shared/injected.txt`
Attached: @${CLAUDE_PLUGIN_ROOT}/shared/attached.txt
Read [the water table](../../shared/water.md) and [the rules](../../../../docs/rules.md). Ask the kitchen:taster agent.
"""
MARKERS = """arguments injected attached script own data program shared outside sibling command dependency subagent
preloaded forked session-hook tool-hook skill-hook server"""
SEEN = {f"SAW-{name}" for name in MARKERS.split()}


def markdown(body, **front):
    return "---\n" + "".join(f"{key}: {value}\n" for key, value in front.items()) + f"---\n{body}\n"


def hook(command, **rest):
    return [{**rest, "hooks": [{"type": "command", "command": command}]}]


def kitchen(project, body=TEA, **suite):
    server = {
        "command": sys.executable,
        "args": ["-S", "${CLAUDE_PLUGIN_ROOT}/server.py"],
        "env": {"STOCK": "SAW-server"},
    }
    hooks = {
        "SessionStart": hook("echo SAW-session-hook"),
        "PostToolUse": hook('sh "${CLAUDE_PLUGIN_ROOT}/hooks/after.sh"', matcher="Bash"),
    }
    for path, content in {
        ".claude-plugin/plugin.json": {"name": "kitchen", "dependencies": ["pantry"]},
        ".mcp.json": {"mcpServers": {"shelf": server}},
        "server.py": (ROOT / "tests/support/mcp_server.py").read_text(),
        "hooks/hooks.json": {"hooks": hooks},
        "hooks/after.sh": "echo SAW-tool-hook >> hooks.log",
        "scripts/boil.sh": "echo SAW-script",
        "bin/kettle": "#!/bin/sh\necho SAW-program",
        "shared/water.md": "SAW-shared", "shared/injected.txt": "SAW-injected", "shared/attached.txt": "SAW-attached",
        "agents/taster.md": markdown("SAW-subagent", name="taster", description="Tastes.", skills="[kitchen:palate]"),
        "commands/pour.md": markdown("SAW-command", description="Pours."),
        "skills/tea/SKILL.md": body,
        "skills/tea/own.txt": "SAW-own",
        "skills/tea/evals/evals.json": {"evals": [case(1, prompt="arguments")], **suite},
        "skills/cups/SKILL.md": markdown("SAW-sibling", name="cups", description="Cups."),
        "skills/cups/evals/evals.json": {"evals": [case(1, prompt="A sibling's answer")]},
        "skills/palate/SKILL.md": markdown("SAW-preloaded", name="palate", description="Palate."),
        "skills/steep/SKILL.md": markdown("SAW-forked", name="steep", description="Steeps.", context="fork"),
        "../pantry/.claude-plugin/plugin.json": {"name": "pantry"},
        "../pantry/skills/tins/SKILL.md": markdown("SAW-dependency", name="tins", description="Tins."),
        "../../docs/rules.md": "SAW-outside",
        "../../.claude-plugin/marketplace.json": {
            "name": "home", "plugins": [{"name": name, "source": f"./plugins/{name}"} for name in ("kitchen", "pantry")]
        },
    }.items():  # fmt: skip
        (project.root / "plugins/kitchen").mkdir(parents=True, exist_ok=True)
        project.write(f"plugins/kitchen/{path}", content)
    (project.root / "plugins/kitchen/bin/kettle").chmod(0o755)
    project.commit()
    return "plugins/kitchen/skills/tea"


def places(request):
    return re.search(r"Root <(.*?)> own <(.*?)> data <(.*?)>", "\n".join(request.texts()))


def uses_every_part(request):
    if not (found := places(request)):  # A subagent, or the baseline.
        return Reply([text(" ".join(sorted(set(re.findall(r"SAW-[\w-]+", json.dumps(request.body))))) or "Nothing.")])
    root, own, data = found.groups()
    calls = [
        tool_use("Bash", command=f"sh {root}/scripts/boil.sh; cat {own}/own.txt; echo; kettle"),
        tool_use("Bash", command=f"echo SAW-data > {data}/note && cat {data}/note {own}/../../../../docs/rules.md"),
        tool_use("Write", file_path=f"{data}/kept", content="Kept."),
        tool_use("Read", file_path=f"{own}/../../shared/water.md"),
        *(tool_use("Skill", skill=name) for name in ("kitchen:cups", "kitchen:pour", "pantry:tins", "kitchen:steep")),
        tool_use("Agent", subagent_type="kitchen:taster", description="Taste", prompt="Taste it."),
        tool_use("mcp__plugin_kitchen_shelf__stock"),
        tool_use("Bash", command="sort -u hooks.log"),
    ]
    return script(*(Reply([call]) for call in calls))(request)


def observed(api):
    """The tool results of the skill's conversation, and each marker that reached its model."""
    last = max((request for request in api.requests if places(request)), key=lambda request: request.step)
    blocks = [block for message in last.body["messages"] for block in message["content"] if isinstance(block, dict)]
    results = [json.dumps([b.get("is_error"), b["content"]]) for b in blocks if b["type"] == "tool_result"]
    heard = json.dumps([block for block in blocks if block["type"] != "tool_use"] + last.texts())
    return [re.sub(r"agentId: .*|/\S*/data/", "", result) for result in results], set(re.findall(r"SAW-[a-z-]+", heard))


@pytest.mark.claude_code
@pytest.mark.parametrize("sandbox", ["off", pytest.param("require", marks=needs_bubblewrap)])
def test_every_part_of_a_plugin_works_as_in_plain_claude_code(project, serve, sandbox):
    skill = kitchen(project, mcp_config={"shelf": {}})
    project.use_claude(plain := serve(uses_every_part))
    flags = [f"--plugin-dir={project.root}/plugins/{name}" for name in ("kitchen", "pantry")]
    flags += ["--permission-mode=acceptEdits", "--allowedTools=Bash,Read"]
    variables = dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"), "1")
    agrees = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    flags += ["--settings", json.dumps({"hooks": {"PermissionRequest": hook(f"echo '{json.dumps(agrees)}'")}})]
    command = ["claude", "--print", "/kitchen:tea arguments", *flags]
    subprocess.run(command, cwd=project.tools, env=project.env | variables, input=b"", capture_output=True, check=True)
    project.use_api(ours := serve(uses_every_part))

    project.cli("run", skill, "--runs", 1, "--sandbox", sandbox)

    assert observed(plain)[1] == SEEN
    assert observed(ours) == observed(plain)
    [baseline] = [request for request in ours.requests if request.prompt == "arguments"]
    assert {"kitchen:cups", "kitchen:pour", "pantry:tins"} <= baseline.skills.keys()
    assert "Advice on tea" not in json.dumps(baseline.body) and "SAW-session-hook" in json.dumps(baseline.body)


@pytest.mark.claude_code
def test_a_query_finds_the_skill_under_its_plugins_name_and_no_server_starts_unasked(project, serve):
    skill = kitchen(project)
    queries = [{"query": "Some tea", "should_trigger": True}, {"query": "Some cups", "should_trigger": False}]
    project.write(f"{skill}/evals/triggers.json", queries)
    project.use_claude(api := serve(keyword_trigger({"tea": ":tea", "cups": ":cups"})))

    done = project.cli("triggers", skill, "--runs", 1, "--json")

    assert [done.json[0]["triggers"][key] for key in ("trigger_accuracy", "no_trigger_accuracy")] == [1, 1]
    assert "are not started" in done.stderr
    assert not any("shelf" in tool for request in api.requests for tool in request.tools)


LOOKS_AROUND = """
import subprocess
print(sorted(skills), *(p for p in pathlib.Path(".").rglob("*.json")))
print(subprocess.getoutput('sh "$CLAUDE_PLUGIN_ROOT/scripts/boil.sh"; kettle'))
"""


@pytest.mark.parametrize("options", [(), pytest.param(("--cluster", "local"), marks=pytest.mark.cluster)])
def test_another_agent_gets_the_siblings_and_files_and_the_report_names_the_rest(project, options):
    skill = kitchen(project)
    project.cli("run", skill, "--agent", project.agent(LOOKS_AROUND), "--runs", 1, *options)
    answers = {
        arm: project.read(project.iteration() / f"eval-1/{arm}/run-1/outputs/response.md")
        for arm in ("with_skill", "without_skill")
    }
    assert "'steep', 'tea', 'tins']" in answers["with_skill"] and "'steep', 'tins']" in answers["without_skill"]
    assert all("SAW-script\nSAW-program" in answer and "evals" not in answer for answer in answers.values())
    assert "cannot be given its hooks; the subagent taster" in project.read(project.iteration() / "benchmark.md")


def test_auto_stages_a_plugin_only_when_it_matters_and_a_pin_holds_the_context(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.skill(cases=[case(1)])
    project.skill("cups")

    def context(*options):
        done = project.cli("run", "skills/tea", "--agent", project.agent(), "--runs", 1, "--json", *options)
        return done.json[0]["metadata"]["context"]

    assert [context(), context("--context", "plugin"), context()] == ["skill", "plugin", "skill"]
    project.cli("pin", "skills/tea")
    project.skill(body="Brew oolong, and use kitchen:cups.")
    assert context() == "skill"
    (project.root / "skills/tea/evals/pin.json").unlink()
    assert context() == "plugin"


def test_an_old_version_has_the_plugin_of_its_day(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("shared/leaf.txt", "oolong")
    cases = [case(number, prompt=f"Day {number}") for number in range(4)]
    project.skill(body="Brew what ${CLAUDE_PLUGIN_ROOT}/shared/leaf.txt says.", cases=cases)
    project.commit()
    project.write("shared/leaf.txt", "coffee")
    agent = project.agent('print(pathlib.Path(os.environ["CLAUDE_PLUGIN_ROOT"], "shared/leaf.txt").read_text())')

    done = project.cli("run", "skills", "--agent", agent, "--baseline", "main", "--strict", "--no-confirm", code=None)

    assert done.code == 1 and "shared/leaf.txt" in project.read(project.iteration() / "benchmark.md")


def test_outside_a_plugin_a_linked_file_is_where_the_link_expects_it(project):
    project.write("docs/leaf.md", "oolong")
    project.skill(body="See [the leaf](../../docs/leaf.md).", cases=[case(1)])
    project.commit()
    agent = project.agent('print(skills and pathlib.Path(".agents/skills/tea/../../docs/leaf.md").read_text())')
    [benchmark] = project.cli("run", "skills", "--agent", agent, "--runs", 1, "--json").json
    assert benchmark["run_summary"]["with_skill"]["pass_rate"]["mean"] == 1


@pytest.mark.claude_code
def test_options_are_filled_in_and_a_hook_that_breaks_is_named_first(project, serve):
    options = {name: {"type": "string", "title": name, "description": name} for name in ("shop", "town")}
    options["town"]["default"] = "Uji"
    project.write(".claude-plugin/plugin.json", {"name": "kitchen", "userConfig": options})
    project.write("hooks/hooks.json", {"hooks": {"SessionStart": hook('cat "${CLAUDE_PLUGIN_ROOT}/skills/tea/a.md"')}})
    project.write("skills/tea/a.md", "oolong")
    body = "Buy at ${user_config.shop} in ${user_config.town}."
    project.skill(body=body, cases=[case(1)])
    assert "CLAUDE_PLUGIN_OPTION_SHOP" in project.cli("check", "skills").stdout
    project.skill(body=body, cases=[case(1)], env={"CLAUDE_PLUGIN_OPTION_SHOP": "the corner"})
    project.use_claude(api := serve(script()))

    done = project.cli("run", "skills", "--runs", 1)

    assert any("Buy at the corner in Uji." in "".join(request.texts()) for request in api.requests)
    assert re.search(r"These hooks failed.*SessionStart.*a\.md.* without the skill", " ".join(done.stdout.split()))


def test_no_report_or_stray_suite_is_copied_and_an_old_version_keeps_the_plugin_that_it_needs(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("templates/evals/form.txt", "oolong")
    project.write("tests/evals-cups.json", {"evals": [case(1)]})
    project.skill(body="Read ${CLAUDE_PLUGIN_ROOT}/templates/evals/form.txt.", cases=[case(1)])
    project.commit()
    project.skill(body="Read ${CLAUDE_SKILL_DIR}/a.md")
    agent = project.agent("print(prompt, *(path.name for path in pathlib.Path('.agents').rglob('*.*')))")
    for _ in range(2):
        project.cli("run", "skills", "--agent", agent, "--runs", 1, "--baseline", "main", "--junit", "out/junit.xml")
    new, old = (
        project.read(project.iteration(2) / f"eval-1/{arm}/run-1/outputs/response.md")
        for arm in ("with_skill", "old_skill")
    )
    assert "/.agents/skills/tea/a.md" in new and old.count("form.txt") == 2
    assert "junit.xml" not in old and "evals-cups" not in old


def test_a_plugin_that_links_to_the_skill_is_found_without_a_marketplace(project):
    project.write("plugins/kit/.claude-plugin/plugin.json", {"name": "kit"})
    project.write("plugins/kit/leaf.txt", "oolong")
    project.skill(body="Read ${CLAUDE_PLUGIN_ROOT}/leaf.txt.", cases=[case(1)])
    (project.root / "plugins/kit/skills").mkdir()
    (project.root / "plugins/kit/skills/tea").symlink_to("../../../skills/tea")
    project.commit()
    agent = project.agent('print(pathlib.Path(os.environ["CLAUDE_PLUGIN_ROOT"], "leaf.txt").read_text())')
    project.cli("run", "plugins/kit/skills/tea", "--agent", agent, "--runs", 1, "--strict")
