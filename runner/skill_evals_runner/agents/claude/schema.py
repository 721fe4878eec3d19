"""What Claude Code 2.1 may print besides the events that `stream` reads, from its SDK's type `StdoutMessage`."""

MODEL_SWITCHES = {
    "model_fallback": "",
    "model_refusal_fallback": " after a refusal",
    "model_consent_fallback": " for lack of consent to its price",
}
"""The system events that announce another model, and the reason to give for each."""

_SYSTEM = (
    # Progress, whose outcome comes in another event.
    "status thinking_tokens session_state_changed control_request_progress hook_started hook_progress",
    "task_started task_updated task_notification background_tasks_changed plugin_install elicitation_complete",
    # A refusal's own message follows. A compaction's summary is not shown, and its tokens are in the totals.
    "model_refusal_no_fallback compact_boundary",
    # Notices for a terminal, and copies of what the result or a tool's result holds.
    "informational notification local_command_output memory_recall vcs_state_changed code_change_published",
    # The storage of sessions, which a run does without.
    "files_persisted mirror_error session_writes_lost worker_shutting_down",
)
_OTHERS = (
    "control_request control_cancel_request keep_alive auth_status tool_progress tool_use_summary prompt_suggestion "
    "active_goal command_lifecycle conversation_reset"
)
IGNORED_EVENTS = {*_OTHERS.split(), *(f"system/{subtype}" for group in _SYSTEM for subtype in group.split())}
"""None of these says what the agent said or did."""
IGNORED_BLOCKS = frozenset({"thinking", "redacted_thinking"})
