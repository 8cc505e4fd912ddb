"""An order in which no test keeps its place."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import TypeVar

Test = TypeVar("Test")
_MOST_TURNS = 8


def reordered(
    tests: Sequence[Test], groups_of: Callable[[Test], Sequence[object]], places: Mapping[Test, int]
) -> list[Test]:
    """`groups_of` gives a test's file, class and so on, which stay together. `places` are among all that were run."""
    backwards = _backwards(tests, groups_of, 0)
    own_places = {test: place for place, test in enumerate(tests)}
    turned = (backwards[turns:] + backwards[:turns] for turns in range(min(len(tests), _MOST_TURNS)))

    def kept(order: list[Test]) -> tuple[int, int]:
        return tuple(sum(old.get(test) == place for place, test in enumerate(order)) for old in (places, own_places))  # type: ignore[return-value]

    return min(turned, key=kept, default=[])


def _backwards(tests: Sequence[Test], groups_of: Callable[[Test], Sequence[object]], depth: int) -> list[Test]:
    def group_of(test: Test) -> object:
        return groups[depth] if depth < len(groups := groups_of(test)) else test

    if len(tests) < 2:
        return list(tests)
    parts = [_backwards(list(group), groups_of, depth + 1) for _, group in groupby(tests, group_of)][::-1]
    if len(parts) % 2 and (middle := len(parts) // 2):
        parts[middle - 1 : middle + 1] = parts[middle], parts[middle - 1]
    return [test for part in parts for test in part]
