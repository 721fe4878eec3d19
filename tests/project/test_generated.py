import json
import subprocess
import sys

from jsonschema import Draft202012Validator

from skill_evals.studies.suggest.records import Edit
from skill_evals.suites import written_schemas
from tests.support.project import ROOT


def schema(name):
    return json.loads((ROOT / f"schemas/{name}.schema.json").read_bytes())


def test_generated_files_match_the_code(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/generate.py", tmp_path], check=True)
    fresh = {path.relative_to(tmp_path): path.read_bytes() for path in tmp_path.glob("*/*")}
    stale = [name for name, text in fresh.items() if not (ROOT / name).exists() or (ROOT / name).read_bytes() != text]
    assert len(fresh) > 20 and stale == [], "run `make generate`"


def test_schemas_are_valid():
    for path in (ROOT / "schemas").glob("*.schema.json"):
        Draft202012Validator.check_schema(json.loads(path.read_bytes()))


def test_schemas_that_are_made_at_run_time_describe_their_fields_too():
    assert written_schemas() == {name: schema(name) for name in ("evals", "triggers")}
    assert "exactly once" in Edit.model_json_schema()["properties"]["quote"]["description"]
