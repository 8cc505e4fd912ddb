"""Comparing two requests. A difference is the code's, unless it is shown to be a reply's own value, sent back."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from replayer.cassette.jsonpath import JsonPath
from replayer.diff.echoes import LABELS, Origin, ids_in, normal, role_of, sorted_json
from replayer.diff.options import is_option, may_echo
from replayer.diff.pairing import words_of
from replayer.diff.tracing import BLANKS, ERROR_FLAGS, Trace
from replayer.diff.turns import CLIENT_ID, ID, TOOL_DECLARATIONS, kind_of_item
from replayer.match.values import ABSENT, Difference, align, same_scalar
from replayer.placeholders import contradict, without_details
from replayer.protocols.loose import obj

# The index of an item on the side that lacks it.
_NOWHERE = -1


class Paths(NamedTuple):
    """Where one part is in each of two requests. Its indexes differ if items before it came or went."""

    old: JsonPath = ()
    new: JsonPath = ()

    @property
    def named(self) -> JsonPath:
        """The path by which settings and reports know it."""
        return (*self.new[:-1], self.old[-1]) if self.new[-1:] == (_NOWHERE,) else self.new

    def at(self, old: str | int, new: str | int) -> "Paths":
        return Paths((*self.old, old), (*self.new, new))


class _Item(NamedTuple):
    position: int = _NOWHERE
    value: Any = ABSENT
    # Equal for two items that repeat the same place in paired replies, or that say the same.
    key: Hashable = None
    source: Origin | None = None
    is_spare: bool = False


_Found = list[tuple[Difference, Paths]]


class RequestComparison:
    """`renumbered` says that the two cassettes give one placeholder to different things."""

    def __init__(self, old: Trace, new: Trace, ignored: Callable[[JsonPath], bool], *, renumbered: bool) -> None:
        self._old, self._new, self._ignored = old, new, ignored
        self._renumbered = renumbered
        self._client_ids: dict[tuple[bool, str], str] = {}

    def differences(self, old: Any, new: Any, paths: Paths) -> _Found:
        path = paths.named
        if self._ignored(path) or self._is_same(old, new) or self._follows(old, new, paths):
            return []
        if isinstance(old, dict) and isinstance(new, dict):
            excused = self._other_calls_output(old, new, paths)
            keys = [key for key in old | new if key not in excused]
            pairs = ((old.get(key, ABSENT), new.get(key, ABSENT), paths.at(key, key)) for key in keys)
            return [found for pair in pairs for found in self.differences(*pair)]
        if isinstance(old, list) and isinstance(new, list):
            return self._in_lists(old, new, paths)
        sides = (old, paths.old, self._old), (new, paths.new, self._new)
        spare = [at in trace.spare for value, at, trace in sides if at in trace.spare or value not in (ABSENT, *BLANKS)]
        if spare and all(spare):
            return []
        return [(Difference(path, old, new), paths)]

    def in_moved_calls(self) -> Iterator[tuple[Difference, Paths]]:
        """A call that the model has only put in another place must still get the same result."""
        earlier = defaultdict(list)
        for path in self._old.answers:
            earlier[_call_in(self._old.sources[path])].append(path)
        for path, result in self._new.answers.items():
            source, keys = self._new.sources[path], self._new.results[path].output.split()
            twins = earlier[_call_in(source)]
            if twins and all(self._old.sources[twin].label != source.label for twin in twins):
                old, paths = self._old.answers[twins[0]], Paths(twins[0], path)
                for key in (key for key in (*keys, *ERROR_FLAGS) if key in old or key in result):
                    yield from self.differences(old.get(key, ABSENT), result.get(key, ABSENT), paths.at(key, key))

    def _is_same(self, old: Any, new: Any) -> bool:
        if isinstance(old, str) and isinstance(new, str):
            if old != new and contradict(old, new):
                return False
            if CLIENT_ID.search(old) and CLIENT_ID.sub("\0", old) == CLIENT_ID.sub("\0", new):
                return all(map(self._bind, CLIENT_ID.findall(old), CLIENT_ID.findall(new)))
            is_equal = old == new or without_details(old) == without_details(new)
            return is_equal and not (self._renumbered and any(core in self._old.echoes.ids for core in ids_in(old)))
        if not isinstance(old, dict | list):
            return same_scalar(old, new)
        return (
            old == new
            and not self._renumbered
            and (text := sorted_json(old)) == sorted_json(new)
            and b"replayer-client" not in text
        )

    def _bind(self, old: str, new: str) -> bool:
        """Client ids pair one to one, whatever their numbers."""
        ids = self._client_ids
        return ids.setdefault((False, old), new) == new and ids.setdefault((True, new), old) == old

    def _follows(self, old: Any, new: Any, paths: Paths) -> bool:
        """Whether each value repeats what its own side's reply said in the same place."""
        path, sides = paths.named, ((old, self._old), (new, self._new))
        if not (path and self._old.turn.index and self._new.turn.index) or TOOL_DECLARATIONS.intersection(path[:3]):
            return False
        if is_option(self._new.turn, path) and not any(may_echo(one, side.turn, side.echoes) for one, side in sides):
            return False
        if {type(old), type(new)} == {str, list}:
            # An adapter sends a text as a string, unless the reply has other parts too.
            texts = _lone_text(old, paths.old, self._old), _lone_text(new, paths.new, self._new)
            return all(texts) and (texts[0] == texts[1] or self._follows(*texts, paths))
        if type(old) is not type(new) or isinstance(old, list):
            return False
        before, after = (side.origins(value) for value, side in sides)
        if not isinstance(old, str | dict) or path[-1] in LABELS:
            before = [origin for origin in before if origin.slot.endswith(f".{path[-1]}")]
            return path[-1] != "model" and not {one.label for one in before}.isdisjoint(one.label for one in after)
        if normal(old) != normal(new) and _correspond(before, after):
            return True
        if isinstance(old, dict):
            return False
        if before and after and not ids_in(old):
            # If only spacing differs, that is the model's if it spelled them so.
            spelled = (
                any(text in one.turn.spellings for one in found) for text, found in ((old, before), (new, after))
            )
            return normal(old) == normal(new) and all(spelled)
        return self._quotes_follow(old, new, paths)

    def _quotes_follow(self, old: str, new: str, paths: Paths) -> bool:
        """Whether two strings are the same apart from the ids and answers that they quote."""
        (old_frame, before), (new_frame, after) = _unquote(old, new, self._old), _unquote(new, old, self._new)
        if old_frame == new_frame:
            return bool(before) and all(map(_correspond, before, after))
        # An adapter may wrap reasoning in tags, and only one side may have reasoned.
        if paths.old not in self._old.sources or paths.new not in self._new.sources:
            return False
        before, after = _unquote(old, "", self._old)[1], _unquote(new, "", self._new)[1]
        shared = [[found for found in side if not _lacks_counterpart(found)] for side in (before, after)]
        return len(before) != len(after) and len(shared[0]) == len(shared[1]) and all(map(_correspond, *shared))

    def _other_calls_output(self, old: dict[str, Any], new: dict[str, Any], paths: Paths) -> list[str]:
        """The fields of two tool results that may differ, because the model called for different things."""
        before, after = self._old.sources.get(paths.old), self._new.sources.get(paths.new)
        if not (before and after and paths.old in self._old.results and paths.new in self._new.results):
            return []
        is_same_call = (before.call.name, before.call.arguments) == (after.call.name, after.call.arguments)
        if is_same_call or not _correspond([before], [after]):
            return []
        failed = [key for key in ERROR_FLAGS if old.get(key) in (True, "error") or new.get(key) in (True, "error")]
        shared = [key for key in self._new.results[paths.new].output.split() if key in old and key in new]
        return failed + [
            key for key in shared if before.call.name != after.call.name or type(old[key]) is type(new[key])
        ]

    def _in_lists(self, old: list[Any], new: list[Any], paths: Paths) -> _Found:
        """Of the ways to pair the items, the one that leaves the fewest differences."""
        whole = _items(old, paths.old, self._old), _items(new, paths.new, self._new)
        keys = [{item.key for item in items} for items in reversed(whole)]
        kept = [[item for item in whole[side] if not item.is_spare or item.key in keys[side]] for side in (0, 1)]
        if all(items == _sorted_within_replies(items, lambda source: source.position) for items in kept):
            # The order of a reply's parts is the model's.
            kept = [_sorted_within_replies(items, lambda source: (source.slot, source.ordinal)) for items in kept]
        ways = [list(zip(*sides, strict=True)) for sides in (kept, whole) if len(sides[0]) == len(sides[1])]
        ids, tried = self._client_ids, {}
        for pairs in (*ways, None):
            pairs = list(_aligned(*kept)) if pairs is None else pairs
            if (way := tuple((a.position, b.position) for a, b in pairs)) not in tried:
                self._client_ids = dict(ids)
                inner = (self.differences(a.value, b.value, paths.at(a.position, b.position)) for a, b in pairs)
                tried[way] = [one for found in inner for one in found], self._client_ids
                if len(tried[way][0]) < 2:
                    break
        found, self._client_ids = min(tried.values(), key=lambda way: len(way[0]))
        return found


def _call_in(source: Origin) -> Hashable:
    return source.pair, source.call.name, normal(source.call.arguments)


def _items(values: list[Any], path: JsonPath, trace: Trace) -> list[_Item]:
    items, seen = [], Counter[Hashable]()
    for position, value in enumerate(values):
        at, kind = (*path, position), kind_of_item(value)
        if not (source := trace.sources.get(at)):
            key: Hashable = kind, words_of(value) or sorted_json(value)
        elif role_of(value):
            # A message stands for a whole reply, whichever parts that had.
            seen[kind, source.pair] += 1
            key = kind, source.pair, seen[kind, source.pair]
        else:
            key = kind, source.label
        items.append(_Item(position, value, key, source, at in trace.spare))
    return items


def _sorted_within_replies(items: list[_Item], by: Callable[[Any], Any]) -> list[_Item]:
    runs = groupby(items, lambda item: item.source and item.source.slot.startswith(".") and item.source.turn)
    return [item for turn, run in runs for item in (sorted(run, key=lambda item: by(item.source)) if turn else run)]


def _aligned(old: Sequence[_Item], new: Sequence[_Item]) -> Iterator[tuple[_Item, _Item]]:
    def is_kin(i: int, j: int) -> bool:
        return kind_of_item(old[i].value) == kind_of_item(new[j].value)

    def likeness(i: int, j: int) -> float:
        first, second = (set(sorted_json(item.value).split(b'"')) for item in (old[i], new[j]))
        return is_kin(i, j) + len(first & second) / len(first | second)

    for i, j in align([item.key for item in old], [item.key for item in new], likeness):
        if i is not None and j is not None and not is_kin(i, j) and (old[i].source or new[j].source):
            yield from ((old[i], _Item()), (_Item(), new[j]))
        else:
            yield _Item() if i is None else old[i], _Item() if j is None else new[j]


def _correspond(old: list[Origin], new: list[Origin]) -> bool:
    """Whether they are one place in paired replies, or one kind of place where a side had a turn more."""
    if not {origin.label for origin in old}.isdisjoint(origin.label for origin in new):
        return True
    same_role = not {origin.slot for origin in old}.isdisjoint(origin.slot for origin in new)
    return same_role and (_lacks_counterpart(old) or _lacks_counterpart(new))


def _lacks_counterpart(origins: list[Origin]) -> bool:
    return not all(origin.has_counterpart for origin in origins)


def _lone_text(value: str | list[Any], path: JsonPath, trace: Trace) -> Any:
    if isinstance(value, str):
        return value
    kept = [obj(item) for index, item in enumerate(value) if (*path, index) not in trace.spare]
    return kept[0].get("text") if len(kept) == 1 < len(value) and kept[0].keys() <= {"type", "text"} else None


def _unquote(text: str, other: str, side: Trace) -> tuple[str, list[list[Origin]]]:
    """`text` with a mark in place of each quote, and the origins of the marks. What both hold is no quote."""
    quotes = [
        quote
        for quote in side.echoes.quotes(text, side.turn)
        if ID.fullmatch(quote) or text.count(quote) > other.count(quote)
    ]
    if not quotes:
        return text, []
    pattern = re.compile("|".join(map(re.escape, quotes)))
    return pattern.sub("\0", text), [side.origins(quote) for quote in pattern.findall(text)]
