"""`filter_sensitive_data`: values that a cassette holds as the suite's own placeholders."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from replayer.match.urls import split_origin
from replayer.placeholders import SECRET
from replayer.providers import holds_credential
from replayer.pytest_plugin.vcr.pairs import Pair
from replayer.session.variables.replaying import dummy_for

# A shorter value is too likely to be part of something else in a test's output.
_SHORTEST_SECRET = 6


class SensitiveData:
    """Requests are compared with their values hidden, so that no failure can print one."""

    def __init__(self, given: Mapping[Any, Any] | Iterable[tuple[Any, Any]], call: Callable[[Any, Pair], Any]) -> None:
        """`call` gives what a value that is a function returns for an interaction."""
        self._given = [(str(name), value) for name, value in (given.items() if isinstance(given, Mapping) else given)]
        self._call = call
        fixed = {str(value): name for name, value in self._given if value and not callable(value)}
        # In replay, the code reads a dummy from the variable that held the value.
        variables = (
            [item for item in os.environ.items() if item[1] in fixed and holds_credential(*item)] if fixed else []
        )
        self._dummies = [(dummy_for(variable), fixed[value]) for variable, value in variables]
        spellings = {spell(value) for value in fixed for spell in (str, quote, quote_plus)}
        self.patterns = tuple(
            re.compile(re.escape(text)) for text in sorted(spellings) if len(text) >= _SHORTEST_SECRET
        )

    def __bool__(self) -> bool:
        return bool(self._given)

    def hide(self, pair: Pair) -> Pair:
        """A URL's origin is left to the scrubber, whose placeholders are valid there."""
        origin, target = split_origin(pair["request"]["uri"])
        known = [(value, name) for name, value in self._values(pair) if value] + self._dummies
        hidden: Pair = _replaced(pair | {"request": pair["request"] | {"uri": target}}, known)
        hidden["request"]["uri"] = origin + hidden["request"]["uri"]
        return hidden

    def restore(self, pair: Pair) -> Pair:
        """A placeholder that has no value here, for want of a key, matches any."""
        values = list(self._values(pair))
        return {
            "request": _replaced(pair["request"], [(name, value or SECRET) for name, value in values]),
            "response": _replaced(pair["response"], [(name, value) for name, value in values if value]),
        }

    def _values(self, pair: Pair) -> Iterable[tuple[str, str]]:
        for name, given in self._given:
            value = self._call(given, pair) if callable(given) else given
            if name:
                yield name, "" if value is None else str(value)


def _replaced(value: Any, changes: list[tuple[str, str]]) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, changes): _replaced(child, changes) for key, child in value.items()}
    if isinstance(value, list):
        return [_replaced(child, changes) for child in value]
    for old, new in changes:
        if isinstance(value, str):
            value = value.replace(old, new)
        elif isinstance(value, bytes):
            value = value.replace(old.encode(), new.encode())
    return value
