"""Follows a page of the manual in a scratch project, as a reader would."""

import re
import shlex
import shutil
import subprocess

import yaml
from jsonschema import Draft202012Validator

from tests.docs import manual
from tests.support.project import ROOT
from tests.support.viewing import viewing

# What differs from one run to the next: a time, a date, a commit and a port.
_VARYING = re.compile(r"\b\d[\d.]* ?(ms|s|min)\b|\d{4}-\d\d-\d\d( \d\d:\d\d)?|\b[0-9a-f]{7,40}\b|127\.0\.0\.1:\d+")


def is_excerpt(shown, printed):
    """Whether the output holds these lines. `...` stands for what the page leaves out between them."""
    rest = _steady(printed)
    for piece in re.split(r"\.\.\.(?!\.)", _steady(shown)):
        start = rest.find(piece.strip())
        if start < 0:
            return False
        rest = rest[start + len(piece.strip()) :]
    return True


def _steady(text):
    return " ".join(_VARYING.sub("~", text).split())


class Reader:
    """A scene sets the attributes, and whatever else the page takes for granted."""

    def __init__(self, project, serve):
        self.project = project
        self.serve = serve
        self.replacements = {}
        """Placeholders in commands and files, such as an address, and what a reader would put there."""
        self.tested_elsewhere = {}
        """Commands that install or build something, each with the file that runs it."""

    def follow(self, page, scene):
        """`scene` maps a heading to what must be done before the text under it is read."""
        steps = manual.steps(page)
        titles = {step.title for step in steps if isinstance(step, manual.Heading)}
        assert set(scene) <= titles, f"the scene names headings that {page.name} lacks"
        for step in steps:
            if isinstance(step, manual.Example):
                self.take(step)
            elif step.title in scene:
                scene[step.title](self)

    def take(self, example):
        text = self._filled(example.text)
        match example.language, example.role:
            case "sh" | "console", "":
                for command in manual.commands(example):
                    self._run(command, example.place)
            case _, "file":
                self.project.write(example.value, text)
            case ("json" | "yaml", "suite" | "case" | "assertions" | "queries") | ("toml", "settings"):
                self._try(example, _files_for(example, text))
            case "json", "schema":
                schema = yaml.safe_load((ROOT / f"schemas/{example.value}.schema.json").read_bytes())
                Draft202012Validator(schema).validate(yaml.safe_load(text))
            case "yaml", "workflow":
                assert_fits_the_action(yaml.safe_load(text))
                self.project.write(example.value or self.project.tools / "workflow.yml", text)
            case "python", "":
                self.project.write(self.project.tools / "test_example.py", text)
                line = f"pytest -q -p no:cacheprovider {self.project.tools / 'test_example.py'}"
                self._run(manual.Command(line), example.place)
            case "text", "":
                pass
            case _:
                raise AssertionError(f"{example.place}: the block does not say what it is; see tests/docs/manual.py")

    def _filled(self, text):
        for placeholder, value in self.replacements.items():
            text = text.replace(placeholder, value)
        return text

    def _run(self, command, place):
        line = self._filled(command.line)
        words = shlex.split(line, comments=True)
        if runner := self.tested_elsewhere.get(" ".join(words)):
            assert (ROOT / runner).is_file(), runner
        elif words[0] == "export":
            self.project.env |= dict(word.split("=", 1) for word in words[1:])
        elif words[:2] == ["skill-lift", "view"]:
            with viewing(self.project, *words[2:]) as view:
                assert view.ask("")[0] == 200, place
        else:
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", line],
                cwd=self.project.root,
                env=self.project.env | {"PYTHONUNBUFFERED": "1"},
                input="",
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            printed = done.stdout.replace(f"{self.project.root}/", "")
            report = f"{place}: {line}\nexited {done.returncode} and printed:\n{printed}"
            assert done.returncode == command.exit_code, report
            assert not command.shown.strip() or is_excerpt(command.shown, printed), report

    def _try(self, example, files):
        """Checks and runs an example in a copy of the project, so that the page's own story goes on undisturbed."""
        copy = self.project.root.with_name("example")
        shutil.rmtree(copy, ignore_errors=True)
        left_out = shutil.ignore_patterns("workspaces", "evals.json", "evals.yaml", "triggers.json", "pin.json")
        shutil.copytree(self.project.root, copy, ignore=left_out)
        for path, content in files.items():
            self.project.write(copy / path, content)
        result = self.project.cli("run", "skills/tea", "--runs", 1, "--no-baseline", cwd=copy, code=None)
        assert result.code == 0, f"{example.place}:\n{result.text}"
        for sign in ("ignored", "not evaluated", "not scored", "unknown key", "did you mean"):
            assert sign not in result.text.lower(), f"{example.place}:\n{result.text}"


def _files_for(example, text):
    """The files that make a whole suite of an example, which may be only a part of one."""
    if example.role == "suite":
        return {f"skills/tea/evals/evals.{example.language}": text}
    if example.role == "queries":
        return {f"skills/tea/evals/triggers.{example.language}": text}
    case = {"prompt": "What is our house tea?", "assertions": [{"type": "contains", "value": "Misty Ridge"}]}
    files = {"skills/tea/evals/evals.json": {"evals": [case]}}
    if example.role == "settings":
        files["skill-lift.toml"] = text
    elif example.role == "case":
        case |= yaml.safe_load(text)
    else:
        written = yaml.safe_load(text)
        case["assertions"] = written if isinstance(written, list) else [written]
    return files


def assert_fits_the_action(workflow):
    """`workflow` is a whole one, or a list of steps."""
    steps = workflow
    if isinstance(workflow, dict):
        steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
    ours = [step for step in steps if "skill-lift@" in step.get("uses", "")]
    action = yaml.safe_load((ROOT / "action.yml").read_bytes())
    assert ours
    for step in ours:
        assert set(step["with"]) <= set(action["inputs"])
