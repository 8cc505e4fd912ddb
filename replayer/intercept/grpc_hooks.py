"""Hooks in grpcio. Its sockets are native, so a channel is sent to the gate as to a proxy, whatever its options say."""

from collections.abc import Callable
from functools import partial
from typing import Any

from replayer.authority import authority
from replayer.hosts import grpc_channels
from replayer.portable import grpc_stubs

_PROXY, _USES_PROXY = "grpc.http_proxy", "grpc.enable_http_proxy"


def _through_the_gate(initialise: Callable[..., None], gate_url: str) -> Callable[..., None]:
    def steered(channel: object, target: str, options: Any, *args: Any, **kwargs: Any) -> None:
        chosen = dict(options or ())
        host = target.rpartition("/")[2].rsplit(":", 1)[0].lower()
        if not chosen.get(_USES_PROXY, True):
            grpc_channels.proxies[host] = ""
        elif chosen.get(_PROXY, gate_url) != gate_url:
            grpc_channels.proxies[host] = chosen[_PROXY]
        others = (option for option in options or () if option[0] not in (_PROXY, _USES_PROXY))
        initialise(channel, target, (*others, (_PROXY, gate_url)), *args, **kwargs)

    return steered


def _trusting_us(make_credentials: Callable[..., Any]) -> Callable[..., Any]:
    def trusting(root_certificates: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(root_certificates, bytes):
            grpc_channels.roots.add(root_certificates)
            root_certificates += b"\n" + authority().certificate_pem
        return make_credentials(root_certificates, *args, **kwargs)

    return trusting


def grpc_hooks(gate_url: str) -> list[tuple[str, str, Any]]:
    return [
        *((module, "Channel.__init__", partial(_through_the_gate, gate_url=gate_url)) for module in grpc_stubs.MODULES),
        ("grpc", "ssl_channel_credentials", _trusting_us),
    ]
