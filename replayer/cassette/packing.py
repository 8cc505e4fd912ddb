"""Keeping large bodies in little memory. Each request of a conversation starts as the one before it did."""

import gc
from functools import cache

from replayer.cassette.model import Request

_BLOCK = 1 << 16
# Enough of a block's end to tell it from others at the same offset, nearly always.
_TAIL = 64
_BYTES_BETWEEN_COLLECTIONS = 24 << 20

# Bytes, or the blocks that they are joined from.
Packed = bytes | tuple[bytes, ...]


class BlockPool:
    def __init__(self) -> None:
        self._blocks: dict[tuple[int, bytes], bytes] = {}
        self._uncollected = 0

    def pack(self, data: bytes) -> Packed:
        if not is_large(data):
            return data
        blocks = []
        for start in range(0, len(data), _BLOCK):
            end = min(start + _BLOCK, len(data))
            key = end, data[max(start, end - _TAIL) : end]
            if key not in self._blocks or not data.startswith(self._blocks[key], start):
                self._blocks[key] = data[start:end]
            blocks.append(self._blocks[key])
        return tuple(blocks)

    def pack_request(self, request: Request) -> None:
        """From now on, a large body is joined each time that it is read. Others stay as quick to read as they were."""
        if not is_large(body := request.body):
            return
        request.__class__ = _with_packed_body(type(request))
        request.body = self.pack(body)  # type: ignore[assignment]

    def pack_sent(self, request: Request) -> None:
        """httpx keeps each body in a cycle. The collector counts objects, not bytes, and would hardly ever run."""
        self._uncollected += len(request.body)
        self.pack_request(request)
        if self._uncollected > _BYTES_BETWEEN_COLLECTIONS and gc.isenabled():
            self._uncollected = 0
            gc.collect(1)


def is_large(data: bytes) -> bool:
    return len(data) > 2 * _BLOCK


def unpack(packed: Packed) -> bytes:
    return b"".join(packed) if isinstance(packed, tuple) else packed


@cache
def _with_packed_body(kind: type[Request]) -> type[Request]:
    slot = vars(Request)["body"]

    def fields(request: Request) -> tuple[object, ...]:
        return tuple(getattr(request, name) for name in kind.__struct_fields__)

    members = {
        "body": property(lambda self: unpack(slot.__get__(self)), slot.__set__),
        "__eq__": lambda self, other: isinstance(other, kind) and fields(self) == fields(other),
        "__ne__": object.__ne__,
        "__reduce__": lambda self: (kind, fields(self)),
    }
    return kind if isinstance(kind.body, property) else type(kind.__name__, (kind,), members)
