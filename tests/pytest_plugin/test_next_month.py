"""What records also replays on another day, in a clone and alone. What would not, fails while it is recorded."""

import json
import random
import re
import shutil
import subprocess
from datetime import date

import pytest

from tests.pytest_plugin.later import later, needs_faketime

ZONES = ["Asia/Tokyo", "America/Los_Angeles", "Asia/Kolkata", "Europe/Berlin", "Australia/Lord_Howe", "UTC"]
HEAD = """
import itertools, subprocess, sys, time, uuid
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

pytestmark = pytest.mark.cassette
OFF = timedelta(int(os.environ.get("OFF", 0)))

def say(text): return json.loads(ask({"text": str(text)})["echo"])["text"]
"""
READINGS = [
    "datetime.now()",
    "datetime.now(UTC)",
    "datetime.now().astimezone()",
    "datetime.now(ZoneInfo('America/New_York'))",
    "datetime.fromtimestamp(time.time())",
]
# Each makes a text that another day changes.
SPELLINGS = [
    "t.date()",
    "t.isoformat()",
    "repr(t.replace(tzinfo=None))",
    "t.ctime()",
    "int(t.timestamp())",
    "t.timestamp()",
    "t.strftime('%A')",
    "t.strftime('%a %d %b, %H:%M %Z')",
    "t.strftime('%B %d, %Y at %I:%M %p')",
    "t.strftime('week %V, day %u')",
    "t.strftime('%j/%y')",
    "(t.date() - date(2025, 11, 1)).days",
    "int(t.timestamp() - 1.7e9) // 60",
    "['Mo', 'Di', 'Mi', 'Do', 'Fr', 'Sa', 'So'][t.weekday()] + ['night', 'morning', 'day', 'evening'][t.hour // 6]",
    "f'{t.date() - timedelta(t.weekday())} to {t.date()}'",
]


def outcomes(result):
    return {name: verdict for verdict, name in re.findall(r"(?m)^(PASSED|FAILED) \S+::(\S+)", result.stdout.str())}


def cassette_of(project, name):
    return json.loads((project.cassettes / f"{name}.json").read_text())


@needs_faketime
@pytest.mark.parametrize("seed", [1])
def test_whatever_a_prompt_makes_of_the_clock_replays_later_and_fails_if_it_is_a_day_off(project, monkeypatch, seed):
    draw = random.Random(seed)
    source = HEAD
    for number, spelling in enumerate(SPELLINGS * 3):
        moment = f"t = {draw.choice(READINGS)} + timedelta({draw.choice([0, 0, 1, -7, -30, 90])}) + OFF"
        if number % 3 == 0 and number % len(SPELLINGS) < 7:
            source += f"{moment.replace(READINGS[3], READINGS[0])}\nAT_IMPORT_{number} = {spelling}\n"
            moment, spelling = "pass", f"AT_IMPORT_{number}"
        source += f"def test_{number}():\n    say('Hello')\n    {moment}\n    value = {spelling}\n"
        source += "    assert say(f'For {value}, job {uuid.uuid4()}').startswith(f'For {value}')\n"
    project.write_tests(source)
    count = 3 * len(SPELLINGS)
    monkeypatch.setenv("TZ", draw.choice(ZONES))
    project.run_tests("--cassettes=record").assert_outcomes(passed=count)
    for _ in range(2):
        with later(draw.uniform(1, 900), draw.choice(ZONES)):
            project.run_tests().assert_outcomes(passed=count)
    with later(draw.uniform(1, 900), draw.choice(ZONES), OFF=draw.choice(["1", "-1"])):
        project.run_tests("--tb=no").assert_outcomes(failed=count)


@pytest.mark.parametrize("seed", [1])
def test_a_test_gets_the_same_cassette_and_verdict_alone_in_its_suite_and_in_any_order(project, monkeypatch, seed):
    project.makeconftest("""
        import os, random
        def pytest_collection_modifyitems(items): random.Random(os.environ["ORDER"]).shuffle(items)
    """)
    project.write_tests(
        HEAD
        + """
UNUSED = os.getenv("ACME_TOKEN")
def test_formats_the_clock(): date.today().strftime("%A %B"); ZoneInfo("Europe/Paris"); say("Hello")
def test_constant_weekday(): say("Book it for " + os.environ.get("DAY", "Monday"))
def test_date(): say(date.today() + OFF)
def test_id(): say(f"{uuid.uuid4()} {OFF.days}")
def test_folder(tmp_path): say(f"{tmp_path} {OFF.days}")
def test_key(monkeypatch):
    if OFF: monkeypatch.setenv("ACME_TOKEN", "None")
    say("Hello")
"""
    )

    def recorded(*selection):
        shutil.rmtree(project.cassettes, ignore_errors=True)
        assert project.run_tests("--cassettes=record", *selection).ret == 0
        texts = {path.stem: path.read_text() for path in project.cassettes.glob("*.json")}
        return {name: re.sub(r'"(recordedAt|clock|timing|at|date)":.*', r"\1", text) for name, text in texts.items()}

    draw = random.Random(seed)
    monkeypatch.setenv("ORDER", str(draw.random()))
    alone = draw.choice(["test_date", "test_constant_weekday"])
    by_itself, in_the_suite = recorded("-k", alone), recorded()
    monkeypatch.setenv("ORDER", str(draw.random()))
    assert recorded() == in_the_suite
    assert by_itself == {alone: in_the_suite[alone]}

    monkeypatch.delenv("ACME_TOKEN")
    monkeypatch.setenv("OFF", "1")
    monkeypatch.setenv("DAY", "Tuesday")
    verdicts = dict.fromkeys(in_the_suite, "FAILED") | {"test_formats_the_clock": "PASSED"}
    for selection in ([], [], ["-k", "test_key"]):
        monkeypatch.setenv("ORDER", str(draw.random()))
        found = outcomes(project.run_tests("-rpf", "--tb=no", *selection))
        assert found == ({"test_key": "FAILED"} if selection else verdicts)


@needs_faketime
@pytest.mark.slow
def test_the_clock_reaches_fixtures_threads_and_children_and_lies_under_the_tests_own(project, provider):
    project.write_tests(
        HEAD
        + """
import freezegun, replayer, sqlite3, time_machine
from concurrent.futures import ThreadPoolExecutor

def output(*command): return subprocess.run(command, capture_output=True, text=True, check=True).stdout
def greeting(): return "Good " + ["night", "morning", "day", "evening"][datetime.now().hour // 6]

@pytest.fixture(scope="module")
def opened(): return say(f"Open on {date.today()}")

@pytest.fixture(scope="class")
def frozen():
    with time_machine.travel(datetime(2020, 2, 2, tzinfo=UTC), tick=False): yield

TODAY = date.today()

def test_plain(): say("Hello")
def test_an_answer_for_that_day():
    say(f"It is {TODAY + OFF}")
    assert ask({"day": "today"})["day"] == date.today().isoformat()
def test_fixture(opened): say(f"{opened} {OFF.days}")
def test_thread():
    with ThreadPoolExecutor() as pool: say(pool.submit(lambda: f"{greeting()} {date.today() + OFF}").result())
def test_python(): say(output(sys.executable, "-c", f"import time; print(time.strftime('%A %p'), {OFF.days})"))
def test_node(): say(output("node", "-p", f"new Date(Date.now() + {OFF.days} * 864e5).toDateString()"))
def test_another_program(): say(f"{output('date', '+%F')} {greeting()} {OFF.days}")
def test_database():
    with sqlite3.connect(":memory:") as base: (now,) = base.execute("select datetime('now', 'localtime')").fetchone()
    base.close()
    say(f"{greeting()}. Saved {now} {OFF.days}")
def test_freezegun():
    say(greeting())
    with freezegun.freeze_time("2021-03-04"): say(date.today() + OFF)
def test_own_ticking_clock():
    with time_machine.travel(datetime(2020, 2, 2, 9, 30, tzinfo=UTC)): time.time(); say(datetime.now() + OFF)
class TestFrozen:
    def test_it(self, frozen): say(datetime.now(UTC) + OFF)
def test_block():
    with replayer.use("cassettes/test_it/block.json"): say(date.today() + OFF)
def test_the_clock_is_real_again():
    assert date.today().isoformat() == output("date", "+%F").strip() or "--cassettes=offline" in sys.argv
    say("Hello")
"""
    )
    provider.overrides = {"day": date.today().isoformat()}
    result = project.run_tests("--cassettes=record", "-W", "error", "-p", "time_machine")
    result.assert_outcomes(passed=13)
    assert "were proved only" not in result.stdout.str()
    with_clock = {path.stem for path in project.cassettes.glob("*.json") if '"clock"' in path.read_text()}
    assert with_clock.isdisjoint({"test_plain", "test_own_ticking_clock", "TestFrozen.test_it"})
    assert (cassette_of(project, "test_plain")["version"], cassette_of(project, "test_thread")["version"]) == (3, 4)
    with later(400.6, "Asia/Tokyo"):
        project.run_tests().assert_outcomes(passed=13)
    with later(3.3, "America/Lima", OFF="1"):
        result = project.run_tests()
    result.assert_outcomes(failed=11, passed=2)
    assert "It ran on its recording's clock" in result.stdout.str()


@pytest.mark.slow
def test_a_test_that_needs_its_order_or_the_real_clock_is_proved_so_unless_a_request_is_to_blame(project):
    project.write_tests(
        HEAD
        + """
STATE, HISTORY = {}, []
GREETING = ["night", "morning", "day", "evening"][datetime.now().hour // 6] + str(date.today().weekday() > 4)

@pytest.mark.cassette(prove=False)
def test_prepares(): STATE["name"] = "Ada"
def test_needs_its_order(): say(f"{STATE['name']} on {date.today()}")
def test_needs_the_real_clock(tmp_path):
    say(datetime.now().isoformat())
    (tmp_path / "a").touch()
    assert abs((tmp_path / "a").stat().st_mtime - time.time()) < 20
def test_first_turn(): HISTORY.append("first"); say("Hello")
def test_sends_what_others_left(): say(HISTORY)
def test_greets_from_import(): say(GREETING)
@pytest.mark.cassette(clock=False)
def test_with_no_clock(): say(f"Due {date.today()}")
"""
    )
    result = project.run_tests("--cassettes=record")
    result.assert_outcomes(passed=5, failed=2)
    result.stdout.fnmatch_lines(
        [
            "*test_sends_what_others_left*",
            "*depends on the tests before it*",
            "*test_greets_from_import*",
            "*does not reach what is read at import*",
            "1 test(s) were proved only in their recorded order, *",
            "  test_it.py::test_needs_its_order",
            "1 test(s) were proved * on the real clock*",
            "  test_it.py::test_needs_the_real_clock",
        ]
    )
    assert "clock" in cassette_of(project, "test_needs_its_order")["metadata"]
    for name in ("test_needs_the_real_clock", "test_with_no_clock"):
        assert "clock" not in cassette_of(project, name)["metadata"]
        assert "-local-p0-" in json.dumps(cassette_of(project, name))


@pytest.mark.slow
def test_rows_and_reads_that_go_with_the_order_need_no_setting(project, provider):
    project.write_tests(
        HEAD
        + """
import functools, urllib.request
ROWS = itertools.count(1)

@functools.cache
def prices(): return json.load(urllib.request.urlopen("https://llm.test/prices"))

@pytest.mark.parametrize("name", "abc")
def test_row(name):
    prices()
    row = next(ROWS)
    assert say(f"Row {row}, refund {30 + OFF.days}").startswith(f"Row {row},")
"""
    )
    project.run_tests("--cassettes=record").assert_outcomes(passed=3)
    assert not any("clock" in path.read_text() or "prices" in path.read_text() for path in project.cassettes.iterdir())
    provider.reset()
    project.run_tests("test_it.py::test_row[c]").assert_outcomes(passed=1)
    project.run_tests("--cassettes=record").assert_outcomes(passed=3)
    assert not provider.requests


@needs_faketime
@pytest.mark.slow
def test_record_continues_on_the_cassettes_clock_unless_a_request_is_signed(project, provider):
    source = """
def turn(text, path="/v1/chat/completions"):
    ask({"model": "m", "messages": [{"role": "user", "content": f"{text} on {date.today()}"}]}, path)

def test_plain():
    for text in TURNS: turn(text)
def test_signed():
    for text in TURNS: turn(text, "/v1/chat/completions?X-Amz-Signature=" + "0a1b" * 16)
"""
    project.write_tests(f"{HEAD}{source}TURNS = ['One']")
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    first_day = provider.requests[0].json["messages"][0]["content"].removeprefix("One on ")
    provider.reset()
    project.write_tests(f"{HEAD}{source}TURNS = ['One', 'Two']")
    with later(3):
        project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    sent = [request.json["messages"][0]["content"] for request in provider.requests]
    assert [(text[:3], text.endswith(first_day)) for text in sent] == [("Two", True), ("One", False), ("Two", False)]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.slow
def test_settings_that_are_read_once_from_an_ignored_file_record_again_and_replay_alone(project, provider, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    monkeypatch.delenv("ACME_TOKEN")
    (project.path / ".gitignore").write_text(".env")
    (project.path / ".env").write_text(f"OPENAI_API_KEY={project.key}\nMISTRAL_API_KEY={project.key[::-1]}")
    source = """
import dotenv, functools, httpx
pytestmark = pytest.mark.cassette

@functools.cache
def keys():
    known = dotenv.dotenv_values(".env") | dict(os.environ)
    return known["OPENAI_API_KEY"], known["MISTRAL_API_KEY"]

def say(text, key): assert httpx.post("https://llm.test/echo", json=text, headers={"x-api-key": keys()[key]}).is_success
def test_one(): say("One", 0)
def test_both(): say("Two", 0), say("Two", 1)
"""
    project.write_tests(source)
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    project.write_tests(source.replace("Two", "Deux"))
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    assert len(provider.requests) == 5
    (project.path / ".env").unlink()
    project.run_tests("-k", "one").assert_outcomes(passed=1)


@needs_faketime
@pytest.mark.slow
def test_a_databases_date_names_a_remedy_that_lasts(project):
    source = (
        HEAD + "import sqlite3\ndef test_it(): say('On %s' % sqlite3.connect('').execute('select date()').fetchone())"
    )
    project.write_tests(source)
    project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    with later(3, "UTC"):
        (marker,) = set(re.findall(r"@pytest.mark.cassette\(variables.*\)", project.run_tests().stdout.str()))
    project.write_tests(source.replace("def test_it", f"{marker}\ndef test_it"))
    project.run_tests("--cassettes=rerecord").assert_outcomes(passed=1)
    with later(40, "UTC"):
        project.run_tests().assert_outcomes(passed=1)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.slow
def test_the_proof_has_no_ignored_file_secret_or_login_and_names_the_remedy(project, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    (project.path / "app").mkdir()
    (project.path / ".aws").mkdir()
    files = {".gitignore": ".env\n", "app/.env": "SIGNING_SECRET=x7Kq9\n", ".aws/credentials": "[default]\n"}
    for name, text in files.items():
        (project.path / name).write_text(text)
    monkeypatch.setenv("DB_PASSWORD", "only-this-one")
    project.write_tests(
        HEAD
        + """
import dotenv, pathlib
dotenv.load_dotenv("app/.env")

def test_signs(): say(bool(os.environ["SIGNING_SECRET"]))
def test_database(): assert os.environ["DB_PASSWORD"] == "only-this-one"; say("Hello")
def test_login(): assert (pathlib.Path.home() / ".aws/credentials").read_text(); say("Hello")
"""
    )
    result = project.run_tests("--cassettes=record")
    result.assert_outcomes(failed=3)
    for remedy in ("dummy_env = ['SIGNING_SECRET']", "dummy_env = ['DB_PASSWORD']", "no saved login"):
        assert remedy in result.stdout.str()
    project.makepyprojecttoml("[tool.replayer]\ndummy_env = ['SIGNING_SECRET', 'DB_PASSWORD']")
    result = project.run_tests("--cassettes=record", "-k", "not login")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["1 test(s) were proved * with the real DB_PASSWORD*", "  test_it.py::test_database"])
