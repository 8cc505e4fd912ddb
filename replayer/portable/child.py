"""In a child process: asks the gate what the guard would decide. server/gate.py answers."""

from __future__ import annotations

import errno
import json
from collections.abc import Mapping

# Not `from . import NAME`, which imports `replayer` itself: a child's environment may not have it.
from .clock import follow_parent
from .director import Director, Stub, current, exempted
from .hidden_files import VARIABLE as HIDDEN_FILES
from .hooks import IN_A_PROOF, IN_CHILDREN
from .loopback import is_loopback
from .native import native, process_environ
from .patching import patches
from .variables import NAMES, GateAddress, guard_note, steering_variables, without_steering

_LONGEST_ANSWER = _LONGEST_PATH = 4096


class GateClient(Director):
    def __init__(self, gate: GateAddress, token: str, *, is_hidden: bool) -> None:
        self._gate = gate
        self._token = token
        # This process was not started for a marked test, so its `os.environ` is its own.
        self._is_hidden = is_hidden
        self._told: set[Stub] = set()
        self._destinations: dict[int, tuple[str, int]] = {}

    def hides(self, name: str, port: int) -> bool:
        return self._ask("HIDES", name, port) == "yes"

    def is_marked(self) -> bool:
        """Those hooks ask the gate themselves, so a marked test's child is spared this question."""
        return not self._is_hidden or self.is_guarded()

    def is_unmarked(self) -> bool:
        return not self.is_marked()

    def is_guarded(self) -> bool:
        return self._ask("GUARDED", "-", 0) == "yes"

    def is_recording(self) -> bool:
        return self._ask("RECORDING", "-", 0) == "yes"

    def steer(self, host: str, port: int) -> int | None:
        answer = self._ask("STEER", host, port)
        if answer is None and not is_loopback(host):
            answer = "replayer: the test run that started this process has ended"
        if answer in (None, "direct"):
            return None
        if not str(answer).isdecimal():
            raise ConnectionRefusedError(errno.ECONNREFUSED, answer)
        gate_port = int(str(answer))
        self._destinations[gate_port] = host, port
        return gate_port

    def destination(self, host: str, port: int) -> tuple[str, int]:
        return self._destinations.get(port, (host, port)) if is_loopback(host) else (host, port)

    def announce(self, method: str, host: str, port: int, path: str) -> bool:
        return is_loopback(host) and self._ask("ANNOUNCE", f"{host} {method} {path[:_LONGEST_PATH]}", port) == "yes"

    def note_stub(self, stub: Stub) -> None:
        """With its types, the gate can name the fields of this process's gRPC messages."""
        if stub not in self._told and (stub.request_type or stub.reply_type):
            from .descriptors import described

            told = [stub.path, stub.client_streams, stub.server_streams, described(stub.request_type, stub.reply_type)]
            self._ask("TYPES", json.dumps(told), 0)
            self._told.add(stub)

    def steering(self, environ: Mapping[str, str], *, is_hidden: bool) -> Mapping[str, str]:
        return steering_variables(environ, self._gate, self._token, is_hidden=is_hidden)

    def gate_for_stdio(self) -> tuple[int, str] | None:
        return self._gate.port, self._token

    def native_variables(self) -> Mapping[str, str]:
        return self.steering(process_environ, is_hidden=True) if self._is_hidden else {}

    def certificate_file(self) -> str | None:
        return self._gate.certificate_file

    def _ask(self, question: str, host: str, port: int) -> str | None:
        """None if the gate is gone. On the C class of socket, which no hook of ours or anyone's can change."""
        import _socket

        line = _socket.socket()
        try:
            line.settimeout(None)
            line.connect(("127.0.0.1", self._gate.port))
            line.sendall(f"{question} {self._token or '-'} {port} {host}".encode("unicode_escape") + b"\n")
            return line.recv(_LONGEST_ANSWER).decode().rstrip("\n") or None
        except OSError:
            return None
        finally:
            line.close()


def follow() -> None:
    """From now on, do as the guard that the environment names decides."""
    if note := guard_note(process_environ):
        port, certificate_file, usual_roots = note["gate"]
        gate = GateAddress(port, certificate_file, tuple(usual_roots))
        if note["hidden"]:
            real = without_steering(process_environ, port)
            _set({name: real.get(name) for name in NAMES})
        current.director = GateClient(gate, note["token"], is_hidden=note["hidden"])
        patches.add(IN_CHILDREN)
    else:
        current.director = Director()
    if process_environ.get(HIDDEN_FILES):
        patches.add(IN_A_PROOF)
    follow_parent()
    native.lay()


def adopt(variables: Mapping[str, str | None], work: object = None) -> object:
    """Take on the variables of the test that sent this process a job. Unpickling the job calls this."""
    _set(variables)
    follow()
    return work


def _set(variables: Mapping[str, str | None]) -> None:
    with exempted():
        for name, value in variables.items():
            if value is None:
                process_environ.pop(name, None)
            else:
                process_environ[name] = value
