"""Ids that no field's name announces: in an error's words, in a link to the provider, or known by their form alone."""

import re
from collections.abc import Iterator

from replayer.cassette import Request
from replayer.cassette.spelling import to_bytes
from replayer.protocols.fields import Role
from replayer.scrub.looks import UUID, has_random_part
from replayer.scrub.text.literals import unescaped
from replayer.scrub.text.texts import Field, Text

_PREFIXED = rb"[a-z]{2,15}[_-][A-Za-z0-9]{20,64}"
_IN_A_SENTENCE = re.compile(rb"(?<![A-Za-z0-9])(?:%b|%b|[0-9a-f]{32})(?![A-Za-z0-9])" % (UUID.pattern, _PREFIXED))
# Alone, or at the start of a file's name.
_AS_A_VALUE = re.compile(rb"((?:[a-z]{2,15}_)?%b)(?:_[a-z]+)?(?:\.[a-z]+)?" % _PREFIXED)
_LINK = re.compile(rb"(?:http|ws)s?://([^/?\s]+)(/\S*)")
_SIGNED = re.compile(rb"[?&][\w-]*sig(?:nature)?=", re.IGNORECASE)
# A commit or a file's checksum is the same for everyone, and clients hard-code it.
_DIGEST = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
_EVENT_ID = re.compile(rb"(?m)^id: ?(\S+)")
# Anything longer is a document or media.
_LONGEST = 4096


def mentioned_ids(text: Text, fields: list[Field]) -> Iterator[bytes]:
    """The words that look like ids, in some fields of a provider's reply."""
    values = [field.value for field in fields if field.role is Role.OTHER and 20 < len(field.value) < _LONGEST]
    errors = text.error_fields if text.rules else ()
    words = [word for field in errors for word in _IN_A_SENTENCE.findall(field.value[:_LONGEST])]
    words += [found[1] for found in map(_AS_A_VALUE.fullmatch, values) if found]
    # In a model's reply, links are citations.
    protocol = text.exchange.protocol
    if not (protocol and protocol.folder):
        addresses = [
            *_own_links(values, text.exchange.item.request),
            *(_EVENT_ID.findall(text.data) if text.stream else ()),
        ]
        words += [word for word in re.findall(rb"[\w-]{16,}", b" ".join(addresses)) if not _DIGEST.fullmatch(word)]
    return filter(has_random_part, words)


def _own_links(values: list[bytes], request: Request) -> Iterator[bytes]:
    """The path and query of each link that leads to the provider, or that it signed."""
    provider = _owner(to_bytes(request.url.partition("://")[2].partition("/")[0]))
    for link in filter(None, map(_LINK.fullmatch, map(unescaped, values))):
        if _owner(link[1]) == provider or _SIGNED.search(link[2]):
            yield link[2]


def _owner(host: bytes) -> list[bytes]:
    """The same for api.replicate.com and replicate.delivery."""
    return host.split(b".")[-2:-1]
