"""Writing additions to a suite. What is there always stays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.planning.selection import require_sound
from skill_evals.report.init import InitResult
from skill_evals.store import files
from skill_evals.suites.editing.extending import Row, Texts, with_cases, with_queries
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals.workflows.locate import one_suite


@dataclass
class SuiteEditor:
    """Adds to one skill's suite, and keeps track of the files that it has written."""

    path: Path
    config: Config

    def __post_init__(self) -> None:
        self.first = self.suite()
        self.settings = self.config.for_skill(self.first.skill)
        self.written: list[Path] = []

    def suite(self) -> Suite:
        """The suite as it is now. It is read for each addition, as the user may edit it while a model is asked."""
        suite = one_suite(self.path, self.config)
        require_sound(suite, cases=())
        return suite

    def add(self, addition: Callable[[Suite], Texts], cases: int = 0, queries: int = 0) -> None:
        """Writes an addition, and undoes it unless the suite then reads as it did, with just so many entries more."""
        before = self.suite()
        texts = {path.resolve(): text for path, text in addition(before).items()}
        originals = {path: path.read_bytes() if path.exists() else None for path in texts}
        try:
            for path, text in texts.items():
                files.write(path, text, keep_mode=True)
            after = one_suite(self.path, self.config)
            grown = len(after.cases) - len(before.cases), len(after.queries) - len(before.queries)
            if grown != (cases, queries) or (after.needs, after.advisory) != (before.needs, before.advisory):
                raise InputError(f"{shown(next(iter(texts)))}: writing it would change how the suite is read")
        except BaseException:
            for path, content in originals.items():
                if content is None:
                    path.unlink(missing_ok=True)
                else:
                    files.write(path, content, keep_mode=True)
            raise
        self.written += texts

    def add_cases(self, rows: list[Row]) -> None:
        if rows:
            self.add(partial(with_cases, rows=rows), cases=len(rows))

    def add_queries(self, rows: list[Row]) -> None:
        if rows:
            self.add(partial(with_queries, rows=rows, chosen=self.settings.queries), queries=len(rows))

    def result(self) -> InitResult:
        """What has been added so far."""
        first = self.first.written
        last = one_suite(self.path, self.config).written
        return InitResult(
            skill=self.first.skill.name,
            files=[shown(path) for path in dict.fromkeys(self.written)],
            cases=last.cases - first.cases,
            assertions=last.assertions - first.assertions,
            queries=last.queries - first.queries,
        )
