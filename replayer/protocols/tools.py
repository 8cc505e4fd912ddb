"""Where a request holds the calls of the client's tools, and their results."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from replayer.cassette.jsonpath import JsonPath
from replayer.protocols.loose import Json, obj, spelled_in, string


class ToolItems(NamedTuple):
    """One kind of call or result. A place is keys joined by dots, with `*` for any item. Spaces separate places."""

    places: str
    # A key of the item and a regular expression for its value, where other items have those places too.
    kind: tuple[str, str] = ("", "")
    # The first of these places that an item has counts.
    id: str = "id"
    name: str = "name"
    # Empty for a call.
    output: str = ""
    # For a tool that the provider has named.
    tool: str = ""
    # How the call went, where the output itself says so.
    outcome: Callable[[Any], Any] = lambda output: None

    def found_in(self, body: Any) -> Iterator[tuple[JsonPath, Json]]:
        key, pattern = self.kind
        for path, item in values_at(self.places, body):
            if isinstance(item, dict) and re.fullmatch(pattern, string(item.get(key))):
                yield path, item


def values_at(places: str, value: Any) -> Iterator[tuple[JsonPath, Any]]:
    for place in places.split():
        yield from _follow(place.split("."), value, ())


def text_at(places: str, item: Json) -> str:
    return next((text for _, text in values_at(places, item) if string(text)), "")


def _follow(steps: list[str], value: Any, path: JsonPath) -> Iterator[tuple[JsonPath, Any]]:
    if not steps:
        yield path, value
    elif steps[0] != "*":
        if (key := spelled_in(obj(value), steps[0])) in obj(value):
            yield from _follow(steps[1:], value[key], (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _follow(steps[1:], item, (*path, index))
    else:
        # Google takes a lone item for a list.
        yield from _follow(steps[1:], value, path)
