"""A user's test module, with each kind of value that format 3 has a placeholder for. What it sends must never change.

With CHANGED set to "before" or "after", every test changes the character on that side of its value.
"""

import base64
import json
import os
import random
import secrets
import socket
import tempfile
import threading
import time
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import quote_plus
from zoneinfo import ZoneInfo

import httpx
import pytest

pytestmark = pytest.mark.cassette

ANSWER = "Sunny in Zürich"
API = "https://llm.test"
FRAME = {"": "Say ({}) once", "before": "Say [{}) once", "after": "Say ({}] once"}[os.environ.get("CHANGED", "")]
QUESTION = FRAME.format("hello")
NEW_YORK, LONDON = ZoneInfo("America/New_York"), ZoneInfo("Europe/London")
# Whoever replays has none, so this is None there.
EARLY_KEY = os.environ.get("EARLY_API_KEY")
now, today = datetime.now, date.today


def send(url, method="POST", **options):
    # Under libfaketime, Replayer's certificates have expired: they are dated by a file's time.
    return httpx.request(method, url, verify=False, **options)


def post(path="/echo", **body):
    return send(API + path, json=body).raise_for_status().json()


def say(value):
    """Whether the reply quotes this run's value."""
    text = FRAME.format(value)
    return json.loads(post(text=text)["echo"]) == {"text": text}


def each(**makers):
    return pytest.mark.parametrize("make", makers.values(), ids=makers)


def by_hand(template, moment):
    """Without `strftime`, which gives other placeholders."""
    weekday, month = moment.ctime().split()[:2]
    return template.format(moment, weekday=weekday, month=month, hour=moment.hour % 12 or 12)


def start_and_end(start, **length):
    return f"{start.isoformat()} to {(start + timedelta(**length)).isoformat()}"


def slowly(*readers, pause=0.25):
    readings = []
    for read in readers:
        readings.append(read())
        # `time.sleep` fails under libfaketime.
        threading.Event().wait(pause)
    return readings


@each(
    isotime=lambda: now().isoformat(timespec="microseconds"),
    isosecond=lambda: now().isoformat(timespec="seconds"),
    datetime=lambda: now().isoformat(" ", "microseconds"),
    datesecond=lambda: f"{now():%Y-%m-%d %H:%M:%S}",
    datecomma=lambda: f"{now():%Y-%m-%d %H:%M:%S,%f}"[:-3],
    clocktime=lambda: f"{now():%H:%M:%S.%f}",
    clocksecond=lambda: f"{now():%H:%M:%S}",
    clockcomma=lambda: f"{now():%H:%M:%S,%f}"[:-3],
    reprtime=lambda: repr(now()),
    filesecond=lambda: f"{now():%Y%m%d_%H%M%S}",
    filesecond_dashes=lambda: f"{now():%Y-%m-%d_%H-%M-%S}",
    unixtime=lambda: f"{time.time():.6f}",
    unixsecond=lambda: int(time.time()),
    unixmilli=lambda: time.time_ns() // 10**6,
    unixmicro=lambda: time.time_ns() // 10**3,
    unixnano=time.time_ns,
    ctime=time.ctime,
    mail=lambda: f"{now(UTC):%a, %d %b %Y %H:%M:%S} GMT",
    ago=lambda: (now() - timedelta(minutes=60)).isoformat(),
    ahead=lambda: (now(UTC) + timedelta(minutes=30)).isoformat(),
    odd_distance=lambda: (now() + timedelta(seconds=1000)).isoformat(),
    days_away=lambda: (now() + timedelta(days=90)).isoformat(),
    unix_ago=lambda: int(time.time()) - 3600,
    out_of_step=lambda: (now() + timedelta(hours=5)).replace(second=0).isoformat(timespec="microseconds"),
    at_an_anchor=lambda: now(UTC).replace(day=1).isoformat(),
    gap=lambda: start_and_end(now(), minutes=45),
    near=lambda: f"{now().isoformat()} to {(now() + timedelta(minutes=20)).isoformat()}",
    later=lambda: "{} then {}".format(*slowly(time.time_ns, time.time_ns)),
    earlier=lambda: "{1} after {0}".format(*slowly(time.time_ns, time.time_ns)),
    tie=lambda: f"{now():%Y-%m-%d %H:%M:%S} and {now():%Y-%m-%d %H:%M:%S}",
    twice=lambda: "{0} and {0}".format(now().isoformat()),
    utc=lambda: now(UTC).isoformat(),
    zulu=lambda: f"{now(UTC):%Y-%m-%dT%H:%M:%S}Z",
    fixed_offset=lambda: now(timezone(timedelta(hours=5, minutes=30))).isoformat(),
    local_offset=lambda: now().astimezone().isoformat(),
    zone_offset=lambda: now(NEW_YORK).isoformat(),
    london_offset=lambda: now(LONDON).isoformat(),
    zone_without_offset=lambda: now(NEW_YORK).replace(tzinfo=None).isoformat(),
    zone_name=lambda: f"{now(NEW_YORK):%Y-%m-%d %H:%M:%S %Z}",
    zone_digits=lambda: f"{now(NEW_YORK):%Y-%m-%d %H:%M:%S %z}",
    zone_name_ahead=lambda: f"{now(NEW_YORK) + timedelta(days=7):%Y-%m-%d %H:%M:%S %Z}",
    local_zone_digits=lambda: f"{now().astimezone():%Y-%m-%d %H:%M:%S%z}",
)
def test_time(make):
    assert say(make())


@pytest.mark.skipif(os.name == "nt", reason="Windows has other directives and names of zones")
@each(
    local_zone_name=lambda: f"{now().astimezone():%Y-%m-%d %H:%M:%S %Z}",
    unpadded=lambda: f"{now():%-m~%-d~%e~%-H~%-I}",
)
def test_posix(make):
    assert post(text=FRAME.format(make()))["text"] == ANSWER


@each(
    date=today,
    slashes=lambda: f"{now():%Y/%m/%d}",
    digits=lambda: f"{now():%Y%m%d}",
    monthfirst=lambda: f"{now():%m/%d/%Y}",
    monthfirstshort=lambda: by_hand("{0.month}/{0.day}/{0.year}", now()),
    dayfirst=lambda: f"{now():%d/%m/%Y}",
    dayfirstdashes=lambda: f"{now():%d-%m-%Y}",
    dots=lambda: f"{now():%d.%m.%Y}",
    long=lambda: by_hand("{0:%B} {0.day}, {0.year}", now()),
    longpadded=lambda: f"{now():%B %d, %Y}",
    longplain=lambda: f"{now():%B %d %Y}",
    short=lambda: by_hand("{month} {0.day}, {0.year}", now()),
    shortpadded=lambda: f"{now():%b %d, %Y}",
    shortplain=lambda: f"{now():%b %d %Y}",
    british=lambda: by_hand("{0.day} {0:%B %Y}", now()),
    britishpadded=lambda: f"{now():%d %B %Y}",
    mail=lambda: f"{now():%d %b %Y}",
    ctimepadded=lambda: f"{now():%a %b %d}",
    month=lambda: f"{now():%B %Y}",
    weekday=lambda: f"{now():%A}",
    shortweekday=lambda: by_hand("today is {weekday}", now()),
    monthname=lambda: f"{now():%B}",
    year=lambda: f"the current year is {now().year}",
    minute=lambda: f"{now():%H:%M}",
    ampm=lambda: f"{now():%I:%M %p}",
    shortampm=lambda: by_hand("{hour}:{0:%M %p}", now()),
    hour=lambda: f"now {now().hour:02}:00",
    shorthour=lambda: f"now {now().hour}:00",
    hourampm=lambda: f"{now():%I %p}",
    shorthourampm=lambda: by_hand("now {hour} {0:%p}", now()),
    whole_minute=lambda: now().astimezone().replace(second=0, microsecond=0).isoformat(),
    utc_minute=lambda: f"{now(UTC):%Y-%m-%d %H:%M}",
    zone_minute=lambda: f"{now(NEW_YORK):%H:%M %Z}",
    set_hour=lambda: datetime(*(today() + timedelta(1)).timetuple()[:3], 9, tzinfo=NEW_YORK).isoformat(),
    tomorrow=lambda: today() + timedelta(1),
    week_ago=lambda: f"{now() - timedelta(days=7):%A, %d %B}",
    monthstart=lambda: today().replace(day=1),
    monthend=lambda: (today().replace(day=28) + timedelta(4)).replace(day=1) - timedelta(1),
    lastmonthstart=lambda: (today().replace(day=1) - timedelta(1)).replace(day=1),
    lastmonthend=lambda: today().replace(day=1) - timedelta(1),
    nextmonthstart=lambda: (today().replace(day=28) + timedelta(4)).replace(day=1),
    yearstart=lambda: today().replace(month=1, day=1),
    weekstart=lambda: today() - timedelta(today().weekday()),
    nextweekstart=lambda: today() + timedelta(7 - today().weekday()),
)
def test_present(make):
    assert post(text=FRAME.format(make()))["text"] == ANSWER


@each(
    years=lambda: f"{now():%Y~%y~%G}",
    months=lambda: f"{now():%B~%b~%m}",
    weeks=lambda: f"{now():%V~%U~%W}",
    days=lambda: f"{now():%j~%d~%A~%a~%u~%w}",
    clock=lambda: f"{now():%H~%I~%p~%M}",
)
def test_pieces(make):
    assert post(text=FRAME.format(make()))["text"] == ANSWER


def test_a_gap_that_summer_time_may_change():
    assert post(text=FRAME.format(start_and_end(now(NEW_YORK), days=7)))["text"] == ANSWER


def test_an_echoed_date():
    assert say(today())


@pytest.mark.parametrize("order", ["{0} to {1}", "{1} from {0}"], ids=["forward", "backward"])
def test_times_around_a_call(order):
    first, reply, last = slowly(time.time_ns, lambda: post("/slow", q=QUESTION), time.time_ns, pause=0.02)
    assert reply["text"] == ANSWER
    assert say(order.format(first // 10**6, last // 10**6))


def test_json_numbers():
    sent = {"at": time.time(), "second": int(time.time()), "seed": random.randrange(10**11, 10**12), "q": QUESTION}
    assert json.loads(post(**sent)["echo"]) == sent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def temporary_name():
    with tempfile.TemporaryDirectory() as folder:
        return "/scratch/" + Path(folder).name


@each(
    uuid=uuid.uuid4,
    uuid_hex=lambda: uuid.uuid4().hex,
    short_hex=lambda: secrets.token_hex(4),
    prefixed=lambda: f"order_{secrets.token_hex(12)}",
    urlsafe=lambda: secrets.token_urlsafe(24),
    base64=lambda: base64.b64encode(os.urandom(150)).decode(),
    digits=lambda: random.randrange(10**23, 10**24),
    number=lambda: random.randrange(10**8, 10**9),
    fraction=lambda: f"{random.random():.12f}",
    port=lambda: f"localhost:{free_port()}",
    tempname=temporary_name,
    twice=lambda: "{0} and {0}".format(uuid.uuid4()),
    two=lambda: f"{uuid.uuid4()} and {uuid.uuid4()}",
    start_after=lambda: "{0} or {0:.8}".format(str(uuid.uuid4())),
    start_before=lambda: "{0:.8} of {0}".format(str(uuid.uuid4())),
)
def test_id(make):
    assert say(make())


def test_ids_in_a_url_a_key_and_a_header():
    job, key = uuid.uuid4(), secrets.token_hex(16)
    url = f"{API}/jobs/{job}?since={int(time.time())}"
    reply = send(url, json={key: FRAME.format(job)}, headers={"idempotency-key": str(uuid.uuid4())})
    assert key in reply.json()["echo"]


def test_a_frame():
    from websockets.sync.client import connect

    with connect("ws://llm.test/talk") as talk:
        talk.send(json.dumps({"text": FRAME.format(f"{uuid.uuid4()} at {now().isoformat()} on {today()}")}))
        assert json.loads(talk.recv()) == {"text": ANSWER}


@pytest.mark.cassette(client_ids=["$.job"], variables={"mood": {"pattern": "glad|sad"}})
def test_client_ids_and_a_variable():
    session, mood = str(uuid.uuid4()), random.choice(["glad", "sad"])
    assert session in post(session_id=session, job=uuid.uuid4().hex, text=FRAME.format(mood))["echo"]


@pytest.mark.cassette(prove=False)
def test_client_ids_without_a_proof():
    headers = {"x-session-id": str(uuid.uuid4())}
    body = {"model": "m", "input": QUESTION, "session_id": str(uuid.uuid4()), "trace_id": secrets.token_hex(16)}
    assert send("https://api.openai.com/v1/responses", headers=headers, json=body).is_success


@each(
    root=lambda request: Path.cwd() / "a.txt",
    home=lambda request: Path.home() / "a.txt",
    tmp_path=lambda request: request.getfixturevalue("tmp_path") / "a.txt",
    made=lambda request: request.getfixturevalue("tmp_path_factory").mktemp("data") / "a.txt",
    basetemp=lambda request: request.getfixturevalue("tmp_path_factory").getbasetemp() / "a.txt",
)
def test_folder(make, request):
    assert say(make(request))


def test_accounts_from_variables():
    project, location = os.environ["GOOGLE_CLOUD_PROJECT"], os.environ["GOOGLE_CLOUD_LOCATION"]
    url = f"https://{location}-aiplatform.googleapis.com/v1/projects/{project}/locations/{location}/things"
    assert send(url, json={"text": FRAME.format(f"projects/{project}/locations/{location}")}).is_success
    headers = {"openai-organization": os.environ["OPENAI_ORG_ID"], "openai-project": os.environ["OPENAI_PROJECT_ID"]}
    assert send("https://api.openai.com/v1/things", headers=headers, json={"q": QUESTION}).is_success


def test_accounts_of_whoever_runs_it():
    name, number = os.environ.get("WHOSE_NAME", "visitor"), os.environ.get("WHOSE_NUMBER", "210987654321")
    arn = f"arn:aws:bedrock:{os.environ['AWS_DEFAULT_REGION']}:{number}:inference-profile/us.nova"
    assert send(f"https://{name}.openai.azure.com/openai/things", json={"text": FRAME.format(arn)}).is_success


def test_fixed_accounts():
    url = "https://us-east5-aiplatform.googleapis.com/v1/projects/shop-staging/locations/us-east5/things"
    assert send(url, json={"text": FRAME.format("projects/shop-staging/locations/us-east5")}).is_success


@each(
    in_the_test=lambda: os.environ["ACME_TOKEN"],
    with_a_fallback=lambda: os.environ.get("OPENAI_API_KEY", "test-key"),
    at_import=lambda: EARLY_KEY,
)
def test_key(make):
    url, headers = f"{API}/echo?key={quote_plus(str(make()))}", {"authorization": f"Bearer {make()}"}
    assert send(url, headers=headers, json={"text": FRAME.format(make())}).json()["text"] == ANSWER


def test_an_encoded_key():
    content = json.dumps({"key": os.environ["ACME_TOKEN"], "q": QUESTION})
    assert post(data=base64.b64encode(content.encode()).decode())["text"] == ANSWER


def test_an_issued_key():
    token = post("/login")["access_token"]
    assert send(f"{API}/echo", headers={"authorization": f"Bearer {token}"}, json={"q": QUESTION}).is_success


def test_references():
    rules = "".join(f"Rule {number} is to be brief and to be kind.\n" for number in range(20))
    tools = [{"name": "weather", "description": "Tells the weather. " * 20}]
    messages = [{"role": "user", "content": f"On {today()}, in {uuid.uuid4()}: " + "Some words. " * 30}]
    for turn in ("One", "Two", FRAME.format(now().isoformat())):
        assert post("/made", tools=tools, messages=messages, rules=rules + turn)["id"]
        messages += [{"role": "assistant", "content": "More words. " * 30}, {"role": "user", "content": turn}]


def test_attachments():
    image = base64.b64encode(bytes(range(256)) * 7).decode()
    assert image in send(f"{API}/mirror", json={"url": FRAME.format(f"data:image/png;base64,{image}")}).text


def test_a_lookup():
    for _ in range(2):
        assert send("https://api.openai.com/v1/models", "GET").json()["text"] == ANSWER
    assert post(q=QUESTION)["text"] == ANSWER


@pytest.fixture(scope="module")
def store():
    name, started = f"store-{uuid.uuid4()}", now(UTC).isoformat()
    made = post("/made", name=name, started=started, day=str(today()))
    yield made | {"name": name, "started": started}
    post(delete=made["id"], name=name)


@pytest.mark.parametrize("field", ["name", "started", "id", "job_id", "created"])
def test_quoting_a_fixture(store, field):
    assert say(store[field])
