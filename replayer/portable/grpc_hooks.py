"""Hooks in grpcio. Its sockets are native, so a channel is sent to the gate as to a proxy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .director import Stub, current
from .native import native
from .patching import argument, replacing
from .variables import PROXY_NAMES

_PROXY, _USES_PROXY = "grpc.http_proxy", "grpc.enable_http_proxy"
_PROXY_NAMES = (*PROXY_NAMES, "grpc_proxy")
_LOCAL_SCHEMES = ("unix:", "unix-abstract:", "vsock:")


def _protobuf_class(found: object) -> Any:
    """Google's SDKs wrap protobuf's classes in those of proto-plus."""
    if isinstance(found, type) and type(found).__module__ == "proto.message":
        return found.pb()  # type: ignore[attr-defined]
    protobuf = sys.modules.get("google.protobuf.message")
    return found if protobuf and isinstance(found, type) and issubclass(found, protobuf.Message) else None


def noting_types(make_callable: Callable[..., Any], kind: str) -> Callable[..., Any]:
    def noted(*args: Any, **kwargs: Any) -> Any:
        method, serializer = argument(args, kwargs, 1, "method"), argument(args, kwargs, 2, "request_serializer")
        if not issubclass(type(method), str):
            return make_callable(*args, **kwargs)
        reply_type = _protobuf_class(getattr(argument(args, kwargs, 3, "response_deserializer"), "__self__", None))
        stub = Stub(method, kind.startswith("stream"), kind.endswith("stream"), reply_type)
        # Such a call begins before its first message.
        if stub.client_streams:
            current.director.note_stub(stub)

        def serialize(message: object) -> Any:
            # A serializer does not tell its class. Its message does.
            current.director.note_stub(stub._replace(request_type=_protobuf_class(type(message))))
            return serializer(message) if serializer else message

        args, kwargs = replacing(args, kwargs, 2, "request_serializer", serialize)
        return make_callable(*args, **kwargs)

    return noted


def through_the_gate(initialise: Callable[..., Any]) -> Callable[..., Any]:
    def steered(*args: Any, **kwargs: Any) -> Any:
        target, options = argument(args, kwargs, 1, "target"), argument(args, kwargs, 2, "options")
        if not issubclass(type(target), str):
            return initialise(*args, **kwargs)
        # A proxy can't be asked for a local socket, nor for a list of addresses. gRPC takes an empty name for none.
        if target.startswith(_LOCAL_SCHEMES) or ("," in target and not current.director.is_guarded()):
            with native.showing({name: "" if name in _PROXY_NAMES else ours for name, ours in native.laid.items()}):
                return initialise(*args, **kwargs)
        options = tuple(options or ())
        chosen = {option[0]: option[-1] for option in options}
        host = target.rpartition("/")[2].rsplit(":", 1)[0].lower()
        if proxy := current.director.grpc_proxy(host, chosen.get(_PROXY) if chosen.get(_USES_PROXY, True) else ""):
            options = (*(option for option in options if option[0] not in (_PROXY, _USES_PROXY)), (_PROXY, proxy))
        args, kwargs = replacing(args, kwargs, 2, "options", options)
        return initialise(*args, **kwargs)

    return steered


def trusting_us(make_credentials: Callable[..., Any]) -> Callable[..., Any]:
    def trusting(*args: Any, **kwargs: Any) -> Any:
        if type(roots := argument(args, kwargs, 0, "root_certificates")) is bytes:
            args, kwargs = replacing(args, kwargs, 0, "root_certificates", current.director.grpc_roots(roots))
        return make_credentials(*args, **kwargs)

    return trusting
