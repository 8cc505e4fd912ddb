"""Times that no set clock reaches, and the ticking digits of one that is set."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from replayer.placeholders import PLACEHOLDER, read, time_forms
from tests.proof.runs import Played, answer, recorded, say

HOUR, DAY = 3600, 86400
# Each is a clock's shift and its zone's offset. The proof's local date is not its date in UTC.
PROOF = ((time.time() // DAY + 563) * DAY + 13.4 * HOUR - time.time(), 14 * HOUR)
LATER = [(45.4 * DAY, 9 * HOUR), (200.9 * DAY, -8 * HOUR), (3.1 * DAY, 5.5 * HOUR)]
FORMATS = [
    "%Y-%m-%d",
    "%A, %B %d, %Y",
    "%d.%m.%Y %H:%M",
    "%m/%d/%Y",
    "%d %b %Y",
    "%a %b %d %H:%M:%S %Y %z",
    "%a %b %d %H:%M:%S %Z %Y",
    "%Y-%m-%dT%H:%M:%S.%f%z",
    "%Y-%m-%d %H:%M:%S",
    "%d/%b/%Y:%H:%M:%S %z",
    "%B %d, %Y at %I:%M %p",
    "%Y%m%d_%H%M%S",
    "%Y%m%d",
    "%Y年%m月%d日",
    "%A",
]


def at(clock, *, days=0, utc=False):
    zone = UTC if utc else timezone(timedelta(seconds=clock[1]))
    return datetime.fromtimestamp(time.time() + clock[0], zone) + timedelta(days)


def proved_on(clock, run, **brief):
    proof = Played(recorded(run((0, 0))), run(clock), learns=True, clock=clock, brief=brief)
    assert proof.failure == ""
    return proof.cassette


@pytest.mark.parametrize("spelling", FORMATS)
@pytest.mark.parametrize(("days", "utc"), [(0, False), (-3, False), (1, True)])
def test_a_time_from_import_stays_as_far_from_the_present(spelling, days, utc):
    def run(clock, off=0):
        return [say(f"It is {at(clock, days=days + off, utc=utc).strftime(spelling)}. Born 1990-05-04.")]

    cassette = proved_on(PROOF, run)
    for clock in LATER:
        assert Played(cassette, run(clock), clock=clock).failure == ""
        assert "a time of about" in Played(cassette, run(clock, off=2), clock=clock).failure


def test_a_time_that_keeps_no_distance_is_any_of_its_form():
    def run(clock, spelling="%Y-%m-%d"):
        return [say(f"Since {at(clock).replace(month=1, day=1, year=2000 + at(clock).month):{spelling}}")]

    cassette = proved_on(PROOF, run)
    assert Played(cassette, run(LATER[1]), clock=LATER[1]).failure == ""
    assert Played(cassette, run(LATER[1], "%Y/%m/%d"), clock=LATER[1]).failure


def test_a_time_from_the_real_clock_needs_no_second_run():
    def run(clock):
        return [say(f"-rw-r--r-- 1 me 12 {at((0, clock[1])):%b %d %H:%M} a.txt")]

    proof = Played(recorded(run((0, 0))), run(PROOF), learns=True, clock=PROOF)
    assert (proof.failure, proof.learning.doubts) == ("", {})
    assert Played(proof.cassette, [say("-rw-r--r-- 1 me 12 May  5  2031 a.txt")]).failure == ""
    assert Played(proof.cassette, [say("-rw-r--r-- 1 me 13 May  5 09:30 a.txt")]).failure


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S.%f", "%H:%M", "%s", "%I:%M %p"])
def test_a_reading_of_the_set_clock_stays_near_the_recorded_one(spelling):
    start = datetime.now(UTC).replace(microsecond=5000)

    def run(seconds):
        moment = start + timedelta(seconds=seconds)
        return [say(f"Now {int(moment.timestamp()) if spelling == '%s' else moment.strftime(spelling)}.")]

    first = recorded(run(0), [answer({"said": run(0)[0].json})])
    cassette = Played(first, run(-61), learns=True, clock=PROOF, brief={"skew": -61}).cassette
    assert [seconds for seconds in (-600, -50, 0, 70, 600) if not Played(cassette, run(seconds)).failure] == [
        -50,
        0,
        70,
    ]
    assert len(spelling) < 9 or Played(cassette, run(70)).replies[0].json == {"said": run(70)[0].json}


@pytest.mark.parametrize(
    ("old", "new", "whole"),
    [
        ("09:30:15 INFO up", "21:02:40 INFO up", "09:30:15"),
        ("09:30:15,123 up", "21:02:40,007 up", "09:30:15,123"),
        ("09:30:15,123,up", "21:02:40,123,up", "09:30:15"),
        ("2027-01-04T09:30:15Z", "2028-07-18T21:02:40Z", "2027-01-04T09:30:15"),
        ("Mon Jan 04 2027 09:30:15 GMT+0000 (UTC) x", "Tue Jul 18 2028 21:02:40 GMT+1400 (Line Islands Time) x", None),
        ("Mon Jan 4 09:30:15 2027 +0000 x", "Tue Jul 18 21:02:40 2028 +1400 x", None),
        ("January 4th, 2027 x", "July 21st, 2028 x", None),
        ("2027, 1, 4, 9, 30, 15, 12 x", "2028, 7, 18, 21, 2 x", None),
        ("1/4/2027, 9:30:15 AM x", "7/18/2028, 11:02:40 PM x", None),
    ],
)
def test_a_time_is_taken_whole_and_no_further(old, new, whole):
    assert time_forms.form_at(old, new)[1] == (whole or old.removesuffix(" x"))


@pytest.mark.parametrize(
    ("placeholder", "passes", "fails"),
    [
        (
            "varied-isotime-just-p705-in-p660-or-p60-gt1-gap1-p45-dst-2x",
            "2031-02-03T04:05:06.7",
            "2031-02-03 04:05:06.7",
        ),
        ("now-long-20270105p1100x", "May 1, 2031", "1 May 2031"),
        ("now-date-20261201p1100-only-or-lastmonthstartx", "2031-02-01", "2031-13-01"),
        ("offset-p660-or-m60-or-m30-or-localx", "-05:00", "noon"),
        ("zone-EST-or-America.New_York-p0x", "CEST", "east"),
    ],
)
def test_format_3s_placeholders_are_read_as_any_time_of_their_form(placeholder, passes, fails):
    placeholder = f"replayer-{placeholder}"
    assert PLACEHOLDER.fullmatch(placeholder)
    assert read(placeholder).placeholder == placeholder
    cassette = recorded([say(f"At {placeholder}.")])
    assert Played(cassette, [say(f"At {passes}.")]).failure == ""
    assert Played(cassette, [say(f"At {fails}.")]).failure
