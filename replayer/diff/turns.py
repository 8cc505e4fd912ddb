"""A cassette as a list of turns: an HTTP exchange is one, and a WebSocket has one for each reply."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any
from urllib.parse import urlencode

from replayer.cassette import Interaction, jsontext
from replayer.cassette.grpc import kind_of
from replayer.cassette.jsonpath import JsonPath
from replayer.diff import vocabulary
from replayer.match.values import ABSENT, leaves
from replayer.match.view import View, frame_view, request_view
from replayer.placeholders import without_details
from replayer.protocols.detect import is_llm_call, protocol_of
from replayer.protocols.fold import Folded, fold_turns
from replayer.protocols.loose import obj, string
from replayer.protocols.record import Protocol
from replayer.protocols.reply import Reply
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER

ID = re.compile(PROVIDER_PLACEHOLDER.pattern.decode())
CLIENT_ID = re.compile(r"replayer-client-(?:\w+-)?\d+x")
CALL_ID, CALL_NAME, CALL_ARGUMENTS = "tool call id", "tool name", "tool arguments"
TOOL_DECLARATIONS = frozenset({"tools", "functions", "toolConfig", "tool_choice"})

# A slot such as `.output[function_call].id`, and for each array on the way, which of its items of that type.
Place = tuple[str, tuple[int, ...]]

_ITEM_DONE = "response.output_item.done"
_NO_REPLY = Folded(Reply(stop=""), jsontext.NOT_JSON, None, [])
# The API's own words, which a Responses request and its reply both have without one repeating the other.
_NOT_SETTINGS = frozenset({"type", "id", "model", "status", "output", "usage"})


@dataclass(eq=False)
class Turn:
    index: int
    interaction: Interaction
    folded: Folded
    # The request as matching sees it. On a WebSocket: the handshake, and the client's frames under "frames".
    view: View
    # Whether the connection ends with it.
    is_last: bool
    # The same turn on the other side of a diff.
    partner: "Turn | None" = None

    @property
    def reply(self) -> Reply:
        return self.folded.reply

    @property
    def status(self) -> int | None:
        return self.interaction.response.status if self.interaction.response else None

    @property
    def title(self) -> str:
        method = kind_of(self.interaction)
        return f"{method} {self.view['path']}"

    @property
    def address(self) -> str:
        """Its method and URL, spelled as matching sees them and without ids."""
        host, query = self.view["host"], urlencode(self.view["query"], doseq=True, safe="/:,")
        url = f"{'' if host is ABSENT else host}{self.view['path']}{'?' * bool(query)}{query}"
        return f"{kind_of(self.interaction)} {CLIENT_ID.sub('…', without_details(ID.sub('…', url)))}"

    @property
    def is_partial(self) -> bool:
        """Whether the client left early, and did not see the rest."""
        response = self.interaction.response
        is_socket = self.interaction.frames is not None and self.protocol is not None
        return not self.folded.is_finished and (is_socket or bool(response and response.end == "abandoned"))

    @cached_property
    def calls_a_model(self) -> bool:
        return is_llm_call(self.interaction.request)

    @cached_property
    def protocol(self) -> Protocol | None:
        return protocol_of(self.interaction.request)

    @property
    def bodies(self) -> list[Any]:
        bodies: list[Any] = self.view.get("frames", [self.view["body"]])
        return bodies

    @cached_property
    def repeated_settings(self) -> frozenset[str]:
        """The reply's fields that only repeat the request."""
        if not (self.protocol and self.protocol.vocabulary.repeats_settings):
            return frozenset()
        return frozenset(key for body in self.bodies for key in obj(body)) - _NOT_SETTINGS

    @cached_property
    def leaves(self) -> list[tuple[str, Any]]:
        """Each scalar in the folded reply, with a path such as `.output[function_call].id`."""
        names = vocabulary.PADDING | (vocabulary.TOOL_ARGUMENTS if self.reply.tool_calls else frozenset())

        def is_skipped(path: JsonPath) -> bool:
            return path[-1] in names or (len(path) == 1 and path[0] in self.repeated_settings)

        found = leaves(self.folded.document, is_skipped)
        return [
            (slot_of(path, holders), value)
            for path, value, holders in found
            if value not in (None, "", jsontext.NOT_JSON)
        ]

    @cached_property
    def said(self) -> dict[Place, Any]:
        """All that a later request could echo, in the reply's order."""
        reply, response = self.reply, self.interaction.response
        skipped = {"usage", "usageMetadata", *self.repeated_settings}
        document = self.folded.document
        if isinstance(document, dict):
            document = {key: value for key, value in document.items() if key not in skipped}
        said = dict(_places_in(document, "", ()))
        # In a Responses stream, an item's own last event has another blob than the whole reply.
        items = [event.get("item") for event in self.folded.events or () if event.get("type") == _ITEM_DONE]
        said |= {place: text for place, text in _places_in(items, ".item", ()) if ID.fullmatch(string(text))}
        said |= {(slot, ()): text for slot, text in (("text", reply.text), ("reasoning", reply.reasoning)) if text}
        for index, call in enumerate(reply.tool_calls):
            for slot, value in ((CALL_ID, call.id), (CALL_NAME, call.name), (CALL_ARGUMENTS, call.arguments)):
                said[slot, (index,)] = value
        headers = response.headers if response else {}
        return said | {(f"header {name}", ()): text for name, text in headers.items() if ID.search(text)}

    @cached_property
    def objects(self) -> set[Place]:
        """Those that hold what it said."""
        return {(slot.rpartition(".")[0], ordinal) for slot, ordinal in self.said}

    @cached_property
    def spellings(self) -> set[str]:
        """The reply's strings exactly as it gave them."""
        return {self.reply.text, self.reply.reasoning, *(text for _, text in strings_in(self.folded.document))}


def turns_of(interactions: list[Interaction], match_headers: tuple[str, ...] = ()) -> list[Turn]:
    turns: list[Turn] = []
    for interaction in interactions:
        request = request_view(interaction.request, match_headers)
        folds = fold_turns(interaction) or [_NO_REPLY]
        for position, folded in enumerate(folds):
            view = request
            if interaction.frames is not None:
                view = request | {
                    "connection": "reused" if position else "new",
                    "binary frames": any(frame.binary for frame in folded.frames),
                    "frames": [frame_view(frame)["body"] for frame in folded.frames],
                }
            turns.append(Turn(len(turns), interaction, folded, view, position == len(folds) - 1))
    return turns


def within_frame(path: JsonPath) -> JsonPath:
    """Paths start at each frame, as they do at an HTTP body."""
    return ("body", *path[2:]) if path[:1] == ("frames",) else path


def slot_of(path: JsonPath, holders: tuple[Any, ...]) -> str:
    """A path in which an item is known by its type, and not by its position."""
    items = zip_longest(path, holders[1:])
    return "".join(
        f".{step}" if isinstance(step, str) else f"[{string(obj(item).get('type')) or '*'}]" for step, item in items
    )


def kind_of_item(item: Any) -> str:
    """Gemini's parts have no type, and are known by their fields."""
    fields = obj(item)
    return str(fields.get("role") or fields.get("type") or ",".join(sorted(fields.keys() - {"thoughtSignature"})))


def _places_in(value: Any, slot: str, ordinal: tuple[int, ...]) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, list):
        seen = Counter[str]()
        for item in value:
            kind = kind_of_item(item) if slot.endswith(".parts") else string(obj(item).get("type")) or "*"
            yield from _places_in(item, f"{slot}[{kind}]", (*ordinal, seen[kind]))
            seen[kind] += 1
    elif isinstance(value, dict) and slot.rpartition(".")[2] not in vocabulary.TOOL_ARGUMENTS:
        for key, member in value.items():
            yield from _places_in(member, f"{slot}.{key}", ordinal)
    elif value not in (None, "", jsontext.NOT_JSON):
        yield (slot, ordinal), value


def strings_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string with its key, but for those that declare tools."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item, key)
    elif isinstance(value, dict):
        for name, member in value.items():
            if name not in TOOL_DECLARATIONS:
                yield from strings_in(member, name)
