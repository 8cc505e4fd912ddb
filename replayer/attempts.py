"""The two rules of recording: whether a test is tried again, and what is saved.

Both are pure. They are about one cassette, be it a test's, a shared fixture's or a block's, under any runner.
docs/architecture.md has the diagram.
"""

from collections.abc import Container
from enum import Enum, IntEnum
from typing import NamedTuple

from replayer.modes import Mode


class Version(Enum):
    """The recordings that a cassette's path may have."""

    DRAFT = "what an earlier attempt paid for"
    THEIRS = "the other side of a merge conflict"
    CASSETTE = "the file, or our side of it"


class Reuse(IntEnum):
    """How much may be answered from recordings."""

    NOTHING = 0
    MODEL_CALLS = 1
    EVERYTHING = 2


class Attempt(NamedTuple):
    plays: Version = Version.CASSETTE
    # False where the version is only tried as it is: nothing goes live, and nothing is accepted.
    may_change: bool = True
    reuse: Reuse = Reuse.EVERYTHING
    # Whether the draft's model calls may be reused too.
    trusts_draft: bool = True
    is_last: bool = False


class Ending(NamedTuple):
    """How an attempt went."""

    is_sound: bool
    # A shared fixture that it used starts over, so it has shown nothing.
    is_void: bool = False
    # It replayed what the provider had to make, and may reuse only this much.
    may_reuse: Reuse = Reuse.EVERYTHING
    # Every request was as recorded, so the replies may be why it failed.
    blames_replies: bool = False
    has_paid: bool = False
    # It planned faults, which can't be put into live traffic.
    lacked_faults: bool = False


def first_attempt(mode: Mode, versions: Container[Version]) -> Attempt:
    """What costs nothing comes first."""
    if mode.reuses and Version.DRAFT in versions:
        return Attempt(Version.DRAFT, may_change=False)
    if mode.mends and Version.THEIRS in versions:
        return Attempt(Version.THEIRS, may_change=False)
    return Attempt()


def next_attempt(mode: Mode, versions: Container[Version], last: Attempt, ending: Ending) -> Attempt | None:
    """None if the last attempt's result stands. Each step goes down, so there are few."""
    if not mode.mends:
        return None
    if ending.is_void:
        return last
    if ending.is_sound or last.is_last:
        return None
    if last.plays is Version.DRAFT:
        others = [Version.THEIRS] if Version.THEIRS in versions else []
        return first_attempt(mode, others)._replace(trusts_draft=not ending.blames_replies)
    if not last.may_change:
        return Attempt(trusts_draft=last.trusts_draft)
    if mode.accepts:
        return Attempt(Version.THEIRS, is_last=True) if Version.THEIRS in versions else None
    if ending.may_reuse < last.reuse:
        return Attempt(reuse=ending.may_reuse, trusts_draft=last.trusts_draft or ending.has_paid)
    if ending.lacked_faults and Version.DRAFT in versions:
        return Attempt(Version.DRAFT, may_change=False, is_last=True)
    return None


class Proof(Enum):
    NONE = "there is none to be had"
    DUE = "it is yet to run"
    HELD = "the test passed again, offline"
    FAILED = "it failed, or was interrupted"


class Recorded(NamedTuple):
    """What is known of a recording that differs from the cassette."""

    # Its test passed, and no traffic is missing or newly failed.
    is_sound: bool
    proof: Proof
    is_paid: bool = False
    # It has no call where the cassette has some. Code that swallows an error sends nothing too.
    would_empty: bool = False
    # It differs only in ids, timing and the like.
    adds_nothing: bool = False


class Fate(Enum):
    NOTHING = "it is dropped"
    DRAFT = "it is kept as the draft"
    PROVE = "it waits for its proof, and is the draft meanwhile if it was paid for"
    OLD = "the cassette stays, and the draft goes"
    CASSETTE = "it replaces the cassette, and the draft goes"


def what_to_save(mode: Mode, recorded: Recorded) -> Fate:
    """Asked when the test ends, and again after the proof."""
    if not mode.writes or recorded.would_empty:
        return Fate.NOTHING
    if not recorded.is_sound or recorded.proof is Proof.FAILED:
        return Fate.DRAFT if recorded.is_paid else Fate.NOTHING
    if recorded.proof is Proof.DUE:
        return Fate.PROVE
    return Fate.OLD if recorded.adds_nothing else Fate.CASSETTE
