"""Which exchanges are with a provider. Only there does a field's name prove what its value is."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from replayer.cassette import Interaction
from replayer.cassette.spelling import to_bytes
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.detect import protocols, record_of
from replayer.protocols.fields import COMMON, Fields
from replayer.protocols.model_files import is_model_file
from replayer.protocols.record import Protocol
from replayer.providers import provider_of
from replayer.scrub.text.roles import ALL_ENVELOPE

# What a gateway serves beside the models that it fronts.
_RESOURCE = re.compile(
    r"/(?:files|uploads|batches|models|responses|conversations|threads|assistants|vector_stores|containers"
    r"|fine_tuning|realtime|cachedContents|operations|interactions)(?:[/:]|$)"
)
_FIRST_FRAMES = 4


class Exchange(NamedTuple):
    item: Interaction
    is_provider: bool
    is_token_exchange: bool = False
    protocol: Protocol | None = None

    @property
    def failed(self) -> bool:
        return self.item.response is not None and self.item.response.status >= 400

    def fields_of(self, body: bytes, *, sent: bool) -> Fields | None:
        """How to read a body of this exchange. None if all of it is content."""
        if self.is_token_exchange:
            return ALL_ENVELOPE
        if not self.is_provider:
            return None
        if self.protocol is None:
            return COMMON
        is_error = self.failed and not sent
        return None if self.protocol.is_data(body) and not is_error else self.protocol.fields


def exchanges_of(items: list[Interaction]) -> list[Exchange]:
    """A provider is known by its host, by the SDK that calls it, or by a protocol that it speaks in any exchange."""
    records = [record_of(item.request) for item in items]
    speaks = [record is not None and _speaks(item, record) for item, record in zip(items, records, strict=True)]
    gateways = {authority_of(item.request.url) for item, does in zip(items, speaks, strict=True) if does}

    sdks = tuple(sdk for protocol in protocols() for sdk in protocol.sdks)

    def is_provider(item: Interaction) -> bool:
        url = item.request.url
        if is_model_file(item.request):
            return False
        if item.request.headers.get("user-agent", "").startswith(sdks):
            return True
        return is_provider_url(url) or (authority_of(url) in gateways and bool(_RESOURCE.search(item.request.path)))

    return [
        Exchange(item, does or is_provider(item), is_token_exchange(item.request), record)
        for item, record, does in zip(items, records, speaks, strict=True)
    ]


def authority_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def is_provider_url(url: str) -> bool:
    found = re.match(r"\w+://(?:[^/?#]*@)?([^/?#:]+)", url)
    return found is not None and provider_of(found[1].lower()) is not None


def _speaks(item: Interaction, protocol: Protocol) -> bool:
    said = (
        to_bytes(item.request.url),
        item.request.body,
        *(frame.data for frame in (item.frames or ())[:_FIRST_FRAMES]),
    )
    return any(re.search(protocol.evidence, text) for text in said)
