"""What other tools call the types of check and their keys."""


def _table(**rows: str) -> dict[str, tuple[str, ...]]:
    return {role: (role, *others.split()) for role, others in rows.items()}


ASSERTION = _table(
    type="kind",
    text="description check assertion criterion expectation statement name",
    turn="",
    about_skill="",
    path="file",
    value="values pattern patterns regex phrase phrases terms substring expected equals",
    ignore_case="case_insensitive",
    case_sensitive="",
    schema="",
    query="",
    reference="",
    command="",
    timeout="",
    tool="",
    tools="",
    sections="",
    pass_mark="",
    facts="",
    min_recall="",
    min_precision="",
)
SECTION = _table(name="title", criteria="description", weight="")
FACT = _table(text="fact", category="")

TYPES = _table(
    judged="llm_rubric llm_judge",
    contains="contains_phrase contains_text content_contains response_contains output_contains icontains",
    not_contains="not_contains_phrase content_not_contains response_not_contains output_not_contains does_not_contain",
    contains_any="",
    contains_all="",
    contains_none="not_contains_any",
    regex="contains_pattern content_regex response_regex response_matches matches_regex regex_match",
    not_regex="not_contains_pattern content_not_regex response_not_matches",
    file_exists="",
    json_schema="",
    json_path="",
    equals_file="",
    language="",
    script="",
    tool_called="",
    tool_not_called="",
    tool_order="",
    max_tokens="",
    max_cost="",
    max_seconds="",
    rubric="",
    facts="",
)
FOR_A_PERSON = frozenset({"human", "manual", "human_review"})
FOREIGN_PREFIXES = frozenset({"json_command", "exit_status", "trajectory_contains", "activation_evidence_contains"})
