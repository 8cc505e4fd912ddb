"""`block_network`: a test's connections that no cassette takes are refused."""

import ipaddress
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, NamedTuple

import pytest

from replayer.hosts.rules import Route, is_local, replayer_ports
from replayer.intercept.guard import guard
from replayer.modes import Mode
from replayer.portable.director import exempt
from replayer.portable.dns import name_of

_ARGUMENTS = ("allowed_hosts", "allow_private_ips")


class Allowance(NamedTuple):
    hosts: list[str]
    private_ips: bool

    def covers(self, host: str) -> bool:
        with suppress(ValueError):
            if self.private_ips and ipaddress.ip_address(host).is_private:
                return True
        return any(re.match(pattern, host) for pattern in self.hosts)

    def refusal(self, host: object) -> RuntimeError:
        """Suites match on pytest-recording's words."""
        allowed = ", ".join([*map(repr, self.hosts), *["private IPs"] * self.private_ips])
        return RuntimeError(f"Network is disabled for host {host!r}" + (allowed and f" (allowed hosts: {allowed})"))


def chosen(request: pytest.FixtureRequest, name: str) -> Any:
    marker = request.node.get_closest_marker("block_network")
    given = (marker and marker.kwargs.get(name)) or request.config.getoption(name, None)
    return given or request.getfixturevalue("vcr_config").get(name)


def allowance(request: pytest.FixtureRequest) -> Allowance:
    hosts, private_ips = map(request.getfixturevalue, _ARGUMENTS)
    return Allowance(list(hosts or ()), private_ips)


def is_blocked(request: pytest.FixtureRequest, mode: Mode | None) -> bool:
    """`mode` is that of the test's cassette, if it has one."""
    marker = request.node.get_closest_marker("block_network")
    if marker and (marker.args or not marker.kwargs.keys() <= set(_ARGUMENTS)):
        raise pytest.UsageError(
            "Invalid arguments to `block_network`. It accepts only the following keyword arguments: "
            "`allowed_hosts`, `allow_private_ips`."
        )
    return bool(marker or request.config.getoption("block_network")) and not (mode and mode.goes_live)


@contextmanager
def blocking(request: pytest.FixtureRequest, mode: Mode | None) -> Iterator[None]:
    if not is_blocked(request, mode):
        yield
        return
    allowed = allowance(request)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("connect", "connect_ex"):
            patch.setattr(socket.socket, name, _guarded(getattr(socket.socket, name), allowed))
        yield


def _guarded(connect: Callable[..., Any], allowed: Allowance) -> Callable[..., Any]:
    # The updated attributes tell the guard that its own hook is still in place.
    @wraps(connect, assigned=())
    def network_guard(client: socket.socket, address: Any) -> Any:
        if not exempt.get():
            _check(client, address, allowed)
        return connect(client, address)

    return network_guard


def _check(client: socket.socket, address: Any, allowed: Allowance) -> None:
    is_internet = client.family in (socket.AF_INET, socket.AF_INET6)
    given = address[0] if is_internet else "" if isinstance(address, tuple) else address
    host = given.decode() if isinstance(given, bytes | bytearray) else given
    if is_internet:
        host, port = name_of(host, address[1]), address[1]
        receiver, is_ours = guard().receiver(), is_local(host) and port in replayer_ports
        if receiver and (is_ours or receiver.rules.route(host, port) is Route.CAPTURE):
            return
        if is_ours and port == guard().gate.port:
            raise allowed.refusal("behind Replayer's proxy, which this client has read before the test")
    if not allowed.covers(host):
        raise allowed.refusal(given)
