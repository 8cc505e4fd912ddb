"""Comparing two requests, and leaving out what differs only because an earlier reply did."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from replayer.cassette.jsonpath import JsonPath
from replayer.diff.echoes import LABELS, Echoes, Origin, ids_in, normal, sorted_json
from replayer.diff.options import is_option, may_echo
from replayer.diff.pairing import words_of
from replayer.diff.turns import CALL_ARGUMENTS, CALL_NAME, CLIENT_ID, ID, TOOL_DECLARATIONS, Turn, strings_in
from replayer.diff.vocabulary import traits_of
from replayer.match.values import ABSENT, Difference, align, is_identical, paired_items, same_scalar
from replayer.placeholders import contradict, without_details
from replayer.protocols.loose import obj

_RESULT_FIELDS = ("content", "output", "response", "result", "is_error", "isError", "status")
_MODEL_ROLES = ("assistant", "model")
_BLANKS: tuple[Any, ...] = (ABSENT, None, "", [], {})

# The index of an item on the side that lacks it.
_NOWHERE = -1

Evidence = list[list[Origin]]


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


class Side:
    """One of the two requests."""

    def __init__(self, turn: Turn, echoes: Echoes) -> None:
        self.turn, self.echoes = turn, echoes

    def evidence(self, value: Any) -> Evidence:
        return self.echoes.evidence(value, self.turn)

    def origins(self, value: Any) -> list[Origin]:
        return self.echoes.origins(value, self.turn)

    def may_echo(self, option: Any) -> bool:
        return may_echo(option, self.turn, self.echoes)

    @cached_property
    def follows_an_empty_reply(self) -> bool:
        """Whether an earlier reply on this side, and not on the other, said nothing."""
        earlier = self.echoes.turns[: self.turn.index]
        return any(
            not traits_of(turn.reply) and (not turn.partner or traits_of(turn.partner.reply)) for turn in earlier
        )

    @cached_property
    def echoed(self) -> set[Hashable]:
        """The label of each place in a reply that this request repeats."""
        texts = {text for _, text in strings_in(self.turn.bodies)}
        origins = [origin for text in texts for origin in self.origins(text)]
        # Arguments need hold no string, so a call's name vouches for them.
        origins += [origin._replace(slot=CALL_ARGUMENTS) for origin in origins if origin.slot == CALL_NAME]
        return {origin.label for origin in origins}


class _Item(NamedTuple):
    position: int
    value: Any
    evidence: Evidence

    @property
    def kind(self) -> Hashable:
        fields = obj(self.value)
        return str(fields.get("role") or fields.get("type") or sorted(fields.keys() - {"thoughtSignature"}))


class RequestComparison:
    """`renumbered` says that the two cassettes give one placeholder to different things."""

    def __init__(self, old: Side, new: Side, ignored: Callable[[JsonPath], bool], *, renumbered: bool) -> None:
        self._old, self._new, self._ignored = old, new, ignored
        self._renumbered = renumbered
        self._client_ids: dict[tuple[bool, str], str] = {}

    def differences(
        self, old: Any, new: Any, paths: Paths, *, diverged: bool = False
    ) -> Iterator[tuple[Difference, Paths]]:
        """`diverged` says that the values lie in echoes of replies that held different kinds of things."""
        path = paths.named
        if self._ignored(path) or self._is_same(old, new):
            return
        is_ours = is_option(self._new.turn, path) and not (self._old.may_echo(old) or self._new.may_echo(new))
        if path and path[-1] in TOOL_DECLARATIONS and len(path) <= 3:
            yield from self._in_declarations(old, new, paths)
        elif not is_ours and type(old) is type(new) and self._follows(old, new, path, diverged):
            return
        elif isinstance(old, dict) and isinstance(new, dict):
            excused = [] if is_ours else self._result_fields(old, new)
            for key in old | new:
                if key not in excused:
                    values = old.get(key, ABSENT), new.get(key, ABSENT)
                    yield from self.differences(*values, paths.at(key, key), diverged=diverged)
        elif isinstance(old, list) and isinstance(new, list):
            for pair in self._paired_items(old, new):
                before, after = (item or _Item(_NOWHERE, ABSENT, []) for item in pair)
                inside = diverged or _has_diverged(before.evidence) or _has_diverged(after.evidence)
                inner = paths.at(before.position, after.position)
                yield from self.differences(before.value, after.value, inner, diverged=inside)
        elif is_ours or not self._is_models_choice(old, new, diverged):
            yield Difference(path, old, new), paths

    def _in_declarations(self, old: Any, new: Any, paths: Paths) -> Iterator[tuple[Difference, Paths]]:
        """Tools are declared by our side alone, so nothing in them is an echo."""
        if is_identical(old, new) or self._ignored(paths.named):
            return
        if isinstance(old, dict) and isinstance(new, dict):
            for key in old | new:
                yield from self._in_declarations(old.get(key, ABSENT), new.get(key, ABSENT), paths.at(key, key))
        elif isinstance(old, list) and isinstance(new, list):
            old_indexes, new_indexes = count(), count()
            for _, before, after in paired_items(old, new):
                i = _NOWHERE if before is ABSENT else next(old_indexes)
                j = _NOWHERE if after is ABSENT else next(new_indexes)
                yield from self._in_declarations(before, after, paths.at(i, j))
        elif not same_scalar(old, new):
            yield Difference(paths.named, old, new), paths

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

    def _follows(self, old: Any, new: Any, path: JsonPath, diverged: bool) -> bool:
        """Whether each value repeats what its own side's reply said in the same place."""
        if not path or not self._old.turn.index or not self._new.turn.index:
            return False
        before, after = self._old.origins(old), self._new.origins(new)
        if not isinstance(old, str | dict) or path[-1] in LABELS:
            before = [origin for origin in before if origin.slot.endswith(f".{path[-1]}")]
            return path[-1] != "model" and not {one.label for one in before}.isdisjoint(one.label for one in after)
        if isinstance(old, str) and (ids_in(old) or not (before and after)):
            # An id may be too short to have been scrubbed on one side, and then only the whole values correspond.
            is_echo = normal(old) != normal(new) and _correspond(before, after)
            return is_echo or self._quotes_follow(old, new, diverged)
        if normal(old) == normal(new):
            if isinstance(old, dict):
                return False
            # Only spacing differs. That is the model's if it spelled them so.
            return all(
                any(value in one.turn.spellings for one in found) for value, found in ((old, before), (new, after))
            )
        return _correspond(before, after)

    def _quotes_follow(self, old: str, new: str, diverged: bool) -> bool:
        """Whether two strings are the same apart from the ids and answers that they quote."""
        old_frame, before = _unquote(old, new, self._old)
        new_frame, after = _unquote(new, old, self._new)
        if old_frame != new_frame:
            # An adapter may wrap reasoning in tags, and only one side may have reasoned.
            return diverged and any(map(_lacks_counterpart, (*before, *after))) and len(before) != len(after)
        return bool(before) and all(map(_correspond, before, after))

    def _result_fields(self, old: Any, new: Any) -> list[str]:
        """The fields of two tool results that may differ, because the model called for different things."""
        before, after = (
            side.echoes.calls_answered(value, side.turn) for side, value in ((self._old, old), (self._new, new))
        )
        if not before or not after or _described(before) == _described(after):
            return []
        other_tool = before[-1].call.name != after[-1].call.name
        return [
            key
            for key in _RESULT_FIELDS
            if other_tool or key not in old.keys() & new or type(old[key]) is type(new[key])
        ]

    def _is_models_choice(self, old: Any, new: Any, diverged: bool) -> bool:
        """Whether a part is missing on one side, or has another form, because that side's reply lacked something."""
        if type(old) is type(new) and old and new:
            return False
        sides = [(old, self._old, self._new), (new, self._new, self._old)]
        traced = [(side.evidence(value), other) for value, side, other in sides if not _is_blank(value)]
        if not traced:
            # An empty reply leaves an empty message, with nothing in it to trace.
            return diverged or any(
                obj(value).get("role") in _MODEL_ROLES and side.follows_an_empty_reply for value, side, _ in sides
            )
        return any(_has_diverged(evidence) for evidence, _ in traced) and all(
            evidence and all(_is_matched(origins, other) for origins in evidence) for evidence, other in traced
        )

    def _paired_items(self, old: list[Any], new: list[Any]) -> Iterator[tuple[_Item | None, _Item | None]]:
        """Our own messages are the fixed points, and the echoes between them are paired by where they came from."""
        before, after = (
            [_Item(position, value, side.evidence(value)) for position, value in enumerate(values)]
            for side, values in ((self._old, old), (self._new, new))
        )
        own = [[item for item in items if not item.evidence] for items in (before, after)]
        keys = [[(item.kind, words_of(item.value) or sorted_json(item.value)) for item in items] for items in own]
        old_start = new_start = 0
        for i, j in align(keys[0], keys[1], lambda i, j: 0):
            if i is not None and j is not None and keys[0][i] == keys[1][j]:
                first, second = own[0][i], own[1][j]
                yield from _pair_between(before[old_start : first.position], after[new_start : second.position])
                yield first, second
                old_start, new_start = first.position + 1, second.position + 1
        yield from _pair_between(before[old_start:], after[new_start:])


def _described(calls: list[Origin]) -> list[Any]:
    """Of several calls that a result may answer, it matters too that each was made in the same place."""
    return [(one.call.name, one.call.arguments, len(calls) > 1 and one.label) for one in calls]


def _correspond(old: list[Origin], new: list[Origin]) -> bool:
    if not old or not new:
        return False
    if not {origin.label for origin in old}.isdisjoint(origin.label for origin in new):
        return True
    same_role = not {origin.slot for origin in old}.isdisjoint(origin.slot for origin in new)
    return same_role and (_lacks_counterpart(old) or _lacks_counterpart(new))


def _is_matched(origins: list[Origin], other: Side) -> bool:
    """Whether the other request echoes the same thing, or had no such thing to echo."""
    return _lacks_counterpart(origins) or any(origin.label in other.echoed for origin in origins)


def _lacks_counterpart(origins: list[Origin]) -> bool:
    return any(not turn.partner or (slot, ordinal) not in turn.partner.said for turn, slot, ordinal in origins)


def _has_diverged(evidence: Evidence) -> bool:
    """Whether an echoed reply has no partner, or one with other parts or another order."""
    turns = {origin.turn for origins in evidence for origin in origins}
    return any(not turn.partner or turn.layout != turn.partner.layout for turn in turns)


def _pair_between(old: list[_Item], new: list[_Item]) -> Iterator[tuple[_Item | None, _Item | None]]:
    def likeness(i: int, j: int) -> float:
        first, second = (set(sorted_json(item.value).split(b'"')) for item in (old[i], new[j]))
        return (old[i].kind == new[j].kind) + len(first & second) / len(first | second)

    keys = list(_keys(old)), list(_keys(new))
    if _have_traded_ids(old, new, *keys):
        yield from zip(old, new, strict=True)
        return
    for i, j in align(*keys, likeness) if old or new else ():
        before, after = None if i is None else old[i], None if j is None else new[j]
        if before and after and before.kind != after.kind and (before.evidence or after.evidence):
            yield from ((before, None), (None, after))
        else:
            yield before, after


def _have_traded_ids(old: list[_Item], new: list[_Item], old_keys: list[Hashable], new_keys: list[Hashable]) -> bool:
    """Whether echoes of one kind changed places, and left what they say behind."""
    if old_keys == new_keys or Counter(old_keys) != Counter(new_keys):
        return False
    moved = [at for at, key in enumerate(old_keys) if key != new_keys[at]]
    if not all(old[at].evidence and old[at].kind == new[at].kind for at in moved):
        return False

    def likeness(i: int, j: int) -> float:
        first, second = ({*re.findall(r"\w+", ID.sub("", ascii(item.value)))} for item in (old[i], new[j]))
        return len(first & second) / (len(first | second) or 1)

    return sum(likeness(at, at) - likeness(at, new_keys.index(old_keys[at])) for at in moved) >= 0


def _keys(items: list[_Item]) -> Iterator[Hashable]:
    """An echo is known by where it came from. With no id, only their order tells a call from its twin."""
    reached = -1
    for item in items:
        if not item.evidence:
            yield sorted_json(item.value)
            continue
        # The model's message stands for its whole reply, whichever parts that had.
        is_whole = item.kind in _MODEL_ROLES
        origins = min(item.evidence, key=len)
        if "role" not in obj(item.value) and origins[0].turn is not origins[-1].turn:
            # The parts of one message say nothing about how far the conversation has come.
            yield item.kind
            continue
        origin = next((one for one in origins if one.turn.index >= reached + is_whole), origins[-1])
        reached = origin.turn.index
        yield item.kind, origin.pair if is_whole else origin.label


def _unquote(text: str, other: str, side: Side) -> tuple[str, Evidence]:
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


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict) and value.keys() - LABELS:
        return all(_is_blank(child) for key, child in value.items() if key not in LABELS)
    return value in _BLANKS or (isinstance(value, list) and all(map(_is_blank, value)))
