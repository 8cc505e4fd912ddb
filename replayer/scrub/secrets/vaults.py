"""What a cloud's secret store hands out is a secret, whatever it looks like. To add a store, add it to `_STORES`."""

import binascii
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from replayer.cassette.spelling import to_bytes
from replayer.scrub.looks import has_random_part
from replayer.scrub.text.texts import Text
from replayer.scrub.text.tokens import Syntax, json_unquote, json_values


class _Store(NamedTuple):
    # Searched in the URL and in the operation that AWS names in a header.
    called: str
    fields: tuple[bytes, ...]
    # What the reply must hold too, where the store also keeps plain settings.
    sign: bytes = b""
    in_base64: bool = False


_STORES = (
    _Store(r"secretsmanager\.", (b"SecretString", b"RandomPassword")),
    _Store(r"secretsmanager\.", (b"SecretBinary",), in_base64=True),
    _Store(r"AmazonSSM\.GetParameter", (b"Value",), sign=b"SecureString"),
    _Store(r"TrentService\.", (b"Plaintext", b"PrivateKeyPlaintext"), in_base64=True),
    _Store(r"//secretmanager\.", (b"data",), in_base64=True),
    _Store(r"\.vault\.azure\.\w+(?::\d+)?/secrets/", (b"value",)),
)
_NAMED_AS_A_SECRET = re.compile(rb"(?i)pass|pw|secret|token|key")


def handed_out(reply: Text) -> Iterator[bytes]:
    if reply.syntax is not Syntax.JSON or reply.stream:
        return
    request = reply.exchange.item.request
    called = f"{request.url} {request.headers.get('x-amz-target', '')}"
    for store in (store for store in _STORES if re.search(store.called, called)):
        for field in reply.fields:
            if field.label.key in store.fields and store.sign in _object_around(reply, field.index):
                value = to_bytes(json_unquote(field.value))
                with suppress(binascii.Error):
                    yield from _parts(b64decode(value) if store.in_base64 else value)


def _object_around(reply: Text, index: int) -> bytes:
    """The values in the same innermost object. Every other piece is what lies between two values."""
    borders = [place for place in range(0, len(reply.pieces), 2) if re.search(rb"[{}]", reply.pieces[place])]
    start = max((place for place in borders if place < index), default=0)
    end = min((place for place in borders if place > index), default=None)
    return b" ".join(reply.pieces[start:end])


def _parts(secret: bytes) -> Iterator[bytes]:
    """An object stays one, with its plain settings, since the code will parse it."""
    if not re.match(rb'\s*\{\s*"', secret):
        yield secret.strip()
        return
    for slot, start, end in json_values(secret):
        value = to_bytes(json_unquote(secret[start:end]))
        is_named = isinstance(key := slot.path[-1], bytes) and _NAMED_AS_A_SECRET.search(key)
        if slot.is_string and (is_named or has_random_part(value)):
            yield value
