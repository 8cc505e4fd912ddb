"""Watching processes that a test started. Linux only."""

import os
import select
import sys
from contextlib import contextmanager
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
    assert pids
    handles = [os.pidfd_open(pid) for pid in pids]
    yield
    for handle in handles:
        assert select.select([handle], [], [], 20)[0]
        os.close(handle)
