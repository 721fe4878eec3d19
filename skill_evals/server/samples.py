"""What the Labels page shows of a run: all that the judge saw, and nothing that names the arm."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from markupsafe import Markup

from skill_evals.judging import labelling
from skill_evals.judging.judge_input import Block
from skill_evals.judging.labelling import GradedAssertion, SheetRow
from skill_evals.report.html.previews import TEXT_BYTES, ByteBudget
from skill_evals.report.html.run_reader import Outputs, RunReader
from skill_evals.report.html.text import TextRenderer
from skill_evals.server.catalog import SkillEntry
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Skill

_FILE_BYTES = 600_000
_TOOL_CHARACTERS = 400_000
_LEAST_FOR_A_STEP = 1_000
_TONES = {"tool_call": "call", "tool_result": "", "tool_error": "bad", "tool_denied": "bad", "omitted": "bad"}


@dataclass(frozen=True)
class SampleStep:
    """One step of the conversation before its last answer."""

    heading: str
    text: str
    tone: str


@dataclass(frozen=True)
class ShownSample:
    """One card of the page."""

    row: SheetRow
    steps: list[SampleStep]
    is_dialogue: bool
    """The user spoke again, so the last answer cannot be judged without the steps."""
    answer: Markup | None
    outputs: Outputs


@dataclass(frozen=True)
class SampleReader:
    """Reads the samples of one page."""

    entry: SkillEntry
    skill: Skill
    address: Callable[[RunFolder, str], str]
    """Of one of a run's files. Its own path would name its arm."""
    renderer: TextRenderer

    def can_read(self, item: GradedAssertion) -> bool:
        folder = item.iteration.folder_of(item.run)
        return all(map(self.entry.holds, (folder.outputs_path, folder.transcript_path)))

    def read(self, item: GradedAssertion) -> ShownSample:
        blocks = item.conversation(self.skill)
        answer = blocks.pop().text if blocks[-1].kind == "answer" else ""
        limit = max(_LEAST_FOR_A_STEP, _TOOL_CHARACTERS // (len(blocks) + 1))
        steps = [_step(block, limit) for block in blocks]
        is_dialogue = any(block.kind in ("request", "user_reply") for block in blocks)
        return ShownSample(item.row(self.skill), steps, is_dialogue, self._rendered(answer), self._outputs(item))

    def _rendered(self, answer: str) -> Markup | None:
        if len(answer) > TEXT_BYTES:
            return self.renderer.code(answer)
        return self.renderer.markdown(answer, lambda _: None) if answer.strip() else None

    def _outputs(self, item: GradedAssertion) -> Outputs:
        """The files and commits. The stored answer is left out, as it may name the staged skill."""
        folder = item.iteration.folder_of(item.run)
        links = {path: self.address(folder, name) for name, path in folder.outputs().items()}
        reader = RunReader(self.entry.folder.path, links.get, self.renderer, ByteBudget(_FILE_BYTES), self.address)
        outputs = reader.outputs(folder)
        files = [file for file in outputs.files if item.shows_file(file.name, self.skill)]
        commits = []
        for commit in outputs.commits:
            names = tuple(name for name in commit.files if item.shows_file(name, self.skill))
            commits.append(commit.model_copy(update={"files": names}))
        return replace(outputs, answer=None, files=files, commits=tuple(commits))


def _step(block: Block, limit: int) -> SampleStep:
    return SampleStep(labelling.heading_of(block), labelling.text_of(block, limit), _TONES.get(block.kind, "said"))
