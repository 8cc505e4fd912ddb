"""Changing some twenty environment variables for each test, and changing them back.

Through `os.environ` that would be half of all that a replayed test costs, since it encodes every name and value at
each access. So these functions keep values encoded, and write to its table and to the process's as it does itself.
"""

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

# None stands for a variable that is not set.
Variables = Mapping[str, str | None]
Encoded = dict[Any, Any]

_environ: Any = os.environ
_table: Encoded = _environ._data
_encode_name = lru_cache(maxsize=512)(_environ.encodekey)
_encode_value = lru_cache(maxsize=512)(_environ.encodevalue)


def encoded(variables: Variables) -> Encoded:
    return {_encode_name(name): None if value is None else _encode_value(value) for name, value in variables.items()}


def decoded(variables: Encoded) -> dict[str, str]:
    return {
        _environ.decodekey(name): _environ.decodevalue(value) for name, value in variables.items() if value is not None
    }


def snapshot() -> Encoded:
    return dict(_table)


def value_of(name: str) -> str | None:
    value = _table.get(_encode_name(name))
    return None if value is None else _environ.decodevalue(value)


def variable_names() -> tuple[str, ...]:
    return _decoded_names(tuple(_table))


def swap(variables: Encoded) -> Encoded:
    """Set the variables, and return what they were."""
    before = dict(zip(variables, map(_table.get, variables), strict=True))
    for name, value in variables.items():
        if value is not None:
            os.putenv(name, value)
            _table[name] = value
        elif _table.pop(name, None) is not None:
            os.unsetenv(name)
    return before


def still_ours(before: Encoded, ours: Encoded, now: Encoded = _table) -> Encoded:
    """The part of `before` to put back. A variable that someone else has changed since is theirs now."""
    if ours.items() <= now.items():
        return before
    return {name: value for name, value in before.items() if now.get(name) == ours[name]}


@lru_cache(maxsize=16)
def _decoded_names(names: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple(map(_environ.decodekey, names))
