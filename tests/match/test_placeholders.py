"""From recording to replay: what each kind of placeholder lets through, and what a client reads in its place."""

import base64
import json
import re
import uuid
from pathlib import Path, PureWindowsPath
from urllib.parse import quote, quote_plus

import pytest

from replayer.cassette import Cassette, Interaction, Response, aws
from replayer.diff.compare import only_noise
from replayer.match.merging import merge
from replayer.placeholders import with_stand_ins
from replayer.placeholders.filling import Filler
from replayer.providers import dummy_key
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from tests.match.replaying import Replay
from tests.scrub.making import HEX, KEY, SHAPED_KEY, SHOP, URL, exchange, noise, streamed

UUID, OTHER_UUID = (str(uuid.UUID(noise(32, seed, HEX))) for seed in (1, 2))


def record(*items, settings=None, environ=None):
    return Scrubber(settings or Settings(), environ or {}).scrub(Cassette(list(items)))


def bedrock(region, text="Hi"):
    return exchange({"text": text}, url=f"https://bedrock-runtime.{region}.amazonaws.com/model/m/converse")


def say(text, answer="OK"):
    return exchange({"content": text}, {"content": answer})


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (["us-east-1", "eu-west-1", "us-east-1"], None),
        (["ap-south-2", "us-west-2", "ap-south-2"], None),
        (["us-replayer-1", "eu-replayer-2", "us-east-1"], None),
        (["us-east-1", "us-east-1", "us-east-1"], "the two were now sent as one"),
        (["us-replayer-1", "us-replayer-1", "us-replayer-1"], "the two were now sent as one"),
        (["us-east-1", "eu-west-1", "us-west-2"], "another value earlier in this run"),
        (["None", "eu-west-1", "None"], "one value of the shape us-aws"),
    ],
)
def test_regions_bind(sent, reason):
    cassette = record(*map(bedrock, ["us-east-1", "eu-west-1", "us-east-1"], "abc"))
    problem = Replay(cassette).problem(*map(bedrock, sent, "abc"))
    assert reason in problem if reason else not problem


@pytest.mark.parametrize(
    ("real", "form"),
    [
        ("210987654321", r"\d{12}"),
        (UUID, r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
        ("proj_" + noise(24), r"proj_[A-Za-z0-9]{24}"),
        ("eu-west-3", r"eu-[a-z]+-\d"),
        ("us-gov-west-1", r"us-gov-[a-z]+-\d"),
        ("europe-west4", r"europe-[a-z]+\d"),
        ("acme", r"[a-z][a-z0-9-]{5,29}"),
    ],
)
def test_code_reads_an_account_of_the_same_shape_and_may_send_it_back(real, form):
    def use(account):
        return exchange(headers={"openai-project": account})

    first = exchange("{}", reply_headers={"openai-project": real})
    cassette = record(first, use(real))
    replay = Replay(cassette)
    read = replay.send(first).headers["openai-project"]
    assert re.fullmatch(form, read)
    assert real != read == with_stand_ins(cassette.interactions[0].response.headers["openai-project"])
    replay.send(use(read))


def test_accounts_that_a_reply_lists_may_not_trade_places():
    listing = exchange("{}", [{"project_id": 1234567}, {"project_id": 7654321}])
    replay = Replay(record(listing, exchange({"project_id": 1234567})))
    first, second = (project["project_id"] for project in replay.send(listing).json)
    assert (type(first), len(str(first)), first == second) == (int, 7, False)
    assert "$.project_id" in replay.problem(exchange({"project_id": second}))


@pytest.mark.parametrize(("sent", "matches"), [(5550001, True), ("5550001", False), (55, False), (True, False)])
def test_an_account_that_was_a_number_stays_one(sent, matches):
    url = "https://api.openai.com/v1/reports"
    replay = Replay(record(exchange({"project_id": 1234567}, url=url)))
    assert (not replay.problem(exchange({"project_id": sent}, url=url))) == matches


@pytest.mark.parametrize(("recorded", "sent"), [("acme", "globex"), (UUID, OTHER_UUID)])
def test_a_tenant_in_a_model_call_is_the_applications_own(recorded, sent):
    item = exchange({"tenant_id": recorded}, {"tenant_id": recorded})
    assert record(item).interactions == [item]
    assert "$.tenant_id" in Replay(record(item)).problem(exchange({"tenant_id": sent}))


def test_a_reply_echoes_the_clients_own_account():
    def call(project):
        name = f"projects/{project}/locations/global/x"
        return exchange(reply={"name": name}, url=f"https://aiplatform.googleapis.com/v1/{name}")

    assert Replay(record(call("demo"))).send(call("mine")).body == call("mine").response.body


def test_merged_cassettes_bind_their_own_accounts():
    cassettes = [record(bedrock("us-east-1", "a")), record(bedrock("us-west-2", "b"))]
    assert not Replay(merge(cassettes)).problem(bedrock("us-east-1", "a"), bedrock("us-west-2", "b"))


@pytest.mark.parametrize("region", ["us-east-1", "us-replayer-1"])
def test_an_accepted_request_keeps_its_accounts_placeholder(region):
    def call(model, text):
        return exchange({"text": text}, url=f"https://bedrock-runtime.{region}.amazonaws.com/model/{model}/converse")

    replay = Replay(record(bedrock("us-east-1", "a"), bedrock("us-east-1", "b")), accept=True)
    sent = [call("m", "a"), call("other", "b")]
    assert not replay.problem(*sent)
    assert not Replay(record(*replay.playback.recordings.accepted.cassette().interactions)).problem(*sent)


@pytest.mark.parametrize(
    ("recorded", "sent", "matches"),
    [
        ("call_" + noise(24), "call_" + noise(24, 1), True),
        ("call_" + noise(24), "get_weather", False),
        ("call_" + noise(24), "call_" + noise(23), False),
        ("call_" + noise(24), "call_look_up_the_weather_here", False),
        ("call_" + noise(24), "tool_" + noise(24), False),
        (UUID, OTHER_UUID, True),
        (UUID, "None", False),
        (noise(32, 1, HEX), noise(32, 2, HEX), True),
        (noise(32, 1, HEX), noise(32), False),
    ],
)
def test_a_client_id_binds_by_its_shape(recorded, sent, matches):
    def call(value):
        return exchange({"call_id": value}, {"echo": value})

    replay = Replay(record(call(recorded)))
    if matches:
        assert replay.send(call(sent)).json == {"echo": sent}
    else:
        assert "$.call_id" in replay.problem(call(sent))


@pytest.mark.parametrize(
    "call",
    [
        lambda key: exchange(headers={"authorization": f"Bearer {key}"}),
        lambda key: exchange(url=f"{URL}?key={key}"),
        lambda key: exchange({"api_key": key}),
    ],
)
def test_a_secret_matches_anything_but_another_variables_dummy(call):
    cassette = record(call(SHAPED_KEY), environ={"A_KEY": SHAPED_KEY, "B_KEY": SHAPED_KEY, "C_KEY": KEY})
    for key in ("test", dummy_key("A_KEY"), dummy_key("B_KEY")):
        assert not Replay(cassette).problem(call(key))
    assert "C_KEY" in Replay(cassette).problem(call(dummy_key("C_KEY")))


@pytest.mark.parametrize("key", [dummy_key("A_KEY"), SHAPED_KEY])
def test_words_beside_a_key_are_no_part_of_it(key):
    cassette = record(say(SHAPED_KEY), environ={"A_KEY": SHAPED_KEY})
    assert not Replay(cassette).problem(say(key))
    assert "$.content" in Replay(cassette).problem(say(f"Publish {key}"))


def test_a_variables_own_passphrase_matches_inside_a_text(monkeypatch):
    monkeypatch.setenv("A_PASSWORD", phrase := "correct horse battery")
    cassette = record(say(f"Log in with {phrase}."), environ={"A_PASSWORD": phrase})
    assert not Replay(cassette).problem(say(f"Log in with {phrase}."))
    assert Replay(cassette).problem(say("Log in with any other words."))


@pytest.mark.parametrize("sent", ["c0rrect horse/bat+tery", dummy_key("A_PASSWORD")])
@pytest.mark.parametrize("between", [" ", "-", "/", "+", ""])
def test_the_text_after_a_secret_may_be_in_it_too(sent, between, monkeypatch):
    def twice(value, more=""):
        return say(f"{value}{between}{quote_plus(value)}{between}{value}{more} ok")

    monkeypatch.setenv("A_PASSWORD", phrase := "c0rrect horse/bat+tery")
    cassette = record(twice(phrase), environ={"A_PASSWORD": phrase})
    assert not Replay(cassette).problem(twice(sent))
    assert Replay(cassette).problem(twice(sent, " is not"))


def test_a_cookie_that_the_client_copies_still_matches():
    def submit(value):
        return exchange({"csrf": value}, headers={"x-csrf": value, "cookie": f"csrf={value}"}, url=f"{SHOP}/form")

    login = exchange(reply_headers={"set-cookie": f"csrf={noise(32)}; Path=/"}, url=SHOP)
    settings = Settings(match_headers=("x-csrf", "cookie"))
    replay = Replay(record(login, submit(noise(32)), settings=settings), settings)
    replay.send(submit(re.match("csrf=([^;]+)", replay.send(login).headers["set-cookie"])[1]))


def at(root, **folders):
    return Settings(root=Path(root) if root.startswith("/") else PureWindowsPath(root)).within(folders=folders)


@pytest.mark.parametrize(
    ("sent", "matches"),
    [
        ("Read /ci/job/README.md", True),
        ("Read /ci/job\\README.md", True),
        ("Read /users/ann/shop/README.md", False),
        ("Read /etc/README.md", False),
        ("Read None/README.md", False),
        ("Read /ci/job/LICENSE", False),
        ("Read /ci/job/docs/README.md", False),
        ("Read this first. /ci/job/README.md", False),
    ],
)
def test_the_root_is_this_runs_own(sent, matches):
    cassette = record(say("Read /users/ann/shop/README.md"), settings=at("/users/ann/shop"))
    assert (not Replay(cassette, at("/ci/job")).problem(say(sent))) == matches


def test_what_only_resembles_the_root_stays(monkeypatch):
    monkeypatch.setenv("HOME", "/users/ann")
    others = "/users/anna example.com/users/ann ./users/ann /old/users/ann /users/ann.txt /users/ann-b"
    cassette = record(say(f"/users/ann/app/a\n/users/ann. file:///users/ann/b {others}"), settings=at("/users/ann/app"))
    assert cassette.interactions[0].request.json["content"] == (
        f"replayer-folder-root-1x/a\nreplayer-folder-home-1x. file://replayer-folder-home-1x/b {others}"
    )


def test_a_short_root_that_prompts_name_too():
    def both(root):
        return say(f"My Dockerfile has WORKDIR /app, for the /application. I am in {root}.", f"See {root}/a.py")

    fixed = say("COPY . /app", "It goes to /app/src")
    assert Replay(record(fixed, settings=at("/app")), at("/ci/job")).send(fixed).body == fixed.response.body
    cassette = record(both("/app"), settings=at("/app"))
    assert Replay(cassette, at("/ci/job")).send(both("/ci/job")).body == both("/ci/job").response.body
    assert Replay(cassette, at("/ci/job")).problem(both("/etc"))


def test_a_delta_that_only_starts_like_the_root():
    def call(root):
        words = ["The ", "/app", "lication is at example.com", "/app", " and in ", root, "/a.py"]
        return streamed({"content": f"In {root}"}, [{"delta": {"content": word}} for word in words])

    reply = Replay(record(call("/app"), settings=at("/app")), at("/ci/job")).send(call("/ci/job"))
    assert reply.chunks == call("/ci/job").response.chunks


def test_a_long_folder_counts_after_any_letter():
    cassette = record(say("--- a/users/ann/shop/x.py"), settings=at("/users/ann/shop"))
    assert not Replay(cassette, at("/ci/job")).problem(say("--- a/ci/job/x.py"))


@pytest.mark.parametrize(
    ("old", "new", "is_noise"),
    [
        (exchange({"call_id": UUID}), exchange({"call_id": OTHER_UUID}), True),
        (exchange({"call_id": UUID}), exchange({"call_id": noise(32)}), False),
        (bedrock("us-east-1"), bedrock("eu-west-1"), True),
        (bedrock("replayer-account-region-1x"), bedrock("eu-west-1"), True),
        (exchange(headers={"openai-project": UUID}), exchange(headers={"openai-project": "demo"}), False),
        (exchange(headers={"api-key": "replayer-secret"}), exchange(headers={"api-key": KEY}), True),
        (exchange(headers={"api-key": SHAPED_KEY}), exchange(headers={"api-key": KEY}), False),
    ],
)
def test_a_diff_sees_the_changes_that_replay_would(old, new, is_noise):
    old, new = (record(item, environ={"A_KEY": SHAPED_KEY, "B_KEY": KEY}) for item in (old, new))
    assert only_noise(old, new, Settings()) == is_noise


def test_a_folder_as_a_key_in_a_url_and_in_nested_json():
    def call(root):
        sent = {"files": {f"{root}/a.py": "x"}, "arguments": json.dumps({"path": root})}
        return exchange(sent, url=f"{SHOP}/open?path={root.replace('/', '%2F')}")

    cassette = record(call("/users/ann/shop"), settings=at("/users/ann/shop"))
    assert "ann" not in repr(cassette)
    assert not Replay(cassette, at("/ci/job")).problem(call("/ci/job"))
    assert Replay(cassette, at("/ci/job")).problem(call("/etc"))


@pytest.mark.parametrize("windows_records", [True, False])
def test_paths_replay_on_another_system(windows_records):
    def call(file):
        return say(f"Read {file} and {json.dumps(file)}", f"Found {file}")

    runs = [(at("/ci/job"), call("/ci/job/data/a.txt")), (at("Z:\\proj"), call("Z:\\proj\\data\\a.txt"))]
    (recorder, recorded), (player, sent) = runs[::-1] if windows_records else runs
    reply = Replay(record(recorded, settings=recorder), player).send(sent)
    assert PureWindowsPath(reply.json["content"]) == PureWindowsPath(sent.response.json["content"])


WINDOWS, SERVER, LINUX = "Z:\\users\\zoë", "\\\\server\\share\\new", "/ci/job"


@pytest.mark.parametrize(
    ("recorder", "player", "path"),
    [
        (WINDOWS, WINDOWS, "Z:\\users\\zoë\\new\\a.txt"),
        (WINDOWS, SERVER, "\\\\server\\share\\new\\new\\a.txt"),
        (SERVER, WINDOWS, "Z:\\users\\zoë\\new\\a.txt"),
        (WINDOWS, LINUX, "/ci/job/new/a.txt"),
        (LINUX, WINDOWS, "Z:/users/zoë/new/a.txt"),
    ],
)
def test_a_replys_paths_are_valid_on_this_system_at_any_depth_of_json(recorder, player, path):
    def answer(root, file):
        text = f'cd {root}\nnew "{file}" {file},{file}\n\\d'
        return json.dumps({"text": text, "arguments": json.dumps({"command": text})})

    def call(root):
        return say(f"I am in {root}", answer(root, ("/" if root == LINUX else "\\").join([root, "new", "a.txt"])))

    reply = Replay(record(call(recorder), settings=at(recorder)), at(player)).send(call(player))
    expected = json.loads(answer(path[: -len("/new/a.txt")], path))
    got = json.loads(reply.json["content"])
    assert (got["text"], json.loads(got["arguments"])) == (expected["text"], json.loads(expected["arguments"]))


@pytest.mark.parametrize("safe", ["", "/"])
def test_a_folder_that_a_reply_percent_encoded_is_encoded_again(safe):
    def call(root):
        return say(f"I am in {root}", f"app://open?file={quote(f'{root}/a.py', safe=safe)} {root}")

    cassette = record(call("/users/ann b/shop"), settings=at("/users/ann b/shop"))
    assert Replay(cassette, at("/ci/zoë c")).send(call("/ci/zoë c")).body == call("/ci/zoë c").response.body


def test_temporary_folders():
    def run(base, own, first, second):
        settings = at("/ci/job", basetemp=base, tmp_path=f"{base}/{own}")
        return settings, say(f"{base}/{own}/a {base}/{first}/b {base}/{second} {base}/log.txt", f"{base}/{first}")

    recorder, recorded = run("/tmp/pytest-of-ann/pytest-7", "test_old_name0", "data0", "data1")
    cassette = record(recorded, settings=recorder)
    assert "ann" not in repr(cassette)
    player, sent = run("/var/t/popen-gw1", "test_new3", "data4", "data5")
    assert Replay(cassette, player).send(sent).body == sent.response.body
    for folders in (("data4", "data4"), ("cache4", "data5")):
        assert Replay(cassette, player).problem(run("/var/t/popen-gw1", "test_new3", *folders)[1])


def test_a_bedrock_event_in_base64_is_filled():
    def call(root):
        event = base64.b64encode(json.dumps({"delta": {"text": f"See {root}/a.py"}}).encode()).decode()
        chunk = aws.encode(aws.event_headers("chunk"), json.dumps({"bytes": event}).encode())
        return Interaction(say(root).request, Response(200, {}, [chunk], "aws"))

    cassette = record(call("/users/ann/shop"), settings=at("/users/ann/shop"))
    assert Replay(cassette, at("/ci/job")).send(call("/ci/job")).chunks == call("/ci/job").response.chunks


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        (say(f"Use {SHAPED_KEY}"), say(f"Use {SHAPED_KEY[:-1]}0")),
        (say("arn:aws:iam::123456789012:role/a"), say("arn:aws:iam::210987654321:role/a")),
        (exchange(url=f"{SHOP}?api_key=one"), exchange(url=f"{SHOP}?api_key=two")),
        (say("https://a.test/?api_key=one"), say("https://a.test/?api_key=two")),
        (say("x" * 300 + f" {SHAPED_KEY} " + "y" * 300), say("x" * 300 + f" {SHAPED_KEY[:-1]}0 " + "y" * 300)),
    ],
)
def test_a_failures_two_sides_never_look_the_same(recorded, sent):
    problem = Replay(Cassette([recorded])).problem(sent)
    before, after = re.search(r"recorded: (.*)\n *sent: +(.*)", problem).groups()
    assert before != after
    assert SHAPED_KEY[:-1] not in problem


def test_a_placeholder_is_not_blamed_for_the_text_after_it():
    problem = Replay(record(say("In /app"), settings=at("/app")), at("/ci/job")).problem(say("In /ci/job!"))
    assert ('recorded: "In /' in problem, "stands for" in problem) == (True, False)


@pytest.mark.parametrize(("sent", "matches"), [("replayer-dummy", True), ("replayer-dummy/more", False)])
def test_a_dummy_stands_for_an_account_of_any_shape_and_for_no_more(sent, matches):
    def call(account):
        return exchange(url=f"https://api.cloudflare.com/accounts/{account}/ai")

    assert (not Replay(record(call(UUID))).problem(call(sent))) == matches


@pytest.mark.parametrize(
    ("after", "value", "filled"),
    [
        (r"-[\]\a.txt", r"C:\replayer-run-1", r"C:\replayer-run-1\a.txt"),
        ("-[%2F]", "/tmp/replayer-run-1", "%2Ftmp%2Freplayer-run-1"),
        ("-[%2F]", "replayer-temp-data-2x", "replayer-temp-data-2x-[%2F]"),
    ],
)
def test_a_folder_whose_name_has_our_mark_is_no_placeholder(after, value, filled):
    assert Filler(lambda _: value).body(f"Read replayer-temp-data-1x{after}".encode()).decode() == f"Read {filled}"
