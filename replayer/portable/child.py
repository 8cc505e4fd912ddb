"""In a child process: asks the gate what the guard would decide. server/gate.py answers."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Mapping

# Not `from . import NAME`, which imports `replayer` itself: a child's environment may not have it.
from .announcing import HOOKS as ANNOUNCING
from .announcing import HTTPX_HOOKS
from .caches import HOOKS as CACHES
from .connections import HOOKS as CONNECTIONS
from .director import Director, Stub, current
from .grpc_stubs import HOOKS as GRPC_STUBS
from .lookups import HOOKS as LOOKUPS
from .loopback import is_loopback
from .patching import patches
from .processes import HOOKS as PROCESSES
from .trust import HOOKS as TRUST
from .variables import GateAddress, guard_note, steering_variables, still_ours

HOOKS = [*LOOKUPS, *CONNECTIONS, *ANNOUNCING, *TRUST, *PROCESSES, *CACHES, *GRPC_STUBS]
_LONGEST_ANSWER = _LONGEST_PATH = 4096


class GateClient(Director):
    def __init__(self, gate: GateAddress, token: str) -> None:
        self._gate = gate
        self._token = token
        self._told: set[Stub] = set()
        self._destinations: dict[int, tuple[str, int]] = {}

    def hides(self, name: str, port: int) -> bool:
        return self._ask("HIDES", name, port) == "yes"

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

    def environment_for_child(self, environ: dict[str, str]) -> dict[str, str]:
        return with_steering(environ, self._gate, self._token, is_guarded=self.is_guarded())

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


def with_steering(environ: dict[str, str], gate: GateAddress, token: str, *, is_guarded: bool) -> dict[str, str]:
    """A guarded caller's child is steered whatever its environment. Any other keeps what the caller gave it."""
    if is_guarded:
        return {**environ, **steering_variables(environ, gate, token)}
    note = guard_note(environ)
    if note is None or note["gate"][0] != gate.port:
        return environ
    untouched = still_ours(environ, note)
    wanted = steering_variables(environ, gate, token, overriding=False)
    return {**environ, **{name: wanted[name] for name in wanted if name in untouched or name not in note["changed"]}}


def follow(environ: Mapping[str, str]) -> None:
    """From now on, do as the guard that `environ` names decides."""
    note = guard_note(environ)
    if note is None:
        current.director = Director()
        return
    port, certificate_file, usual_roots = note["gate"]
    current.director = GateClient(GateAddress(port, certificate_file, tuple(usual_roots)), note["token"])
    patches.add([*HOOKS, *HTTPX_HOOKS])


def adopt(variables: Mapping[str, str | None], work: object = None) -> object:
    """Take on the variables of the test that sent this process a job. Unpickling the job calls this."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    follow(os.environ)
    return work
