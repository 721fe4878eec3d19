"""How strictly a result is judged."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from skill_evals.analysis.gate.reference import Reference
from skill_evals.records import Manifest
from skill_evals.settings import DEFAULT_MAX_RUNS, Thresholds
from skill_evals.suites.model import Case

Critical = frozenset[tuple[str, str]]
"""The critical assertions, each by its case's key and its name."""


def marked_critical(cases: Iterable[Case]) -> Critical:
    return frozenset((case.key, check.text) for case in cases for check in case.checks if check.critical)


@dataclass(frozen=True)
class Policy:
    """The options that decide what the gate makes of a result, as opposed to what was measured."""

    strict: bool = False
    thresholds: Thresholds = Thresholds()
    no_confirm: bool = False
    confirmation: Literal["sequential", "fixed"] | None = "sequential"
    """The rule by which a case that looks broken is tested. None for another tool's runs, which can get no more."""
    is_lazy: bool = False
    """Whether the older version was run only where the new one failed."""
    is_adaptive: bool = False
    """Whether a close result gets more runs, as under `--runs auto`."""
    max_runs: int = DEFAULT_MAX_RUNS
    critical: Critical = frozenset()

    @classmethod
    def of(cls, manifest: Manifest) -> "Policy":
        """The one that the iteration was run under."""
        confirmation = None if manifest.kind == "imported" else manifest.confirmation
        return cls(
            manifest.strict,
            manifest.thresholds,
            manifest.no_confirm,
            confirmation,
            is_lazy=manifest.sampling == "lazy",
            is_adaptive=manifest.sampling != "fixed",
            max_runs=manifest.max_runs,
            critical=marked_critical(manifest.cases),
        )

    def held_to(self, thresholds: Thresholds | None) -> "Policy":
        """This policy with today's thresholds, unless they are not known."""
        return self if thresholds is None else replace(self, thresholds=thresholds)

    def with_critical(self, critical: Critical | None) -> "Policy":
        """This policy with today's critical assertions, unless they are not known."""
        return self if critical is None else replace(self, critical=critical)

    def made_strict(self) -> "Policy":
        return replace(self, strict=True)

    def gates_against(self, reference: Reference) -> bool:
        """Whether runs are bought to settle a fall. A pin is compared with for free, and buys them only if strict."""
        return reference.is_old_version or (reference.older is not None and self.strict)

    def buys_fresh_runs(self, reference: Reference) -> bool:
        """Whether what looks broken gets fresh runs."""
        return self.gates_against(reference) and not self.no_confirm
