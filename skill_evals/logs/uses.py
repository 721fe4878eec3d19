"""Each use of a skill in a log: from its load to the end of the agent's work on that request. No text is kept."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from skill_evals.analysis.usage import SkillUse
from skill_evals.logs.rows import Row
from skill_evals_runner.data import digest


@dataclass
class _Turn:
    calls: dict[str, tuple[str, bool]] = field(default_factory=dict)
    """The name asked for and whether it had arguments, by the id of the Skill call; under "" for a `/name`."""
    uses: dict[str, SkillUse] = field(default_factory=dict)

    def note(self, row: Row) -> None:
        if loaded := row.loaded:
            self.uses.setdefault(loaded[0], self._use(row, *loaded))
        for block in row.message.content:
            if block.skill:
                self.calls[block.id] = block.skill, bool(block.input.get("args"))
        for use in self.uses.values():
            use.ended = max(use.ended, row.timestamp)
            if (tokens := row.message.tokens) is not None:
                use.replies[row.message.id] = max(tokens, use.replies.get(row.message.id, 0))
            for block in row.message.content:
                # A call made beside the load, before the agent had read the skill, is not the skill's doing.
                if block.type == "tool_use":
                    use.calls.setdefault(block.id, False)
                elif block.is_error and block.tool_use_id in use.calls:
                    use.calls[block.tool_use_id] = True

    def _use(self, row: Row, folder: str, text: str) -> SkillUse:
        name, has_arguments = self.calls.get(row.source_call, (PureWindowsPath(folder).name, True))
        body, appended, _ = text.partition("\n\nARGUMENTS: ")
        # Arguments that were not appended were filled into the text, which then differs on every use.
        body_hash = digest(body.replace(folder, "").strip()) if appended or not has_arguments else None
        return SkillUse(row.uuid, name, folder, body_hash, row.timestamp, row.timestamp)


def uses_in(rows: Iterable[Row]) -> Iterator[SkillUse]:
    turn = _Turn()
    for row in rows:
        if not row.opens_turn:
            turn.note(row)
            continue
        yield from turn.uses.values()
        turn = _Turn()
        if row.text.startswith("<command-"):
            command, _, arguments = row.typed.partition(" ")
            turn.calls[""] = command.lstrip("/"), bool(arguments)
    yield from turn.uses.values()
