"""Turning a recorded request into one for the gateway: placeholders are filled, and ids become the gateway's own."""

import re
from collections import defaultdict
from collections.abc import Mapping
from secrets import randbelow
from urllib.parse import urlsplit
from uuid import uuid4

from replayer.cassette import Cassette, Frame, Headers, Interaction, Request
from replayer.match.values import leaves
from replayer.placeholders import PLACEHOLDER, AnyClientId, ClientId, Number, Time, filling, read, rules_in, shapes
from replayer.protocols.fold import fold, fold_turns
from replayer.protocols.loose import obj, string
from replayer.scrub.identifiers.ids import provider_values

_Place = tuple[tuple[str, str], ...]
# These describe the recording client's connection, or sign bytes that have changed.
_NOT_SENT = ("accept-encoding", "cookie", "x-amz-content-sha256")
_URL_SEPARATOR = re.compile(r"[/?&=]")
_SHORTEST_ID = 4


class RequestFiller:
    """`headers` are added to every request, and `given` holds the user's values for placeholders."""

    def __init__(self, scrubbed: Cassette, headers: Headers, given: Mapping[str, str]) -> None:
        calls = {call.id for item in scrubbed.interactions for reply in fold(item) for call in reply.tool_calls}
        # The scrubber leaves counters such as `call_0` alone, but the gateway has its own.
        self._ids = provider_values(scrubbed) | {call for call in calls if call and len(call) >= _SHORTEST_ID}
        self._headers = headers
        self._values = dict(given)
        # Ids and placeholders that were sent as recorded, for want of a value.
        self.unfilled: dict[str, None] = {}
        ids = (rf"{re.escape(recorded)}(?![A-Za-z0-9])" for recorded in sorted(self._ids, key=len, reverse=True))
        self._filler = filling.Filler(self._value_of, "|".join([PLACEHOLDER.pattern, *ids]))

    def request(self, recorded: Request) -> Request:
        """Its URL is a path and a query."""
        parts = urlsplit(recorded.url)
        query = "&".join(pair for pair in parts.query.split("&") if self._is_sendable(pair))
        url = f"{parts.path}?{query}" if query else parts.path
        headers = {
            name: value
            for name, value in recorded.headers.items()
            if name not in _NOT_SENT and self._is_sendable(value)
        }
        filled = self._filler.request(Request(recorded.method, url, headers, recorded.body))
        return Request(filled.method, filled.url, filled.headers | self._headers, filled.body)

    def frame(self, recorded: Frame) -> Frame:
        return self._filler.frame(recorded)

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
            rule.is_secret or (rule.account and rule.placeholder not in self._values) for rule in rules_in(text)
        )

    def _value_of(self, recorded: str) -> str | None:
        rule = read(recorded) if PLACEHOLDER.fullmatch(recorded) else None
        if isinstance(rule, ClientId | AnyClientId) and recorded not in self._values:
            shape = rule.shape
            self._values[recorded] = shapes.example(shape, "id", str(randbelow(10**9))) if shape else str(uuid4())
        if isinstance(rule, Number | Time):
            self._values.setdefault(recorded, rule.usual)
        if recorded not in self._values:
            self.unfilled[recorded] = None
        return self._values.get(recorded)


def _strings_by_place(item: Interaction) -> defaultdict[_Place, dict[str, None]]:
    """The distinct strings at each place, in order. Places ignore indexes, so the number of deltas doesn't matter."""
    found: defaultdict[_Place, dict[str, None]] = defaultdict(dict)
    turns = fold_turns(item)
    reply = {
        "headers": item.response.headers if item.response else {},
        "documents": [turn.document for turn in turns],
        "events": [turn.events for turn in turns],
    }
    for path, text, holders in leaves(reply):
        if isinstance(text, str) and text:
            steps = zip(holders, path, strict=True)
            found[tuple((string(obj(holder).get("type")), key) for holder, key in steps if isinstance(key, str))][
                text
            ] = None
    return found
