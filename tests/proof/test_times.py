"""A learned time is held as strictly as the two runs allow, in any season and on any machine."""

import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo, available_timezones

import pytest

from replayer.match import zones
from replayer.match.marking_now import with_now_marked
from replayer.send.filling import RequestFiller
from tests.proof.runs import Played, answer, post, recorded

pytestmark = pytest.mark.skipif(not available_timezones(), reason="no database of time zones")

WINTER = datetime(2031, 1, 7, 10, 11, 12, 345678, UTC)
SUMMER = datetime(2031, 7, 9, 16, 40, 41, 987654, UTC)
# Europe's clocks change in the night after it.
EVE = datetime(2032, 3, 27, 12, 3, 4, 567891, UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
PARIS = "Europe/Paris"


@pytest.fixture
def machine(monkeypatch):
    """Sets the clock and the zone. Returns the clock as code that has run for `age` seconds reads it."""
    monkeypatch.setattr(zones, "_loaded", set())
    zones.watch_zones()

    def set_to(moment, zone="UTC", age=3):
        loaded = zones._loaded.copy()
        own = ZoneInfo(zone)
        zones._loaded.intersection_update(loaded)

        def localtime(seconds):
            there = datetime.fromtimestamp(seconds, own)
            return SimpleNamespace(tm_gmtoff=int(there.utcoffset().total_seconds()), tm_zone=there.tzname())

        monkeypatch.setattr(time, "time", moment.timestamp)
        monkeypatch.setattr(time, "localtime", localtime)
        for module in ("distance", "links", "now"):
            monkeypatch.setattr(f"replayer.match.{module}.STARTED", moment.timestamp() - age)
        local = moment.astimezone(own)
        return SimpleNamespace(
            utc=moment,
            local=local,
            naive=local.replace(tzinfo=None),
            at_import=moment - timedelta(seconds=age - 1),
            at=lambda name: moment.astimezone(ZoneInfo.no_cache(name)),
        )

    return set_to


def body(value):
    values = value if isinstance(value, tuple) else (value,)
    return {f"t{n}": item.isoformat() if isinstance(item, datetime) else item for n, item in enumerate(values)}


def proved(machine, code, moment, zone="UTC", age=3):
    first = body(code(machine(moment, zone, age + 5)))
    cassette = recorded([post(first)], [answer(first)])
    cassette.recorded_at = moment.isoformat()
    proof = Played(cassette, [post(body(code(machine(moment + timedelta(seconds=7.25), zone, age))))], learns=True)
    assert proof.failure == ""
    return with_now_marked(proof.cassette, is_proved=True)


def naive(moment):
    return moment.replace(tzinfo=None)


def event(start, hours):
    return start, start + hours * HOUR


# The code as it was recorded, and with a bug.
CODE = {
    "offset": (lambda now: now.utc + 30 * MINUTE, lambda now: now.utc - 30 * MINUTE),
    "an hour on": (lambda now: now.utc, lambda now: now.utc + HOUR),
    "local": (lambda now: now.naive + 20 * MINUTE, lambda now: now.naive - 20 * MINUTE),
    "local offset": (lambda now: now.local, lambda now: now.local + HOUR),
    "expiry": (lambda now: int(now.utc.timestamp()) + 300, lambda now: int(now.utc.timestamp()) - 300),
    "odd expiry": (lambda now: int(now.utc.timestamp()) + 1000, lambda now: int(now.utc.timestamp()) - 1000),
    "tomorrow": (lambda now: (now.local + DAY).timestamp(), lambda now: (now.local + DAY + 3 * HOUR).timestamp()),
    "event": (lambda now: event(now.utc + DAY, 1), lambda now: event(now.utc + DAY, 4)),
    "event in a month": (lambda now: event(now.naive + 30 * DAY, 1), lambda now: event(now.naive + 30 * DAY, 1.5)),
    "event in a zone": (lambda now: event(now.at(PARIS) + DAY, 1), lambda now: event(now.at(PARIS) + DAY, 1.5)),
    "zone": (lambda now: naive(now.at(PARIS)), lambda now: naive(now.at("Asia/Dubai"))),
    "zone and offset": (lambda now: now.at(PARIS), lambda now: now.at("Asia/Dubai")),
    "later in a zone": (lambda now: naive(now.at(PARIS)) + 20 * MINUTE, lambda now: naive(now.at(PARIS))),
    "two zones": (lambda now: (now.utc, now.at(PARIS)), lambda now: (now.utc, now.at(PARIS) + 30 * MINUTE)),
    "local and UTC": (lambda now: (now.naive, now.utc + 3 * HOUR), lambda now: (now.naive, now.utc + 4 * HOUR)),
    "this month": (lambda now: (now.utc.replace(day=1), now.utc), lambda now: (now.utc.replace(day=20), now.utc)),
    "import": (lambda now: (now.at_import + HOUR, now.utc), lambda now: (now.at_import - HOUR, now.utc)),
}


@pytest.mark.parametrize("name", CODE)
@pytest.mark.parametrize(("moment", "zone"), [(WINTER, "UTC"), (SUMMER, PARIS), (EVE, PARIS), (WINTER, "Asia/Tokyo")])
def test_the_code_replays_anywhere_and_its_bug_nowhere(name, moment, zone, machine):
    code, bug = CODE[name]
    cassette = proved(machine, code, moment, zone)
    for later in (WINTER + 365 * DAY, SUMMER + 365 * DAY, EVE):
        for other in ("UTC", PARIS, "America/New_York"):
            sent = body(code(machine(later, other, age=1500)))
            replay = Played(cassette, [post(sent)])
            assert (replay.failure, replay.replies[0].json) == ("", sent), (later, other)
            assert Played(cassette, [post(body(bug(machine(later, other))))]).failure, (later, other)


@pytest.mark.parametrize("spell", [naive, lambda moment: moment])
@pytest.mark.parametrize("moment", [WINTER, SUMMER])
def test_a_zone_that_the_code_chose_is_not_utc(spell, moment, machine):
    cassette = proved(machine, lambda now: spell(now.at(PARIS)), moment)
    assert Played(cassette, [post(body(spell(machine(moment + DAY).utc)))]).failure


def test_a_zone_that_only_a_child_process_loaded_has_summer_time(machine):
    def code(now):
        return naive(now.utc) - (4 if now.utc.month == 7 else 5) * HOUR

    cassette = proved(machine, code, WINTER)
    assert Played(cassette, [post(body(code(machine(SUMMER))))]).failure == ""


@pytest.mark.parametrize("age", [45, 100, 301, 601, 1500])
def test_a_time_from_the_start_of_a_long_proof_replays_in_a_short_run(age, machine):
    cassette = proved(machine, lambda now: now.at_import + HOUR, WINTER, age=age)
    assert Played(cassette, [post(body(machine(SUMMER).at_import + HOUR))]).failure == ""


def test_a_time_that_was_just_read_is_held_strictly_in_a_long_proof_too(machine):
    code, bug = CODE["expiry"]
    cassette = proved(machine, code, WINTER, age=1500)
    assert Played(cassette, [post(body(bug(machine(SUMMER))))]).failure


def test_the_earlier_spelling_keeps_its_rule(machine):
    cassette = recorded([post({"t0": "replayer-varied-isotime-at-p30-1x+00:00"})])
    assert Played(cassette, [post(body(machine(SUMMER).utc - 30 * MINUTE))]).failure == ""


@pytest.mark.parametrize("second", [0, 59])
def test_a_time_that_falls_on_the_edge_of_a_minute_keeps_its_date(second, machine):
    code, bug = CODE["offset"]
    cassette = proved(machine, code, WINTER.replace(second=second))
    assert Played(cassette, [post(body(bug(machine(SUMMER))))]).failure


def test_send_gives_an_offset_its_recorded_value(machine):
    cassette = proved(machine, lambda now: now.at(PARIS), WINTER)
    sent = RequestFiller(cassette, {}, {}).request(cassette.interactions[0].request)
    assert sent.json["t0"].endswith("x+01:00")


def logged(moment):
    return f"{moment:%F %T},{moment.microsecond // 1000:03} failed"


@pytest.mark.parametrize("start", [0, 11])
def test_the_time_of_a_log_line_is_learned(start, machine):
    cassette = proved(machine, lambda now: logged(now.utc)[start:], WINTER)
    sent = body(logged(machine(SUMMER).utc)[start:])
    assert Played(cassette, [post(sent)]).replies[0].json == sent


def test_a_column_after_a_time_is_no_fraction(machine):
    cassette = proved(machine, lambda now: f"{now.utc:%F %T},250", WINTER)
    now = machine(SUMMER).utc
    assert [n for n in (250, 251) if not Played(cassette, [post(body(f"{now:%F %T},{n}"))]).failure] == [250]


@pytest.mark.parametrize("spell", [logged, "{:%F %T}".format, "{:%T}".format, lambda moment: int(moment.timestamp())])
def test_two_times_that_were_equal_by_chance_may_be_any_two_readings(spell, machine):
    cassette = proved(machine, lambda now: (spell(now.utc), spell(now.utc)), WINTER)
    now = machine(SUMMER, age=40).utc

    def passes(seconds):
        return not Played(cassette, [post(body((spell(now + timedelta(seconds=seconds)), spell(now))))]).failure

    assert list(filter(passes, (-60, -30, 0, 30))) == [-30, 0]


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_later_request_repeats_only_the_readings_that_were_sent(is_tied, machine):
    def run(first, second, again):
        return [post(body((f"{first:%F %T}", f"{second:%F %T}")[: 1 + is_tied])), post({"again": f"{again:%F %T}"})]

    cassette = recorded(run(*[machine(WINTER).utc] * 3))
    cassette.recorded_at = WINTER.isoformat()
    cassette = Played(cassette, run(*[machine(WINTER + MINUTE).utc] * 3), learns=True).cassette
    now = machine(SUMMER, age=400).utc
    assert Played(cassette, run(now - MINUTE, now, now - MINUTE)).failure == ""
    assert Played(cassette, run(now - MINUTE, now, now - 2 * MINUTE)).failure


@pytest.mark.parametrize("form", ["%F %T %Z", "%F %T %z", "%FT%T%z", "%a, %d %b %Y %T %z"])
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_a_zones_label_is_the_true_one_for_its_time(form, zone, machine):
    def there(now):
        return now.at(zone) if zone else now.local

    def passes(text):
        return not Played(cassette, [post(body(text))]).failure

    cassette = proved(machine, lambda now: f"{there(now):{form}}", WINTER)
    now = machine(SUMMER, "Asia/Kolkata")
    sent = body(f"{there(now):{form}}")
    assert Played(cassette, [post(sent)]).replies[0].json == sent
    assert not passes(f"{now.at(PARIS):{form}}")
    assert not passes(f"{now.utc.replace(tzinfo=there(now).tzinfo):{form}}")
    assert "replayer-zone" not in RequestFiller(cassette, {}, {}).request(cassette.interactions[0].request).text


def test_a_set_hour_has_the_offset_of_its_own_day(machine):
    def code(now):
        return (now.at(PARIS) + timedelta(days=1)).replace(hour=9, minute=0, second=0, microsecond=0)

    cassette = with_now_marked(recorded([post(body(code(machine(WINTER))))]), is_proved=True)
    sent = code(machine(SUMMER)).isoformat()
    assert Played(cassette, [post(body(sent))]).failure == ""
    assert Played(cassette, [post(body(sent.replace("T09", "T10")))]).failure
    assert Played(cassette, [post(body(code(machine(WINTER + DAY)).isoformat().replace("+01", "+02")))]).failure


@pytest.mark.parametrize("is_fake", [True, False])
def test_only_a_fake_clock_may_be_earlier_in_the_proof(is_fake, machine, monkeypatch):
    cassette = recorded([post(body(machine(WINTER + timedelta(seconds=4)).utc))])
    cassette.recorded_at = SUMMER.isoformat()
    now = machine(WINTER).utc
    monkeypatch.setattr("replayer.match.distance.STARTED_MONOTONIC", time.monotonic() - 3)
    if is_fake:
        monkeypatch.setattr("replayer.match.distance.STARTED", SUMMER.timestamp())
    proof = Played(cassette, [post(body(now))], learns=True)
    assert (proof.failure == "") == is_fake
    assert Played(proof.cassette, [post(body(now + HOUR))]).failure


def test_a_fake_clock_may_jump_an_hour_between_two_calls(machine):
    def run(start):
        return (post(body(machine(start + hours * HOUR, age=3 + 3600 * hours).utc)) for hours in (0, 1))

    cassette = recorded(list(run(WINTER)))
    cassette.recorded_at = WINTER.isoformat()
    machine(WINTER)
    assert Played(cassette, run(WINTER + timedelta(seconds=5)), learns=True).failure == ""
