"""Putting hooks in place as their modules are imported, keeping them there, and taking them out."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any

_MARK = "_replayer_hook"


class Patches:
    """Each hook is a module, an attribute such as "Class.method", and a function that wraps what is there."""

    def __init__(self) -> None:
        # By module, and by class and name in it.
        self._hooks: dict[str, dict[tuple[str, str], Callable[[Any], Any]]] = {}

    def add(self, hooks: Iterable[tuple[str, str, Any]]) -> None:
        for module, attribute, wrap in hooks:
            class_name, _, name = attribute.rpartition(".")
            self._hooks.setdefault(module, {})[class_name, name] = wrap
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for module in tuple(self._hooks):
            self.apply(module)

    def apply(self, module: str) -> None:
        """Hook what is in the module now, unless it is a hook of ours, a wrapper around one, or a mock."""
        for holder, name, found, wrap in self._places(module):
            if not hasattr(found, _MARK):
                wrapper = wraps(found)(wrap(found))
                setattr(wrapper, _MARK, wrapper)
                setattr(holder, name, wrapper)

    def remove(self, keep: Iterable[tuple[str, str, Any]] = ()) -> None:
        for module in tuple(self._hooks):
            for holder, name, found, _ in self._places(module):
                if getattr(found, _MARK, None) is found:
                    setattr(holder, name, vars(found)["__wrapped__"])
        self._hooks.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if keep:
            self.add(keep)

    def _places(self, module: str) -> Iterator[tuple[Any, str, Any, Callable[[Any], Any]]]:
        loaded = sys.modules.get(module)
        for (class_name, name), wrap in self._hooks.get(module, {}).items():
            holder = getattr(loaded, class_name, None) if class_name else loaded
            if holder is not None and (found := getattr(holder, name, None)) is not None:
                yield holder, name, found, wrap

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        """Importing a library only to hook it would cost every process its import time."""
        if name not in self._hooks:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, lambda: self.apply(name))  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, when_loaded: Callable[[], None]) -> None:
        self._loader = loader
        self._when_loaded = when_loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._when_loaded()


def unpatched(module: str, name: str) -> Any:
    """gevent turns threads into greenlets, where an event loop would stop all the others, and changes TLS to suit."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original(module, name) if monkey else getattr(import_module(module), name)


patches = Patches()
