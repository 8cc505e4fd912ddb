"""A copy of the process's environment that is quick to read.

`os.environ` decodes each variable whenever it is read. That would be the largest cost of a test, and of a call through
requests. The guard passes on Python's audit events, which tell of every change.
"""

import os
from collections.abc import Mapping

from replayer.portable.processes import process_environ

EVENTS = frozenset({"os.putenv", "os.unsetenv"})
_copy: dict[str, str] = {}


def note_change(name: bytes, value: bytes | None = None) -> None:
    if value is None:
        _copy.pop(os.fsdecode(name), None)
    else:
        _copy[os.fsdecode(name)] = os.fsdecode(value)


def readable(environ: Mapping[str, str]) -> Mapping[str, str]:
    """What `environ` holds now. Windows ignores the case of names, which a copy would not."""
    if environ is not process_environ or os.name == "nt":
        return environ
    # At first, and after `os.reload_environ`.
    if len(_copy) != len(environ):
        _copy.clear()
        _copy.update(environ)
    return _copy.copy()
