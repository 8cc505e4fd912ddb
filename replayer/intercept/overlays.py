"""Laying variables over the environment, and taking them off again."""

import os
import threading
from collections.abc import Mapping, MutableMapping
from typing import NamedTuple

from replayer.portable.director import exempted
from replayer.portable.native import process_environ

# None stands for a variable that is not set.
Variables = Mapping[str, str | None]


class _Layer(NamedTuple):
    key: object
    environ: MutableMapping[str, str]
    ours: Variables
    replaced: dict[str, str | None]


class Overlays:
    def __init__(self) -> None:
        # Every variable that has been changed so far.
        self.names: set[str] = set()
        self._layers: list[_Layer] = []
        self._lock = threading.RLock()

    def lay(self, key: object, variables: Variables) -> None:
        with self._lock:
            self.names.update(variables)
            for environ in _environments():
                replaced = {name: old for name, new in variables.items() if (old := environ.get(name)) != new}
                _apply(environ, {name: variables[name] for name in replaced})
                self._layers.append(_Layer(key, environ, variables, replaced))

    def lift(self, key: object) -> None:
        with self._lock:
            for position in reversed([index for index, layer in enumerate(self._layers) if layer.key is key]):
                layer = self._layers.pop(position)
                # Sessions of different threads need not end in the order they began.
                for later in self._layers[position:]:
                    for name in layer.replaced.keys() & later.ours.keys() if later.environ is layer.environ else ():
                        later.replaced[name] = layer.replaced.pop(name)
                _apply(layer.environ, _undoing(layer, layer.environ))

    def beneath(self) -> dict[str, str]:
        """The environment as it would be without any of them."""
        merged: dict[str, str] = {}
        with self._lock:
            for environ in _environments():
                copy = dict(environ)
                for layer in reversed(self._layers):
                    if layer.environ is environ:
                        _apply(copy, _undoing(layer, copy))
                merged |= copy
        return merged


def _environments() -> tuple[MutableMapping[str, str], ...]:
    """A test may have put a mock in `os.environ`'s place. Native code and children still read the real one."""
    return (process_environ,) if os.environ is process_environ else (process_environ, os.environ)


def _undoing(layer: _Layer, environ: Mapping[str, str]) -> Variables:
    """A variable that someone else has changed since is theirs now."""
    return {name: old for name, old in layer.replaced.items() if environ.get(name) == layer.ours[name]}


def _apply(environ: MutableMapping[str, str], variables: Variables) -> None:
    # The guard brings the native environment up to date once, afterwards.
    with exempted():
        for name, value in variables.items():
            if value is None:
                environ.pop(name, None)
            else:
                environ[name] = value
