"""Every dialect in one place: what each thing is called by us (first) and by others.

Keys are compared after `entries.normal`, so `expectedOutput` and `Expected-Output` need no row.
"""

from skill_evals.suites.model import Split

Table = dict[str, tuple[str, ...]]


def _table(**rows: str) -> Table:
    return {role: (role, *others.split()) for role, others in rows.items()}


_NEEDS = _table(
    allowed_tools="",
    mcp_config="mcp_servers",
    env="",
    setup="",
    depends_on="",
    user="",
    mocks="",
    services="",
    network="",
)
_FILES = _table(files="input_files fixtures attachments")
_ROUTING = _table(
    should_trigger="should_activate should_fire expected_trigger expect_trigger", expected_skill="", split="", draft=""
)
_PROMPTS = "question task input user_prompt user_message"
_CHECKS = _table(assertions="expectations expected_behavior expected_behaviors checks criteria success_criteria assert")

FILE = (
    _table(
        evals="cases output_evals tests test_cases scenarios",
        queries="eval_queries trigger_queries trigger_evals triggers",
        should_trigger="positive positives",
        should_not_trigger="negative negatives",
        skill_name="skill",
        advisory="",
        draft="",
        split="",
    )
    | _NEEDS
)
CASE = (
    _table(
        id="eval_id case_id",
        name="eval_name slug title",
        prompt=f"query {_PROMPTS}",
        turns="expects messages conversation",
        user_replies="follow_ups",
        expected_output="ground_truth expected_answer expected_result reference_answer expected",
        prompt_file="prompt_path",
        limits="",
        activation="",
        sentences="rubric rubrics grading_criteria evaluation_criteria acceptance_criteria pass_criteria "
        "judge_criteria llm_judge judge should must",
        must_not="should_not",
        must_have="",
        must_not_have="",
        fixture="scaffold",
        tags="tag case_set",
        group="",
    )
    | _CHECKS
    | _FILES
    | _ROUTING
    | _NEEDS
)
TURN = _table(prompt=f"query content text user {_PROMPTS}", role="") | _CHECKS
QUERY = _table(query=f"q prompt text {_PROMPTS}", near_miss_of="") | _FILES | _ROUTING
QUERY["should_trigger"] += ("expect", "expected", "trigger")
INLINE_FILE = _table(path="name filename file dest destination target to", content="contents", source="src from")

NOTES = frozenset({
    "id", "name", "description", "notes", "note", "comment", "category", "reason", "rationale", "trap", "passed",
    "evidence", "skills", "version", "schema", "schema_version", "trigger_threshold", "near_miss_of",
})  # fmt: skip
"""Keys that people add for themselves, and that change no measurement."""
RESULTS = frozenset({"results", "trigger_rate", "triggered", "did_trigger", "fired", "pass", "passed", "pass_rate"})
"""Keys that mark a file as the record of a run, not as its input."""

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("dev", "development", "train", "training"), "dev"),
    **dict.fromkeys(("held_out", "heldout", "holdout", "hold_out", "validation", "val", "test"), "held-out"),
}
BOOLEANS = {
    **dict.fromkeys(("true", "yes", "1", "trigger", "should_trigger"), True),
    **dict.fromkeys(("false", "no", "0", "no_trigger", "not_trigger", "should_not_trigger"), False),
}
SOURCE, SKIPPED, REASON = "$source", "$skipped", "$reason"
"""What only a reader can add. To a case: the file that it came from, whose folder its paths and `SOURCE` in its `setup`
stand for, and why it cannot be evaluated. To an assertion: why that cannot."""
