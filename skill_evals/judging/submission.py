"""A stored run as an assertion sees it: the whole of it, or one turn."""

import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from skill_evals.checks.base import CannotGrade, Check, CheckFailed, TextCheck
from skill_evals.checks.calls import CallRecord, WantedCall
from skill_evals.errors import InputError
from skill_evals.judging import documents, gaps
from skill_evals.judging.paths import matching, matching_outputs, relative
from skill_evals.judging.script_runner import ScriptRunner
from skill_evals.judging.stored_folder import StoredFolder, ungraded_if_damaged
from skill_evals.records import RunRecord
from skill_evals.store import files
from skill_evals.store.folder import FolderRecord
from skill_evals.store.renderings import Rendering, Renderings, kind_of
from skill_evals.store.runs import ANSWER, FOLDER, OUTSIDE, TRANSCRIPT, RunFolder
from skill_evals.suites.model import Skill
from skill_evals_runner.calls.actions import McpCall
from skill_evals_runner.calls.exchanges import exchanges
from skill_evals_runner.calls.standard_form import in_standard_form, without_hooks
from skill_evals_runner.confinement.hindrance import GradedRun
from skill_evals_runner.data import first_few
from skill_evals_runner.events import Answer, Event, Gap, Usage, UserMessage
from skill_evals_runner.job import Needs
from skill_evals_runner.processes.process import CompletedCommand

T = TypeVar("T")
_NO_FOLDER = "It needs the whole run folder, which was not kept when this run was made. Run the case again."
_WIDEN = 'Add "scope": "folder" to read such files too.'


class StoredSubmission:
    """A `checks.base.Submission`. Each part is read on first use, so a check on the answer parses no transcript."""

    def __init__(
        self,
        run: RunFolder,
        record: RunRecord | None,
        skill: Skill,
        scripts: ScriptRunner | None = None,
        needs: Needs | None = None,
        reports_calls: bool = False,
    ) -> None:
        self.run = run
        self.record = record
        self.skill = skill
        self.skill_path = skill.path
        self._scripts = scripts
        self._needs = needs or Needs()
        self._reports_calls = reports_calls
        reasons = record.left_out if record else {}
        self.left_out = {name: f"was not stored ({reason})" for name, reason in reasons.items()}
        self.notes: list[str] = []
        """What the user should know of how the checks read this run."""
        self.doubts: list[str] = []
        """A note on each pass that a file which the check skipped might have turned into a failure."""
        self._check: Check | None = None
        self._remarks: list[str] = []
        self._skipped: list[str] = []
        self._lost: list[str] = []
        """Why the check that was begun could not read all that it meant to."""

    @cached_property
    def outputs(self) -> dict[str, Path]:
        self._require_whole("outputs/")
        return self.run.outputs()

    @cached_property
    def turns(self) -> list[list[Event]]:
        """The events of each turn that the case wrote. A simulated user's replies do not begin a new one."""
        self._require_whole(TRANSCRIPT)
        try:
            events = self.run.events()
        except InputError as error:
            raise CannotGrade(f"The stored transcript is damaged: {error}") from error
        turns: list[list[Event]] = [[]]
        opened = False
        for event in events:
            if isinstance(event, UserMessage) and not event.simulated:
                if opened:
                    turns.append([])
                opened = True
            turns[-1].append(event)
        return turns

    @cached_property
    def last_answer(self) -> str:
        self._require_whole(f"outputs/{ANSWER}")
        return self.run.answer()

    def events(self, turn: int | None) -> list[Event]:
        if turn is None:
            return [event for events in self.turns for event in events]
        if turn > len(self.turns):
            raise CheckFailed(f"The conversation ended before turn {turn}.")
        return self.turns[turn - 1]

    def calls(self, turn: int | None) -> CallRecord:
        whole = self.events(None)
        folder = None
        with suppress(CannotGrade):  # The calls can be graded without it.
            folder = self.folder_record.path if self.folder_record else None
        return CallRecord(
            self.events(turn),
            folder=folder,
            mocks=self._needs.mocks,
            unreported=gaps.unreported(self.record, whole),
            reports_elsewhere=self._reports_calls,
            shows_loads=gaps.shows_loads(self.record, whole),
        )

    def gaps(self, turn: int | None) -> list[Gap]:
        # Each gap is among a run's notes too, so that most checks on the answer need not parse the transcript.
        if not (self.record and self.record.notes):
            return []
        with suppress(CannotGrade):
            return [event for event in self.events(turn) if isinstance(event, Gap)]
        return []

    def _answer_gaps(self, turn: int | None) -> list[str]:
        """Why some of the answer to this turn, or to the last, may be missing."""
        if not self.gaps(turn):
            return []
        return [gap.reason for gap in self.gaps(turn or len(self.turns)) if gap.of == "text"]

    @cached_property
    def lost_files(self) -> dict[str, str]:
        return {name: why for name, why in self._unstored.items() if self._has_text_of_its_own(name)}

    def answer(self, turn: int | None) -> str:
        if turn is None:
            return self.last_answer
        answers = [event.text for event in self.events(turn) if isinstance(event, Answer)]
        if not answers:
            raise CheckFailed(f"The agent gave no answer in turn {turn}.")
        return answers[-1]

    @cached_property
    def folder_record(self) -> FolderRecord | None:
        """None for a run that an earlier release, or another tool, stored."""
        self._require_whole(FOLDER)
        with ungraded_if_damaged():
            return self.run.folder_record()

    @cached_property
    def folder(self) -> StoredFolder:
        if not self.folder_record:
            raise CannotGrade(_NO_FOLDER)
        return StoredFolder(self.run, self.folder_record, self.outputs)

    @cached_property
    def outside(self) -> dict[str, Path]:
        self._require_whole(f"{OUTSIDE}/")
        with ungraded_if_damaged():
            return self.run.outside(self.folder_record) if self.folder_record else {}

    @cached_property
    def renderings(self) -> dict[str, Rendering]:
        return Renderings(self.run.path).read()

    def _rendered_text(self, name: str) -> str:
        rendering = self.renderings.get(name) or Rendering(problem="only the files that the agent changed are rendered")
        if rendering.problem or rendering.blocked or rendering.unsure:
            raise CannotGrade(f"{name} {rendering.caveat}.")
        return rendering.text

    def begin(self, check: Check) -> None:
        """Start on a check. They are graded one at a time, and each reads the files of its own `scope`."""
        self._check = check
        self._remarks = []
        self._skipped = []
        self._lost = []

    def unsettled(self, passed: bool) -> str | None:
        """Why the result of the check that was begun cannot be trusted, if it could change with what was lost."""
        if self._lost and self._check and not self._check.stands_with_more(passed):
            return f"It depends on what the record lacks. {self._lost[0]}"
        return None

    def _remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.append(text)

    def explain(self, passed: bool, evidence: str) -> str:
        """The evidence of the check that was begun, with what a reader must know of the files that it read."""
        check = self._check
        if self._skipped:
            self._remark(f"It skipped {first_few(self._skipped, 10)}, which the agent left untouched. {_WIDEN}")
            if passed and isinstance(check, TextCheck) and not check.stands_with_more(passed):
                unread = first_few(self._skipped, 3)
                self.doubts.append(f"“{check.text}” passed without reading the untouched {unread}. {_WIDEN}")
        return " ".join([evidence, *self._remarks])

    def files(self, pattern: str) -> dict[str, Path]:
        if self._reads_whole_folder:
            if found := self.folder.files(pattern):
                return found
            raise CheckFailed(f"No file in the folder matches {pattern}.")
        names = self._output_names(pattern)
        unstored = self._unstored
        lost = matching_outputs(pattern, unstored)
        if names:
            if lost and names != [relative(pattern)]:
                self._remark(f"It skipped {lost[0]}, which {unstored[lost[0]]}.")
                self._lost += [f"{name} {unstored[name]}." for name in lost if name in self.lost_files]
            return {name: self.outputs[name] for name in names}
        if lost:
            raise CannotGrade(f"{lost[0]} {unstored[lost[0]]}.")
        saved = {} if self._skipped else self._saved_outside(pattern)
        if saved:
            return saved
        raise CheckFailed(f"No output file matches {pattern}. The agent made {self._what_was_made()}.")

    @cached_property
    def _unstored(self) -> dict[str, str]:
        """The files that the agent made or changed and that are no outputs. run.json names only the first of them."""
        if not (self.left_out and self.folder_record):
            return self.left_out
        changes = self.folder_record.changes
        unnamed = [name for name in changes if changes[name].kind != "deleted" and name not in self.outputs]
        return dict.fromkeys(unnamed, "was not stored") | self.left_out

    def _has_text_of_its_own(self, name: str) -> bool:
        """Whether a file that is no output is neither a link nor a folder of installed dependencies."""
        if not self.folder_record:
            return True
        change = self.folder_record.changes.get(name)
        return not ((change and change.link) or self.folder.is_tools(name))

    def _output_names(self, pattern: str) -> list[str]:
        """The outputs that the check reads. The untouched files that also match are noted as skipped."""
        names = matching_outputs(pattern, self.outputs)
        if getattr(self._check, "scope", None) == "created":
            return [name for name in self.created(pattern) if name in self.outputs]
        if self.folder_record:
            with suppress(CannotGrade):  # The grade itself needs only the outputs.
                self._skipped = self.folder.untouched(pattern, names)
        return names

    def _what_was_made(self) -> str:
        made = first_few(self.outputs, 10) or "no files"
        if self.outside:
            made += f" in its folder, and {first_few(self.outside, 10)} outside it"
        return made

    def created(self, pattern: str) -> list[str]:
        if not self.folder_record:
            raise CannotGrade(_NO_FOLDER)
        changes = self.folder_record.changes
        return matching(pattern, [name for name in sorted(changes) if changes[name].kind == "added"])

    def _listing(self, target: str, turn: int | None) -> str:
        """The text that a check with a `target` reads: the created files' names, or the MCP calls as JSON lines."""
        if target == "created_files":
            return "\n".join(self.created("**"))
        self._lost += self._unseen_mcp_calls(turn)
        lines = []
        for call, result in exchanges(in_standard_form(without_hooks(self.events(turn)))):
            if result and isinstance(call.actions[0], McpCall) and not result.denied:
                verdict = "tool_error" if result.is_error else "ok"
                entry = {"tool": call.name, "input": call.input, "output": result.output, "verdict": verdict}
                lines.append(json.dumps(entry, ensure_ascii=False, separators=(",", ":")))
        return "\n".join(lines)

    def _unseen_mcp_calls(self, turn: int | None) -> list[str]:
        """Why calls of the case's MCP servers, or their results, may be missing."""
        record = self.calls(turn)
        servers = [*self._needs.mocks.mcp, *self._needs.servers]
        reasons = gaps.reasons_in(record.events, "results")
        for server in servers or ["*"]:
            reasons += [stretch.reason for stretch in record.unseen(WantedCall(f"mcp__{server}__*"))]
        return reasons

    @property
    def _reads_whole_folder(self) -> bool:
        return getattr(self._check, "scope", None) == "folder"

    def _saved_outside(self, pattern: str) -> dict[str, Path]:
        """The matching files that the agent saved outside its folder. Using them adds a note."""
        unkept = self.folder_record.outside_unkept if self.folder_record else {}
        if names := matching_outputs(pattern, self.outside):
            self._lost += [f"{name} was not stored ({unkept[name]})." for name in matching_outputs(pattern, unkept)]
            self.notes.append(f"{first_few(names, 3)} was graded, though the agent saved it outside the run folder.")
            return {name: self.outside[name] for name in names}
        if names := matching_outputs(pattern, unkept):
            name = names[0]
            raise CannotGrade(f"The agent saved {name} outside the run folder, and it was not stored ({unkept[name]}).")
        return {}

    def texts(self, path: str | None, turn: int | None) -> dict[str, str]:
        return self._read(path, turn, documents.text)

    def contents(self, path: str | None, turn: int | None) -> Mapping[str, str | bytes]:
        return self._read(path, turn, documents.exact)

    def reference(self, path: Path) -> str | bytes:
        try:
            return documents.exact(path.name, documents.load(path))
        except (documents.Unreadable, documents.Corrupt) as error:
            raise CannotGrade(f"The reference {path.name} {error}.") from error

    def spent(self, turn: int | None) -> tuple[int | None, float | None, float | None]:
        events = [] if turn is None else self.events(turn)
        is_whole_run = turn is None or len(self.turns) == 1
        if not (self.record and is_whole_run):
            return _spent_in(events)
        tokens = self.record.tokens.total if self.record.tokens else None
        return tokens, self.record.cost_usd, self.record.seconds

    def copy_to(self, folder: Path, turn: int | None) -> tuple[Path, Path]:
        for part in ("outputs/", TRANSCRIPT):
            self._require_whole(part)
        copy = RunFolder(folder)
        shutil.copytree(self.run.path, folder, symlinks=True, dirs_exist_ok=True)
        if turn is not None:
            files.write(copy.outputs_path / ANSWER, self.answer(turn))
            lines = (event.model_dump_json(exclude_none=True) + "\n" for event in self.events(turn))
            files.write(copy.transcript_path, "".join(lines))
        return copy.outputs_path, copy.transcript_path

    async def run_script(
        self,
        command: str,
        variables: Mapping[str, str],
        *,
        source: str,
        copy: Path,
        lay_out: Callable[[Path], Mapping[str, str]],
        timeout: float,
    ) -> tuple[CompletedCommand, str | None]:
        if not self._scripts:
            raise CannotGrade("This command runs no script.")
        run = GradedRun(cache(lambda: self._words_within_reach(source)), self._beside_folder.prepared_outside)
        return await self._scripts.run(
            command, variables, source=source, run=run, cwd=self.skill_path, copy=copy, lay_out=lay_out, timeout=timeout
        )

    def _words_within_reach(self, source: str) -> str:
        """What the agent wrote or was told that a script with this source may run or print."""
        paths = list(self.outputs.values())
        if "SKILL_LIFT_OUTPUTS" in source:
            paths.append(self.run.outputs_path / ANSWER)
        if "SKILL_LIFT_TRANSCRIPT" in source:
            paths.append(self.run.transcript_path)
        return "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in paths if path.is_file())

    @property
    def installed_outside(self) -> tuple[str, ...]:
        return self._beside_folder.installed_outside

    @cached_property
    def _beside_folder(self) -> FolderRecord:
        """The record of the folder, or an empty one if it is missing or damaged. A script may not need it."""
        with suppress(CannotGrade):
            if self.folder_record:
                return self.folder_record
        return FolderRecord(path="", listing="")

    def _require_whole(self, part: str) -> None:
        if damage := self.run.damage(part):
            raise CannotGrade(f"The stored run is damaged: {damage}.")

    def _read(self, path: str | None, turn: int | None, reader: Callable[[str, bytes], T]) -> dict[str, T | str]:
        """What a text check reads, by name: its `target`, the answer, or the files that `path` means."""
        target = self._check.target if isinstance(self._check, TextCheck) else None
        if path is None and target:
            return {f"the {target.replace('_', ' ')}": self._listing(target, turn)}
        if path is None or self._means_answer(path):
            name = "the answer" if turn is None else f"the answer of turn {turn}"
            answer = self.answer(turn)
            self._lost += self._answer_gaps(turn)
            return {name: answer}
        return self._read_files(self.files(path), reader)

    def _means_answer(self, path: str) -> bool:
        """Whether this is the name under which the answer is stored. A file that the agent so named comes first."""
        if path not in (ANSWER, f"outputs/{ANSWER}") or self._reads_whole_folder:
            return False
        return not matching_outputs(path, [*self.outputs, *self.left_out])

    def _read_files(self, found: dict[str, Path], reader: Callable[[str, bytes], T]) -> dict[str, T | str]:
        contents: dict[str, T | str] = {}
        binary: list[str] = []
        for name, file in found.items():
            if getattr(self._check, "rendered", False) and kind_of(name):
                contents[name] = self._rendered_text(name)
                continue
            try:
                contents[name] = reader(name, documents.load(file))
            except documents.Corrupt as error:
                raise CheckFailed(f"{name} {error}.") from error
            except documents.NotText as error:
                # A glob over a whole project meets its icons too, which hold no text to check.
                binary.append(name)
                if not self._reads_whole_folder or len(binary) == len(found):
                    raise CannotGrade(f"{name} {error}.") from error
            except documents.Unreadable as error:
                raise CannotGrade(f"{name} {error}.") from error
        if binary:
            self._remark(f"It skipped the binary {first_few(binary, 10)}.")
        return contents


def _spent_in(events: list[Event]) -> tuple[int | None, float | None, float | None]:
    """The tokens, cost and seconds that the events show. Each is None if they do not tell it."""
    requests = [event for event in events if isinstance(event, Usage)]
    tokens = sum(request.total_tokens for request in requests) or None
    costs = [request.cost_usd for request in requests if request.cost_usd is not None]
    cost = sum(costs) if requests and len(costs) == len(requests) else None
    times = [event.at for event in events if event.at is not None]
    seconds = max(times) - min(times) if len(times) > 1 else None
    return tokens, cost, seconds
