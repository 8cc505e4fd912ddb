"""Running a project on a later day and in another zone, with a clock that Replayer has no hand in."""

from contextlib import contextmanager
from pathlib import Path

import pytest

_LIBFAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
needs_faketime = pytest.mark.skipif(not _LIBFAKETIME, reason="libfaketime is not installed")


@contextmanager
def later(days, zone="UTC", **more):
    """The times of files stay."""
    variables = {
        "LD_PRELOAD": str(_LIBFAKETIME),
        "FAKETIME": f"+{round(days * 1440)}m",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
        "TZ": zone,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (variables | more).items():
            patch.setenv(name, value)
        yield
