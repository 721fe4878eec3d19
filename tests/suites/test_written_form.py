"""The docs, the example skills, the editor schemas and the reader agree on how a suite is written."""

import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator, ValidationError

from skill_evals.suites import written_schemas
from skill_evals.suites.parsing.forms import Form
from tests.docs import manual
from tests.support.project import ROOT

SCHEMAS = written_schemas()
NOT_KEYS = {
    # Values, commands, folders and the names of tools.
    *("true", "false", "null", "run", "check", "audit", "node_modules", "gh", "git"),
    # Kinds of check, and agents.
    *("contains", "regex", "tool_called", "tool_not_called", "tool_order"),
    *("claude", "codex", "copilot", "gemini", "opencode", "api", "local"),
    # Shells, a kind of error, and an event's field for who called a mock.
    *("sh", "bash", "zsh", "isolation", "by"),
}
"""The words that the pages set as code, and that are no keys of a suite."""


def keys_in(schema):
    """The name of every property, at any depth."""
    if isinstance(schema, list):
        return {key for part in schema for key in keys_in(part)}
    if not isinstance(schema, dict):
        return set()
    return set(schema.get("properties", ())) | keys_in(list(schema.values()))


def as_file(example):
    """A whole file that holds an example, and the kind of that file."""
    written = yaml.safe_load(example.text)
    match example.role:
        case "queries":
            return written, "triggers"
        case "assertions":
            assertions = written if isinstance(written, list) else [written]
            return {"evals": [{"prompt": "Brew", "assertions": assertions}]}, "evals"
        case "case":
            return {"evals": [{"prompt": "Brew"} | written]}, "evals"
    return written, "evals"


def written_examples(page):
    return [example for example in manual.examples(ROOT / "docs" / page) if example.language in ("json", "yaml")]


def assert_valid(document, kind):
    """Valid, and with no key that the schema lacks, although an editor lets those pass as notes."""

    def closed(schema):
        if isinstance(schema, list):
            return [closed(part) for part in schema]
        if not isinstance(schema, dict):
            return schema
        parts = {key: closed(part) for key, part in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            parts |= {"additionalProperties": False, "patternProperties": {r"^[$_]": {}}}
        return parts

    Draft202012Validator(closed(SCHEMAS[kind])).validate(document)


@pytest.mark.parametrize("page", ["suites.md", "simulation.md"])
def test_every_documented_key_is_in_a_schema(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    documented = set(re.findall(r"`([a-z_]+)`", text)) | set(re.findall(r'`[^`\n]*?"([a-z_]+)":', text))
    assert len(documented) > 10
    assert documented - NOT_KEYS - keys_in(list(SCHEMAS.values())) == set()


@pytest.mark.parametrize("page", ["suites.md", "simulation.md", "writing-suites.md", "audit.md"])
def test_the_examples_in_the_docs_fit_the_schemas(page):
    examples = written_examples(page)
    assert examples
    for example in examples:
        assert_valid(*as_file(example))


def test_what_the_docs_simulate_in_a_case_also_fits_at_the_top_of_either_file():
    cases = [case for example in written_examples("simulation.md") for case in as_file(example)[0]["evals"]]
    for key in ("user", "mocks", "services", "network"):
        shown = [{key: case[key]} for case in cases if key in case]
        assert shown, key
        for needs in shown:
            assert_valid(needs | {"evals": []}, "evals")
            assert_valid(needs | {"queries": []}, "triggers")


@pytest.mark.parametrize("kind", ["evals", "triggers"])
def test_the_example_skills_fit_the_schemas(kind):
    files = list(ROOT.glob(f"skills/*/evals/{kind}.json"))
    assert files
    for file in files:
        assert_valid(json.loads(file.read_bytes()), kind)


@pytest.mark.parametrize(
    "keys",
    [
        {"fixture": "shop"},
        {"prompt": ["Brew", "a pot"]},
        {"turns": ["Green", {"prompt": "Hot", "assertions": ["It is hot"]}]},
        {"files": [{"path": "menu.csv", "content": ""}]},
        {"activation": "auto", "limits": {"turns": 10, "seconds": 300}},
        {"expected_skill": None},
        {"mocks": {"mcp": {"pot": {"fill": {"description": "Fills it", "input_schema": {}, "rules": [{"exit": 1}]}}}}},
        {"network": ["pypi.org"]},
    ],
    ids=str,
)
def test_what_the_docs_describe_is_both_valid_and_read(project, read_case, keys):
    project.write("skills/tea/evals/fixtures/shop/menu.csv", "")
    assert_valid({"evals": [{"prompt": "Brew"} | keys]}, "evals")
    case, problems = read_case(**keys)
    assert case is not None
    assert problems == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"group": {"a": 1}}, 'case 1: `group` must be text, not {"a": 1}'),
        ({"draft": "soon"}, 'case 1: `draft` must be true or false, not "soon"'),
        ({"allowedTools": [1]}, "case 1: `allowedTools` must be a list of tool names, not [1]"),
        ({"user": {"answers": [{"when": "a"}]}}, "case 1: `user.answers[0]` needs `say`"),
        (
            {"mocks": {"commands": {"gh": [{"exit": 256}]}}},
            'case 1: `mocks.commands.gh[0].exit` must be a whole number from 0 to 255, not "256"',
        ),
    ],
    ids=str,
)
def test_a_wrong_value_is_refused_by_the_schema_and_by_the_reader(read_case, keys, message):
    with pytest.raises(ValidationError):
        assert_valid({"evals": [{"prompt": "Brew"} | keys]}, "evals")
    assert read_case(**keys)[1] == [f"error: {message}"]


def test_no_key_hides_a_method_of_its_form_and_no_name_has_two_meanings():
    forms = [Form]
    for form in forms:
        forms += form.__subclasses__()
        assert not form.declared.keys() & {*dir(Form), "raw", "table", "log", "place"}, form
        names = [name for names in form.names.values() for name in names]
        assert len(names) == len(set(names)), form
