"""Installs the hooks, once for a process, and runs scopes under them. With no scope at work the hooks do nothing."""

import os
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple

from replayer.intercept import scope as scopes
from replayer.intercept.door import Door
from replayer.intercept.environment import PROXY_NAMES, companions
from replayer.intercept.pooled import Pooled
from replayer.intercept.redirect import Redirect
from replayer.intercept.scope import Owner, Scope
from replayer.intercept.shortcut import install_shortcut
from replayer.intercept.swapping import Encoded, Variables, decoded, encoded, snapshot, still_ours, swap
from replayer.intercept.uvloop_redirect import redirect_uvloop
from replayer.match.urls import address_of, is_loopback


class _Entry(NamedTuple):
    scope: Scope
    variables: Encoded
    replaced: Encoded
    previous_owner: Owner | None


class Interceptor:
    def __init__(self) -> None:
        self.door = Door()
        self._pooled = Pooled()
        self._entries: list[_Entry] = []
        self._lock = threading.RLock()
        # A client built earlier would go to the company's proxy, and through it to the provider.
        proxies = (os.environ.get(name) for name in (*PROXY_NAMES, "ALL_PROXY", "all_proxy"))
        self._company_proxies = {address_of(url.rstrip("/")) for url in proxies if url}
        self._loopback_proxies = {port for host, port in self._company_proxies if is_loopback(host)}
        scopes.follow_threads()
        Redirect(self.door, self._pooled).install()
        redirect_uvloop()
        for name in ("httpx", "httpx2"):
            with suppress(ImportError):
                install_shortcut(import_module(name), self._capture_port)

    def enter(self, scope: Scope, addresses: Collection[tuple[str, int]], dummies: Variables) -> None:
        """Start, or resume, sending traffic to `scope`. `addresses` are those in its cassette."""
        loopback_ports = {port for host, port in addresses if is_loopback(host) and scope.captures_loopback}
        capture_loopback = bool(loopback_ports or scope.settings.local)
        scope.loopback_ports |= loopback_ports | self._loopback_proxies
        self._pooled.sever(scope, (*addresses, *self._company_proxies))
        self.door.add(scope)
        variables = encoded({**dummies, **dict.fromkeys(PROXY_NAMES, self.door.proxy_url(scope))})
        with self._lock:
            variables |= companions(scope.settings, capture_loopback=capture_loopback)
            self._entries.append(_Entry(scope, variables, swap(variables), scopes.owner.get()))
            scopes.running.append(scope)
        scopes.owner.set(scope)

    def leave(self, scope: Scope) -> None:
        """Stop sending new callers to `scope`. Its own threads and children stay with it until it ends."""
        with self._lock:
            position = scopes.running.index(scope)
            entry, later = self._entries.pop(position), self._entries[position:]
            del scopes.running[position]
            # Scopes of different threads need not end in the order they began.
            for other in later:
                for name in entry.replaced.keys() & other.replaced.keys():
                    other.replaced[name] = entry.replaced.pop(name)
            swap(still_ours(entry.replaced, entry.variables))
        scopes.owner.set(entry.previous_owner)

    def end(self, scope: Scope) -> None:
        if scope in scopes.running:
            self.leave(scope)
        scope.ended = True
        self.door.scopes.pop(scope.token, None)
        if scope.used_sockets:
            self.door.listener.drop(scope.playback)

    def real_environ(self) -> dict[str, str]:
        """The environment as it would be with no scope running."""
        with self._lock:
            environ = snapshot()
            for entry in reversed(self._entries):
                environ |= still_ours(entry.replaced, entry.variables, environ)
        return decoded(environ)

    def _capture_port(self, scope: Scope, port: int) -> None:
        scope.loopback_ports.add(port)
        if scope.live_port:
            self._pooled.sever(scope, ())


_create = cache(Interceptor)
_creating = threading.Lock()


def interceptor() -> Interceptor:
    with _creating:
        return _create()
