"""One difference between two recordings."""

from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.printable import printable

Kind = Literal["request", "provider", "model"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Change(Struct, frozen=True):
    kind: Kind
    # "added", "removed", "changed" or "renamed".
    op: str
    # A JSON path with `[*]` for each index, or a name such as "status", "header.anthropic-beta" or "text".
    path: str
    # Short excerpts, made to be read. A provider change has types here, and not values.
    old: str = ""
    new: str = ""
    note: str = ""
    cassette: str = ""
    # The turn in the cassette, counted from 1: on the new side, unless only the old side has it.
    turn: int = 0

    @property
    def values(self) -> str:
        return " -> ".join(filter(None, (self.old, self.new)))

    @property
    def description(self) -> str:
        return printable(": ".join(filter(None, (f"{self.op} {self.path}", self.values))))


class Finding(NamedTuple):
    """A change with the whole values behind it. The reports list the change, and the page marks the values."""

    change: Change
    # ABSENT on a side that lacks it.
    old: Any
    new: Any
    # For a part of a request: where it is, or would be, in the old view and in the new one.
    paths: tuple[JsonPath, JsonPath] | None = None
    # For anything else: the label of the transcript's line that says it, if there is one.
    line: str = ""

    @classmethod
    def of(cls, change: Change) -> "Finding":
        """For a change whose own excerpts say all there is."""
        return cls(change, change.old, change.new)
