"""One run of one test."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pytest

from replayer.cassette import Cassette
from replayer.errors import CassetteError
from replayer.intercept.owners import Owner
from replayer.playback.retries import before_first_failure, has_failed

if TYPE_CHECKING:
    from replayer.playback.sent import SentRequest
    from replayer.session.plan import Plan
    from replayer.session.session import Session


@dataclass
class Attempt:
    item: pytest.Item
    owner: Owner
    session: Session | None = None
    # The lock on a shared cassette.
    held: ExitStack = field(default_factory=ExitStack)

    has_run: bool = False
    # The outcome of each report so far: subtests make several.
    results: set[str] = field(default_factory=set)
    is_explained: bool = False
    failed_in_teardown: bool = False

    @property
    def is_sound(self) -> bool:
        """Whether its traffic may become the cassette. An expected failure may make one, but replaces none."""
        is_first = self.session is not None and (self.session.cassette is None or self.session.unproved is not None)
        return self.has_run and self.results <= ({"passed", "xfailed"} if is_first else {"passed"})

    @property
    def played_a_draft(self) -> bool:
        return self.session is not None and self.session.plan.cassette is not None

    def paid_start(self) -> Cassette | None:
        """After it has failed on a draft: the calls that need not be paid for again.

        None where the test got through all of them and still failed, since their replies may be the cause. None too
        where its cassette answers as much.
        """
        session = self.session
        assert session and session.plan.cassette
        draft, playback = session.plan.cassette, session.playback
        start = before_first_failure(draft)
        if not (start.interactions and (has_failed(draft.interactions[-1]) or playback.verdict.problems)):
            return None
        played = sum(item.played for item in playback.recordings.all[: len(start.interactions)])
        with suppress(CassetteError):
            old = session.plan.file.read(session.settings) if session.plan.file else None
            if old and _answered_by(old, session.plan, playback.requests) >= played:
                return None
        return start


def _answered_by(cassette: Cassette, plan: Plan, requests: list[SentRequest]) -> int:
    # A run with no marked test is spared loading it.
    from replayer.playback.playback import Playback

    playback = Playback(cassette, plan.name, plan.settings)
    for recording in filter(None, map(playback.recording_for, requests)):
        recording.played = True
    return sum(item.played for item in playback.recordings.all)
