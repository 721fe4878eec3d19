from jsonschema import Draft202012Validator

from tools.generate import generated, schemas


def test_generated_files_match_the_code():
    stale = [p.name for p, text in generated().items() if not p.exists() or p.read_text(encoding="utf-8") != text]
    assert stale == [], "run `make generate`"


def test_schemas_are_valid():
    for schema in schemas().values():
        Draft202012Validator.check_schema(schema)
