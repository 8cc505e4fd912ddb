"""Running the user's COMMAND beside the recorder or the server."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import threading
from argparse import ArgumentTypeError
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

from replayer.errors import UsageError

_PR_SET_PDEATHSIG = 1


class Outcome(NamedTuple):
    code: int
    interrupted: bool


def run_command(command: list[str], variables: Mapping[str, str | None]) -> Outcome:
    """Run `command` with `variables` (None unsets one). With no command, print them and wait to be interrupted."""
    signals: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        if child and len(signals) > 1:
            child.kill()
        elif child and not (number == signal.SIGINT and _has_terminal()):
            child.send_signal(number)

    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):
            handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        if not command:
            exports = (f"export {name}={shlex.quote(value)}" for name, value in variables.items() if value is not None)
            print("\n".join(exports), flush=True)
            while not signals:
                threading.Event().wait(0.05)
            return Outcome(0, interrupted=True)
        child = _start(command, variables)
        code = child.wait()
    return Outcome(code if code >= 0 else 128 - code, interrupted=bool(signals))


def _start(command: list[str], variables: Mapping[str, str | None]) -> "subprocess.Popen[bytes]":
    die_with_parent = None
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl

        def die_with_parent() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    environ = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
    try:
        return subprocess.Popen(command, env=environ, preexec_fn=die_with_parent)
    except OSError as error:
        raise UsageError(f"{command[0]} can't be run: {error.strerror}") from None


def _has_terminal() -> bool:
    """A terminal sends Ctrl-C to the child itself, and a second one would cut its clean-up short."""
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        return False


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)
