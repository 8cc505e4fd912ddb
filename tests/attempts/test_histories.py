"""Seeded histories of a small suite, run by real pytest sessions in this process.

HISTORIES=0-200 tries more of them. Those with an odd seed have the proof on.
"""

import json
import os
import random
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from replayer import Reply
from tests import provider as stand_in

SUITE = """
import contextlib, http.client, json, pathlib
import pytest

pytestmark = pytest.mark.cassette
CODE = json.loads(pathlib.Path("code.json").read_text())


def work(name, given=""):
    "The second call quotes the first, and the third stands alone."
    replies = []
    for step, edits in enumerate(CODE["prompts"][name]):
        quoted = given if step == 0 else replies[0] if step == 1 else ""
        body = {"model": "m", "messages": [{"role": "user", "content": f"{name} {step} {edits} {quoted}"}]}
        with contextlib.closing(http.client.HTTPConnection("llm.test")) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(body), {"content-type": "application/json"})
            replies.append(json.load(connection.getresponse())["choices"][0]["message"]["content"])
        if CODE["interrupt"] == [name, step]:
            raise KeyboardInterrupt
        assert CODE["failure"] != [name, step]
    return replies[0]


@pytest.fixture(scope="module")
def shared(): return work("shared")

def test_one(shared): work("one", shared)
def test_two(): work("two")
def test_three(shared): work("three", shared)
"""
TESTS = ("one", "two", "three")
FIRST, LAST = map(int, os.environ.get("HISTORIES", "0-2").split("-"))


class History:
    def __init__(self, seed, provider, capsys):
        self.random, self.provider, self.capsys, self.proves = random.Random(seed), provider, capsys, seed % 2
        # How often each call's prompt has been edited.
        self.prompts = {name: [0] * self.random.randint(1, 3) for name in ("shared", *TESTS)}
        # Each reply that the provider gave, with its prompt.
        self.paid = {}
        # The replies that a failure came after. They may be its cause, so they need not be kept.
        self.suspect = set()
        self.log = []

    def pytest(self, mode, selected=TESTS, failure=None, interrupt=None):
        code = json.dumps({"prompts": self.prompts, "failure": failure, "interrupt": interrupt})
        Path("code.json").write_text(code)
        before = set(self.paid)
        options = [f"--cassettes={mode}", "-k", " or ".join(selected), *["--no-proof"] * (not self.proves)]
        status = pytest.main(["-preplayer.pytest_plugin", "--assert=plain", "--tb=line", *options])
        del sys.modules["test_history"]
        output = self.capsys.readouterr().out
        paid = {reply: prompt for reply, prompt in self.paid.items() if reply not in before}
        self.log.append(f"{mode} {selected} {code} -> {int(status)} {paid}")
        return SimpleNamespace(status=status, output=output, paid=paid)

    def change_the_code(self):
        prompts = self.prompts[self.random.choice(("shared", *TESTS))]
        action = self.random.choice(["edit", "edit", "add", "add", "drop", "nothing"])
        if action == "edit":
            prompts[self.random.randrange(len(prompts))] += 1
        elif action == "add" and len(prompts) < 3:
            prompts.append(0)
        elif action == "drop" and len(prompts) > 1:
            prompts.pop()

    def step(self):
        self.change_the_code()
        mode = self.random.choice(["record"] * 4 + ["rerecord"])
        selected = TESTS if self.random.random() < 0.6 else self.random.sample(TESTS, self.random.randint(1, 2))
        kept, were_failing = self.on_disk(), set() if selected is TESTS else self.failing_in_replay()
        places = [[name, step] for name, steps in self.prompts.items() for step in range(len(steps))]
        failure, interrupt = (self.random.choice(places) if self.random.random() < 0.3 else None for _ in range(2))
        run = self.pytest(mode, selected, failure=failure, interrupt=interrupt)
        assert run.status == 0 or failure or interrupt, run.output

        # No paid call is lost.
        assert run.paid.keys() <= self.on_disk(), run.output
        assert len(set(run.paid.values())) == len(run.paid), run.output
        if mode == "record":
            assert not {self.paid[reply] for reply in kept - self.suspect} & set(run.paid.values()), run.output
        if run.status != 0:
            stopped = {place[0] for place in (failure, interrupt) if place}
            self.suspect |= {reply for reply, prompt in self.paid.items() if failure and prompt.split()[0] in stopped}
            return

        # A green run leaves a suite that replays, or names the tests that no longer do.
        for name in self.failing_in_replay() - (were_failing - set(selected)):
            assert name not in selected, run.output
            assert (f"::test_{name}" if self.proves else "did not run, now need") in run.output, run.output

        # A second `record` of passing code makes no live call.
        again = self.pytest("record", selected)
        assert (again.status, again.paid) == (0, {}), again.output

    def on_disk(self):
        texts = (path.read_text() for path in Path().glob("cassettes/**/*.json"))
        return {reply for text in texts for reply in re.findall(r'"(reply\d+)"', text)}

    def failing_in_replay(self):
        replay = self.pytest("replay")
        assert not replay.paid
        return set(re.findall(r"^(?:FAILED|ERROR) \S+::test_(\w+)", replay.output, re.MULTILINE))


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_a_history(project, provider, monkeypatch, capsys, seed):
    project.makepyfile(test_history=SUITE)
    project.makefile(".ini", pytest="[pytest]\naddopts = -p no:cacheprovider -p no:unraisableexception")
    history, build_response = History(seed, provider, capsys), stand_in.build_response

    def answer(_, request, **options):
        history.paid[reply := f"reply{len(history.paid)}"] = request.json["messages"][0]["content"]
        return build_response(Reply(reply), request, **options)

    monkeypatch.setattr(stand_in, "build_response", answer)
    try:
        for _ in range(8):
            history.step()
    finally:
        print(*history.log, sep="\n")
