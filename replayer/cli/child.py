"""Running the user's COMMAND beside the recorder or the server."""

import ctypes
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from replayer.errors import UsageError
from replayer.runs import STOP_SIGNALS

# On Windows, Python runs no signal handler while it waits for a process.
_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1
_STATUS_CONTROL_C_EXIT = 0xC000013A


class CommandResult(NamedTuple):
    code: int
    interrupted: bool


def run_command(command: list[str], variables: Mapping[str, str | None]) -> CommandResult:
    """Run `command` with `variables` (None unsets one). With no command, print them and wait to be interrupted."""
    signals: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def interrupt(number: int) -> None:
        signals.append(number)
        if child and len(signals) > 1:
            child.kill()
        elif child and not _reached_child_too(number):
            child.send_signal(number)

    with on_stop_signal(interrupt):
        if not command:
            lines = (_export_line(name, value) for name, value in variables.items() if value is not None)
            print("\n".join(lines), flush=True)
            while not signals:
                time.sleep(_POLL_SECONDS)
            return CommandResult(0, interrupted=True)
        child = _start(command, variables)
        while child.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS if sys.platform == "win32" else None)
    return CommandResult(_as_a_shell_reports(child.returncode), interrupted=bool(signals))


@contextmanager
def on_stop_signal(handler: Callable[[int], object]) -> Iterator[None]:
    """In this block, a signal to stop calls `handler` with its number, and does nothing else."""
    with ExitStack() as restore:
        for number in STOP_SIGNALS:
            restore.callback(signal.signal, number, signal.signal(number, lambda received, _: handler(received)))
        yield


def _export_line(name: str, value: str) -> str:
    """A person at a Windows console gets the words of their shell. A program that reads the lines always gets sh's."""
    if sys.platform != "win32" or not sys.stdout.isatty() or "SHELL" in os.environ:
        return f"export {name}={shlex.quote(value)}"
    if "PROMPT" in os.environ:  # cmd.exe sets this, and PowerShell doesn't.
        return f'set "{name}={value}"'
    quoted = value.replace("'", "''")
    return f"$env:{name} = '{quoted}'"


def _start(command: list[str], variables: Mapping[str, str | None]) -> "subprocess.Popen[bytes]":
    die_with_parent = None
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl

        def die_with_parent() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    elif sys.platform == "win32":
        # Left to itself, Windows misses `npm`, which is npm.cmd, and prefers our own folder's `python` to PATH's.
        command = [shutil.which(command[0]) or command[0], *command[1:]]

    environ = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
    try:
        return subprocess.Popen(command, env=environ, preexec_fn=die_with_parent)
    except OSError as error:
        raise UsageError(f"{command[0]} can't be run: {error.strerror}") from None


def _reached_child_too(number: int) -> bool:
    """A terminal sends its keys' signals to the child itself, and a second one would cut its clean-up short."""
    if sys.platform == "win32":
        return number != signal.SIGTERM
    try:
        return number == signal.SIGINT and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        return False


def _as_a_shell_reports(returncode: int) -> int:
    if returncode == _STATUS_CONTROL_C_EXIT:
        return 128 + signal.SIGINT
    return returncode if returncode >= 0 else 128 - returncode


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)
