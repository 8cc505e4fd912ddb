"""Shortening the long strings of requests. A digest stays, so that a changed string is still a mismatch."""

import json
import re
import unicodedata

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, jsontext
from replayer.cassette.limits import JSON_STRING
from replayer.placeholders import PLACEHOLDER
from replayer.placeholders.trimmed import TRIMMED, trim_digest, trimmed

_STRING_OR_KEY = re.compile(b"(" + JSON_STRING + rb")(\s*:)?")
_JOINER = "\u200d"


def trim(scrubbed: Cassette, keep: int) -> Cassette:
    """Keep the first `keep` characters of each string in JSON requests and client frames.

    Scrub first: the start of a cut secret would no longer be recognised.
    """

    def trim_interaction(item: Interaction) -> Interaction:
        frames = item.frames and [
            replace(frame, data=_trim_json(frame.data, keep)) if frame.sender == "client" else frame
            for frame in item.frames
        ]
        return replace(item, request=replace(item.request, body=_trim_json(item.request.body, keep)), frames=frames)

    return replace(scrubbed, interactions=[trim_interaction(item) for item in scrubbed.interactions])


def _trim_json(data: bytes, keep: int) -> bytes:
    def trim_token(token: re.Match[bytes]) -> bytes:
        if token[2] or len(token[0]) <= keep:
            return token[0]
        text = json.loads(token[0])
        short = _shortened(text, keep)
        return token[0] if short == text else jsontext.dump(short)

    return data if jsontext.parse(data) is jsontext.NOT_JSON else _STRING_OR_KEY.sub(trim_token, data)


def _shortened(text: str, keep: int) -> str:
    marker = trimmed(len(text), trim_digest(text))
    # A string that the marker would not shorten stays whole, which spares names and ids.
    if len(text) <= keep + len(marker) or TRIMMED.search(text):
        return text
    cut = next((found.start() for found in PLACEHOLDER.finditer(text) if found.start() < keep < found.end()), keep)
    # An accent stays with its letter, and the parts of a joined emoji stay together.
    while cut and (unicodedata.category(text[cut])[0] == "M" or _JOINER in text[cut - 1 : cut + 1]):
        cut -= 1
    return text[:cut] + marker
