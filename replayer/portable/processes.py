"""Child processes get the guard's variables, and Python's own clients get the real proxy settings back."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from .director import director
from .variables import GUARD, without_steering

# What a child inherits, even when a test has put something else in `os.environ`'s place.
process_environ = os.environ
_SUFFIX = "_proxy"


def _steered(given: Any) -> dict[str, str] | None:
    """None if the environment needs no change."""
    items = (process_environ if given is None else given).items()
    environ = {os.fsdecode(name): os.fsdecode(value) for name, value in items}
    steered = director().environment_for_child(environ)
    return None if steered == environ else steered


def _taking_environment(position: int) -> Callable[..., Any]:
    def hook(original: Callable[..., Any]) -> Callable[..., Any]:
        def start(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position:
                args = (*args[:position], _steered(args[position]) or args[position], *args[position + 1 :])
            elif steered := _steered(kwargs.get("env")):
                kwargs["env"] = steered
            return original(*args, **kwargs)

        return start

    return hook


def _system(original: Callable[..., Any]) -> Callable[..., Any]:
    """The shell inherits this process's variables, so those that a test has taken away are lent for the call."""

    def system(command: Any) -> Any:
        missing = {name: value for name, value in (_steered(None) or {}).items() if name not in process_environ}
        process_environ.update(missing)
        try:
            return original(command)
        finally:
            for name in missing:
                process_environ.pop(name, None)

    return system


@lru_cache(maxsize=8)
def _proxies_beneath(variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """requests asks twice for each call. As in the original, lower case wins, and an empty value cancels."""
    real = sorted(without_steering(dict(variables)).items())
    return {name.lower().removesuffix(_SUFFIX): value for name, value in real if name.lower().endswith(_SUFFIX)}


def _real_proxies(original: Callable[..., Any]) -> Callable[..., Any]:
    """The redirect catches Python's clients anyway. With no proxy of ours, they fail and retry as they usually do."""

    def getproxies_environment() -> Any:
        if GUARD not in (environ := director().environ()):
            return original()
        names = [name for name in environ if name[-len(_SUFFIX) :].lower() == _SUFFIX]
        proxies = _proxies_beneath(tuple((name, environ.get(name, "")) for name in (*names, GUARD)))
        # The gate can't read what a client says to these kinds of proxy.
        sealed = {url for url in proxies.values() if url.startswith(("https://", "socks")) and director().is_guarded()}
        return {scheme: url for scheme, url in proxies.items() if url and url not in sealed}

    if getattr(sys.modules["urllib.request"], "getproxies", None) is original:
        for module in tuple(sys.modules.values()):
            if getattr(module, "__dict__", {}).get("getproxies") is original:
                module.getproxies = getproxies_environment  # type: ignore[attr-defined]
    return getproxies_environment


HOOKS = [
    *((module, "Popen.__init__", _taking_environment(11)) for module in ("subprocess", "gevent.subprocess")),
    *(("os", name, _taking_environment(2)) for name in ("posix_spawn", "posix_spawnp", "execve")),
    ("os", "system", _system),
    ("urllib.request", "getproxies_environment", _real_proxies),
]
