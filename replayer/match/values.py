"""Comparing JSON values: key order doesn't count, array order does, `1` equals `1.0`, and `true` is not `1`."""

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import msgspec

from replayer.cassette.jsonpath import JsonPath
from replayer.placeholders import MARK


class _Absent:
    """Stands for a key or item that is not there. It equals only itself."""

    def __repr__(self) -> str:
        return "ABSENT"

    def __reduce__(self) -> str:
        return "ABSENT"


ABSENT: Any = _Absent()

# Aligning costs up to the product of two arrays' lengths. Past this, items are paired by position.
_ALIGNMENT_BUDGET = 250_000


_encode_sorted = msgspec.json.Encoder(order="sorted", enc_hook=repr).encode


class Difference(NamedTuple):
    path: JsonPath
    old: Any
    new: Any

    @property
    def op(self) -> str:
        return "added" if self.old is ABSENT else "removed" if self.new is ABSENT else "changed"


def same_scalar(old: Any, new: Any) -> bool:
    if isinstance(old, bool) != isinstance(new, bool):
        return False
    return bool(old == new) or (old != old and new != new)  # NaN is unequal to itself.


def canonical(value: Any) -> bytes | None:
    """The value's JSON with sorted keys, or None if a string in it holds half of a surrogate pair."""
    try:
        return _encode_sorted(value)
    except UnicodeEncodeError:
        return None


def is_identical(old: Any, new: Any) -> bool:
    """A quick yes, with no walk in Python. `==` alone takes `true` for `1`, and JSON alone takes NaN for `null`."""
    return bool(old == new) and canonical(old) == (canonical(new) or False)


def leaves(
    value: Any, skipped: Callable[[JsonPath], bool] = lambda path: False
) -> Iterator[tuple[JsonPath, Any, tuple[Any, ...]]]:
    """Each scalar in a value, with its path and with the objects and arrays that hold it, the outermost first."""

    def walk(value: Any, path: JsonPath, holders: tuple[Any, ...]) -> Iterator[tuple[JsonPath, Any, tuple[Any, ...]]]:
        if not isinstance(value, dict | list):
            yield path, value, holders
            return
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if not skipped(inner := (*path, step)):
                yield from walk(child, inner, (*holders, value))

    return walk(value, (), ())


def last_key(path: JsonPath) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def differences(
    old: Any,
    new: Any,
    *,
    ignored: Callable[[JsonPath], bool] = lambda path: False,
    same: Callable[[Any, Any], bool] = same_scalar,
    path: JsonPath = (),
) -> Iterator[Difference]:
    """Each place where two values differ. An added subtree is one difference, and so is an inserted item."""
    if isinstance(old, dict | list) and is_identical(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        new = _with_keys_of(old, new, same)
        children: Any = ((key, old.get(key, ABSENT), new.get(key, ABSENT)) for key in old | new)
    elif isinstance(old, list) and isinstance(new, list):
        children = paired_items(old, new)
    else:
        if not same(old, new) and not ignored(path):
            yield Difference(path, old, new)
        return
    if not ignored(path):
        for step, old_child, new_child in children:
            yield from differences(old_child, new_child, ignored=ignored, same=same, path=(*path, step))


def _with_keys_of(old: dict[str, Any], new: dict[str, Any], same: Callable[[Any, Any], bool]) -> dict[str, Any]:
    """A key may hold a placeholder too, as in a table of files by their paths."""
    if same is same_scalar or old.keys() == new.keys():
        return new
    renamed = dict(new)
    for key in (key for key in old if MARK in key and key not in new):
        # Any id fits a key that is not bound yet, and sorted ids come in any order. So their values decide.
        others = [other for other in renamed if other not in old]
        others.sort(key=lambda other: len(list(differences(old[key], renamed[other]))))
        if (sent := next((other for other in others if same(key, other)), None)) is not None:
            renamed[key] = renamed.pop(sent)
    return renamed


def align(
    old: Sequence[Hashable], new: Sequence[Hashable], likeness: Callable[[int, int], float]
) -> list[tuple[int | None, int | None]]:
    """Pair the indexes of two sequences, in order. Equal keys pair first, then the most alike of the rest."""
    shorter = min(len(old), len(new))
    head = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    tail = next((index for index in range(shorter - head) if old[~index] != new[~index]), shorter - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    blocks = [(0, 0, head)]
    if (old_end - head) * (new_end - head) <= _ALIGNMENT_BUDGET:
        matcher = SequenceMatcher(None, old[head:old_end], new[head:new_end], autojunk=False)
        blocks += [(head + i, head + j, size) for i, j, size in matcher.get_matching_blocks() if size]
    blocks.append((old_end, new_end, tail))

    pairs: list[tuple[int | None, int | None]] = []
    old_next = new_next = 0
    for i, j, size in blocks:
        pairs += _pair_gap(range(old_next, i), range(new_next, j), likeness)
        pairs += [(i + offset, j + offset) for offset in range(size)]
        old_next, new_next = i + size, j + size
    return pairs


def _pair_gap(old: range, new: range, likeness: Callable[[int, int], float]) -> list[tuple[int | None, int | None]]:
    """Give each item of the shorter side the likeliest partner that leaves room for those after it."""
    if len(old) > len(new):
        return [(i, j) for j, i in _pair_gap(new, old, lambda j, i: likeness(i, j))]
    pairs: list[tuple[int | None, int | None]] = []
    affordable = len(old) * (len(new) - len(old)) <= _ALIGNMENT_BUDGET // 50
    start = new.start
    for i in old:
        choices = range(start, new.stop - (old.stop - i) + 1)
        partner = max(choices, key=lambda j: likeness(i, j)) if affordable and len(choices) > 1 else start
        pairs += [*((None, j) for j in range(start, partner)), (i, partner)]
        start = partner + 1
    return pairs + [(None, j) for j in range(start, new.stop)]


def paired_items(old: list[Any], new: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    if len(old) == len(new):
        yield from zip(range(len(old)), old, new, strict=True)
        return
    old_keys, new_keys = ([json.dumps(item, sort_keys=True, default=repr) for item in side] for side in (old, new))

    def likeness(i: int, j: int) -> float:
        old_words, new_words = set(old_keys[i].split('"')), set(new_keys[j].split('"'))
        return len(old_words & new_words) / len(old_words | new_words)

    for i, j in align(old_keys, new_keys, likeness):
        yield (i or 0) if j is None else j, ABSENT if i is None else old[i], ABSENT if j is None else new[j]
