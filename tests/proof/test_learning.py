import json
import random
import re
import string
import time
import uuid
from base64 import b64encode, urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest

from replayer.cassette import Frame, Interaction, Request, Response
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from tests.proof.runs import Played, answer, post, proved, recorded, say
from tests.recordings import URL

START = datetime(2026, 3, 1, 9, 30, 15, 123456)
HOUR = 3600


def moment(draw, run):
    return START + timedelta(seconds=20 * run + draw.randrange(10), microseconds=draw.randrange(800_000))


# Each draws a value for the run of that number.
KINDS = {
    "uuid": lambda draw, run: str(uuid.UUID(int=draw.getrandbits(128), version=4)),
    "hex": lambda draw, run: draw.randbytes(16).hex(),
    "short hex": lambda draw, run: draw.randbytes(6).hex(),
    "letters and digits": lambda draw, run: "".join(draw.choices(string.ascii_letters + string.digits, k=20)),
    "url-safe": lambda draw, run: urlsafe_b64encode(draw.randbytes(18)).decode(),
    "base64": lambda draw, run: b64encode(draw.randbytes(16)).decode(),
    "lower case": lambda draw, run: "".join(draw.choices(string.ascii_lowercase, k=18)),
    "repr": lambda draw, run: repr(moment(draw, run)),
    "temporary name": lambda draw, run: (
        "/tmp/tmp" + "".join(draw.choices(string.ascii_lowercase + string.digits + "_", k=8))
    ),
    "iso time": lambda draw, run: moment(draw, run).isoformat(),
    "logged time": lambda draw, run: f"{moment(draw, run):%Y-%m-%d %H:%M:%S}",
    "clock": lambda draw, run: f"{moment(draw, run):%H:%M:%S}",
    "unix time": lambda draw, run: moment(draw, run).timestamp(),
    "unix seconds": lambda draw, run: int(moment(draw, run).timestamp()),
    "milliseconds": lambda draw, run: int(moment(draw, run).timestamp() * 1000),
    "seed": lambda draw, run: draw.randrange(10**11, 10**12),
    "fraction": lambda draw, run: draw.random(),
}
WORDS = ["start", "the", "job", "for", "Zoë", "order", "42", "2024-05-06", "c0ffee12", "at", "12:00:00", "7.5", "now"]


class Program:
    """Sends two requests, each with the same three drawn values, in places that the seed chooses."""

    def __init__(self, seed):
        draw = self.draw = random.Random(seed)
        self.kinds = draw.sample(sorted(KINDS), 3)
        self.places = [
            [draw.choice(["text", "field", "query", "path", "header", "key"]) for _ in range(3)] for _ in range(2)
        ]
        self.words = [draw.choices(WORDS, k=4) for _ in range(2)]
        self.runs = 0

    def values(self):
        self.runs += 1
        values = [KINDS[kind](self.draw, self.runs) for kind in self.kinds]
        return [values, list(values)]

    def requests(self, values, words=None, **more):
        return [self._request(turn, values[turn], (words or self.words)[turn], more) for turn in range(2)]

    def _request(self, turn, values, words, more):
        text, path, query, headers, body = words[0], "", "", {}, {"turn": turn, "temperature": 0.5} | more
        for index, (place, value) in enumerate(zip(self.places[turn], values, strict=True)):
            text += f" {value if place == 'text' else ''} {words[index + 1]}"
            path += f"/{quote(str(value))}" if place == "path" else ""
            query += f"&q{index}={quote(str(value))}" if place == "query" else ""
            headers |= {f"x_h{index}": str(value)} if place == "header" else {}
            body |= {f"f{index}": value} if place == "field" else {}
            body |= {f"t{index}": {str(value): index}} if place == "key" else {}
        return post(body | {"text": text}, f"https://shop.test/jobs{path}?page=1{query}", **headers)


@pytest.mark.parametrize("seed", range(60))
def test_whatever_was_learned_every_other_change_is_caught(seed):
    program, options = Program(seed), {"match_headers": ["x-h0", "x-h1", "x-h2"]}
    draw = program.draw
    cassette = proved(program.requests(program.values()), program.requests(program.values()), **options)

    def failure(values, words=None, **more):
        return Played(cassette, program.requests(values, words, **more), **options).failure

    assert failure(program.values()) == ""
    assert "$.temperature" in failure(program.values(), temperature=0.7)
    assert "$.added" in failure(program.values(), added=1)
    for turn, position in [(turn, position) for turn in range(2) for position in range(4)]:
        words = [list(row) for row in program.words]
        words[turn][position] = draw.choice([word for word in WORDS if word != words[turn][position]])
        assert "$.text" in failure(program.values(), words)
    for index, kind in enumerate(program.kinds):
        values = program.values()
        other = (
            7
            if isinstance(values[0][index], int | float)
            else draw.choice(["none", f"{values[0][index]} and more", values[0][index][:-7]])
        )
        values[0][index] = values[1][index] = other
        assert failure(values), f"{other} passed for {kind}"
        values = program.values()
        values[1][index] = program.values()[1][index]
        assert failure(values), f"two values of {kind} passed for one"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Tell me about apples", "Tell me about grapes"),
        ("Use elephant", "Use kangaroo"),
        ("Call getWeather2 now", "Call sendInvoice now"),
        ("Call search_the_web", "Call delete_all_rows"),
        ("There are 3 left", "There are 4 left"),
        ("Order 10000041", "Order 10000042"),
        ("Pay 1500000", "Pay 2750000"),
        ("Due 2024-01-01", "Due 2024-02-02"),
        ("Due 2024-01-01T10:00:00", "Due 2024-02-02T11:30:00"),
        ("Meet at 10:00:00", "Meet at 15:30:00"),
        ("Version 1.2.3", "Version 1.2.4"),
        ("Use gpt-4o-mini", "Use claude-opus"),
        ("open-3f2a9c1e77", "shut-9be01d4c52"),
        ("Item SKU-1042", "Item BOX-7781"),
        ("Ask Schmidt", "Ask Yvonnes"),
        ("Use strengths", "Use nightclub"),
        ("Use postgresql", "Use clickhouse"),
        ("Ask szczecin", "Ask warszawa"),
        ("Open src/utils/Parser", "Open library/io/Saver"),
        ("Sum Alpha+Beta/Gamma", "Sum Mu+Lambda/Kappas"),
        ("A decade", "A facade"),
        ("Job 3f2a9c1e77b04d55 is open", "Job 9be01d4c52aa7f10 is shut"),
        ("Job 3f2a9c1e77b04d55", "Job 9be01d4c"),
        ("job3f2a9c1e77b04d55", "run9be01d4c52aa7f10"),
    ],
)
def test_a_real_change_between_the_two_runs_is_not_learned(first, second):
    assert "$.messages[0].content" in Played(recorded([say(first)]), [say(second)], learns=True).failure


def test_structure_and_models_are_not_learned():
    one, two = (str(uuid.uuid4()) for _ in range(2))
    for first, second in [
        ({"a": [one]}, {"a": [two, two]}),
        ({"a": one}, {"b": two}),
        ({one: "open"}, {two: "shut"}),
        ({one: 1}, {two: 1, "more": 1}),
        ({"apples": 1}, {"grapes": 1}),
        ({"model": one}, {"model": two}),
    ]:
        assert Played(recorded([post(first)]), [post(second)], learns=True).failure


def test_ids_that_were_only_picked_differently_are_not_learned():
    one, two = (str(uuid.uuid4()) for _ in range(2))
    assert Played(recorded([post({"ids": [one, two]})]), [post({"ids": [two, one]})], learns=True).failure
    listing = post({}, "https://shop.test/list")
    cassette = recorded([listing, say(one)], [answer([one]), Response(200)])
    assert Played(cassette, [listing, say(two)], learns=True).failure


def test_two_learned_ids_must_stay_two():
    def run():
        return [say(f"{uuid.uuid4()} and {uuid.uuid4()}")]

    one = uuid.uuid4()
    assert "now sent as one" in Played(proved(run(), run()), [say(f"{one} and {one}")]).failure


def test_a_tool_call_id_is_bound_only_if_it_varied():
    def run(own, constant="call_Ab81hJk29sLmN0pQw7XyRt45"):
        return [post({"messages": [{"role": "tool", "tool_call_id": id} for id in (f"call_{own.hex}", constant)]})]

    cassette = proved(run(uuid.uuid4()), run(uuid.uuid4()))
    assert Played(cassette, run(uuid.uuid4())).failure == ""
    assert "tool_call_id" in Played(cassette, run(uuid.uuid4(), "call_Zz81hJk29sLmN0pQw7XyRt99")).failure


def test_replies_echo_this_runs_values_as_strings_and_as_numbers():
    def run(number):
        return {"job": str(uuid.uuid4()), "at": 1_800_000_000.25 + number}

    first, last = run(0), run(2)
    cassette = proved([post(first, "https://shop.test/")], [post(run(1), "https://shop.test/")], [answer(first)])
    assert Played(cassette, [post(last, "https://shop.test/")]).replies[0].json == last


def test_a_header_that_the_reply_mirrors_is_learned():
    ids = [str(uuid.uuid4()) for _ in range(3)]
    first, second, third = ([post({}, "https://shop.test/", x_request_id=id)] for id in ids)
    cassette = proved(first, second, [Response(200, {"x-request-id": ids[0]})])
    assert Played(cassette, third).replies[0].headers["x-request-id"] == ids[2]


def test_websocket_frames_are_learned():
    def run(job, last="stop"):
        said = [("client", "start"), ("server", "started"), ("client", last)]
        frames = [Frame(sender, json.dumps({"type": kind, "job": job}).encode()) for sender, kind in said]
        return [Interaction(Request("GET", "wss://shop.test/live"), Response(101), frames)]

    cassette, job = proved(run(str(uuid.uuid4())), run(str(uuid.uuid4()))), str(uuid.uuid4())
    replay = Played(cassette, run(job))
    assert (replay.failure, replay.replies[0].json["job"]) == ("", job)
    assert "$.type" in Played(cassette, run(job, "pause")).failure


@pytest.mark.parametrize("texts", [["Job {0}.", "That is {1}."], ["That is {1}.", "Job {0}."], ["Job {0} is {1}."]])
def test_the_start_of_an_id_stays_its_start(texts):
    def run(job, other=None):
        return [say(text.format((other or job)[:8], job)) for text in texts]

    jobs = ["3f2a9c1e-77b0-4d55-8a01-5e6f7a8b9c0d", "9be01d4c-52aa-4f10-9c02-0d1e2f3a4b5c", str(uuid.uuid4())]
    cassette = proved(run(jobs[0]), run(jobs[1]))
    assert Played(cassette, run(jobs[2])).failure == ""
    assert "start" in Played(cassette, run(jobs[2], jobs[1])).failure


def test_ids_as_keys_may_come_in_any_order_and_keep_their_values():
    def run(*texts):
        return [post({"docs": {str(uuid.uuid4()): {"text": text} for text in texts}})]

    cassette = proved(run("a", "b", "c"), run("c", "a", "b"))
    assert Played(cassette, run("b", "c", "a")).failure == ""
    assert Played(cassette, run("b", "c", "c")).failure


def test_base64_that_had_only_letters_twice_may_have_signs_later():
    tokens = ["q3Zk8LwP0xTb7RfY2mNc5A==", "Hj4sV9eK1uGd6XoB3iWz8Q==", "+j4s/9eK1uGd6Xo/3iWz+w=="]
    first, second, third = ([say(f"Nonce {token}")] for token in tokens)
    assert Played(proved(first, second), third).failure == ""


@pytest.mark.parametrize("encode", [quote, quote_plus])
@pytest.mark.parametrize("gap", "T ")
def test_a_reply_echoes_a_time_encoded_as_it_was(encode, gap):
    urls = [f"https://shop.test/?since={encode((START + timedelta(seconds=run)).isoformat(gap))}" for run in range(3)]
    cassette = proved([post({}, urls[0])], [post({}, urls[1])], [answer({"self": urls[0]})])
    assert Played(cassette, [post({}, urls[2])]).replies[0].json == {"self": urls[2]}


def test_a_clock_that_counts_seconds_may_tick_or_stand_still():
    def run(*seconds):
        return [say(f"Turn {turn} at 2026-03-01 09:30:{second:02}") for turn, second in enumerate(seconds)]

    cassette = proved(run(1, 1, 4), run(10, 10, 10))
    assert Played(cassette, run(20, 21, 21)).failure == ""
    assert Played(cassette, run(20, 50, 50)).failure


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%A, %B %d, %Y", "%d.%m.%Y %H:%M", "%Y-%m-%dT00:00:00", "%a, %d %b %Y"])
def test_the_recordings_own_date_matches_itself_or_the_replays_own(form, monkeypatch):
    then = datetime.now(UTC)
    cassette = recorded([say(f"Today is {then:{form}}. Born 1990-05-04.")])
    later = then + timedelta(days=40, minutes=7)
    monkeypatch.setattr(time, "time", later.timestamp)
    monkeypatch.setattr("replayer.match.now.STARTED", later.timestamp())
    for day, born, passes in [
        (then, 4, True),
        (later, 4, True),
        (later - timedelta(days=2), 4, False),
        (later, 5, False),
    ]:
        assert (Played(cassette, [say(f"Today is {day:{form}}. Born 1990-05-0{born}.")]).failure == "") is passes


def test_a_reply_echoes_the_date_that_was_sent(monkeypatch):
    then = datetime.now(UTC)
    cassette = recorded([say(f"Today is {then:%F}")], [answer({"text": f"It is {then:%F}."})])
    later = then + timedelta(days=3)
    monkeypatch.setattr(time, "time", later.timestamp)
    monkeypatch.setattr("replayer.match.now.STARTED", later.timestamp())
    for day in (then, later):
        assert Played(cassette, [say(f"Today is {day:%F}")]).replies[0].json == {"text": f"It is {day:%F}."}


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%f"])
def test_scrubbing_a_proved_cassette_keeps_the_providers_time_that_a_request_may_quote(form):
    now = datetime.now(UTC)
    first, second = ([say(f"Made {now + timedelta(milliseconds=run):{form}}")] for run in range(2))
    cassette = proved(first, second, [answer({"object": "chat.completion", "created": int(now.timestamp())})])
    assert Scrubber(Settings(), {}).scrub(cassette).interactions == cassette.interactions


def test_accepting_an_edit_around_a_learned_value_keeps_it_bound():
    def run(verb):
        job = uuid.uuid4()
        return job, [post({"text": f"{verb} job {job} now"}, URL)]

    job, first = run("Start")
    cassette = proved(first, run("Start")[1], [answer({"text": f"Started {job}"})])
    accepted = Played(cassette, run("Launch")[1], accept=True).cassette
    job, last = run("Launch")
    replay = Played(accepted, last)
    assert (replay.failure, replay.replies[0].json) == ("", {"text": f"Started {job}"})


def set_clock(monkeypatch, seconds, zone=0):
    monkeypatch.setattr(time, "time", lambda: seconds)
    monkeypatch.setattr(time, "localtime", lambda seconds: SimpleNamespace(tm_gmtoff=zone * HOUR))
    for module in ("distance", "links"):
        monkeypatch.setattr(f"replayer.match.{module}.STARTED", seconds - 3)


@pytest.mark.parametrize(
    "spell",
    [
        int,
        lambda seconds: int(seconds * 1000),
        lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat(),
        lambda seconds: f"report_{datetime.fromtimestamp(seconds, UTC):%Y%m%d_%H%M%S}.csv",
        lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d_%H-%M-%S}",
    ],
)
@pytest.mark.parametrize(
    ("hours", "right", "wrong"), [(0, 0, -2), (1, 1, -1), (-7 * 24, -7 * 24, 0), (31 * 24, 28 * 24, 62 * 24)]
)
def test_a_learned_time_keeps_its_distance_from_the_clock(spell, hours, right, wrong, monkeypatch):
    def run(clock, hours):
        return [post({"at": spell(clock + hours * HOUR)})]

    then = int(time.time()) + 0.25
    first = recorded(run(then, hours))
    set_clock(monkeypatch, then + 5)
    cassette = Played(first, run(then + 5, hours), learns=True).cassette
    later = then + 400 * 24 * HOUR
    set_clock(monkeypatch, later)
    assert Played(cassette, run(later, right)).failure == ""
    assert "about " in Played(cassette, run(later, wrong)).failure


def test_a_learned_time_may_be_local_or_in_the_recorders_zone(monkeypatch):
    def run(clock, zone):
        return [say(f"{datetime.fromtimestamp(clock + zone * HOUR, UTC):%Y-%m-%d %H:%M:%S}")]

    then = time.time()
    first = recorded(run(then, 9))
    set_clock(monkeypatch, then + 5, zone=9)
    cassette = Played(first, run(then + 5, 9), learns=True).cassette
    set_clock(monkeypatch, then + 99, zone=-5)
    assert [zone for zone in (-9, -5, 0, 9, 10) if not Played(cassette, run(then + 99, zone)).failure] == [-5, 9]


def utc(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def proved_at(monkeypatch, run, first, second):
    """`run` gets the clock, and then `first` or `second`. Returns what fails in a replay on another day."""
    then = int(time.time()) + 0.250123
    cassette = recorded(run(then, *first))
    set_clock(monkeypatch, then + 5)
    proof = Played(cassette, run(then + 5, *second), learns=True)
    assert proof.failure == ""

    def failure(*values, zone=0):
        set_clock(monkeypatch, then + 100 * HOUR, zone)
        return Played(proof.cassette, run(then + 100 * HOUR, *values)).failure

    return failure


@pytest.mark.parametrize("gap", [2, 300])
@pytest.mark.parametrize("is_one_request", [True, False])
@pytest.mark.parametrize(
    "spell", [int, float, lambda at: utc(at).isoformat(), lambda at: f"{utc(at):%T}", lambda at: repr(utc(at))]
)
def test_close_times_keep_their_order(spell, is_one_request, gap, monkeypatch):
    def run(clock, *steps):
        fields = [{name: spell(clock + step * gap)} for name, step in zip("abc", steps, strict=True)]
        return [post({"times": fields})] if is_one_request else list(map(post, fields))

    failure = proved_at(monkeypatch, run, (-1, 1, 0), (-1, 1, 0))
    assert failure(-1, 1, 0) == ""
    for steps in [(1, -1, 0), (0, 1, -1), (-1, 0, 1), (0, 1, 0)]:
        assert re.search("er than|, about ", failure(*steps))


def test_times_before_and_after_a_call_keep_their_order(monkeypatch):
    def run(clock, start, end):
        return [say("Work"), post({"start": clock + start, "end": clock + end})]

    failure = proved_at(monkeypatch, run, (-1, 2), (-0.001, 0.001))
    assert failure(0, 0.0002) == ""
    assert "later than" in failure(0.0002, 0)


@pytest.mark.parametrize(("first", "second"), [((0, 0.001), (0, 0.001)), ((0, 9), (0, 3)), ((0, 9), (9, 0))])
def test_times_whose_order_may_be_chance_have_none(first, second, monkeypatch):
    failure = proved_at(monkeypatch, lambda clock, a, b: [post({"a": clock + a, "b": clock + b})], first, second)
    assert failure(1, 0) == failure(0, 1) == ""


def test_a_local_time_keeps_its_order_beside_one_in_utc(monkeypatch):
    def run(clock, start, end, zone):
        return [say(f"From {utc(clock + start + zone * HOUR):%F %T} to {utc(clock + end):%F %T}")]

    failure = proved_at(monkeypatch, run, (-60, 0, 0), (-60, 0, 0))
    assert failure(-60, 0, 9, zone=9) == ""
    assert failure(0, -60, 9, zone=9)


def test_a_time_that_was_read_as_a_long_proof_began_is_not_taken_for_a_past_one(monkeypatch):
    then = int(time.time())
    first = recorded([post({"at": then})])
    set_clock(monkeypatch, then + 1500)
    monkeypatch.setattr("replayer.match.distance.STARTED", then + 5)
    cassette = Played(first, [post({"at": then + 5})], learns=True).cassette
    set_clock(monkeypatch, then + 9000)
    assert Played(cassette, [post({"at": then + 9000})]).failure == ""


def test_a_time_is_learned_under_a_clock_that_the_test_set_back(monkeypatch):
    then = int(time.time()) - 72 * HOUR
    first = recorded([post({"at": then})])
    set_clock(monkeypatch, then + 5)
    assert Played(first, [post({"at": then + 5})], learns=True).failure == ""


def test_the_nil_uuid_is_no_drawn_id():
    cassette = proved([say(f"Job {uuid.uuid4()}")], [say(f"Job {uuid.uuid4()}")])
    assert Played(cassette, [say(f"Job {uuid.UUID(int=0)}")]).failure


def test_an_edit_before_a_learned_value_is_shown_alone():
    cassette = proved([say(f"Start job {uuid.uuid4()}")], [say(f"Start job {uuid.uuid4()}")])
    job = uuid.uuid4()
    assert f'recorded: "Start job {job}"' in Played(cassette, [say(f"Launch job {job}")]).failure
