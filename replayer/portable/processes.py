"""Child processes get the guard's variables, and Python's own clients get the real proxy settings back."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .clock import variables_for_child
from .director import director, exempted
from .native import native, process_environ
from .patching import argument, replacing
from .variables import GUARD, NETWORK_NAMES, without_steering

_SUFFIX = "_proxy"


def steering_for_child(environ: Mapping[str, str]) -> Mapping[str, str]:
    """An unmarked test's child is steered only if it gets the whole environment, and keeps its own proxy and roots."""
    if not director().is_unmarked():
        steering = director().steering(environ, is_hidden=False)
        return steering and {**steering, **variables_for_child(environ)}
    # With a note of its own, it is for another gate, such as that of `replayer serve`.
    if not environ.keys() >= process_environ.keys() or environ.get(GUARD) != process_environ.get(GUARD):
        return {}
    if not native.has_own_network(environ):
        return director().steering(environ, is_hidden=True)
    steering = director().steering(native.with_usual_network(environ), is_hidden=True)
    return {name: value for name, value in steering.items() if name not in NETWORK_NAMES}


def decoded(given: Any) -> dict[str, str] | None:
    """None for what the function itself must judge, such as a test double."""
    if given is None:
        return dict(process_environ)
    if not issubclass(type(given), Mapping):
        return None
    try:
        return {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    except TypeError:
        return None


@contextmanager
def _steered(args: tuple[Any, ...], kwargs: dict[str, Any], position: int) -> Iterator[tuple[Any, Any]]:
    given = argument(args, kwargs, position, "env")
    if given is None and director().is_unmarked():
        with native.showing(steering_for_child(process_environ)):
            yield args, kwargs
    elif (environ := decoded(given)) is not None and (steering := steering_for_child(environ)):
        yield replacing(args, kwargs, position, "env", {**environ, **steering})
    else:
        yield args, kwargs


def starting(original: Callable[..., Any], env_position: int) -> Callable[..., Any]:
    def start(*args: Any, **kwargs: Any) -> Any:
        with _steered(args, kwargs, env_position) as (positional, named):
            return original(*positional, **named)

    return start


def starting_async(original: Callable[..., Any], *given: object) -> Callable[..., Any]:
    async def start(*args: Any, **kwargs: Any) -> Any:
        with _steered(args, kwargs, len(args)) as (positional, named):
            return await original(*positional, **named)

    return start


def unsteered(original: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        # Another thread may go on waiting after its test.
        threading = sys.modules.get("threading")
        if not director().is_unmarked() or (threading and threading.get_ident() != threading.main_thread().ident):
            return original(*args, **kwargs)
        with native.showing({}), exempted():
            return original(*args, **kwargs)

    return run


def _proxies_beneath() -> dict[str, str]:
    """As in the original, lower case wins, and an empty value cancels."""
    real = sorted(without_steering(os.environ).items())
    return {name.lower()[: -len(_SUFFIX)]: value for name, value in real if name.lower().endswith(_SUFFIX)}


def real_proxies(original: Callable[..., Any]) -> Callable[..., Any]:
    """With no proxy of ours, Python's clients fail and retry as they usually do."""

    def getproxies() -> Any:
        # A marked test's child has our variables in `os.environ`.
        proxies = _proxies_beneath() if GUARD in os.environ else original()
        # The gate can't read what a client says to these kinds of proxy.
        sealed = {url for url in proxies.values() if url.startswith(("https://", "socks")) and director().is_guarded()}
        return {scheme: url for scheme, url in proxies.items() if url and url not in sealed}

    return getproxies
