"""`subset`: assert on the part of a request that a test is about."""

from collections.abc import Iterator, Mapping
from typing import Any

from replayer.cassette.jsonpath import JsonPath
from replayer.match.values import ABSENT, Difference, same_scalar


class subset:
    """Equal to any value that holds `expected`.

    Objects may have further keys, at any depth. Arrays must have the same length. `ABSENT` asks that a key is
    missing. Any other value is compared with `==`, so `mock.ANY` and dirty-equals work, but `True` is never `1`.
    """

    def __init__(self, expected: Any) -> None:
        self.expected = expected

    def __eq__(self, actual: object) -> bool:
        return next(self.differences(actual), None) is None

    def __repr__(self) -> str:
        return f"subset({self.expected!r})"

    def differences(self, actual: Any) -> Iterator[Difference]:
        return _differences(self.expected, actual, ("body",))


def _differences(expected: Any, actual: Any, path: JsonPath) -> Iterator[Difference]:
    if isinstance(expected, subset):
        yield from _differences(expected.expected, actual, path)
    elif isinstance(expected, Mapping) and isinstance(actual, Mapping):
        for key, value in expected.items():
            yield from _differences(value, actual.get(key, ABSENT), (*path, key))
    elif isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        for index in range(max(len(expected), len(actual))):
            wanted, got = (side[index] if index < len(side) else ABSENT for side in (expected, actual))
            yield from _differences(wanted, got, (*path, index))
    elif not _same(expected, actual):
        yield Difference(path, expected, actual)


def _same(expected: Any, actual: Any) -> bool:
    if expected is ABSENT or actual is ABSENT:
        return expected is actual
    return same_scalar(expected, actual) if isinstance(expected, int | float) else bool(expected == actual)
