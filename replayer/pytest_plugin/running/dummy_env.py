"""Keys that code reads before its test starts: filling the `dummy_env` variables, and saying when one is needed."""

from __future__ import annotations

import os
import re
from traceback import format_exception_only
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from replayer.session.session import Session

# How SDKs and HTTP clients refuse to send a request with no key.
_LACKS_A_KEY = r"(?i)api[ _-]?key|credential|authenticat|Illegal header value b'\w+ '"


def fill(config: pytest.Config, names: tuple[str, ...]) -> dict[str, tuple[str | None, str]]:
    """Returns what each filled variable was before, and its dummy."""
    from replayer.session.variables.stand_ins import dummy_for

    filled = {name: (os.environ.get(name), dummy_for(name)) for name in names if not os.environ.get(name)}
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name, (_, dummy) in filled.items():
        patch.setenv(name, dummy)
    return filled


def advise(report: pytest.TestReport, error: BaseException, session: Session) -> None:
    """A client that refuses its empty key sends no request, so there is no mismatch to explain it."""
    if session.live or not session.cassette or isinstance(error, AssertionError):
        return
    message = "".join(format_exception_only(error))
    add_section = getattr(report.longrepr, "addsection", None)
    if not (add_section and re.search(_LACKS_A_KEY, message)):
        return
    from replayer.match.lost_keys import early_read_advice, variables_sent_in

    if advice := early_read_advice(variables_sent_in(session.cassette), session.settings):
        add_section("replayer", advice)
