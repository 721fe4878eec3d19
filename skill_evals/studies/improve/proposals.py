"""Each round's edits: asked of `suggest`'s proposer once, and then read from their file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.records import Versioned
from skill_evals.store import feedback, files
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.studies.improve.analysis import TriedVersion
from skill_evals.studies.improve.search import EditBriefing
from skill_evals.studies.searching.split import request_of
from skill_evals.studies.searching.study import read_proposals
from skill_evals.studies.suggest.evidence import Feedback, feedback_by_case, gather_evidence
from skill_evals.studies.suggest.proposer import EditProposer
from skill_evals.studies.suggest.records import Proposal
from skill_evals.suites.model import Case
from skill_evals.wording import clip

_MOST_TRIED = 15
_OUTCOMES = {"winner": "kept", "dropped": "did not help", "beaten": "did not help"}


class EditProposals(Versioned):
    """edits-N.json: what the model answered in one round."""

    model: str
    proposals: tuple[Proposal, ...]


async def stored_proposals(iteration: Iteration, briefing: EditBriefing) -> Sequence[Proposal]:
    """Read what was proposed in this round before. It is the `Propose` of a replay."""
    return read_proposals(_path(iteration, briefing), EditProposals).proposals


@dataclass(frozen=True)
class RoundProposer:
    """A `Propose` that asks the judge's model."""

    iteration: Iteration
    proposer: EditProposer

    async def __call__(self, briefing: EditBriefing) -> Sequence[Proposal]:
        path = _path(self.iteration, briefing)
        if not path.is_file():
            tried = list(map(_tried, briefing.tried[-_MOST_TRIED:]))
            notes = _latest_feedback(SkillFolder.of(self.iteration), briefing.cases)
            room = self.proposer.room - len(str(tried))
            evidence = gather_evidence(self.iteration, briefing.cases, briefing.runs, notes, room)
            evidence |= {"tried_edits": tried, "bytes_that_may_be_added": briefing.room}
            proposals = await self.proposer.propose(briefing.leader, evidence, briefing.wanted)
            files.write(path, EditProposals(model=self.proposer.model.name, proposals=tuple(proposals)))
        return await stored_proposals(self.iteration, briefing)


def _path(iteration: Iteration, briefing: EditBriefing) -> Path:
    return iteration.report_path(f"edits-{briefing.round}.json")


def _tried(version: TriedVersion) -> dict[str, object]:
    edit = version.edit.model_dump(include={"title", "file", "quote", "replacement"}) if version.edit else {}
    outcome = version.reason or _OUTCOMES.get(version.status)
    return {**{key: clip(text, 300) for key, text in edit.items()}, "outcome": outcome, "pass_rate": version.score}


def _latest_feedback(folder: SkillFolder, cases: Sequence[Case]) -> dict[str | None, list[Feedback]]:
    """Read each case's feedback from the last iteration that ran it. What was said earlier may have been mended."""
    waiting = {request_of(case): case.key for case in cases}
    found: dict[str | None, list[Feedback]] = {}
    for iteration, manifest in folder.readable_iterations():
        keys_today = {}  # By the key that the case had then.
        for case in manifest.cases:
            if key := waiting.pop(request_of(case), None):
                keys_today[case.key] = key
        if not keys_today:
            continue
        with suppress(InputError):  # A damaged iteration must not stop a search that does not rest on it.
            runs = iteration.runs()
            written = feedback_by_case(runs, feedback.read(iteration, runs))
            found |= {today: written[then] for then, today in keys_today.items() if then in written}
    return found
