"""Seeded histories of edits, failures, interrupts and selections, with a shared fixture.

HISTORIES=0-200 tries more of them. Every fourth has the proof on, which takes a process for each run.
"""

import json
import os
import re
from pathlib import Path
from random import Random

import pytest

SOURCE = """
pytestmark = pytest.mark.cassette
CODE = json.loads(pathlib.Path("code.json").read_text())


def work(name, given="", file=None):
    "The second call quotes the first, and the third stands alone."
    replies = []
    for step, edits in enumerate(CODE["prompts"][name]):
        replies.append(ask(f"{name} {step} {edits} {[given, *replies[:1], ''][step]}", file_id=file))
        if CODE["interrupt"] == [name, step]:
            raise KeyboardInterrupt
        assert CODE["failure"] != [name, step]
    return replies[0]


@pytest.fixture(scope="module")
def shared(): return work("shared"), post("/v1/files")["id"] if CODE["uploads"] else None

def test_one(shared): work("one", shared[0])
def test_two(): work("two")
def test_three(shared): work("three", *shared)
"""
TESTS = ("one", "two", "three")
SEEDS = range(*map(int, os.environ.get("HISTORIES", "0-2").split("-")))


class History:
    def __init__(self, seed, suite):
        self.random, self.suite, self.proves = Random(seed), suite, seed % 4 == 3
        # A change in a test that quotes the upload makes the fixture start over.
        self.uploads = seed % 3 > 0
        # How often each call's prompt has been edited.
        self.prompts = {name: [0] * self.random.randint(1, 3) for name in ("shared", *TESTS)}
        # The replies that a failure came after. They may be its cause, so they may be asked for again.
        self.suspect = set()
        self.log = []

    def run(self, mode, selected=TESTS, failure=None, interrupt=None):
        code = json.dumps(
            {"prompts": self.prompts, "uploads": self.uploads, "failure": failure, "interrupt": interrupt}
        )
        Path("code.json").write_text(code)
        run = self.suite.run(mode, "--tb=line", "-k", " or ".join(selected), proves=self.proves)
        self.log.append(f"{mode} {selected} {code} -> {int(run.status)} {run.paid}")
        return run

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
        run, paid = self.run(mode, selected, failure, interrupt), self.suite.paid
        self.suspect |= {reply for reply, asked in paid.items() if failure and asked.startswith(failure[0])}
        assert run.status == 0 or failure or interrupt, run.output

        # No paid call is lost.
        assert run.paid.keys() <= self.on_disk(), run.output
        assert len(set(run.paid.values())) == len(run.paid), run.output
        if mode == "record":
            assert not {paid[reply] for reply in kept - self.suspect} & set(run.paid.values()), run.output
        if run.status != 0:
            return

        # A green run leaves a suite that replays, or names the tests that no longer do.
        for name in self.failing_in_replay() - (were_failing - set(selected)):
            assert name not in selected, run.output
            assert (f"::test_{name}" if self.proves else "did not run, now need") in run.output, run.output

        # A second `record` of passing code makes no live call.
        again = self.run("record", selected)
        assert (again.status, again.paid) == (0, {}), again.output

    def on_disk(self):
        return set(re.findall(r'"(reply\d+)"', "".join(self.suite.files().values())))

    def failing_in_replay(self):
        replay = self.run("replay")
        assert not replay.paid
        return set(re.findall(r"^(?:FAILED|ERROR) \S+::test_(\w+)", replay.output, re.MULTILINE))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_history(suite, seed):
    suite.write(SOURCE)
    history = History(seed, suite)
    try:
        for _ in range(8):
            history.step()
    finally:
        print(*history.log, sep="\n")
