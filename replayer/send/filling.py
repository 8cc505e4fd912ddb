"""Turning a recorded request into one for the gateway: placeholders are filled, and ids become the gateway's own."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, Headers, Interaction, Request, jsontext
from replayer.protocols.fold import fold, fold_turns
from replayer.scrub.ids import provider_values
from replayer.scrub.placeholders import PLACEHOLDER

_Place = tuple[str, ...]
# These describe the recording client's connection, or sign bytes that have changed.
_NOT_SENT = ("accept-encoding", "cookie", "x-amz-content-sha256")
_URL_SEPARATOR = re.compile(r"[/?&=]")
_SHORTEST_ID = 4


class Filler:
    """`headers` are added to every request, and `given` holds the user's values for placeholders."""

    def __init__(self, scrubbed: Cassette, headers: Headers, given: Mapping[str, str]) -> None:
        calls = {call.id for item in scrubbed.interactions for reply in fold(item) for call in reply.tool_calls}
        # The scrubber leaves counters such as `call_0` alone, but the gateway has its own.
        self._ids = provider_values(scrubbed) | {call for call in calls if call and len(call) >= _SHORTEST_ID}
        self._headers = headers
        self._values = dict(given)
        # Ids and placeholders that were sent as recorded, for want of a value.
        self.unfilled: dict[str, None] = {}

    def request(self, recorded: Request) -> Request:
        """Its URL is a path and a query."""
        parts = urlsplit(recorded.url)
        query = "&".join(pair for pair in parts.query.split("&") if self._is_sendable(pair))
        url = self._fill(f"{parts.path}?{query}" if query else parts.path, quote)
        headers = {
            name: self._fill(value, str)
            for name, value in recorded.headers.items()
            if name not in _NOT_SENT and self._is_sendable(value)
        }
        return Request(recorded.method, url, headers | self._headers, self._fill_body(recorded.body))

    def frame(self, recorded: Frame) -> Frame:
        return replace(recorded, data=self._fill_body(recorded.data))

    def learn(self, recorded: Interaction, live: Interaction) -> None:
        """Pair each recorded id with the value that the gateway's reply has in the same place."""
        live_strings = _strings_by_place(live)
        for place, strings in _strings_by_place(recorded).items():
            for old, new in zip(strings, live_strings[place], strict=False):
                # An id may be a piece of a URL, whose start is the gateway's own.
                pieces = zip(_URL_SEPARATOR.split(old)[::-1], _URL_SEPARATOR.split(new)[::-1], strict=False)
                for old_id, new_id in [(old, new), *(pieces if " " not in old else ())]:
                    if old_id in self._ids:
                        self._values.setdefault(old_id, new_id)

    def _is_sendable(self, text: str) -> bool:
        """A made-up credential or account would only be rejected, so its header or parameter is left out."""
        return not any(
            found["secret"] or (found["account"] and found[0] not in self._values)
            for found in PLACEHOLDER.finditer(text)
        )

    def _fill_body(self, body: bytes) -> bytes:
        is_json = jsontext.parse(body) is not jsontext.NOT_JSON
        filled = self._fill(body.decode(errors="surrogateescape"), _json_escaped if is_json else str)
        return filled.encode(errors="surrogateescape")

    def _fill(self, text: str, escape: Callable[[str], str]) -> str:
        def value(found: re.Match[str]) -> str:
            if found["client"]:
                self._values.setdefault(found[0], str(uuid4()))
            if found[0] not in self._values:
                self.unfilled[found[0]] = None
                return found[0]
            return escape(self._values[found[0]])

        ids = sorted((recorded for recorded in self._ids if recorded in text), key=len, reverse=True)
        patterns = [rf"{re.escape(recorded)}(?![A-Za-z0-9])" for recorded in ids]
        return re.sub("|".join([PLACEHOLDER.pattern, *patterns]), value, text, flags=re.ASCII)


def _json_escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _strings_by_place(item: Interaction) -> defaultdict[_Place, dict[str, None]]:
    """The distinct strings at each place, in order. Places ignore indexes, so the number of deltas doesn't matter."""
    found: defaultdict[_Place, dict[str, None]] = defaultdict(dict)
    turns = fold_turns(item)
    reply = {
        "headers": item.response.headers if item.response else {},
        "documents": [turn.document for turn in turns],
        "events": [turn.events for turn in turns],
    }
    for place, text in _strings(reply, ()):
        found[place][text] = None
    return found


def _strings(value: Any, place: _Place) -> Iterator[tuple[_Place, str]]:
    if isinstance(value, str) and value:
        yield place, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, place)
    elif isinstance(value, dict):
        kind = value["type"] if isinstance(value.get("type"), str) else ""
        for key, item in value.items():
            yield from _strings(item, (*place, kind, key))
