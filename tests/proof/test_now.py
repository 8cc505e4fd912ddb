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


@pytest.mark.parametrize("today", [THEN, THEN + timedelta(3), THEN + timedelta(12)])
@pytest.mark.parametrize(
    "prompt",
    [
        lambda now: f"Now: {now.ctime()}",
        lambda now: f"Now: {now:%a %b %d %H:%M:%S UTC %Y}",
        lambda now: f"Sales since {now.replace(day=1):%Y-%m-%d}",
        lambda now: f"Sales since {now.date().replace(day=1)}",
        lambda now: f"Sales in {now.date().replace(day=1) - timedelta(1):%B}",
        lambda now: f"Sales since {now.date() - timedelta(now.weekday())}",
        lambda now: f"Book for {now.date() + timedelta(1)}",
        lambda now: f"Book for {now.date() + timedelta(7 - now.weekday())}",
        lambda now: ", ".join(f"{now.date() + timedelta(days=i):%a %d %b}" for i in range(7)),
        lambda now: ", ".join(f"{now + timedelta(days=i):%A %Y-%m-%d}" for i in range(7)),
        lambda now: f"Book for {now.date() + timedelta(weeks=2):%A, %B %d}",
    ],
)
def test_a_day_that_the_code_counts_from_today_replays_in_another_year(prompt, today, clock):
    text = prompt(clock(today))
    cassette = proved([say(text)], [say(prompt(clock(today + timedelta(seconds=1))))], [answer({"said": text})])
    replay = Played(cassette, [say(prompt(clock(LATER)))])
    assert (replay.failure, replay.replies[0].json) == ("", {"said": prompt(LATER)})
    assert Played(cassette, [say(prompt(LATER + timedelta(500)))]).failure


def test_a_date_that_no_code_counts_to_stays_a_constant(clock):
    clock(THEN)
    cassette = proved([say("Book for 2027-05-13")], [say("Book for 2027-05-13")])
    assert "2027-05-13" in cassette.interactions[0].request.text


def test_last_month_is_not_this_month(clock, monkeypatch):
    source = b"start = date.today().replace(day=1) - timedelta(1)"
    monkeypatch.setattr("replayer.match.date_arithmetic.python_sources", lambda root: [source])
    text = f"Sales in {clock(THEN + timedelta(3)) - timedelta(4):%B}"
    cassette = proved([say(text)], [say(text)])
    clock(LATER)
    assert [month for month in ("June", "July") if not Played(cassette, [say(f"Sales in {month}")]).failure] == ["June"]


def test_a_failure_shows_no_date_made_of_two(clock):
    text = f"{clock(THEN):%a %d %b}, one"
    cassette = proved([say(text)], [say(text)])
    assert f'recorded: "{text}"' in Played(cassette, [say(f"{clock(LATER):%a %d %b}, two")]).failure
