"""What became of one cassette."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from replayer.diff.compare import Change
    from replayer.proof.candidates import Proved, Unproved
    from replayer.trials import Survey

Action = Literal[
    "idle", "replayed", "scripted", "recorded", "unchanged", "drafted", "promoted", "accepted", "compared", "failed"
]
# What became of a loopback server's traffic: captured, left alone as the code under test, or left alone otherwise.
ServerFate = Literal["captured", "own", "ignored"]
_MOST_SERVERS = 8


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
    # How many fewer calls it holds than the cassette that it replaced.
    dropped: int = 0
    changes: "list[Change]" = field(default_factory=list)
    # For a draft: its file, and why it did not become the cassette, unless that is the test's own failure.
    draft: str | None = None
    objection: str | None = None
    # Set until the proof has held.
    unproved: "Unproved | None" = None
    # In the proof's process.
    proved: "Proved | None" = None
    survey: "Survey | None" = None
    # For a recording: by loopback port.
    servers: dict[int, ServerFate] = field(default_factory=dict)
    is_fixture: bool = False

    def all_notes(self) -> list[str]:
        if self.dropped:
            return [f"dropped {self.dropped} recorded call(s) that the code no longer makes.", *self.notes]
        if self.draft is None:
            return self.notes
        then = self.objection or "--cassettes=record tries it before going live again"
        return [f"kept as the draft {self.draft}: {then}.", *self.notes]


def settle_outcomes(
    unproved: "Unproved", proved: "Proved | None", outcomes: list[Outcome], *, has_run: bool = True
) -> None:
    """Do what follows from a proof, and correct what was said of that cassette."""
    from replayer.attempts import Fate
    from replayer.proof.judging import notes_on, settle
    from replayer.store import drafts

    fate = settle(unproved, proved)
    for outcome in outcomes:
        outcome.unproved = None
        if proved:
            outcome.action, outcome.dropped = "unchanged" if fate is Fate.OLD else outcome.action, proved.dropped
            continue
        outcome.notes, outcome.changes, outcome.unverified = [], [], 0
        if fate is Fate.DRAFT:
            outcome.action, outcome.draft = "drafted", drafts.name_of(drafts.draft_path(unproved.key))
            remedy = "it failed its proof. After the remedy, --cassettes=record takes it with no call"
            outcome.objection = remedy if has_run else None
        else:
            outcome.action, outcome.notes = "failed", ["left as it was, because the change was not proved."]
    outcomes[0].notes += notes_on(proved) if proved else []


def server_lines(servers: dict[int, ServerFate]) -> list[str]:
    def named(fate: ServerFate) -> list[str]:
        return [f"localhost:{port}" for port in sorted(servers) if servers[port] == fate]

    def listed(names: list[str]) -> str:
        return ", ".join(names[:_MOST_SERVERS]) + f" and {len(names) - _MOST_SERVERS} more" * (
            len(names) > _MOST_SERVERS
        )

    lines = []
    if captured := named("captured"):
        lines.append(f"captured on loopback: {listed(captured)}")
    if own := named("own"):
        lines.append(f"left alone on loopback, as the code under test: {listed(own)}")
    if ignored := named("ignored"):
        lines.append(
            f"left alone on loopback, as no LLM call to it was seen: {listed(ignored)}. "
            f"To record that, set local = {ignored[:_MOST_SERVERS]} in [tool.replayer]."
        )
    return lines
