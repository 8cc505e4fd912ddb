"""Watching processes that a test started. Linux only."""

import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def descendants(pid):
    children = [
        int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
    ]
    return [found for child in children for found in [child, *descendants(child)]]


def proxy_pid(recorder):
    """On Python 3.11 the proxy is a child of uv."""
    return [recorder.pid, *descendants(recorder.pid)][-1]


def resident_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0])


@contextmanager
def ending(pids):
    """Asserts that the processes end, during the block or soon after."""
    assert pids and all(map(_is_running, pids))
    yield
    deadline = time.monotonic() + 20
    while any(map(_is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    return False
