"""Hooks in grpcio's stubs. They are the one place that shows a method's message types, whatever generated them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .director import Stub, current

MODULES = ("grpc._channel", "grpc.aio._channel")
_KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")


def _protobuf_class(found: object) -> Any:
    """Google's SDKs wrap protobuf's classes in those of proto-plus."""
    if isinstance(found, type) and type(found).__module__ == "proto.message":
        return found.pb()  # type: ignore[attr-defined]
    protobuf = sys.modules.get("google.protobuf.message")
    return found if protobuf and isinstance(found, type) and issubclass(found, protobuf.Message) else None


def _noting(make_callable: Callable[..., Any], kind: str) -> Callable[..., Any]:
    def noted(
        channel: object,
        method: str,
        request_serializer: Any = None,
        response_deserializer: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        reply_type = _protobuf_class(getattr(response_deserializer, "__self__", None))
        stub = Stub(method, kind.startswith("stream"), kind.endswith("stream"), reply_type)
        # Such a call begins before its first message.
        if stub.client_streams:
            current.director.note_stub(stub)

        def serialize(message: object) -> Any:
            # A serializer does not tell its class. Its message does.
            current.director.note_stub(stub._replace(request_type=_protobuf_class(type(message))))
            return request_serializer(message) if request_serializer else message

        return make_callable(channel, method, serialize, response_deserializer, *args, **kwargs)

    return noted


HOOKS = [(module, f"Channel.{kind}", partial(_noting, kind=kind)) for module in MODULES for kind in _KINDS]
