"""Tracing a value in a request back to the earlier reply that produced it."""

import re
from bisect import bisect_left
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

from replayer.cassette import jsontext
from replayer.diff.turns import CALL_ARGUMENTS, CALL_ID, CALL_NAME, ID, Turn, strings_in
from replayer.match.values import canonical
from replayer.protocols.loose import obj, string
from replayer.protocols.reply import ToolCall

# Every reply has values like these, so finding one in a request says nothing about where it came from.
LABELS = frozenset({"type", "role", "object", "status", "phase", "format", "model", "finish_reason", "stop_reason"})

_ROLES = {"user": "ours", "system": "ours", "developer": "ours", "assistant": "model", "model": "model"}
_ANY_CALL = ("any call",)
# These bound the work for one value, so that a long cassette takes linear time.
_MOST_ORIGINS = 64
_RECENT_TURNS = 8
_LONGEST_WITH_IDS = 4000


class Origin(NamedTuple):
    """A place in a reply."""

    turn: Turn
    slot: str
    ordinal: tuple[int, ...]
    # How much the reply said before it.
    position: int

    @property
    def pair(self) -> Hashable:
        return frozenset({self.turn, self.turn.partner})

    @property
    def label(self) -> Hashable:
        """Equal for the same place in two paired turns."""
        return self.pair, self.slot, self.ordinal

    @property
    def call(self) -> ToolCall:
        return self.turn.reply.tool_calls[self.ordinal[0]]

    @property
    def has_counterpart(self) -> bool:
        return self.turn.partner is not None and (self.slot, self.ordinal) in self.turn.partner.said

    @property
    def is_new_field(self) -> bool:
        """Whether the other side's reply has the same object, without this field."""
        holder, partner = (self.slot.rpartition(".")[0], self.ordinal), self.turn.partner
        return partner is not None and holder in partner.objects and not self.has_counterpart


def role_of(item: Any) -> str:
    """Whose message it is: "ours", "model", or neither."""
    return _ROLES.get(string(obj(item).get("role")).lower().removeprefix("role_"), "")


def ids_in(text: str) -> list[str]:
    """The random parts of the scrubbed ids in `text`. Media and documents hold none, and are slow to search."""
    return [found[0] for found in ID.finditer(text)] if len(text) <= _LONGEST_WITH_IDS else []


def normal(value: Any) -> Any:
    """One spelling for what an adapter may parse and write again, or strip."""
    if isinstance(value, str):
        parsed = jsontext.parse(value.encode(errors="replace")) if value.lstrip()[:1] == "{" else None
        return normal(parsed) if isinstance(parsed, dict) else value.strip()
    return sorted_json(value) if isinstance(value, dict | list) else value


def sorted_json(value: Any) -> bytes:
    """Equal bytes mean equal values, which `==` does not promise: it takes `true` for `1`."""
    return canonical(value) or ascii(value).encode()


class Echoes:
    """Everything that the replies on one side of a diff said."""

    def __init__(self, turns: list[Turn]) -> None:
        self.turns = turns
        self._quotes: dict[str, list[str]] = {}

    @cached_property
    def _index(self) -> dict[Hashable, list[Origin]]:
        index: dict[Hashable, list[Origin]] = {}
        # Nothing can echo the last reply.
        for turn in self.turns[:-1]:
            for position, ((slot, ordinal), value) in enumerate(turn.said.items()):
                keys = {normal(value)}
                if slot == CALL_ARGUMENTS:
                    keys |= {_ANY_CALL, *(text.strip() for _, text in strings_in(value))}
                elif isinstance(value, str) and " " not in value:
                    keys.update(ids_in(value))
                for key in keys - {""}:
                    index.setdefault(key, []).append(Origin(turn, slot, ordinal, position))
        return index

    @cached_property
    def ids(self) -> dict[str, Origin]:
        """The random part of each scrubbed id or blob, and where it first appears."""
        return {key: found[0] for key, found in self._index.items() if isinstance(key, str) and ID.fullmatch(key)}

    def origins(self, value: Any, before: Turn) -> list[Origin]:
        """Where earlier replies said `value`."""
        found = self._index.get(normal(value), [])
        end = bisect_left(found, before.index, key=lambda origin: origin.turn.index)
        return found[max(0, end - _MOST_ORIGINS) : end]

    def quotes(self, text: str, before: Turn) -> list[str]:
        """The ids and the words of recent replies that `text` holds, longest first."""
        if text not in self._quotes:
            found = [core for core in ids_in(text) if core in self.ids]
            for turn in self.turns[max(0, before.index - _RECENT_TURNS) : before.index]:
                said = [turn.reply.text, turn.reply.reasoning]
                said += [value for call in turn.reply.tool_calls for _, value in strings_in(call.arguments)]
                found += [words for words in map(str.strip, said) if words and _holds(text, words)]
            self._quotes[text] = sorted(dict.fromkeys(found), key=len, reverse=True)
        return self._quotes[text]

    def calls_before(self, turn: Turn) -> list[Origin]:
        return self.origins(_ANY_CALL, turn)

    def _calls_answered(self, item: Any, before: Turn) -> list[Origin]:
        """The tool calls that `item` may be the result of: by id, or else by name, or else any."""
        fields = obj(item)
        for slot, endings in ((CALL_ID, ("id", "Id")), (CALL_NAME, ("name",))):
            values = (value for key, value in fields.items() if key.endswith(endings) and isinstance(value, str))
            if found := [origin for value in values for origin in self.origins(value, before) if origin.slot == slot]:
                return found
        return self.calls_before(before) if fields.get("role") == "tool" else []

    def evidence(self, value: Any, before: Turn) -> list[list[Origin]]:
        """For each echo in a part of a request, where it may have come from. Empty if the part is all our own."""
        if not before.index:
            return []
        # A user who happens to say what the model said is not echoing it.
        is_ours = role_of(value) == "ours"
        calls = self._calls_answered(value, before)
        evidence, is_result = [calls], is_ours or bool(calls)
        for key, text in strings_in(value):
            # Of a tool's result, only what names the call is an echo.
            if key in LABELS or (is_result and not key.endswith(("id", "Id", "name", "arguments"))):
                continue
            if found := self.origins(text, before):
                evidence.append(found)
            elif not is_ours:
                # An adapter may wrap what the model said, but a mention of a word that it used is no echo.
                quotes = self.quotes(text, before)
                if any(map(ID.fullmatch, quotes)) or sum(map(len, quotes)) * 2 > len(text):
                    evidence += [self.origins(quote, before) for quote in quotes]
        return [found for found in evidence if found]


def _holds(text: str, words: str) -> bool:
    """A short answer counts only as a word of its own."""
    return words in text and (len(words) > 20 or re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text) is not None)
