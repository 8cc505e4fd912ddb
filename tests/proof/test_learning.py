import json
import random
import string
import uuid
from base64 import b64encode, urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, quote_plus

import pytest

from replayer.cassette import Frame, Interaction, Request, Response
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from tests.proof.runs import Played, answer, post, proved, recorded, say
from tests.recordings import URL

START = datetime(2026, 3, 1, 9, 30, 15, 123456)
CHAT = "https://api.openai.com/v1/chat/completions"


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
# Two of these may be equal by chance.
UNBOUND = {"repr", "logged time", "clock", "unix time", "fraction"}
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
        cut = [] if isinstance(values[0][index], int | float) or kind == "repr" else [values[0][index][:-7]]
        other = draw.choice(["none", f"{values[0][index]} and more", *cut])
        values[0][index] = values[1][index] = other
        assert failure(values), f"{other} passed for {kind}"
        values = program.values()
        values[1][index] = program.values()[1][index]
        assert failure(values) or kind in UNBOUND, f"two values of {kind} passed for one"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Tell me about apples", "Tell me about grapes"),
        ("Use elephant", "Use kangaroo"),
        ("Call getWeather2 now", "Call sendInvoice now"),
        ("Call search_the_web", "Call delete_all_rows"),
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
        ("Read /tmp/old_data.csv", "Read /tmp/new_data.csv"),
        ("Run /tmp/read_all", "Run /tmp/drop_all"),
        ("Job 3f2a9c1e77b04d55 is open", "Job 9be01d4c52aa7f10 is shut"),
        ("Job 3f2a9c1e77b04d55", "Job 9be01d4c"),
    ],
)
def test_a_real_change_between_the_two_runs_is_not_learned(first, second):
    assert "$.messages[0].content" in Played(recorded([say(first)]), [say(second)], learns=True).failure


@pytest.mark.parametrize(
    ("first", "second"),
    [("There are 3 left", "There are 4 left"), ("Due 2024-01-01", "Due 2024-02-02"), ("Took 0.5 s", "Took 0.7 s")],
)
def test_a_drafts_try_takes_no_number_or_date_that_an_edit_may_have_changed(first, second):
    assert Played(recorded([say(first)]), [say(second)], learns="in a draft").failure
    assert not Played(
        recorded([say(f"{first} {uuid.uuid4()}")]), [say(f"{first} {uuid.uuid4()}")], learns="in a draft"
    ).failure


@pytest.mark.parametrize("path", ["/tmp/tmp{}", "/tmp/tmp{}/a.txt", "/tmp/job_{}.csv", "/tmp/job-{}_out", "tmp_{}.py"])
@pytest.mark.parametrize(
    "names", [("v3ez2sa_", "u7ekueg_"), ("_hg1n2ab", "_f34i5fx"), ("ab_d1234", "xy_w9876"), ("k9ez2sa1", "k2ekueg1")]
)
def test_a_temporary_name_is_learned_whole_where_two_runs_agree_in_part(path, names):
    first, second, third = ([say(f"Read {path.format(name)} now")] for name in (*names, "qu41s8lx"))
    assert Played(proved(first, second), third).failure == ""


def chat(text, **options):
    return post({"model": "m", "messages": [{"role": "user", "content": text}], **options}, CHAT)


def test_a_number_is_learned_in_its_place_alone_and_binds():
    def run(row, closed=None, count=1):
        return [chat(f'{{"row": {row}, "count": {count}}}', n=1), chat(f"Close {closed or row} of {count}")]

    cassette = proved(run(1), run(3))
    assert Played(cassette, run(1)).failure == Played(cassette, run(1204)).failure == ""
    assert Played(cassette, run(7, count=7)).failure
    assert "another value earlier" in Played(cassette, run(7, closed=8)).failure


def test_a_decimal_is_any_number_each_time():
    def run(*seconds):
        return [chat(f"2 passed in {each}s") for each in seconds]

    cassette = proved(run(0.01, 0.01), run(0.02, 0.02))
    assert Played(cassette, run(12, "3e-05")).failure == ""
    assert Played(cassette, run("a few ", 1)).failure


@pytest.mark.parametrize("option", ["seed", "max_tokens", "temperature"])
def test_a_providers_option_is_never_learned(option):
    failure = Played(recorded([chat("Hi", **{option: 10**9})]), [chat("Hi", **{option: 77})], learns=True).failure
    assert f"ignore = ['$.{option}']" in failure


def test_a_fields_name_in_content_decides_nothing():
    def run():
        return [
            post({"conversion_id": str(uuid.uuid4()), "model": {"version": uuid.uuid4().hex}}, "https://shop.test/")
        ]

    assert Played(proved(run(), run()), run()).failure == ""


def test_numbers_that_only_changed_places_are_not_learned():
    assert "sort them" in Played(recorded([say("Rows 1, 2")]), [say("Rows 2, 1")], learns=True).failure


def test_calls_that_come_in_another_order_keep_their_numbers_and_replies():
    def run(*numbers):
        return [say(f"Item {number} of {uuid.uuid4()}") for number in numbers]

    cassette = proved(run(1, 2, 3), run(3, 1, 2), [answer(number) for number in (1, 2, 3)])
    assert [reply.json for reply in Played(cassette, run(2, 3, 1)).replies] == [2, 3, 1]
    assert Played(cassette, run(1, 2, 4)).failure


@pytest.mark.parametrize("quotes", [False, True])
def test_a_short_value_is_quoted_only_when_asked_and_only_in_content(quotes):
    said = {"choices": [{"index": 1, "message": {"content": "Row 1 of 11, call_1, 1.5"}}], "object": "chat.completion"}
    proof = Played(
        recorded([chat("Row 1")], [answer(said)]), [chat("Row 3")], learns=True, brief={"quotes_short_values": quotes}
    )
    assert proof.learning.may_quote_more is not quotes
    (choice,) = Played(proof.cassette, [chat("Row 42")]).replies[0].json["choices"]
    assert choice == {"index": 1, "message": {"content": f"Row {42 if quotes else 1} of 11, call_1, 1.5"}}


def test_a_form_and_an_upload_are_learned():
    def run():
        job, kind = uuid.uuid4(), "multipart/form-data; boundary=b"
        upload = f'--b\r\ncontent-disposition: form-data; name="f"; filename="{job}.txt"\r\n\r\nJob {job}\r\n--b--\r\n'
        return [
            Request("POST", URL, {"content-type": "application/x-www-form-urlencoded"}, f"a=x+y&job={job}".encode()),
            Request("POST", URL, {"content-type": kind}, upload.encode()),
            Request("POST", URL, {}, f"Job {job}".encode()),
        ]

    cassette = proved(run(), run())
    assert Played(cassette, run()).failure == ""
    assert Played(cassette, [*run()[:2], run()[2]]).failure


def test_structure_and_models_are_not_learned():
    one, two = (str(uuid.uuid4()) for _ in range(2))
    for first, second in [
        ({"a": [one]}, {"a": [two, two]}),
        ({"a": one}, {"b": two}),
        ({one: "open"}, {two: "shut"}),
        ({one: 1}, {two: 1, "more": 1}),
        ({"apples": 1}, {"grapes": 1}),
    ]:
        assert Played(recorded([post(first)]), [post(second)], learns=True).failure
    assert Played(recorded([chat("Hi", model=one)]), [chat("Hi", model=two)], learns=True).failure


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


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%f"])
def test_scrubbing_a_proved_cassette_keeps_the_providers_time_that_a_request_may_quote(form):
    now = datetime.now(UTC)
    first, second = ([say(f"Made {now + timedelta(days=run):{form}}")] for run in range(2))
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


def test_the_nil_uuid_is_no_drawn_id():
    cassette = proved([say(f"Job {uuid.uuid4()}")], [say(f"Job {uuid.uuid4()}")])
    assert Played(cassette, [say(f"Job {uuid.UUID(int=0)}")]).failure


def test_an_edit_before_a_learned_value_is_shown_alone():
    cassette = proved([say(f"Start job {uuid.uuid4()}")], [say(f"Start job {uuid.uuid4()}")])
    job = uuid.uuid4()
    assert f'recorded: "Start job {job}"' in Played(cassette, [say(f"Launch job {job}")]).failure
