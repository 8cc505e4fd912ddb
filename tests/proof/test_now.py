"""Prompts that name the present too coarsely for two runs to differ."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from replayer.match.formatting import watch_strftime
from tests.proof.runs import Played, answer, post, proved, say

THEN = datetime(2027, 3, 1, 15, 7, 21, 500, UTC)
LATER = datetime(2028, 7, 19, 9, 48, 3, 500, UTC)


@pytest.fixture
def clock(monkeypatch):
    def set_to(moment):
        monkeypatch.setattr(time, "time", moment.timestamp)
        monkeypatch.setattr("replayer.match.formatting._clock", moment.timestamp)
        for module in ("now", "distance"):
            monkeypatch.setattr(f"replayer.match.{module}.STARTED", moment.timestamp())
        return moment

    undo = watch_strftime()
    yield set_to
    undo()


def formatted(form, hours=0):
    return lambda now: f"Plan for {now.astimezone(timezone(timedelta(hours=hours))):{form}}, please"


FORMATS = "%H:00|%F %H:00|%Y-%m-%dT%H|%H:%M|%I %p|%A|%a|%B|%b %d|%Y-%m|%Y|week %V|%A at %H:%M|%d/%m %Hh|%Y%m%d%H%M"


@pytest.mark.parametrize(
    "prompt",
    [
        *map(formatted, FORMATS.split("|")),
        formatted("%A %H:%M", -5),
        lambda now: f"Orders from {now - timedelta(7):%Y-%m-%d} until {now + timedelta(1):%A}",
        lambda now: now.replace(minute=0, second=0, microsecond=0).isoformat(),
        lambda now: str(now.replace(second=0, microsecond=0)),
        lambda now: f"It is {now.hour}:00",
        lambda now: f"The current year is {now.year}.",
    ],
)
def test_a_part_of_the_present_replays_later_and_is_echoed(prompt, clock):
    text = prompt(clock(THEN))
    cassette = proved([say(text)], [say(text)], [answer({"said": text})])
    for moment in (clock(LATER), THEN):
        replay = Played(cassette, [say(prompt(moment))])
        assert (replay.failure, replay.replies[0].json) == ("", {"said": prompt(moment)})
    assert Played(cassette, [say(prompt(LATER + timedelta(days=-1000, hours=4, minutes=5)))]).failure


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Book for Monday", "Book for Wednesday"),
        ("Book for 15:00", "Book for 09:00"),
        ("Sales in March", "Sales in July"),
        ("Plan for 2027", "Plan for 2028"),
    ],
)
def test_a_constant_that_happened_to_be_the_present_stays_one(old, new, clock):
    clock(THEN)
    assert f"{datetime(2020, 3, 2, 15):%A %B %H:00}" == "Monday March 15:00"
    cassette = proved([say(old)], [say(old)])
    clock(LATER)
    assert Played(cassette, [say(new)]).failure


def test_a_week_ago_is_neither_today_nor_a_month_ago(clock):
    def run(moment, days):
        return [say(f"Orders since {clock(moment) - timedelta(days):%Y-%m-%d}")]

    cassette = proved(run(THEN, 7), run(THEN, 7))
    assert [days for days in (0, 6, 7, 27, 30) if not Played(cassette, run(LATER, days)).failure] == [7]


def test_a_number_is_not_taken_for_the_hour(clock):
    assert f"{clock(THEN):%H}" == "15"
    assert proved([post({"n": 15})], [post({"n": 15})]).interactions[0].request.json == {"n": 15}


def test_each_reply_echoes_the_minute_of_its_own_request(clock, monkeypatch):
    texts = [f"{word} at {clock(THEN):%H:%M}" for word in ("One", "Two")]
    cassette = proved(list(map(say, texts)), list(map(say, texts)), list(map(answer, texts)))
    clock(LATER - timedelta(minutes=1))
    monkeypatch.setattr(time, "time", LATER.timestamp)
    texts = ["One at 09:47", "Two at 09:48"]
    assert [reply.json for reply in Played(cassette, list(map(say, texts))).replies] == texts
