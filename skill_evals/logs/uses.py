"""Each use of a skill in a log: from its load to the end of the agent's work on that request. No text is kept.

Two skills that load for one request share the work that follows. A subagent's calls count only for skills that it
loaded. Tokens include cached ones.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from skill_evals.analysis.real_use import SkillUse
from skill_evals.logs.records import LogRecord
from skill_evals_runner.data import digest


@dataclass
class _Turn:
    """The agent's work on one request, and the skills that loaded for it."""

    calls: dict[str, tuple[str, bool]] = field(default_factory=dict)
    """The name asked for and whether it had arguments, by the id of the Skill call; under "" for a `/name`."""
    uses: dict[str, SkillUse] = field(default_factory=dict)

    def note(self, record: LogRecord) -> None:
        if loaded := record.loaded:
            self.uses.setdefault(loaded[0], self._use(record, *loaded))
        for block in record.message.content:
            if block.skill:
                self.calls[block.id] = block.skill, bool(block.input.get("args"))
        tokens = record.message.tokens
        for use in self.uses.values():
            use.ended = max(use.ended, record.timestamp)
            if tokens is not None:
                use.replies[record.message.id] = max(tokens, use.replies.get(record.message.id, 0))
            for block in record.message.content:
                # A call made beside the load, before the agent had read the skill, is not the skill's doing.
                if block.type == "tool_use":
                    use.calls.setdefault(block.id, False)
                elif block.is_error and block.tool_use_id in use.calls:
                    use.calls[block.tool_use_id] = True

    def _use(self, record: LogRecord, folder: str, text: str) -> SkillUse:
        name, has_arguments = self.calls.get(record.source_call, (PureWindowsPath(folder).name, True))
        body, appended, _ = text.partition("\n\nARGUMENTS: ")
        # Arguments that were not appended were filled into the text, which then differs on every use.
        body_hash = digest(body.replace(folder, "").strip()) if appended or not has_arguments else None
        return SkillUse(record.uuid, name, folder, body_hash, record.timestamp, record.timestamp)


def uses_in(records: Iterable[LogRecord]) -> Iterator[SkillUse]:
    """The uses of skills in the records of one log."""
    turn = _Turn()
    for record in records:
        if not record.opens_turn:
            turn.note(record)
            continue
        yield from turn.uses.values()
        turn = _Turn()
        if record.text.startswith("<command-"):
            command, _, arguments = record.typed.partition(" ")
            turn.calls[""] = command.lstrip("/"), bool(arguments)
    yield from turn.uses.values()
