"""What is known of gRPC methods: from this process's stubs, from those of its children, and from cassettes."""

import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from replayer.cassette.compression import Decoder
from replayer.cassette.model import Interaction, Types
from replayer.errors import CassetteError
from replayer.portable.descriptors import described
from replayer.portable.director import Stub

_PACKED_TYPE = re.compile(rb'"@type":"[^"]*/([\w.]+)"')


@dataclass
class Method:
    """The types are protobuf's classes. A call that is under way may still learn that of its requests."""

    client_streams: bool = False
    server_streams: bool = False
    reply_type: Any = None
    request_type: Any = None

    def lend(self) -> str:
        """A word by which the capture finds this again, once the call has passed through the recorder."""
        lent[key := str(id(self))] = self
        return key


# By path.
own: dict[str, Method] = {}
of_children: dict[str, Method] = {}
lent: WeakValueDictionary[str, Method] = WeakValueDictionary()


def note(stub: Stub, known: dict[str, Method] = own) -> None:
    method = known.setdefault(stub.path, Method())
    method.client_streams, method.server_streams = stub.client_streams, stub.server_streams
    # An interceptor makes a stub for each call, which must not undo what a call under way has shown.
    if stub.request_type or stub.reply_type is not method.reply_type:
        method.request_type = stub.request_type
    method.reply_type = stub.reply_type


def note_from_child(text: str) -> None:
    """Where its types can't be built here, the child's messages go by field number."""
    with suppress(CassetteError, msgspec.DecodeError):
        path, client_streams, server_streams, types = msgspec.json.decode(text, type=tuple[str, bool, bool, Types])
        note(Stub(path, client_streams, server_streams, *_classes(types)), of_children)


def types_of(method: Method, messages: Iterable[bytes]) -> Types | None:
    """What a cassette keeps, so that any process can turn these messages back into bytes."""
    if not (method.request_type or method.reply_type):
        return None
    pool = (method.reply_type or method.request_type).DESCRIPTOR.file.pool
    named = {name.decode() for message in messages for name in _PACKED_TYPE.findall(message)}
    packed = frozenset(name for name in named if _holds(pool, name))
    return Types(**described(method.request_type, method.reply_type, packed))


def recorded_method(items: list[Interaction]) -> Method | None:
    """From the recordings of one path. None if they were stored without their types."""
    if not (stored := [item.types for item in items if item.types]):
        return None
    # A stream in which the client said nothing has no type for requests, and each Any adds a type.
    fullest = max(stored, key=lambda types: (types.request != "", len(types.descriptors)))
    client_streams = any(item.frames is not None for item in items)
    return _method(fullest, client_streams, any(item.response and item.response.framing for item in items))


@lru_cache(maxsize=256)
def _method(types: Types, client_streams: bool, server_streams: bool) -> Method:
    return Method(client_streams, server_streams, *_classes(types))


def _holds(pool: Any, name: str) -> bool:
    """A Struct may have the key "@type" too."""
    try:
        return bool(pool.FindMessageTypeByName(name))
    except KeyError:
        return False


@lru_cache(maxsize=256)
def _classes(types: Types) -> tuple[Any, ...]:
    """Those of the reply and the request, in a pool of their own."""
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory
    except ImportError:
        raise CassetteError(
            "its recording names the fields of its messages, which takes protobuf. Install that beside Replayer"
        ) from None
    pool = descriptor_pool.DescriptorPool()
    try:
        for file in descriptor_pb2.FileDescriptorSet.FromString(Decoder("deflate")(b64decode(types.descriptors))).file:
            pool.AddSerializedFile(file.SerializeToString())
        return tuple(
            message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) if name else None
            for name in (types.reply, types.request)
        )
    except (CassetteError, message.DecodeError, KeyError, TypeError, ValueError) as error:
        raise CassetteError(f'the "types" of its recording are damaged: {error}. Record it again') from None
