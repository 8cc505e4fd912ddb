"""Putting hooks in place as their modules are imported, keeping them there, and taking them out."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial, update_wrapper
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FunctionType
from typing import TYPE_CHECKING, Any

from .director import director
from .hooks import Hook

if TYPE_CHECKING:
    Function = Callable[..., Any]

_MARK = "_replayer_hook"
_NAMING = ("__name__", "__qualname__", "__doc__")
_CO_COROUTINE = 0x80
# Python skips the frames of such a file when it counts a warning's stack level.
_UNCOUNTED = "<a hook of Replayer's, which warnings skip like importlib._bootstrap>"


def _stand_in(path: str, original: Function, hook: Hook) -> Function:
    """Its module is loaded only now, since most libraries are never imported."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"replayer.{module}"), name)(original, *hook.given)  # type: ignore[no-any-return]


def _uncounted(function: Function) -> Function:
    if isinstance(function, FunctionType):
        function.__code__ = function.__code__.replace(co_filename=_UNCOUNTED)
    return function


@_uncounted
def call_theirs(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """On the stack, this shows where a hook has handed its caller's own work on."""
    return function(*args, **kwargs)


@_uncounted
async def await_theirs(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return await function(*args, **kwargs)


def _hooked(original: Function, hook: Hook) -> Function:
    """The one place that decides whether a hook is in force."""
    is_async = getattr(getattr(original, "__code__", None), "co_flags", 0) & _CO_COROUTINE
    theirs = partial(await_theirs if is_async else call_theirs, original)
    if hook.always:
        marked = unmarked = _uncounted(_stand_in(hook.always, theirs, hook))
    else:
        marked = _stand_in(hook.marked, theirs, hook) if hook.marked else original
        unmarked = _uncounted(_stand_in(hook.unmarked, theirs, hook)) if hook.unmarked else original
    differs = marked is not unmarked

    def enter(*args: Any, **kwargs: Any) -> Any:
        return (marked if differs and director().is_marked() else unmarked)(*args, **kwargs)

    async def enter_async(*args: Any, **kwargs: Any) -> Any:
        return await (marked if differs and director().is_marked() else unmarked)(*args, **kwargs)

    return _uncounted(enter_async if is_async else enter)


def _as_builtin(function: Function, module: str, name: str) -> Function:
    """A function written in C does not become a method in a class's body, and is pickled by its name."""
    members = {"__call__": staticmethod(function), "__reduce__": lambda self: name, "__module__": module}
    return type(name, (), members)()  # type: ignore[no-any-return]


def argument(args: Sequence[Any], kwargs: dict[str, Any], position: int, name: str) -> Any:
    """None if it was not given."""
    return args[position] if len(args) > position else kwargs.get(name)


def replacing(
    args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str, value: object
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if len(args) > position:
        return (*args[:position], value, *args[position + 1 :]), kwargs
    return args, {**kwargs, name: value}


class Patches:
    def __init__(self) -> None:
        # By module, and by class and name in it.
        self._hooks: dict[str, dict[tuple[str, str], Hook]] = {}

    def add(self, hooks: Iterable[Hook]) -> None:
        for hook in (hook for hook in hooks if hook.applies):
            for module in hook.modules.split():
                for attribute in hook.attributes.split():
                    class_name, _, name = attribute.rpartition(".")
                    self._hooks.setdefault(module, {})[class_name, name] = hook
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for module in tuple(self._hooks):
            self.apply(module)

    def apply(self, module: str) -> None:
        """Hook what is in the module now, unless it is a hook of ours, a wrapper around one, or a mock."""
        loaded = sys.modules.get(module)
        # Spelled out, since this runs several times for each test.
        for (class_name, name), hook in self._hooks.get(module, {}).items():
            holder = getattr(loaded, class_name, None) if class_name else loaded
            if (found := getattr(holder, name, None)) is None or hasattr(found, _MARK) or holder is None:
                continue
            wrapper = _hooked(found, hook)
            if isinstance(found, BuiltinFunctionType):
                wrapper = update_wrapper(_as_builtin(wrapper, module, name), found, _NAMING)
            else:
                update_wrapper(wrapper, found)
            setattr(wrapper, _MARK, wrapper)
            setattr(holder, name, wrapper)

    def remove(self, keep: Iterable[Hook] = ()) -> None:
        for module, hooks in tuple(self._hooks.items()):
            loaded = sys.modules.get(module)
            for class_name, name in hooks:
                holder = getattr(loaded, class_name, None) if class_name else loaded
                if (found := getattr(holder, name, None)) is not None and getattr(found, _MARK, None) is found:
                    setattr(holder, name, vars(found)["__wrapped__"])
        self._hooks.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if keep:
            self.add(keep)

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
