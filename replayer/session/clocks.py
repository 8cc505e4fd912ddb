"""Which clock a session runs on, and which its recording keeps."""

from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING

from replayer.attempts import Attempt, Reuse, Version
from replayer.cassette import Cassette, Clock
from replayer.portable.clock import SetClock, local_offset, local_zone, real_time, shift_in_force
from replayer.session.plan import Plan
from replayer.session.versions import Versions

if TYPE_CHECKING:
    from replayer.trials import Period

_HOUR = 3600


def recorded_clock(plan: Plan, versions: Versions, attempt: Attempt, cassette: Cassette | None) -> SetClock | None:
    """The cassette's, if it is to be set."""
    if not (cassette and (clock := cassette.clock) and plan.settings.clock and plan.mode.replays):
        return None
    start, skew = clock.start.timestamp(), 0.0
    if brief := plan.brief:
        if brief.skew is None:
            return None
        skew = brief.skew
    elif plan.mode.goes_live and (attempt.reuse is Reuse.NOTHING or versions.is_too_old(cassette)):
        return None
    elif (versions.unproved or attempt.plays is Version.DRAFT) and not plan.run.trial and start >= plan.run.started:
        # It is this run's own, and no proof has yet said that the test needs it.
        return None
    return SetClock(start + skew, clock.zone, int((clock.start.utcoffset() or timedelta()).total_seconds()))


def present_clock(zone: tuple[str, int] | None = None) -> Clock:
    now = round(real_time() + shift_in_force(), 3)
    name, offset = zone if zone and zone[1] != local_offset(now) else (local_zone(), local_offset(now))
    return Clock(datetime.fromtimestamp(now, timezone(timedelta(seconds=offset))), name)


def note_on(clock: Clock, syntax: str) -> str:
    setting = "clock: false" if syntax == "javascript" else "clock=False"
    return (
        f"It ran on its recording's clock, from {clock.start:%Y-%m-%d %H:%M} in {clock.zone or clock.start.tzname()}. "
        "Files, databases and other programs keep the real one.\n"
        f"If it needs the real clock too, set {setting} for it and record again."
    )


def period_of(plan: Plan, cassette: Cassette, *, is_draft: bool) -> "Period":
    """When the cassette's code read the real clock. A draft does not say when its process began."""
    from replayer.scrub.identifiers.times import moment_of
    from replayer.trials import Period

    now, made = real_time(), moment_of(cassette) if is_draft else plan.run.started
    start, end = (made - _HOUR, made + _HOUR) if made < plan.run.started - 1 else (plan.run.started, now)
    return Period(start, min(end, now), local_offset(end))
