"""The input files of cases and queries, and the hashes that cover them."""

from collections.abc import Sequence
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites import load_fixtures
from skill_evals.suites.commands import ProjectPaths
from skill_evals.suites.model import Case, Fixture, Query, Suite
from skill_evals.suites.query_needs import needs_of_query
from skill_evals_runner.data import digest, sealed
from skill_evals_runner.job import SKILL_VARIABLE, File, Needs, SkillSource, digest_files
from skill_evals_runner.secrets.redaction import is_concealed


class FixtureCache:
    """Reads each set of fixtures once, so that editing one while runs are under way changes nothing."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[Fixture, ...], tuple[tuple[File, ...], str]] = {}

    def files(self, item: Case | Query) -> tuple[File, ...]:
        return self._load(item.fixtures)[0]

    def hash(self, item: Case | Query) -> str:
        return _storable(self._load(item.fixtures)[1], item)

    def fingerprint(self, item: Case | Query) -> str:
        """A hash of the fixtures, and of which of them the agent is told about."""
        return _storable(digest(self._load(item.fixtures)[1], *item.inputs), item)

    def needs(self, item: Case | Query, suite: Suite, *, ship: bool) -> tuple[Needs, SkillSource | None]:
        """What a case or a query needs, with the project's files named as a run finds them, and their source.

        To `ship` them is to put a copy in the job.
        """
        needs = item.needs if isinstance(item, Case) else needs_of_query(item, suite)
        if not (needs.commands or needs.mcp_config):
            return needs, None
        paths = ProjectPaths(suite, [fixture.path for fixture in item.fixtures])
        needs = paths.resolved(needs)
        texts = [needs.model_dump_json().encode(), *(file.content for file in self.files(item))]
        try:
            shipped = paths.shipped() if ship and any(SKILL_VARIABLE.encode() in text for text in texts) else ()
        except InputError as error:
            raise InputError(f"{suite.skill.path}: cannot be sent to the cluster, as it {error}") from error
        # The other machine has no repository to ask which of them to hide.
        files = [file.model_copy(update={"ignored": is_concealed(file.content)}) for file in self._load(shipped)[0]]
        return needs, SkillSource(path=str(suite.skill.path), files=tuple(files))

    def case_hash(self, case: Case) -> str:
        """A hash of the turns, the fixtures and `setup`. It is sealed if `setup` may hold a secret."""
        quick = self.quick_case_hash(case)
        return sealed(quick) if "setup" in case.needs.private_fields else quick

    def quick_case_hash(self, case: Case) -> str:
        """`case_hash` before it is sealed for `setup`. It is for comparing, not for storing."""
        return _case_hash(case, self.hash(case))

    def unsealed_case_hash(self, case: Case) -> str:
        """What `case_hash` was while none of the fixtures counted as private. It is for comparing, not for storing."""
        return _case_hash(case, self._load(case.fixtures)[1])

    def suite_hash(self, cases: Sequence[Case], queries: Sequence[Query]) -> str:
        """A hash of the cases and queries. It leaves out absolute paths, so that it is the same on every machine."""
        local: Any = {"fixtures": True, "assertions": {"__all__": {"reference", "critical"}}}
        items: list[Case | Query] = [*cases, *queries]
        plain = digest(*(item.model_dump_json(exclude=local) + self.hash(item) for item in items))
        return sealed(plain) if any(case.needs.private_fields for case in cases) else plain

    def _load(self, fixtures: tuple[Fixture, ...]) -> tuple[tuple[File, ...], str]:
        if fixtures not in self._loaded:
            files = load_fixtures(fixtures)
            self._loaded[fixtures] = files, digest_files(files)
        return self._loaded[fixtures]


def _storable(plain: str, item: Case | Query) -> str:
    """A hash that covers the fixtures, sealed if git ignores one of them."""
    return sealed(plain) if any(fixture.ignored for fixture in item.fixtures) else plain


def _case_hash(case: Case, of_fixtures: str) -> str:
    return digest(case.prompt, *case.follow_ups, of_fixtures, *filter(None, [case.needs.setup]))
