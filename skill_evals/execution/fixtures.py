"""The input files of cases and queries, and the hashes that cover them."""

from collections.abc import Sequence
from typing import Any

from skill_evals.suites import load_fixtures
from skill_evals.suites.model import Case, Fixture, Query
from skill_evals_runner.data import digest
from skill_evals_runner.job import File, digest_files


class FixtureCache:
    """Reads each set of fixtures once, so that editing one while runs are under way changes nothing."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[Fixture, ...], tuple[tuple[File, ...], str]] = {}

    def files(self, item: Case | Query) -> tuple[File, ...]:
        return self._load(item.fixtures)[0]

    def hash(self, item: Case | Query) -> str:
        return self._load(item.fixtures)[1]

    def case_hash(self, case: Case) -> str:
        return digest(case.prompt, *case.follow_ups, self.hash(case), *filter(None, [case.needs.setup]))

    def suite_hash(self, cases: Sequence[Case], queries: Sequence[Query]) -> str:
        """The same on every machine, so it leaves out absolute paths."""
        local: Any = {"fixtures": True, "assertions": {"__all__": {"reference"}}}
        items: list[Case | Query] = [*cases, *queries]
        return digest(*(item.model_dump_json(exclude=local) + self.hash(item) for item in items))

    def _load(self, fixtures: tuple[Fixture, ...]) -> tuple[tuple[File, ...], str]:
        if fixtures not in self._loaded:
            files = load_fixtures(fixtures)
            self._loaded[fixtures] = files, digest_files(files)
        return self._loaded[fixtures]
