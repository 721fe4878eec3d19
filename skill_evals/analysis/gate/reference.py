"""What a result is compared with: no skill, an old version or a pin and, in a matrix, the first model."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from skill_evals.records import OLD_SKILL, Manifest, Pin, Results, Version


@dataclass(frozen=True)
class OldVersion:
    """An older version of the skill, which ran beside this one as the baseline."""

    name: ClassVar[Literal["old_version"]] = "old_version"
    can_run: ClassVar[bool] = True
    version: Version | None = None
    frontmatter_changed: bool = False
    """An agent sees nothing else of a skill before it loads it, so only then can the triggers differ."""


@dataclass(frozen=True)
class Pinned:
    """The scores of a pin."""

    name: ClassVar[Literal["pin"]] = "pin"
    pin: Pin
    can_run: bool = False
    """Whether the pinned version was found, so that confirmation can run it again."""

    @property
    def version(self) -> Version:
        return self.pin.version


@dataclass(frozen=True)
class Reference:
    """What one result is compared with."""

    older: OldVersion | Pinned | None = None
    """None if there is nothing but the agent without the skill, which shows a lift and never a break."""
    first_model: Results | None = None
    """In a matrix, on top of `older`. It can show a break, which the status names and the gate ignores."""

    @classmethod
    def of(cls, manifest: Manifest, first_model: Results | None = None) -> "Reference":
        """The one that an iteration was run against."""
        older: OldVersion | Pinned | None = None
        if manifest.baseline_arm == OLD_SKILL:
            older = OldVersion(manifest.old_version, manifest.frontmatter_changed)
        elif manifest.pin:
            older = Pinned(manifest.pin, can_run=manifest.old_version is not None)
        return cls(older, first_model)

    @property
    def pin(self) -> Pin | None:
        return self.older.pin if isinstance(self.older, Pinned) else None

    @property
    def is_old_version(self) -> bool:
        return isinstance(self.older, OldVersion)

    @property
    def compares_triggers(self) -> bool:
        """Whether queries that go wrong are put to the old version too."""
        return isinstance(self.older, OldVersion) and self.older.frontmatter_changed
