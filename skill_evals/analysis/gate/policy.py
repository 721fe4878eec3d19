"""How strictly a result is judged."""

from dataclasses import dataclass, replace
from typing import Literal

from skill_evals.analysis.gate.reference import Reference
from skill_evals.records import Manifest
from skill_evals.settings import DEFAULT_MAX_RUNS, Thresholds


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
    max_runs: int = DEFAULT_MAX_RUNS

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
            max_runs=manifest.max_runs,
        )

    def held_to(self, thresholds: Thresholds | None) -> "Policy":
        """This policy with today's thresholds, unless they are not known."""
        return self if thresholds is None else replace(self, thresholds=thresholds)

    def made_strict(self) -> "Policy":
        return replace(self, strict=True)

    def gates_against(self, reference: Reference) -> bool:
        """Whether runs are bought to settle a fall. A pin is compared with for free, and buys them only if strict."""
        return reference.is_old_version or (reference.older is not None and self.strict)

    def buys_fresh_runs(self, reference: Reference) -> bool:
        """Whether what looks broken gets fresh runs."""
        return self.gates_against(reference) and not self.no_confirm
