"""What a request says of its machine stands for the machine that replays it."""

import json
import sys
import sysconfig

import pytest

from replayer.cassette import Cassette
from replayer.hosts.blocking import is_telemetry
from replayer.match.identities import with_identities
from replayer.scrub.identifiers import folders, machine
from replayer.scrub.trim import trim
from replayer.settings import Settings
from tests.match.replaying import Replay
from tests.scrub.making import HEX, exchange, noise, scrub, scrubber, written

ANN = {"user": "annika", "group": "staff", "host": "annikas-mac.local", "kernel": "24.1.0"}
ROOT = {"user": "root", "group": "root", "host": "vm", "kernel": "6.1.0-fc"}
RUNNER = {"user": "runner", "group": "docker", "host": "fv-az12-3", "kernel": "6.8.0-1017-azure"}
OUTPUTS = [
    "{user}\n",
    "{host}\n",
    "total 4\n-rw-r--r-- 1 {user} {group} 12 notes.txt\n",
    "uid=7({user}) gid=7({group})",
    "HOSTNAME={host}\nUSER={user}\n",
    "Linux {host} {kernel} x86_64",
]


@pytest.fixture
def on(monkeypatch):
    return lambda facts: monkeypatch.setattr(machine, "facts", lambda: facts)


def say(text, **options):
    return exchange({"model": "m", "messages": [{"role": "user", "content": text}]}, {"text": text}, **options)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("recorder", [ANN, ROOT], ids=["ann", "root"])
def test_names_stand_for_the_replaying_machines(on, recorder, output):
    on(recorder)
    cassette = scrub(say(output.format_map(recorder)))
    assert "annika" not in written(cassette)
    on(RUNNER)
    for facts in (RUNNER, recorder):
        assert json.loads(Replay(cassette).send(say(output.format_map(facts))).body)["text"] == output.format_map(facts)
    assert Replay(cassette).problem(say(output.format_map(dict.fromkeys(ANN, "other"))))


@pytest.mark.parametrize("facts", [ROOT, RUNNER, ROOT | {"user": "user"}])
def test_a_common_word_stays_in_prose(on, facts):
    on(facts)
    item = say("Find the root cause.\nThe runner of the user's vm is\nroot\nor docker, as root@vm said.")
    assert scrub(item).interactions[0].request.body == item.request.body


def test_pythons_folders_stand_for_the_replaying_ones(monkeypatch):
    trace = 'File "{python_library}/json/decoder.py", File "{python_packages}/httpx/_api.py", {python} in /usr/bin'
    here = {"python_library": sysconfig.get_path("stdlib"), "python_packages": sysconfig.get_path("purelib")}
    cassette = scrub(say(trace.format(python=sys.executable, **here)))
    there = {"python": "/ci/env/bin/python3", "python_library": "/ci/lib/python3.11", "python_packages": "/ci/env/lib"}
    monkeypatch.setattr(folders, "_pythons_folders", lambda: there)
    Replay(cassette).send(say(trace.format_map(there)))
    assert Replay(cassette).problem(say(trace.format_map(there).replace("httpx", "httpy")))


@pytest.mark.parametrize(
    ("agent", "template", "recorded", "other"),
    [
        (
            "claude-cli/2.1",
            "Env\n - Platform: {}\n - OS Version: {}\nGo",
            ["linux", "Linux 6"],
            ["darwin", "Darwin 24"],
        ),
        (
            "claude-cli/2.1",
            "Git\n\nCurrent branch: {}\n\nStatus:\n{}\n\nRecent commits:\nab one\n\nGo",
            ["main", "(clean)"],
            ["fix", "M a.py\n?? b.py"],
        ),
        ("codex_exec/0.1", "<shell>{}</shell><timezone>{}</timezone> Go", ["zsh", "UTC"], ["bash", "Asia/Tokyo"]),
        ("opencode/1.2", "<env>\n  Platform: {}\n  Today's date: {}\nGo", ["linux", "Mon Jan 04"], ["win32", "Sun"]),
    ],
)
def test_only_the_program_itself_may_say_anything_of_its_machine(agent, template, recorded, other):
    for headers, passes in (({"user-agent": agent}, True), ({"user-agent": "my-agent"}, False)):
        cassette = scrub(say(template.format(*recorded), headers=headers))
        assert bool(Replay(cassette).problem(say(template.format(*other), headers=headers))) != passes
        assert Replay(cassette).problem(say(template.format(*recorded).replace("Go", "Stop"), headers=headers))


@pytest.mark.parametrize(
    "output",
    [
        "==== 1 failed, 2 passed in 0.0{}s ====\n",
        "Ran 2 tests in 0.00{}s\n\nOK\n",
        "test result: ok. 2 passed; 0 filtered out; finished in 0.0{}s\n",
        "--- PASS: TestTotal2 (0.0{0}s)\nok  \tshop\t0.00{0}s\n",
    ],
)
def test_a_test_runners_duration_may_be_any_though_two_runs_agreed_on_it(output):
    cassette = scrub(say(output.format(0)))
    Replay(cassette).send(say(output.format(1)))
    assert Replay(cassette).problem(say(output.format(0).replace("2", "3")))
    assert Replay(scrub(say("Answer in 0.50s"))).problem(say("Answer in 0.60s"))


def test_a_listings_counts_of_links_may_be_any_and_set_the_columns_width():
    listing = "drwx------ {} root root 4096 Jan  5 ..\n-rw-r--r-- {} root root {} Jan  5 a.py\n"
    cassette = scrub(say(listing.format(3, 1, 80)))
    Replay(cassette).send(say(listing.format(12, " 1", 80)))
    assert Replay(cassette).problem(say(listing.format(3, 1, 81)))


def test_an_installations_id_is_hidden_and_may_be_anyones():
    def call(seed):
        own = "-".join(noise(length, seed, HEX) for length in (8, 4, 4, 4, 12))
        body = {"model": "m", "client_metadata": {"x-codex-installation-id": own}}
        headers = {"x-codex-turn-metadata": json.dumps({"installation_id": own})}
        return own, exchange(body, url="https://api.openai.com/v1/responses", headers=headers)

    (own, item), first = call(1), scrubber()
    cassette = with_identities(first.scrub(Cassette([item])), Cassette([item]), first.accounts, {}, Settings())
    assert own not in written(cassette)
    Replay(cassette).send(call(2)[1])


def test_tracing_is_telemetry_but_a_stored_prompt_is_not():
    assert is_telemetry("https://eu.api.smith.langchain.com/api/v1/runs/multipart")
    assert not is_telemetry("https://api.smith.langchain.com/commits/shop/prompt/latest")
    assert not is_telemetry("https://api.anthropic.com/v1/messages")


def test_a_trimmed_string_may_speak_of_its_machine(on):
    def call(facts, platform):
        text = f"I am {facts['user']}.\n - Platform: {platform}\n{'More. ' * 50}"
        return say(text, headers={"user-agent": "claude-cli/2"})

    on(ANN)
    cassette = trim(scrub(call(ANN, "darwin")), 40)
    assert "More. " * 50 not in cassette.interactions[0].request.text
    Replay(cassette).send(call(ANN, "linux"))
