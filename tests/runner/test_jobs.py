"""Staging, outputs, the `cmd:` protocol and how runs end."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals_runner.agents import agent_names, load_agent
from skill_evals_runner.collecting import final_state
from skill_evals_runner.confinement.leak_detection import forbidden_read
from skill_evals_runner.events import ToolCall, ToolResult
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import RUN_DIR, AgentError, File, Needs, Outcome, Probe
from tests.support.jobs import bundle, files_of, job, of_type, play, within


def test_a_run_gets_its_files_skills_and_setup_and_keeps_what_changed(project):
    agent = project.agent("""
        import subprocess
        os.makedirs("deep/er"); os.makedirs("node_modules/x")
        for name in ("deep/er/new.txt", "edited.txt", "node_modules/x/i.js", ".agents/skills/tea/note"):
            pathlib.Path(name).write_text("new")
        pathlib.Path("same.txt").write_text("old")
        os.symlink("/etc/passwd", "link"); os.mkfifo("pipe")
        status = subprocess.check_output("git status --short", shell=True, text=True)
        print(json.dumps([prompt, os.getcwd(), os.environ["DATA"], open("made").read(), status]))
    """)
    files = [File(path=name, content=b"old") for name in ("same.txt", "edited.txt")]
    needs = Needs(env={"DATA": f"{RUN_DIR}/data"}, setup="ls -A > made")
    outcome = play(project, agent, f"See {RUN_DIR}", files=files, needs=needs, skills=[bundle()], force="tea")

    prompt, folder, data, seen_by_setup, status = json.loads(outcome.answer)
    assert prompt == f"Base directory for this skill: {folder}/.agents/skills/tea\n\nBrew oolong.\n\nSee {folder}"
    assert data == f"{folder}/data"
    assert seen_by_setup.split() == [".git", "edited.txt", "made", "same.txt"]
    assert "same.txt" in status and ".agents" not in status
    assert files_of(outcome) == dict.fromkeys([".agents/skills/tea/note", "deep/er/new.txt", "edited.txt"], b"new")
    assert [note.rpartition(": ")[2] for note in outcome.notes] == ["link, pipe", "node_modules"]
    assert [(event.type, event.at is not None) for event in outcome.events] == [
        ("user", True), ("skill_load", True), ("answer", True),
    ]  # fmt: skip
    assert not Path(folder).parent.exists()
    assert Outcome.model_validate_json(outcome.model_dump_json()) == outcome


def test_outputs_past_a_limit_are_named(project, monkeypatch):
    monkeypatch.setattr(final_state, "MAX_OUTPUT_FILES", 2)
    outcome = play(project, "cmd:sh -c 'mkdir a; touch a/1 y z; truncate -s 26M big'")
    assert list(files_of(outcome)) == ["y", "z"]
    assert [note.rpartition(": ")[2] for note in outcome.notes] == ["big", "a/1"]


@pytest.mark.parametrize("path", ["../out", "a/../../out", "/out", "", "a\0b", ".git"])
def test_no_file_is_staged_outside_the_folder(project, path):
    outcome = play(project, "cmd:true", files=[File(path=path, content=b"")])
    assert outcome.failure.kind == "setup"


def test_a_failed_setup_is_an_error_and_the_agent_never_starts(project):
    outcome = play(project, "cmd:echo hi", needs=Needs(setup="echo no database >&2; exit 4"))
    assert (outcome.failure.kind, outcome.events) == ("setup", ())
    assert "exited with 4. no database" in outcome.failure.message


def test_a_server_is_not_blamed_because_a_message_of_ours_happens_to_hold_its_name(project):
    project.env["ANTHROPIC_API_KEY"] = "unused"
    needs = Needs(mcp_config={"mcpServers": {"api": {"command": "true"}}})
    assert "which the api agent cannot use" in play(project, "api", needs=needs).failure.message


def test_later_turns_share_the_folder_and_get_the_conversation(project):
    agent = project.agent("""
        history = json.load(open(os.environ["SKILL_LIFT_HISTORY"]))
        print(os.environ["SKILL_LIFT_TURN"], os.environ["SKILL_LIFT_MODEL"], os.path.exists("seen"), end=" ")
        print([message["content"] for message in history])
        open("seen", "w")
    """)
    outcome = play(project, agent, "one", "two", model="m")
    assert [event.text for event in outcome.events] == [
        "one",
        "1 m False []",
        "two",
        "2 m True ['one', '1 m False []']",
    ]


def test_relative_scripts_are_found_and_editing_one_changes_the_version(project, monkeypatch):
    monkeypatch.chdir(project.root)
    (project.root / "test").mkdir()

    async def version():
        async with load_agent("cmd").prepare(job("cmd:sh agent.sh").agent) as (_, info):
            return info.version

    project.write("agent.sh", "echo $1")
    assert play(project, "cmd:sh agent.sh test").answer == "test"
    before = within(project, version)
    project.write("agent.sh", "echo $2")
    assert within(project, version) != before
    with pytest.raises(AgentError, match="not executable"):
        play(project, "cmd:./agent.sh")


def test_an_unknown_agent_names_the_known_ones(project):
    failure = within(project, run_job, job("clod")).failure
    assert failure.kind == "unavailable"
    assert all(name in failure.message for name in agent_names())


@pytest.mark.parametrize("line", ["{oops", '{"type": "skill"}', '{"type": "usage", "input_tokens": -1}', "[]"])
def test_a_line_that_is_no_event_is_an_error(project, line):
    outcome = play(project, project.agent(f'open(os.environ["SKILL_LIFT_EVENTS"], "a").write("\\n" + {line!r})'))
    assert outcome.status == "error"
    assert "Line 2" in outcome.failure.message


def test_replacing_the_events_file_is_an_error(project):
    assert "must append" in play(project, "cmd:sh -c 'touch e; mv e $SKILL_LIFT_EVENTS'").failure.message


def test_events_are_kept_and_an_answer_is_not_also_a_text(project):
    agent = project.agent("""
        emit(type="text", text="half a pair: \\ud83d"); emit(type="usage", tokens=5); emit(type="text", text="done")
        print("done")
    """)
    outcome = play(project, agent)
    assert [event.text for event in of_type(outcome, "text")] == ["half a pair: ?"]
    assert outcome.answer == "done"
    assert "has no field tokens" in outcome.notes[0]


def test_a_crash_carries_what_the_program_said_even_if_it_never_read_the_prompt(project):
    failure = play(project, "cmd:sh -c 'echo broken >&2; exit 7'", "x" * 1_000_000).failure
    assert (failure.kind, failure.message) == ("crash", "The agent's program exited with 7. broken")


@pytest.mark.parametrize(
    ("script", "probe", "status", "answer"),
    [
        ("echo so far", None, "timeout", "so far"),
        ("touch draft", None, "timeout", ""),
        (":", None, "error", ""),
        ("echo hmm", Probe(skill="tea"), "error", ""),
    ],
)
def test_a_timeout_counts_only_if_the_agent_was_working(project, script, probe, status, answer):
    outcome = play(project, f"cmd:sh -c '{script}; sleep 300'", timeout=2, probe=probe)
    assert (outcome.status, outcome.answer) == (status, answer)
    assert status != "error" or outcome.failure.kind == "hang"


@pytest.mark.parametrize(("step", "status"), [(5, "triggered"), (6, "max_turns")])
def test_a_probe_ends_at_its_skill_or_past_its_steps(project, step, status):
    agent = project.agent(f"""
        emit(type="skill_load", skill="coffee", step=1); emit(type="skill_load", skill="tea", step={step})
        time.sleep(300)
    """)
    outcome = play(project, agent, probe=Probe(skill="tea"))
    assert outcome.status == status
    assert ("tea" in [event.skill for event in of_type(outcome, "skill_load")]) == (status == "triggered")


def test_children_get_only_allowed_variables_and_no_key_is_kept(project):
    project.env |= {
        "ANTHROPIC_API_KEY": "sk-unasked-for",
        "SHOP_TOKEN": "hunter2-hunter2",
        "REGION": "north-north-east",
    }
    project.env |= {"DATABASE": "postgres://me:open-sesame@db/x"}
    agent = project.agent("""
        everything = json.dumps(dict(os.environ))
        emit(type="tool_call", name="env", input={"nested": [everything]})
        open(os.environ["SHOP_TOKEN"], "w").write(everything)
        sys.exit(os.environ["SHOP_TOKEN"])
    """)
    outcome = play(project, agent, pass_env=["SHOP_TOKEN", "REGION", "DATABASE"])
    seen = json.loads(files_of(outcome)["[redacted]"])
    assert "ANTHROPIC_API_KEY" not in seen
    assert (seen["SHOP_TOKEN"], seen["REGION"]) == ("[redacted]", "north-north-east")
    assert "hunter2" not in repr(outcome) and "open-sesame" not in repr(outcome)


def test_reading_a_hidden_path_without_a_sandbox_is_an_error(project):
    skill = project.skill()
    agent = project.agent('emit(type="tool_call", name="Read", input={"file_path": prompt})')
    assert play(project, agent, f"{skill}/evals/evals.json", hidden=[str(skill)]).failure.kind == "isolation"
    assert play(project, agent, f"{skill}-cakes/notes.md", hidden=[str(skill)]).status == "completed"


@pytest.mark.parametrize(
    ("arguments", "result", "found"),
    [
        ({"command": "cat /p/tea/SKILL.md"}, {}, True),
        ({"command": ["bash", "-c", "cd /p/tea && ls"]}, {}, True),
        ({"command": "cat ../../../p/tea/x; false"}, {"is_error": True}, True),
        ({"command": 'echo "$(cat /p/tea/x)"'}, {}, True),
        ({"command": "cat '/p/my tea/x'"}, {}, True),
        ({"command": "python - <<EOF\nopen('/p/tea/x')\nEOF"}, {}, True),
        ({"command": "cat /p/tea/x"}, {"denied": True}, False),
        ({"file_path": "/p/tea/x"}, {"is_error": True}, False),
        ({"command": "cat /p/tea2/x /q/p/tea/x p/tea/x .agents/skills/tea/SKILL.md"}, {}, False),
        ({"command": "echo 'see /p/tea/x' > notes"}, {}, False),
        ({"command": "cat > notes <<'EOF'\nsee /p/tea/x\nEOF"}, {}, False),
        ({"file_path": "notes", "content": "/p/tea/x", "args": "/p/tea/x"}, {}, False),
    ],
)
def test_only_a_real_read_of_a_hidden_path_counts(arguments, result, found):
    events = [ToolCall(name="tool", input=arguments), ToolResult(**result)]
    assert bool(forbidden_read(events, ["/p/tea", "/p/my tea"], Path("/t/run/work"), confined=False)) == found


@pytest.mark.skipif(sys.platform == "win32", reason="the paths are POSIX ones")
@given(st.text(st.characters(exclude_characters="p")), st.sampled_from(["command", "path"]))
def test_any_tool_input_can_be_searched(text, key):
    assert not forbidden_read([ToolCall(name="x", input={key: text})], ["/p"], Path("/t/run/work"), confined=False)
