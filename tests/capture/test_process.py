import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from replayer.capture.recorder import STOPPED, Recorder
from replayer.errors import RecordingError, UsageError
from tests.capture.clients import direct, only
from tests.capture.processes import descendants, ending, linux_only, proxy_pid
from tests.capture.servers import tls, whole


def test_a_users_recorder_module_is_left_alone_and_no_ca_folder_is_made(environ, servers, tmp_path, monkeypatch):
    (tmp_path / "recorder.py").write_text("raise SystemExit('this is the user\\'s module')")
    monkeypatch.chdir(tmp_path)
    # uv keeps its cache in the home folder.
    home = {"HOME": str(tmp_path)} if sys.version_info >= (3, 12) else {}
    with Recorder(environ | home | {"PYTHONPATH": str(tmp_path)}) as recorder:
        capture = recorder.open(upstream=f"https://localhost:{servers.http(whole(), ssl=tls())}")
        with direct(capture) as client:
            client.get("/x")
        assert only(capture).response.status == 200
    assert [entry.name for entry in tmp_path.iterdir()] == ["recorder.py"]


def test_without_the_extra(environ, monkeypatch):
    monkeypatch.setattr("replayer.capture.process.find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install '\.\[record\]'"):
        Recorder(environ)


def test_a_failed_start_says_why(environ, monkeypatch):
    monkeypatch.setattr("replayer.capture.process._commands", lambda: [[sys.executable, "-c", "exit('no luck')"]])
    with pytest.raises(RecordingError, match="could not start:\n  no luck"):
        Recorder(environ)


@linux_only
def test_it_listens_on_loopback_only(recorder):
    capture = recorder.open()
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    listening = [row[1] for row in rows if row[1].endswith(f":{capture.port:04X}") and row[3] == "0A"]
    assert listening == [f"{socket.htonl(0x7F000001):08X}:{capture.port:04X}"]


@linux_only
def test_signals_meant_for_the_parent_do_not_stop_it(recorder):
    assert os.getsid(recorder.pid) != os.getsid(0)
    capture = recorder.open()
    os.kill(proxy_pid(recorder), signal.SIGINT)
    os.kill(proxy_pid(recorder), signal.SIGTERM)
    assert capture.close().problems == []


@linux_only
def test_a_dead_recorder_is_a_problem_and_what_it_reported_is_kept(environ, servers):
    with Recorder(environ) as recorder:
        capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(whole())}")
        with direct(capture) as client:
            client.get("/x")
        capture.sync()
        with ending([proxy_pid(recorder)]):
            os.kill(proxy_pid(recorder), signal.SIGKILL)
        captured = capture.close()
        assert (len(captured.interactions), captured.problems) == (1, [STOPPED])
        with pytest.raises(RecordingError, match="stopped unexpectedly"):
            recorder.open()


FORKING_PARENT = """
import os
from replayer.capture.recorder import Recorder
recorder = Recorder(os.environ)
if os.fork():
    print(recorder.pid, flush=True)
os.read(0, 1)
os._exit(0)
"""


@linux_only
def test_it_ends_with_its_parent_even_if_a_fork_lives_on(environ, tmp_path):
    command, pipe = [sys.executable, "-c", FORKING_PARENT], subprocess.PIPE
    with subprocess.Popen(command, env=environ | {"TMPDIR": str(tmp_path)}, stdin=pipe, stdout=pipe) as parent:
        pid = int(parent.stdout.readline())
        with ending([pid, *descendants(pid)]):
            parent.kill()
