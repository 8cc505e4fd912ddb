"""The one port that this process's proxy variables name, for as long as it lives. A client may keep it for good."""

import os
from functools import partial
from typing import NoReturn

from replayer.intercept.scope import Scope, running
from replayer.playback.playback import Playback
from replayer.server.listener import Listener
from replayer.server.routing import Destination, Refused, Router


class Door:
    def __init__(self) -> None:
        self._open()

    def _open(self) -> None:
        self._process = os.getpid()
        self.scopes: dict[str, Scope] = {}
        # The redirect knows who is connecting, and says so by the client's port. None: a test with no scope.
        self._callers: dict[int, Scope | None] = {}
        # A pooled connection would carry one test's claim into the next.
        self.listener = Listener(self._admit, keep_alive=False)
        self.port = self.listener.port

    def add(self, scope: Scope) -> None:
        if scope.process != self._process:  # A forked child is running tests of its own.
            self._open()
        self.scopes[scope.token] = scope

    def proxy_url(self, scope: Scope) -> str:
        """Child processes are told apart by the user name."""
        return f"http://{scope.token}:x@127.0.0.1:{self.port}"

    def expect(self, client_port: int, scope: Scope | None) -> None:
        self._callers[client_port] = scope

    def _admit(self, client_port: int, token: str | None) -> Router | int:
        if client_port in self._callers:
            scope = self._callers.pop(client_port)
        elif (scope := self.scopes.get(token) if token else next(reversed(running), None)) is None:
            return _refuse
        if scope is None:
            return lambda destination: None
        scope.used_sockets = True
        return scope.live_port or partial(_route, scope)


def _route(scope: Scope, destination: Destination) -> Playback | None:
    if scope.ended:
        _refuse(destination)
    if destination is None or destination[1] == scope.former_port:
        return scope.playback
    return scope.playback if scope.captures(*destination) else None


def _refuse(destination: Destination) -> NoReturn:
    raise Refused("the test that started this caller has ended")
