"""Hooks in grpcio. Its sockets are native, so a channel is sent to the gate as to a proxy, whatever its options say.

Its stubs are the one place that shows a method's message types, whatever generated them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from replayer.authority import authority
from replayer.cassette.messages import Method, methods
from replayer.hosts import grpc_channels

_MODULES = ("grpc._channel", "grpc.aio._channel")
_PROXY, _USES_PROXY = "grpc.http_proxy", "grpc.enable_http_proxy"


def _protobuf_class(found: object) -> Any:
    """Google's SDKs wrap protobuf's classes in those of proto-plus."""
    if isinstance(found, type) and type(found).__module__ == "proto.message":
        return found.pb()  # type: ignore[attr-defined]
    return found if isinstance(found, type) and hasattr(found, "DESCRIPTOR") else None


def _noting_types(make_callable: Callable[..., Any], kind: str) -> Callable[..., Any]:
    def noted(
        channel: object,
        method: str,
        request_serializer: Any = None,
        response_deserializer: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        # An interceptor makes a stub for each call, which must not undo what a call under way has shown.
        known = methods.setdefault(method, Method())
        known.client_streams, known.server_streams = kind.startswith("stream"), kind.endswith("stream")
        known.reply_type = _protobuf_class(getattr(response_deserializer, "__self__", None))

        def serialize(message: object) -> Any:
            # A serializer does not tell its class. Its message does.
            known.request_type = _protobuf_class(type(message))
            return request_serializer(message) if request_serializer else message

        return make_callable(channel, method, serialize, response_deserializer, *args, **kwargs)

    return noted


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
    kinds = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
    return [
        *((module, f"Channel.{kind}", partial(_noting_types, kind=kind)) for module in _MODULES for kind in kinds),
        *((module, "Channel.__init__", partial(_through_the_gate, gate_url=gate_url)) for module in _MODULES),
        ("grpc", "ssl_channel_credentials", _trusting_us),
    ]
