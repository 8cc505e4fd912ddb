"""A WebSocket's subprotocol may carry a key, and a client refuses any that it did not offer."""

from replayer.cassette import Headers
from replayer.placeholders import PLACEHOLDER_BYTES

_NAME = "sec-websocket-protocol"


def as_offered(reply: Headers, request: Headers) -> Headers:
    """The header that names the client's own offer, if the recorded choice has a placeholder in it."""
    chosen = reply.get(_NAME, "")
    if not (hole := PLACEHOLDER_BYTES.search(chosen.encode(errors="replace"))):
        return {}
    offers = [
        offer for offer in request.get(_NAME, "").replace(",", " ").split() if offer.startswith(chosen[: hole.start()])
    ]
    # Where the key is all of it, it follows a word such as "token".
    return {_NAME: offers[-1]} if offers else {}
