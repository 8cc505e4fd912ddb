"""Ids that no field's name announces: in an error's words, in a link to the provider, or known by their form alone."""

import re
from collections.abc import Iterator

from replayer.cassette import Request
from replayer.protocols.detect import protocol_of
from replayer.scrub.literals import unescaped
from replayer.scrub.roles import Role
from replayer.scrub.shapes import UUID, has_random_part
from replayer.scrub.texts import Text, to_bytes

_PREFIXED = rb"[a-z]{2,15}[_-][A-Za-z0-9]{20,64}"
_IN_A_SENTENCE = re.compile(rb"(?<![A-Za-z0-9])(?:%b|%b|[0-9a-f]{32})(?![A-Za-z0-9])" % (UUID.pattern, _PREFIXED))
# Alone, in a list, or at the start of a file's name.
_AS_A_VALUE = re.compile(rb'(?:\A|")((?:[a-z]{2,15}_)?%b)(?:_[a-z]+)?(?:\.[a-z]+)?(?:\Z|")' % _PREFIXED)
_LINK = re.compile(rb"(?:http|ws)s?://([^/?\s]+)(/\S*)")
_SIGNED = re.compile(rb"[?&][\w-]*sig(?:nature)?=", re.IGNORECASE)
# A commit or a file's checksum is the same for everyone, and clients hard-code it.
_DIGEST = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
# An event's id, and the address to which an MCP client is to post.
_EVENT_LINE = re.compile(rb"(?m)^(?:id: ?|event: ?endpoint\s+data: ?)(\S+)")
# Anything longer is a document or media.
_LONGEST = 4096


def mentioned_ids(text: Text) -> Iterator[bytes]:
    """The words in a reply that look like ids."""
    values = [field.value for field in text.fields if field.role is Role.OTHER and 20 < len(field.value) < _LONGEST]
    words = [word for field in text.error_fields for word in _IN_A_SENTENCE.findall(field.value[:_LONGEST])]
    words += [word for value in values for word in _AS_A_VALUE.findall(value)]
    # In a model's reply, links are citations.
    if text.exchange and not protocol_of(text.exchange.request):
        addresses = [
            *_own_links(values, text.exchange.request),
            *(_EVENT_LINE.findall(text.data) if text.stream else ()),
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
