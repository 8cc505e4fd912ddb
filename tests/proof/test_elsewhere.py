"""The clock and zone that a proof gets, whenever and wherever it starts."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
import time_machine

from replayer.portable import clock
from replayer.proof.elsewhere import Elsewhere


def days_from_utc(moment):
    return moment.date() - moment.astimezone(UTC).date()


@pytest.mark.skipif(not clock.CAN_SET_ZONE, reason="needs a zone that can be set")
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "America/New_York", "UTC", "Asia/Kolkata", "Asia/Tokyo"])
def test_at_any_hour_it_tells_the_local_date_from_utcs(zone, tmp_path, monkeypatch):
    for hour in range(24):
        recorded = datetime(2027, 1, 5, hour, 10, tzinfo=ZoneInfo(zone))
        monkeypatch.setattr(clock, "real_time", recorded.timestamp)
        with time_machine.travel(recorded):
            shift, offset = Elsewhere({}, tmp_path, []).machine_clock
        proved = (recorded.astimezone(UTC) + timedelta(seconds=shift)).astimezone(timezone(timedelta(seconds=offset)))
        assert days_from_utc(proved) != days_from_utc(recorded)
        assert proved.hour != recorded.hour
        assert proved.weekday() != recorded.weekday()
