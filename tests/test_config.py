import tomllib

import pytest

from tests.support.project import case
from tests.support.schemas import validator

CONFIG = """
runs = 2
agent = "cmd:true"
workspace = "out"
[gate]
min_pass_rate = 0.5
[prices.cmd]
per_run = 0.1
[skills.tea]
runs = 4
"""


def test_a_flag_beats_a_variable_beats_a_section_beats_the_top(project):
    project.skill(cases=[case(1)])
    project.skill("coffee", cases=[case(1)])
    project.write("skill-lift.toml", "\ufeff" + CONFIG.replace("\n", "\r\n"))
    validator("config").validate(tomllib.loads(CONFIG))

    def runs(*flags, **env):
        result = project.cli(
            "run", ".", "--dry-run", "--no-baseline", "--json", *flags, env=env, cwd=project.root / "skills"
        )
        return [estimate["case_runs"] for estimate in result.json]

    assert runs() == [2, 4]
    assert runs(SKILL_LIFT_RUNS="5") == [5, 5]
    assert runs("--runs", 6, SKILL_LIFT_RUNS="5") == [6, 6]


def test_paths_in_the_file_are_relative_to_it(project):
    skill = project.skill(cases=[case(1)])
    project.write("old/tea/SKILL.md", project.read(skill / "SKILL.md").replace("oolong", "mint"))
    project.write("skill-lift.toml", f'baseline = "old/tea"\n{CONFIG}')
    project.cli("run", ".", "--agent", project.agent(), "--runs", 1, cwd=skill)
    assert (project.root / "out/tea/iteration-1/eval-1/old_skill").is_dir()


@pytest.mark.parametrize(
    ("text", "flags", "env", "message"),
    [
        ("rnus = 3", (), {}, "skill-lift.toml: rnus: no such setting; did you mean runs?"),
        ("runs = ", (), {}, "skill-lift.toml: Invalid value"),
        ("[gate]\nmin_pass_rate = 80", (), {}, "gate.min_pass_rate: Input should be less than or equal to 1"),
        ("[skills.tea.gate]\nmin_pass = 1", (), {}, "skills.tea.gate.min_pass: no such setting"),
        ("[skills.tea]\nbudget = 1", (), {}, "covers a whole command"),
        ("", ("--runs", "0"), {}, "--runs: Input should be auto, or a whole number from 1 to 1000"),
        ("budget = false", (), {}, "skill-lift.toml: budget: Input should be a number, not true or false"),
        ("[gate]\nmin_pass_rate = true", (), {}, "gate.min_pass_rate: Input should be a number, not true or false"),
        ("[prices.cmd]\nper_run = true", (), {}, "prices.cmd.per_run: Input should be a number, not true or false"),
        ("", ("--budget", "nan"), {}, "--budget: Input should be"),
        ("", ("--agent", "clod"), {}, "no such agent"),
        ("", (), {"SKILL_LIFT_TIMEOUT": "soon"}, "SKILL_LIFT_TIMEOUT: Input should be a valid number"),
    ],
)
def test_a_bad_setting_names_its_source(project, text, flags, env, message):
    project.skill(cases=[case(1)])
    project.write("skill-lift.toml", text)
    assert message in project.cli("run", "skills", *flags, env=env, code=2).stderr
    assert not (project.root / "workspaces").exists()


def test_a_misspelt_section_is_named_and_another_skills_is_not(project):
    skill = project.skill(cases=[case(1)])
    project.skill("teal", cases=[case(1)])
    project.write("skill-lift.toml", "[skills.teal]\nruns = 1\n[skills.tae.gate]\nmin_pass_rate = 1\n")
    [found] = project.cli("check", skill, "--json").json
    assert [(problem["file"], problem["message"]) for problem in found["problems"]] == [
        ("skill-lift.toml", "[skills.tae] names no skill here, and is ignored; did you mean tea?")
    ]


@pytest.mark.parametrize(
    ("setting", "flags", "refusal"),
    [
        ('env = ["SHOP_*"]', [], "hand runs the secret in SHOP_TOKEN"),
        ('[skills.tea]\nenv = "SHOP_TOKEN"', [], "hand runs the secret in SHOP_TOKEN"),
        ('env = ["SHOP_*"]', ["--env", "SHOP_TOKEN"], None),
        ('env = ["SHOP_*"]', ["--trust-suite"], None),
        ('env = ["SHOP_NAME"]', [], None),
        ('cluster = "tcp://scheduler.invalid:8786"', [], "send runs to tcp://scheduler.invalid:8786"),
        ('agent = "cmd:echo oolong HOME"', [], "to a run"),
    ],
)
def test_a_cloned_file_cannot_hand_over_what_is_the_users(project, setting, flags, refusal):
    project.env |= {"SHOP_TOKEN": "dummy-token-for-the-shop", "SHOP_NAME": "Leaves"}
    project.skill(cases=[case(1)])
    agent = "" if setting.startswith("agent") else 'agent = "cmd:echo oolong"\n'
    project.write("skill-lift.toml", agent + setting.replace("HOME", str(project.home)))
    project.commit()
    project.cli("run", "skills", "--dry-run")
    project.git("remote", "add", "origin", "../elsewhere")

    done = project.cli("run", "skills", "--runs", 1, *flags, code=2 if refusal else 0)

    assert project.iteration().exists() == (refusal is None)
    assert (refusal or "") in " ".join(done.stderr.split())
    project.cli("check", "skills")
