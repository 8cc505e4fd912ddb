"""What a live provider can do without, when the start of a test is answered from a recording."""

import re
from collections.abc import Iterable, Sequence

from replayer.cassette import Cassette, Interaction, Request, jsontext
from replayer.placeholders import PLACEHOLDER, with_stand_ins
from replayer.protocols.detect import record_of
from replayer.protocols.fold import fold
from replayer.protocols.loose import obj
from replayer.scrub.identifiers.ids import provider_values
from replayer.scrub.numbering import BLOB_PLACEHOLDER, PROVIDER_PLACEHOLDER


def is_stateless(request: Request) -> bool:
    """Whether it is a model call after which the provider is as it was."""
    protocol = record_of(request)
    if request.method != "POST" or protocol is None or protocol.reuse is None:
        return False
    return not protocol.reuse.leaves_state(obj(jsontext.parse(request.body)))


def is_reusable(item: Interaction) -> bool:
    is_whole = item.response is not None and item.response.end == "complete"
    return is_whole and not item.unverified and is_stateless(item.request)


def provider_only(items: Sequence[Interaction]) -> set[bytes]:
    """The values in recorded replies that a live provider would not take back: it never made them."""
    values = {value.encode() for value in provider_values(Cassette(list(items)))}
    free = {value.encode() for item in items for value in free_values(item)}
    # An id that holds a blob is signed.
    free = {value for value in free if not re.search(BLOB_PLACEHOLDER, value)}
    # A client may change an id's prefix.
    bound = (values - free) | (_cores(values) - _cores(free))
    for item in items:
        for found in PLACEHOLDER.finditer(item.response.text if item.response else ""):
            bound |= {found[0].encode(), with_stand_ins(found[0]).encode()}
    return bound


def free_values(item: Interaction) -> Iterable[str]:
    protocol = record_of(item.request)
    if protocol is None or protocol.reuse is None:
        return ()
    return (value for reply in fold(item) for value in protocol.reuse.free_values(reply))


def _cores(values: set[bytes]) -> set[bytes]:
    return {found[0] for value in values for found in PROVIDER_PLACEHOLDER.finditer(value)}
