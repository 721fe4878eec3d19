"""What the model that writes drafts is shown, cut to what it can read. Nothing that git ignores is among it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from skill_evals.errors import InputError
from skill_evals.planning.skill import SkillUnderTest
from skill_evals.suites import read_skill
from skill_evals.suites.cutting import supporting_files
from skill_evals.suites.finding.discovery import entries_of
from skill_evals.suites.ignore_rules import IgnoreRules
from skill_evals.suites.model import Case, Skill
from skill_evals.suites.paths import SKILL_FILE, project_root, real
from skill_evals.suites.rules import SkillRule
from skill_evals.workflows.drafting.stored_work import ArmRun, outputs_of
from skill_evals_runner.confinement.bubblewrap import SCRIPTS
from skill_evals_runner.job import File
from skill_evals_runner.secrets.ignored_files import IgnoredFile

T = TypeVar("T")
Material = dict[str, Any]
_MOST_ROOM = 120_000
"""Characters beside SKILL.md. More would cost more than it tells, however much the model can read."""
_INSTRUCTION_CHARS = 4000
_ENTRY_CHARS = 300
_LEAST_OF_A_FILE = 500


@dataclass(frozen=True)
class SkillMaterial:
    """The material of each question about one skill. `max_chars` is how much the model can read."""

    tested: SkillUnderTest
    siblings: Sequence[Skill]
    max_chars: int

    def __post_init__(self) -> None:
        if len(self.tested.suite.skill.body) > self.max_chars // 2:
            name = self.tested.suite.skill.name
            raise InputError(f"{name}: SKILL.md is too long for this model to read; choose another with --judge-model")

    def for_cases(self, untested: Sequence[SkillRule], rejected: Sequence[Material] = ()) -> Material:
        """The held-out cases are not in it."""
        suite = self.tested.suite
        mocks = suite.needs.mocks
        rules = [{"at": rule.place, "text": rule.text[:_ENTRY_CHARS]} for rule in untested]
        material = {
            "suite": {"has_setup": bool(suite.needs.setup), "mocks": [*mocks.commands, *mocks.mcp]},
            "untested_rules": _first_that_fit(rules, self._room // 4),
            "existing": self._latest(case.prompt for case in suite.cases if case.split != "held-out"),
        }
        return self._with_skill(material, rejected)

    def for_assertions(self, case: Case, runs: Sequence[ArmRun], rejected: Sequence[Material] = ()) -> Material:
        material = {
            "request": [case.prompt, *case.follow_ups],
            "expected_output": case.expected_output,
            "outputs": outputs_of(runs, self._room // 2),
        }
        return self._with_skill(material, rejected)

    def for_queries(self) -> Material:
        """The held-out queries are not in it. Nor are the skill's files, which no agent sees before it chooses."""
        siblings = [{"name": skill.name, "description": skill.description[:1024]} for skill in self.siblings]
        return {
            "skill": self._about_skill,
            "siblings": _first_that_fit(siblings, self._room // 2),
            "existing": self._latest(query.text for query in self.tested.suite.queries if query.split != "held-out"),
        }

    @cached_property
    def _room(self) -> int:
        """What is left beside SKILL.md, with a margin for the escapes and the layout of JSON."""
        free = self.max_chars * 9 // 10 - _INSTRUCTION_CHARS - size_of(self._about_skill)
        return max(0, min(free, _MOST_ROOM))

    @property
    def _about_skill(self) -> Material:
        skill = self.tested.suite.skill
        return {"name": skill.name, "description": skill.description, "instructions": skill.body}

    @cached_property
    def _files(self) -> tuple[dict[str, str], dict[str, str]]:
        """The text of the files that SKILL.md leads to, and then that of the skill's other references and scripts.

        A whole plugin has its skills instead.
        """
        bundle = self.tested.bundle
        skill = self.tested.suite.skill
        named = [file for file in supporting_files(bundle) if file.path in skill.body]
        if around := bundle.surroundings:
            named += around.linked
            if skill.is_plugin:
                named += [file for file in around.plugins[0].files if file.path.endswith(SKILL_FILE)]
        taken = {SKILL_FILE, *(file.path for file in named)}
        others = [file for file in bundle.files if file.path not in taken and _is_reference_or_script(file)]
        return _texts_of(named), _texts_of(others)

    def _with_skill(self, material: Material, rejected: Sequence[Material]) -> Material:
        """The material after the skill, whose files get the room that is left. Those that it names come first."""
        if rejected:
            material = material | {"rejected": list(rejected)}
        named, others = self._files
        room = self._room - size_of(material)
        files = _shared_out(named, room - min(room // 4, size_of(others)))
        files |= _shared_out(others, room - size_of(files))
        return {"skill": self._about_skill | {"files": files}} | material

    def _latest(self, texts: Iterable[str]) -> list[str]:
        starts = [text[:_ENTRY_CHARS] for text in texts]
        return _first_that_fit(starts[::-1], self._room // 4)[::-1]


def siblings_of(skill: Skill) -> list[Skill]:
    """The other skills in the folder that holds this one, unless that folder is outside its project."""
    if skill.is_plugin or project_root(skill.path) == skill.path:
        return []
    main_files = [skill.path.with_name(entry.name) / SKILL_FILE for entry in entries_of(skill.path.parent)]
    # A link may lead to a private place, of which this project's rules know nothing.
    own = {file for file in main_files if file.parent != skill.path and real(file) == file}
    siblings = []
    for file in sorted(own - IgnoreRules(skill.path).among(own)):
        with suppress(InputError, OSError):
            if file.is_file():
                siblings.append(read_skill(file.parent))
    return siblings


def size_of(value: object) -> int:
    """The characters that it takes in a question."""
    return len(json.dumps(value, ensure_ascii=False, indent=1))


def _is_reference_or_script(file: File) -> bool:
    return file.executable or file.path.startswith("reference") or file.path.lower().endswith((".md", *SCRIPTS))


def _texts_of(files: Iterable[File]) -> dict[str, str]:
    return {file.path: file.content.decode("utf-8", "replace") for file in files if _may_be_shown(file)}


def _may_be_shown(file: File) -> bool:
    """Whether it is text that is not private. A file that holds a credential is private, even if git has it."""
    if file.ignored or b"\0" in file.content or not file.content.strip():
        return False
    return file.path.lower().endswith(".md") or not IgnoredFile(file.path, file.content).holds_credentials


def _first_that_fit(items: Sequence[T], room: int) -> list[T]:
    fitting = []
    for item in items:
        room -= size_of(item)
        if room < 0:
            break
        fitting.append(item)
    return fitting


def _shared_out(texts: Mapping[str, str], room: int) -> dict[str, str]:
    """The texts, with the longest cut to an equal share of what the shorter ones leave."""
    paths = list(texts)[: max(0, room) // _LEAST_OF_A_FILE]
    room -= size_of(paths)
    shown = {}
    for done, path in enumerate(sorted(paths, key=lambda path: len(texts[path]))):
        share = max(0, room) // (len(paths) - done)
        text = texts[path]
        shown[path] = text if len(text) <= share else f"{text[:share]}\n[cut short]"
        room -= size_of(shown[path])
    return {path: shown[path] for path in paths}
