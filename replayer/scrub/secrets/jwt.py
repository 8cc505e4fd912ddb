"""A JSON Web Token's placeholder still decodes, since clients read its claims. Its signature is gone."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable

from replayer.cassette.spelling import to_text
from replayer.placeholders import shapes
from replayer.protocols.auth import FAR_FUTURE
from replayer.scrub.looks import UUID
from replayer.scrub.text.literals import Span, splice
from replayer.scrub.text.tokens import json_values

JWT = re.compile(rb"(?P<header>eyJ[\w-]++)\.(?P<claims>eyJ[\w-]++)\.(?P<signature>[\w-]*+)")

# What a token is for, as opposed to whose it is.
_PURPOSES = (b"iss", b"aud", b"scope", b"scp", b"roles", b"ver", b"typ")
_SETTING = re.compile(rb"[a-z_]{0,15}")


def placeholder_for(
    token: bytes, mark: bytes, clean: Callable[[bytes], bytes], now: float, *, anonymous: bool
) -> bytes:
    """`mark` takes the signature's place, and `clean` removes other secrets. An `anonymous` one names no account."""
    parts = JWT.fullmatch(token)
    if not parts or len(parts["claims"]) % 4 == 1:
        return mark
    claims = clean(urlsafe_b64decode(parts["claims"] + b"=="))
    # With no signature, the claims are all that there is to the secret.
    anonymous |= not parts["signature"]
    edits: list[Span] = []
    made_up: dict[bytes, str] = {}
    for slot, start, end in json_values(claims):
        path, value = slot.path, claims[start:end]
        if path == (b"exp",) and re.fullmatch(rb"[\d.]+", value) and int(value.partition(b".")[0] or 0) > now:
            edits.append((start, end, b"%d" % FAR_FUTURE))
        elif anonymous and slot.is_string:
            edits.append((start, end, _anonymous(value, path[0] in _PURPOSES, made_up)))
    new_claims = urlsafe_b64encode(splice(claims, edits)).rstrip(b"=")
    # "A" adds no bits, so the length is kept and the base64 is valid.
    length = max(len(parts["signature"]), len(mark) + 1)
    return b".".join((parts["header"], new_claims, mark.ljust(length + (length % 4 == 1), b"A")))


def _anonymous(value: bytes, is_a_purpose: bool, made_up: dict[bytes, str]) -> bytes:
    def example(real: bytes) -> bytes:
        number = made_up.setdefault(real, str(len(made_up) + 1))
        return shapes.example(shapes.of_account(to_text(real)), "claim", number).encode()

    if is_a_purpose:
        return UUID.sub(lambda found: example(found[0]), value)
    if _SETTING.fullmatch(value):
        return value
    return example(value) + (b"@example.com" if b"@" in value else b"")
