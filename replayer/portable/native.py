"""The native environment: what clients written in C or Rust read, and what children inherit.

The guard's variables go there through `os.putenv`, which leaves `os.environ` as the user has it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .director import current, director
from .variables import NAMES, NETWORK_NAMES

# What a child inherits, even when a test has put something else in `os.environ`'s place.
process_environ = os.environ
# A test that mocks these may count the calls.
_putenv, _unsetenv = os.putenv, os.unsetenv if hasattr(os, "unsetenv") else lambda name: os.putenv(name, "")
_WATCHED = frozenset(NAMES) | {name.lower() for name in NAMES if os.name == "nt"}


class NativeEnvironment:
    def __init__(self) -> None:
        # The variables in which it differs from `os.environ`.
        self.laid: Mapping[str, str] = {}
        # How often it has been laid.
        self.version = 0
        self._network: tuple[str | None, ...] = ()

    def lay(self) -> None:
        """Bring it up to date with the guard and with `os.environ`."""
        self.version += 1
        self._network = _network_of(process_environ)
        self._show(current.director.native_variables())

    def repair(self, names: Iterable[str]) -> None:
        """`os.environ` has overwritten these, and is as it was again."""
        self._write({}, {name: self.laid[name] for name in names if name in self.laid})

    def has_own_network(self, environ: Mapping[str, str]) -> bool:
        """Whether a proxy or roots have been chosen since it was laid."""
        return _network_of(environ) != self._network

    def with_usual_network(self, environ: Mapping[str, str]) -> dict[str, str]:
        usual = {**environ, **dict(zip(NETWORK_NAMES, self._network))}  # noqa: B905 - Python 3.8 has no `strict`
        return {name: value for name, value in usual.items() if value is not None}

    def note_change(self) -> None:
        """An unmarked test that chooses a proxy or roots has its way. Anyone else's choice is left to the gate."""
        if director().is_unmarked() and self.has_own_network(process_environ):
            self._show({})
        else:
            self.lay()

    @contextmanager
    def showing(self, variables: Mapping[str, str]) -> Iterator[None]:
        """For the length of a call, these take the place of the guard's."""
        self._write(self.laid, variables)
        try:
            yield
        finally:
            self._write(variables, self.laid)

    def _show(self, variables: Mapping[str, str]) -> None:
        before, self.laid = self.laid, variables
        self._write(before, variables)

    @staticmethod
    def _write(before: Mapping[str, str], variables: Mapping[str, str]) -> None:
        for name in before.keys() - variables.keys():
            _putenv(name, process_environ[name]) if name in process_environ else _unsetenv(name)
        for name, value in variables.items():
            _putenv(name, value)


native = NativeEnvironment()


def _network_of(environ: Mapping[str, str]) -> tuple[str | None, ...]:
    return tuple(map(environ.get, NETWORK_NAMES))


def following_changes(original: Callable[..., Any]) -> Callable[..., Any]:
    def change(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        is_watched = len(args) > 1 and args[0] is process_environ and type(args[1]) is str and args[1] in _WATCHED
        if is_watched and director() is current.director:
            native.note_change()
        return result

    return change


def reloading(original: Callable[..., Any]) -> Callable[..., Any]:
    def reload_environ(*args: Any, **kwargs: Any) -> Any:
        with native.showing({}):
            return original(*args, **kwargs)

    return reload_environ
