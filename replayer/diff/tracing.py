"""Tracing the parts of one request to the replies that they send back."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

from replayer.cassette.jsonpath import JsonPath
from replayer.diff.echoes import LABELS, Echoes, Origin, ids_in, normal, role_of
from replayer.diff.options import is_option
from replayer.diff.turns import CALL_ID, CALL_NAME, ID, Turn
from replayer.diff.vocabulary import HISTORY, TOOL_ARGUMENTS, traits_of
from replayer.match.values import last_key
from replayer.match.view import View
from replayer.protocols.loose import obj
from replayer.protocols.tools import ToolItems, text_at

BLANKS: tuple[Any, ...] = (None, "", [], {})
# What an adapter may put around the model's words, such as <think>.
_TAGS = re.compile(r"</?\w+>|\s")
ERROR_FLAGS = ("is_error", "isError", "status")
_WORDS = ("content", "parts", "text")


class Trace:
    def __init__(self, turn: Turn, echoes: Echoes, view: View) -> None:
        self.turn, self.echoes = turn, echoes
        # The place in a reply that each part repeats, or the call that it answers.
        self.sources: dict[JsonPath, Origin] = {}
        # The parts that hold nothing but what this side's reply had, and the other side's did not.
        self.spare: set[JsonPath] = set()
        self.results: dict[JsonPath, ToolItems] = {}
        # Each result that answers a call, by its path.
        self.answers: dict[JsonPath, dict[str, Any]] = {}
        self._seen = Counter[Hashable]()
        # False where the provider keeps the history, so that a result has no call before it.
        self._repeats_replies = False
        roots = [("frames", index) for index in range(len(view["frames"]))] if "frames" in view else [("body",)]
        for root, body in zip(roots, view.get("frames", [view["body"]]), strict=True):
            for kind in turn.protocol.tools if turn.protocol else ():
                self.results |= {(*root, *path): kind for path, _ in kind.found_in(body) if kind.output}
        if turn.index:
            self._walk(view, (), None, "")

    def origins(self, value: Any) -> list[Origin]:
        return self.echoes.origins(value, self.turn)

    def _walk(self, value: Any, path: JsonPath, reply: Turn | None, role: str) -> bool:
        """Whether the value holds something that must be on the other side too.

        `reply` is the one that the conversation has come to, and `role` is whose message this is.
        """
        if path in self.results and role != "model":
            return self._walk_result(value, path, reply)
        role, key = role or role_of(value), last_key(path)
        if value in BLANKS and not (key in TOOL_ARGUMENTS and value == {}):
            if role == "model" and key in _WORDS and reply and _chose_otherwise(reply):
                self.spare.add(path)
            return False
        if not isinstance(value, dict | list) or (key in TOOL_ARGUMENTS and role == "model" and self.origins(value)):
            return self._walk_value(value, path, reply, role)
        steps: list[Any] = list(value) if isinstance(value, dict) else list(range(len(value)))
        places = [(reply, role)] * len(steps)
        if isinstance(value, list) and path[-1] in HISTORY and not role:
            places = self._replies_in(value, path)
        needed = [self._walk(value[step], (*path, step), *place) for step, place in zip(steps, places, strict=True)]
        inner = [(*path, step) for step in steps]
        if traced := [one for one in inner if one in self.sources]:
            self.sources[path] = self.sources[min(traced, key=self.spare.__contains__)]
        if not any(needed) and not self.spare.isdisjoint(inner):
            self.spare.add(path)
        return any(needed)

    def _walk_value(self, value: Any, path: JsonPath, reply: Turn | None, role: str) -> bool:
        key = last_key(path)
        if role == "ours":
            return key not in LABELS
        found = [origin for origin in self.origins(value) if reply in (None, origin.turn)]
        named = [origin for origin in found if origin.slot.endswith(f".{key}")]
        if key in LABELS or not isinstance(value, str | dict):
            # Such a value is common. It shows something only as a field that the reply's own item has gained.
            if any(origin.is_new_field for origin in named):
                self.spare.add(path)
            return not (key in LABELS or key == "index" or named)
        if is_option(self.turn, path):
            found = [origin for origin in found if origin.turn.partner and ids_in(str(value))]
        elif found and reply:
            found = [self._next_of(named or found, (key, normal(value)))]
        elif not found and isinstance(value, str):
            found = self._quoted_in(value, reply)
        if not found:
            # Where a provider gives a call no id, adapters make one up.
            return not (role == "model" and key.endswith(("id", "Id")))
        self.sources[path] = found[-1]
        if any(origin.has_counterpart for origin in found):
            return True
        self.spare.add(path)
        return False

    def _quoted_in(self, text: str, reply: Turn | None) -> list[Origin]:
        """The origins of an id in any spelling, or of the words in a text that adds only tags to them."""
        quotes = self.echoes.quotes(text, self.turn)
        rest = re.sub("|".join(map(re.escape, quotes)), "", text)
        if _TAGS.sub("", rest) and (" " in text or not any(map(ID.fullmatch, quotes))):
            return []
        return [origin for quote in quotes for origin in self.origins(quote) if reply in (None, origin.turn)]

    def _walk_result(self, result: dict[str, Any], path: JsonPath, reply: Turn | None) -> bool:
        kind = self.results[path]
        for slot, named in ((CALL_ID, text_at(kind.id, result)), (CALL_NAME, text_at(kind.name, result))):
            if calls := [origin for origin in self.origins(named) if origin.slot == slot]:
                break
        else:
            calls = [] if text_at(kind.id, result) else self.echoes.calls_before(self.turn)
        if not calls:
            return True
        calls = [call for call in calls if call.turn is reply] or [one for one in calls if one.turn is calls[-1].turn]
        call = self.sources[path] = self._next_of(calls, ("result", calls[0].slot, calls[0].ordinal))
        self.answers[path] = result
        known = {*LABELS, *ERROR_FLAGS, *f"{kind.id} {kind.name} {kind.output}".split()}
        has_more = any(value not in BLANKS for key, value in result.items() if key not in known)
        if has_more or call.has_counterpart or (self._repeats_replies and reply is not call.turn):
            return True
        self.spare.add(path)
        return False

    def _next_of(self, origins: list[Origin], use: Hashable) -> Origin:
        """Where a reply has one value several times, only their order tells them apart."""
        origins = [origin for origin in origins if origin.slot == origins[0].slot]
        self._seen[origins[0].turn, use] += 1
        return origins[min(self._seen[origins[0].turn, use], len(origins)) - 1]

    def _replies_in(self, history: list[Any], path: JsonPath) -> list[tuple[Turn | None, str]]:
        """For each item: the reply that it repeats, with the role "model", or else the last one that was repeated."""
        replies: dict[int, Turn] = {}
        end = self.turn.index
        # Backwards, since earlier conversations may have had the same replies.
        for index, item in reversed(list(enumerate(history))):
            if role_of(item) == "ours" or (*path, index) in self.results or not obj(item):
                end = replies[index + 1].index if index + 1 in replies else end
                continue
            evidence = [{origin.turn for origin in origins} for origins in self.echoes.evidence(item, self.turn)]
            if evidence:
                turns = set.intersection(*evidence) or min(evidence, key=len)
            else:
                # An empty reply leaves an empty message, with nothing in it to trace.
                turns = {turn for turn in self.echoes.turns[:end] if role_of(item) and not traits_of(turn.reply)}
            if turns:
                replies[index] = max(turns, key=lambda turn: (turn.index < end, turn.index))
                end = replies[index].index + (not role_of(item) or evidence != [])
        self._repeats_replies, last = bool(replies), None
        return [((last := replies.get(index, last)), "model" * (index in replies)) for index in range(len(history))]


def _chose_otherwise(turn: Turn) -> bool:
    return not turn.partner or traits_of(turn.reply) != traits_of(turn.partner.reply)
