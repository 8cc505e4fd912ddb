"""What became of one cassette."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from replayer.diff.compare import Change

Action = Literal[
    "idle", "replayed", "scripted", "recorded", "unchanged", "drafted", "promoted", "accepted", "compared", "failed"
]


@dataclass
class Outcome:
    action: Action
    cassette: str
    # Why the test fails, if it does.
    failure: str | None = None
    causes: tuple[str, ...] = ()
    # What the user should know although nothing failed.
    notes: list[str] = field(default_factory=list)
    unverified: int = 0
    changes: "list[Change]" = field(default_factory=list)
