"""Vally's suites: where they are found, what a run is given, and what it is not."""

import copy
import random

import pytest
import yaml

from skill_evals.suites import bundle, read_suite

SAYS_OOLONG = {"type": "output-contains", "config": {"substring": "oolong"}}
PATCH = "--- /dev/null\n+++ b/brew.txt\n@@ -0,0 +1 @@\n+it's SECRET $HOME\n"
SHOWS_ALL = """
print(prompt, os.environ.get("LEAF"), os.environ.get("POT"))
for path in sorted(pathlib.Path().rglob("*")):
    if path.is_file():
        print(path.as_posix(), path.read_text())
"""


def stimulus(name="a", **keys):
    return {"name": name, "prompt": "Brew", "graders": [SAYS_OOLONG]} | keys


def document(*stimuli, **top):
    return yaml.safe_dump({"name": "tea", **top, "stimuli": list(stimuli or [stimulus()])}, allow_unicode=True)


def answer(project, key="a"):
    run = ("run", "skills/tea", "--runs", 1, "--agent", project.agent(SHOWS_ALL))
    project.cli(*run)
    arms = sorted(project.iteration().glob(f"eval-{key}/*/run-1/outputs/response.md"))
    assert len(arms) == 2
    return "".join(path.read_text(encoding="utf-8") for path in arms)


@pytest.mark.parametrize(
    "places",
    [
        ["skills/tea/evals/eval.yaml"],
        ["skills/tea/eval.yaml"],
        ["evals/tea/eval.yml"],
        ["evals/tea.eval.yaml"],
        ["tests/kitchen/tea/eval.vally.yaml"],
        ["skills/tea/evals/eval.yaml", "skills/tea/evals/hot.eval.yaml"],
        ["evals/tea/eval.yaml", "evals/tea/hot.eval.yaml"],
        ["evals/kitchen/tea/cold.eval.yaml", "evals/kitchen/tea/hot.eval.yaml"],
    ],
)
@pytest.mark.parametrize("in_plugin", [False, True])
def test_the_files_of_a_skill_are_one_suite_and_no_other_skills(project, places, in_plugin):
    project.skill()
    project.skill("mate")
    if in_plugin:
        project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    for place in places:
        project.write(place, document(stimulus("same"), stimulus(place)))
    project.write("evals/mate.eval.yaml", document())
    project.commit()
    checked = {entry["skill"]: entry for entry in project.cli("check", ".", "--json").json}
    assert {name: entry["cases"] for name, entry in checked.items()} == {"mate": 1, "tea": 2 * len(places)}
    assert checked["tea"]["problems"] == []
    suite = read_suite(project.root / "skills/tea")
    assert [file.path for file in bundle(suite.skill.path, private=suite.private).files] == ["SKILL.md"]


def test_environments_are_laid_over_each_other_and_commands_run_in_turn(project):
    project.skill()
    project.write("skills/tea/base/menu.txt", "the skill's own")
    for name, text in {"base/menu.txt": "old menu", "base/kept.txt": "kept", "new.txt": "new menu"}.items():
        project.write(f"evals/tea/{name}", text)
    shared = {
        "files": [{"src": "base", "dest": "."}],
        "env": {"LEAF": "top", "POT": "clay"},
        "commands": ["mkdir sub; cd sub"],
    }
    project.write(".vally.yaml", yaml.safe_dump({"environments": {"kitchen": shared}}))
    own = {
        "files": [{"src": "new.txt", "dest": "menu.txt"}],
        "env": {"LEAF": "own"},
        "commands": ['for source in sub; do cat menu.txt > "$source/copy.txt"; done # a comment'],
    }
    project.write("evals/tea/eval.yaml", document(stimulus(agent_environment=own), environment="kitchen"))
    project.commit()
    said = answer(project)
    for text in ("own clay", "\nmenu.txt new menu", "kept.txt kept", "sub/copy.txt new menu"):
        assert said.count(text) == 2


def test_a_command_that_fails_is_no_result(project):
    project.skill()
    project.write("skills/tea/evals/eval.yaml", document(stimulus(environment={"commands": ["false", "true"]})))
    [result] = project.cli("run", "skills/tea", "--agent", project.agent(), "--json", code=3).json
    assert result["errors"] and result["verdict"]["lift"] is None


@pytest.mark.parametrize("folder", ["skills/tea", "skills/tea/evals", "evals/tea"])
@pytest.mark.parametrize("files", [1, 2])
def test_no_answer_reaches_an_agent_that_is_given_the_whole_folder(project, folder, files):
    project.skill()
    hidden = {
        "fix.patch": PATCH,
        "run.json": '{"steps": [], "a": "SECRET"}',
        "keys/a.txt": "SECRET",
        "m.json": "SECRET",
    }
    for name, text in (hidden | {"input.txt": "given"}).items():
        project.write(f"{folder}/{name}", text)
    one = stimulus(
        environment={"files": [{"src": ".", "dest": "all"}]}, rubric=["SECRET"], golden_command="echo SECRET"
    )
    other = stimulus(
        "b",
        golden_patch={"path": "fix.patch"},
        golden_trajectory={"path": "run.json"},
        golden_custom_metrics={"path": "m.json"},
        grading_environment={"files": [{"src": "keys", "dest": "keys"}]},
    )
    weights = {"weights": {"output-contains": 1}}
    project.write(f"{folder}/eval.yaml", document(*[one, other][: 3 - files], scoring=weights))
    if files == 2:
        project.write(f"{folder}/more.eval.yaml", document(other))
    project.commit()
    said = answer(project)
    assert "all/input.txt given" in said and "SECRET" not in said


def test_a_file_for_graders_is_given_only_where_it_is_named(read, project):
    for name in ("app/main.py", "app/test.py", "app/key.py"):
        project.write(f"skills/tea/evals/{name}", name)

    def files(*sources):
        return {"files": [{"src": source, "dest": source} for source in sources]}

    named = stimulus("named", environment=files("app/main.py", "./app/test.py"), grading_environment=files("app"))
    inside = stimulus("inside", environment=files("app"), grading_environment=files("app/key.py"))
    one, two = read(document(named, inside), "eval.yaml").cases
    assert ([fixture.path for fixture in one.fixtures], one.skipped) == (["app/main.py", "app/test.py"], None)
    assert "app/key.py" not in [fixture.path for fixture in two.fixtures] and "grading_environment" in two.skipped


@pytest.mark.parametrize("named", [False, True])
def test_a_suite_of_several_files_is_pinned_gated_and_graded_again(project, named):
    project.skill()
    folder = "elsewhere" if named else "evals/kitchen/tea"
    given = {"files": [{"src": "menu.txt", "dest": "menu.txt"}]}
    project.write(f"{folder}/menu.txt", "menu")
    project.write(".vally.yaml", {"environments": {"kitchen": given}})
    for file in ("eval.yaml", "hot.eval.yaml"):
        project.write(f"{folder}/{file}", document(stimulus(file), stimulus(f"{file} too"), environment="kitchen"))
    if named:
        project.write("skill-lift.toml", f'[skills.tea]\nevals = "{folder}"\n')
    project.write(".gitignore", "workspaces/")
    project.commit()
    run = ("run", "skills/tea", "--agent", project.agent("print(skills)"))
    project.cli(*run)
    project.cli("grade", "skills/tea")
    project.cli("pin", "skills/tea")
    project.commit()
    assert project.cli(*run, "--changed-since", "HEAD", "--json").json == []
    project.write(".vally.yaml", {"environments": {"kitchen": given | {"env": {"POT": "clay"}}}})
    assert len(project.cli(*run, "--changed-since", "HEAD", "--dry-run", "--json").json) == 1
    project.git("checkout", ".vally.yaml")
    project.skill(body="Brew coffee.")
    assert project.cli(*run, "--baseline", "HEAD", "--strict", "--json", code=1).json[0]["status"]["state"] == "broken"


def test_the_answers_of_a_suite_that_is_not_the_chosen_one_are_hidden_too(project):
    tea = project.skill(cases=[{"prompt": "Brew", "assertions": ["Is tea"]}])
    project.write("skills/tea/fix.patch", PATCH)
    project.write("skills/tea/eval.yaml", document(stimulus(golden_patch={"path": "fix.patch"})))
    assert [file.path for file in bundle(tea, private=read_suite(tea).private).files] == ["SKILL.md"]


@pytest.mark.parametrize("inline", [False, True])
def test_the_reference_is_the_solution_and_changes_no_case(project, inline):
    tea = project.skill()
    steps = [
        {"source": "agent", "message": "early"},
        {"source": "agent", "message": [{"type": "text", "text": "oolong"}]},
    ]
    steps += [{"source": "agent", "message": ""}, {"source": "user", "message": "thanks"}]
    project.write("evals/tea/my ref/fix.patch", PATCH)
    project.write("evals/tea/run.json", {"steps": steps})
    reference = {
        "golden_patch": {"inline": PATCH} if inline else {"path": "my ref/fix.patch"},
        "golden_trajectory": {"inline": {"steps": steps}} if inline else {"path": "run.json"},
        "golden_command": "cp brew.txt copy.txt",
    }
    graders = [SAYS_OOLONG, {"type": "file-contains", "config": {"path": "copy.txt", "value": "it's SECRET $HOME"}}]
    project.write("evals/tea/eval.yaml", document(stimulus(graders=graders)))
    project.commit()
    [without] = read_suite(tea).cases
    wrong = stimulus("wrong", graders=graders, **reference | {"golden_command": "true"})
    project.write("evals/tea/eval.yaml", document(stimulus(graders=graders, **reference), wrong))
    assert read_suite(tea).cases[0].model_dump() == without.model_dump()
    [audited] = project.cli("audit", "skills/tea", "--json").json
    assert {case["id"]: case["problems"] for case in audited["cases"]} == {"a": [], "wrong": ["solution_fails"]}


@pytest.mark.parametrize(
    ("keys", "lost"),
    [
        ({"attachments": ["a.png"]}, "attachments"),
        ({"simulation": {"tool_overrides": {"bash": "ok"}}}, "simulation"),
        ({"supported_executors": ["mock"]}, "supported_executors"),
        ({"environment": {"git": {"type": "clone", "url": "file:///a"}}}, "environment.git"),
        ({"environment": {"files": [{"src": "a", "dest": "a", "dest_root": "assets"}]}}, "dest_root"),
        ({"environment": {"mcpServers": {"a": {"type": "stdio", "command": "a", "cwd": "b"}}}}, "mcpServers.a.cwd"),
        ({"tags": {"systemPrompt": "Be brief"}}, "tags.systemPrompt"),
        ({"context": "It is winter"}, "context"),
    ],
)
def test_a_stimulus_that_cannot_be_given_whole_is_not_evaluated(read, keys, lost):
    suite = read(document(stimulus(**keys), stimulus("b")), "eval.yaml")
    assert [case.skipped for case in suite.cases] == [f"skill-lift has nothing like its `{lost}`", None]


def test_settings_become_those_of_a_case_or_are_named(read):
    hidden = {"files": [{"src": "key.txt", "dest": "key.txt"}]}
    graders = [SAYS_OOLONG, SAYS_OOLONG, {"type": "exit-success"}, {"type": "file-exists", "config": {"path": "a"}}]
    first = stimulus(
        graders=graders,
        rubric=["Is hot", "Is green"],
        tags={"tier": ["smoke", "pr"], "data": '{"a": 1, "b": 2}'},
        constraints={"max_agent_duration": "90s", "max_turns": 2, "reject_skills": ["*"]},
        grading_environment=hidden,
        environment={"skills": ["../../tea", "../../mate"]},
    )
    top = {
        "config": {"timeout": "2m", "runs": 5},
        "tags": {"tier": "full", "area": "brew"},
        "scoring": {"weights": {"output-contains": 0.5, "prompt": 0.2, "file-exists": 0.3}},
    }
    suite = read(document(first, stimulus("b", expect_activation=False), **top), "eval.yaml")
    one, two = suite.cases
    assert (one.tags, one.limits.seconds, one.limits.turns) == (("area=brew", "tier=smoke", "tier=pr"), 90, None)
    assert (two.limits.seconds, two.should_trigger, one.agent_chooses) == (120, False, True)
    assert [check.supported and check.weight for check in one.assertions] == [0.25, 0.25, False, False, 0.1, 0.1, False]
    said = "\n".join(problem.message for problem in suite.problems)
    for words in ("`runs`; use --runs", "`constraints.max_turns`", "--with: mate", "`grading_environment`", "none"):
        assert words in said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompt": None}, "needs `prompt`"),
        ({"graders": "prompt"}, "`graders` must be a list"),
        ({"grader": [SAYS_OOLONG]}, "did you mean `graders`?"),
        ({"graders": [{"type": "output-contains", "config": {"value": "a"}}]}, "grader 1: needs `substring`"),
        ({"graders": [SAYS_OOLONG | {"turn": 1}]}, "has turns 0 to 0"),
        ({"graders": [{"type": "file-exists", "config": {"path": "a", "negate": "no"}}]}, "true or false"),
        ({"graders": [{"type": "output-matches", "config": {"pattern": "(a"}}]}, "not a valid regular expression"),
        ({"rubric": [{"Names": "a leaf"}]}, "each of `rubric` must be text in quotes"),
        ({"constraints": {"max_duration": 30}}, "a duration with a unit"),
        ({"environment": "kitchen"}, 'defines the environment "kitchen"'),
        ({"environment": {"files": [{"src": "none.txt", "dest": "a"}]}}, "none.txt was not found"),
        ({"environment": {"files": ["a.txt"]}}, "each of `files` must be an object"),
    ],
)
def test_a_mistake_names_its_file_and_stimulus(read, keys, message):
    [error] = read(document(stimulus("hot", **keys), stimulus("b")), "eval.yaml").errors
    assert error.file.endswith("evals/eval.yaml") and error.message.startswith("case hot: ")
    assert message in error.message


@pytest.mark.parametrize(
    "content", ["stimuli:\n  - name: a\n   prompt: b\n", document().encode("utf-16"), "stimuli: 3", ""]
)
def test_a_file_that_cannot_be_read_does_not_vanish(read, content):
    [error] = read(content, "eval.yaml").errors
    assert error.file.endswith("eval.yaml")


def test_a_file_gives_the_same_cases_however_it_is_saved(read):
    content = {"name": "tea", "stimuli": [stimulus(prompt="Brüh:\n  einen Tee\n", rubric=["Is hot"])]}
    block = yaml.safe_dump(content, allow_unicode=True)
    saved = [
        block.replace("\n", "\r\n"),
        f"\ufeff{block}",
        f"# Tea\n---\n{block}...\n",
        yaml.safe_dump(content, default_flow_style=True),
        content,
    ]
    wanted = read(block, "eval.yaml").cases
    assert wanted[0].prompt == "Brüh:\n  einen Tee"
    assert [read(each, "eval.yaml").cases for each in saved] == [wanted] * len(saved)


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places_in(value[key])


def test_any_value_anywhere_gives_a_case_or_an_error_and_keeps_the_answers_hidden(read, project):
    project.write("skills/tea/evals/a.txt", "a")
    graders = [
        SAYS_OOLONG | {"name": "x", "turn": 0},
        {"type": "file-matches", "config": {"path": "*.{a,b}", "pattern": "(?i)a"}},
        {
            "type": "tool-calls",
            "config": {"required": [{"name": "bash", "command": "a", "min_count": 1}], "sequence": ["view"]},
        },
        {
            "type": "run-command",
            "config": {"command": "a", "args": ["b"], "env": {"A": "b"}, "sub_path": "c", "timeout": "1s"},
        },
        {"type": "skill-invocation", "config": {"required": ["tea"]}},
        {"type": "prompt", "config": {"prompt": "Be fair", "evidence": ["diff"]}},
    ]
    environment = {
        "files": [{"src": "a.txt", "dest": "a"}],
        "commands": ["true"],
        "env": {"A": "b"},
        "mcpServers": {"s": {"type": "stdio", "command": "s"}},
    }
    rich = stimulus(graders=graders, environment=environment, turns=["a", "b"], rubric=["Is hot"], tags={"a": "b"})
    rich |= {"golden_patch": {"path": "a.txt"}, "golden_trajectory": {"inline": {"steps": [{"message": "a"}]}}}
    whole = {"defaults": {"timeout": "1m"}, "scoring": {"weights": {"prompt": 1}}, "stimuli": [rich]}
    values = [None, True, -1, 10**17, 0.5, "", " ", "\0", "a" * 300, "../..", "0s", "999d", [], [[]], {}, {"a": None}]
    draw = random.Random(29)
    for _ in range(400):
        changed = copy.deepcopy(whole)
        holder, key = draw.choice(list(places_in(changed)))
        holder[key] = draw.choice(values)
        suite = read(changed, "eval.yaml")
        assert suite.cases or suite.problems, changed
        assert suite.evals_file and any(map(suite.evals_file.is_relative_to, suite.private)), changed


def test_a_parameter_is_filled_from_its_file_or_its_default(project):
    project.skill()
    graders = [{"type": "output-contains", "config": {"substring": "${LEAF=sencha}", "negate": "${NOT=false}"}}]
    written = stimulus(prompt="Brew ${LEAF=sencha} at ${HEAT=70} in $${POT}", graders=graders)
    project.write("skills/tea/evals/eval.yaml", document(written, defaults={"model": "${MODEL}"}))
    project.write("skills/tea/evals/eval.params.yaml", "params: {LEAF: oolong}")
    assert "Brew oolong at 70 in ${POT}" in answer(project)
    [row] = project.read(project.iteration() / "eval-a/with_skill/run-1/grading.json")["expectations"]
    assert row["passed"] and '"oolong"' in row["text"]


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ("params: {POT: clay}", "`LEAF` has no value"),
        ("params: {LEAF: [oolong, sencha]}", "no matrix is run"),
        ("params: {LEAF: !zip [oolong, sencha]}", "eval.params.yaml"),
    ],
)
def test_a_case_whose_parameter_has_no_one_value_is_not_evaluated_and_keeps_its_answers(project, params, reason):
    project.skill()
    waiting = stimulus("b", prompt="Brew ${LEAF}", golden_patch={"path": "../notes/${LEAF}.patch"})
    project.write("skills/tea/evals/eval.yaml", document(stimulus(), waiting))
    project.write("skills/tea/evals/eval.params.yaml", params)
    project.write("skills/tea/notes/oolong.patch", PATCH)
    project.write("skills/tea/notes/pots.md", "Use clay")
    [warning] = project.cli("check", ".", "--json").json[0]["problems"]
    assert "case b: is not evaluated" in warning["message"] and reason in warning["message"]
    seen = answer(project)
    assert "Use clay" in seen and "SECRET" not in seen
    assert not (project.iteration() / "eval-b").exists()


def test_a_file_of_a_named_environment_is_given_though_graders_take_it_too(project):
    project.skill()
    files = {"files": [{"src": "menu.txt", "dest": "menu.txt"}]}
    project.write(".vally.yaml", yaml.safe_dump({"environments": {"shop": files}}))
    project.write("skills/tea/evals/menu.txt", "Misty Ridge")
    project.write("skills/tea/evals/eval.yaml", document(stimulus(environment="shop", grading_environment=files)))
    project.commit()
    assert "menu.txt Misty Ridge" in answer(project)


def test_a_reference_without_an_answer_is_named_if_a_grader_wants_one(project):
    project.skill()
    on_files = [{"type": "file-exists", "config": {"path": "brew.txt"}}]
    patch = {"golden_patch": {"inline": PATCH}}
    project.write("skills/tea/evals/eval.yaml", document(stimulus(**patch), stimulus("b", graders=on_files, **patch)))
    assert "case a: its reference gives no answer" in project.cli("check", ".").stdout
    (audit,) = project.cli("audit", ".", "--json").json
    assert (audit["cases"][0]["has_solution"], audit["cases"][0]["problems"]) == (False, [])


def test_no_agent_is_given_the_solution_of_another_skill_of_the_plugin(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.skill()
    project.skill("mate")
    project.write("skills/tea/evals/eval.yaml", document())
    project.write("skills/mate/evals/eval.yaml", document(stimulus(golden_command="sh ../gold/solve.sh")))
    project.write("skills/mate/gold/solve.sh", "echo SECRET")
    project.cli("run", "skills/tea", "--runs", 1, "--context", "plugin", "--agent", project.agent(SHOWS_ALL))
    seen = project.read(project.iteration() / "eval-a/with_skill/run-1/outputs/response.md")
    assert "mate/SKILL.md" in seen and "SECRET" not in seen


def test_each_reference_of_a_matrix_is_kept_from_the_agent(project):
    project.skill()
    files = {"files": [{"src": "../notes/${INPUT}", "dest": "in.txt"}]}
    waiting = stimulus("b ${GOLD}", golden_patch={"path": "${GOLD}"}, environment=files)
    graded = stimulus(grading_environment={"files": [{"src": "../notes/key.txt", "dest": "key.txt"}]})
    project.write("skills/tea/evals/eval.yaml", document(graded, waiting))
    project.write("skills/tea/evals/eval.params.yaml", "params: {GOLD: [../notes/a.patch, ../notes/b.patch]}")
    for name in ("a.patch", "b.patch", "key.txt"):
        project.write(f"skills/tea/notes/{name}", PATCH)
    project.write("skills/tea/notes/pots.md", "Use clay")
    seen = answer(project)
    assert "Use clay" in seen and "SECRET" not in seen


def test_a_parameter_of_the_project_outranks_a_default_and_not_the_evals_own(project):
    project.skill()
    project.write(".vally.yaml", "params: {LEAF: sencha, HEAT: 70}")
    project.write("skills/tea/evals/eval.params.yaml", "params: {HEAT: 80}")
    project.write("skills/tea/evals/eval.yaml", document(stimulus(prompt="${LEAF=mint} at ${HEAT=90} in a ${POT=cup}")))
    project.commit()

    (found,) = project.cli("run", "skills/tea", "--runs", 1, "--agent", "cmd:cat", "--json").json

    assert found["cases"][0]["prompt"] == "sencha at 80 in a cup"
