"""The cassette model, its JSON form, and the codecs for bodies."""

from replayer.cassette.model import (
    Cassette,
    Close,
    Ending,
    Frame,
    Framing,
    Headers,
    Interaction,
    Request,
    Response,
    Sender,
    header_lines,
    headers_from,
    media_type,
)

__all__ = [
    "Cassette",
    "Close",
    "Ending",
    "Frame",
    "Framing",
    "Headers",
    "Interaction",
    "Request",
    "Response",
    "Sender",
    "header_lines",
    "headers_from",
    "media_type",
]
