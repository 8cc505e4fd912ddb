"""Whether an address is captured, blocked or left alone."""

import platform
from collections.abc import Callable, Collection, Container, Mapping
from enum import Enum
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Literal

from replayer.match.urls import address_of
from replayer.portable.loopback import is_loopback
from replayer.protocols.detect import is_llm_path
from replayer.settings import Settings

# The ports that Replayer's own servers in this process listen on.
replayer_ports: set[int] = set()
# Which calls are captured on a loopback port that the tests did not open.
LoopbackCalls = Literal["llm", "all", "none"]
WEB_PORTS = (80, 443)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


class Route(Enum):
    CAPTURE = "to the cassette"
    DIRECT = "to the server itself"
    BY_REQUEST = "unknown until a request shows its path"


class PortOwner(Enum):
    TESTS = "this process or one of its descendants"
    OTHER = "another program"
    NOBODY = "the port is closed"


class HostRules:
    """The rules of one session. A loopback port that turns out to serve an LLM is captured whole from then on."""

    def __init__(
        self,
        settings: Settings,
        recorded: Collection[tuple[str, int]],
        *,
        loopback_calls: LoopbackCalls,
        owner_of: Callable[[str, int, bool], PortOwner],
        environ: Callable[[], Mapping[str, str]],
        answers_closed_port: Callable[[str], bool] | None = None,
    ) -> None:
        self._answers_closed_port = answers_closed_port
        self._settings = settings
        self._loopback_calls = loopback_calls
        self._owner_of = owner_of
        self._environ = environ
        self._recorded: set[tuple[str, int]] = set()
        self.held_ports: set[int] = set()
        self.hold(recorded)
        # While recording, any call on another program's port is taken, since a later one may show it to be an LLM.
        self.is_recording = False
        # Scripts answer for a server that need not be running.
        self.has_scripts = False
        # Python's clients name a request's path before they connect. On these ports, others are accepted to hear it.
        self.ports_to_ask: Container[int] = ()
        # The loopback ports that were connected to, for the summary.
        self.seen_ports: dict[int, PortOwner] = {}
        # An HTTP request went to a loopback server that was left alone.
        self.has_called_loopback_app = False

    def hold(self, recorded: Collection[tuple[str, int]]) -> None:
        """Take the addresses in a cassette."""
        self._recorded.update(recorded)
        self.held_ports |= {port for host, port in recorded if is_local(host) and self._loopback_calls != "none"}

    def captures(self, host: str, port: int) -> bool:
        """Whether all traffic to an address belongs in the cassette. Port 0 asks for every port."""
        if self.passes(host, port):
            return self._is_proxy(host, port)
        if not is_local(host):
            return True
        if port in replayer_ports or not port:
            return False
        return port in self.held_ports or is_listed(self._settings.local, host, port)

    def keeps(self, host: str, port: int) -> bool:
        """For a request that has reached the recorder, perhaps with only its Host header to say where it goes."""
        return self.captures(host, port) or (
            self._loopback_calls == "all" and self.route(host, port, "GET", "/") is Route.CAPTURE
        )

    def is_known_provider(self, host: str, port: int) -> bool:
        """Whether a connection that is already open must go. One on another port may be a database's."""
        is_web = port in WEB_PORTS or (host, port) in self._recorded or is_local(host)
        # A connection from before the guard shows a proxy's port, with its bare address or the name of the host beyond.
        may_be_proxied = any(number == port for _, number in self._proxies)
        return ((is_web or may_be_proxied) and self.captures(host, port)) or self._is_proxy(host, port)

    def route(self, host: str, port: int, method: str | None = None, path: str = "") -> Route:
        """For a connection, or with `method` for one request."""
        if self.captures(host, port):
            if is_local(host):
                self.seen_ports.setdefault(port, PortOwner.OTHER)
            return Route.CAPTURE
        if port in replayer_ports or self.passes(host, port):
            return Route.DIRECT
        if method is None and self._is_proxy(host, port):
            return Route.CAPTURE
        route = Route.DIRECT if self._loopback_calls == "none" else self._route_loopback(host, port, method, path)
        self.has_called_loopback_app |= route is Route.DIRECT and method is not None
        return route

    def route_unread(self, port: int) -> Route:
        """For HTTPS to another program's loopback port, where the path can't be seen."""
        if self._loopback_calls != "all" or self._owner_of("localhost", port, True) is PortOwner.TESTS:
            return Route.DIRECT
        self.held_ports.add(port)
        return Route.CAPTURE

    @property
    def passes_any(self) -> bool:
        return bool(self._settings.passthrough or self._settings.vcr_rules.passthrough_patterns)

    def passes(self, host: str, port: int) -> bool:
        """Whether `passthrough` lists an address."""
        patterns = self._settings.vcr_rules.passthrough_patterns
        return is_listed(self._settings.passthrough, host, port) or any(item.fullmatch(host) for item in patterns)

    def _route_loopback(self, host: str, port: int, method: str | None, path: str) -> Route:
        is_wanted = method is not None and (self._loopback_calls == "all" or is_llm_path(path.partition("?")[0]))
        if method and not (is_wanted or self.is_recording):
            return Route.DIRECT
        # Such a call is only noted, in case a later one shows the port to serve an LLM.
        if method and not is_wanted and self.seen_ports.get(port) is PortOwner.OTHER:
            return Route.CAPTURE
        owner = self._owner_of(host, port, is_wanted)
        if owner is PortOwner.NOBODY:
            return self._route_closed(port, method, path, is_wanted)
        self.seen_ports[port] = owner
        return Route.DIRECT if owner is PortOwner.TESTS else self._take(port, method, is_wanted)

    def _route_closed(self, port: int, method: str | None, path: str, is_wanted: bool) -> Route:
        if method is None and port in self.ports_to_ask:
            return Route.BY_REQUEST
        if is_wanted and self._answers_closed_port and not self.has_scripts:
            is_wanted = self._answers_closed_port(path.partition("?")[0])
        if self.has_scripts:
            expects_answer = is_wanted or self._loopback_calls == "all"
        else:
            # A GET is a test waiting for its own server to start.
            expects_answer = is_wanted and method not in ("GET", "HEAD")
        return self._take(port, method, is_wanted) if expects_answer else Route.DIRECT

    def _take(self, port: int, method: str | None, is_wanted: bool) -> Route:
        if is_wanted:
            self.held_ports.add(port)
        return Route.CAPTURE if method else Route.BY_REQUEST

    def _is_proxy(self, host: str, port: int) -> bool:
        """A company proxy would carry a client to the provider, wherever it runs and whatever `passthrough` says."""
        return any(
            number == port and (name == host or (is_local(name) and is_local(host))) for name, number in self._proxies
        )

    @cached_property
    def _proxies(self) -> set[tuple[str, int]]:
        urls = (url for name, url in self._environ().items() if url and name.lower() in _PROXY_VARIABLES)
        return {address_of(url.rstrip("/")) for url in urls}


def is_local(host: str) -> bool:
    return is_loopback(host) or host == _own_name()


def is_listed(patterns: tuple[str, ...], host: str, port: int) -> bool:
    """Each pattern is a host or `host:port`, with `*` as a wildcard. The names of loopback all mean the same."""
    if not patterns:
        return False
    names = (host, "localhost", "127.0.0.1") if is_local(host) else (host,)
    if not port:
        patterns = tuple(pattern.partition(":")[0] for pattern in patterns)
    return any(
        fnmatchcase(text, pattern) for name in names for text in (name, f"{name}:{port}") for pattern in patterns
    )


@cache
def _own_name() -> str:
    return platform.node().lower()
