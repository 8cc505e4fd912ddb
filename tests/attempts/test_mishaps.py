"""A recording that is killed in its proof, meets another, or runs out of room."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from replayer import runs
from replayer.proof import process

WAITS_IN_ITS_PROOF = """
    @pytest.mark.cassette
    def test_it():
        ask("hi")
        if IN_PROOF and os.environ.get("WAIT"):
            pathlib.Path("new").write_text(str(os.getpid()))
            os.replace("new", "waiting")
            while os.path.exists("waiting"):
                time.sleep(0.05)
"""


def wait_until(condition):
    """The suite's own time limit ends a wait in vain."""
    while not condition():
        time.sleep(0.05)


def has_ended(child):
    with suppress(psutil.NoSuchProcess):
        return child.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def in_its_proof(suite, temporary):
    suite.write(WAITS_IN_ITS_PROOF)
    environ = os.environ | {"WAIT": "1", "TMPDIR": str(temporary)}
    command, waiting = [sys.executable, "-m", "pytest", "--cassettes=record"], Path("waiting")
    with subprocess.Popen(command, env=environ, stdout=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: waiting.exists() or run.poll() is not None)
            yield run, psutil.Process(int(waiting.read_text()))
        finally:
            waiting.unlink(missing_ok=True)


@pytest.mark.skipif(os.name == "nt", reason="it has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_the_proof_ends_with_its_run_and_no_call_is_lost(suite, tmp_path, name):
    with in_its_proof(suite, tmp_path) as (run, proof):
        run.send_signal(getattr(signal, name))
        run.wait()
        wait_until(lambda: has_ended(proof))
    assert not list(tmp_path.glob("replayer-run-*"))
    assert list(suite.files()) == [".drafts/test_it.json"]
    assert (suite.passes("record"), list(suite.files())) == ([], ["test_it.json"])


def test_a_second_record_takes_nothing_from_the_first(suite, tmp_path):
    with in_its_proof(suite, tmp_path) as (first, _):
        assert suite.passes("record") == []
    assert (first.returncode, list(suite.files())) == (0, ["test_it.json"])
    suite.passes("replay")


@pytest.mark.parametrize("when", ["before the proof", "in the proof"])
def test_a_full_temporary_folder_is_named_and_no_call_is_lost(suite, monkeypatch, when):
    suite.write("@pytest.mark.cassette\ndef test_it(): ask('hi'), IN_PROOF and os._exit(3)")
    make_folder = os.mkdir

    def refuse(path, *more, **options):
        if when == "before the proof" and Path(path).is_relative_to(runs.current_run().folder):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        make_folder(path, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "mkdir", refuse)
        patch.setattr(process, "disk_usage", lambda folder: SimpleNamespace(free=4096))
        run = suite.run("record", proves=True)
    assert (run.status, os.strerror(errno.ENOSPC) in run.output) == (1, True), run.output
    assert (suite.passes("record"), list(suite.files())) == ([], ["test_it.json"])


def test_a_run_whose_calls_are_all_refused_leaves_the_paid_draft(suite, provider):
    suite.write("@pytest.mark.cassette\ndef test_it(): assert ask('hi') == 'wrong'")
    assert suite.run("record").status == 1
    provider.status = 401
    assert suite.run("record").status == 1
    provider.status = 200
    suite.edit("'wrong'", "'reply0'")
    assert suite.passes("record") == []
