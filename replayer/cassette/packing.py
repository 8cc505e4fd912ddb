"""Keeping large bodies in little memory. Each request of a conversation starts as the one before it did."""

import gc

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

    def pack_sent(self, request: "PackedRequest") -> None:
        """httpx keeps each body in a cycle. The collector counts objects, not bytes, and would hardly ever run."""
        if is_large(body := request.body):
            _BODY.__set__(request, self.pack(body))
            self._uncollected += len(body)
            if self._uncollected > _BYTES_BETWEEN_COLLECTIONS and gc.isenabled():
                self._uncollected = 0
                gc.collect(1)


def is_large(data: bytes) -> bool:
    return len(data) > 2 * _BLOCK


def unpack(packed: Packed) -> bytes:
    return b"".join(packed) if isinstance(packed, tuple) else packed


_BODY = vars(Request)["body"]


class PackedRequest(Request):
    """Its body may be given as blocks, and is joined each time that it is read."""

    body = property(lambda self: unpack(_BODY.__get__(self)), _BODY.__set__)

    def __eq__(self, other: object) -> bool:
        names = self.__struct_fields__
        is_alike = isinstance(other, Request) and other.__struct_fields__ == names
        return is_alike and all(getattr(self, name) == getattr(other, name) for name in names)

    def __ne__(self, other: object) -> bool:
        return not self == other
