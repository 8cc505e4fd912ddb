"""Waiting for what a shared app still has to do for a test that has ended, such as a background task."""

from __future__ import annotations

from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from replayer.session.session import Session

_SECONDS_OF_QUIET = 2
# Longer, for a slower machine than the recording's.
_SECONDS_FOR_A_RECORDED_CALL = 5
_SECONDS_AT_MOST = 120


def await_background_calls(session: Session) -> None:
    """They would otherwise go to whichever test runs next."""
    if not (session.fixtures and session.rules.has_called_loopback_app):
        return
    deadline = monotonic() + _SECONDS_AT_MOST
    while (seconds := _seconds_to_wait(session)) and monotonic() < deadline:
        if _stays_quiet(session, seconds):
            return


def _seconds_to_wait(session: Session) -> float:
    session.sync()
    if session.playback.verdict.problems:
        return 0
    if session.live or (session.may_go_live and session.cassette is None):
        return _SECONDS_OF_QUIET
    # Another tool's file may hold leftovers.
    is_own = session.cassette is not None and not session.cassette.foreign
    return _SECONDS_FOR_A_RECORDED_CALL if is_own and any(session.playback.recordings.unplayed()) else 0


def _stays_quiet(session: Session, seconds: float) -> bool:
    playback, live = session.playback, session.live
    count, was_busy = playback.request_count, live is not None and live.has_call_under_way
    return not (playback.notifier.wait(lambda: playback.request_count != count, seconds) or was_busy)
