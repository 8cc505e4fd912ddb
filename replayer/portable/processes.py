"""Child processes get the guard's variables, and Python's own clients get the real proxy settings back."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from .director import director
from .variables import GUARD, without_steering

# What a child inherits, even when a test has put something else in `os.environ`'s place.
process_environ = os.environ
_ENV_POSITION = 10


def _popen(original: Callable[..., Any]) -> Callable[..., Any]:
    def start(child: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) <= _ENV_POSITION:
            given = process_environ if kwargs.get("env") is None else kwargs["env"]
            environ = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
            if (steered := director().environment_for_child(environ)) != environ:
                kwargs["env"] = steered
        original(child, *args, **kwargs)

    return start


def _real_proxies(original: Callable[..., Any]) -> Callable[..., Any]:
    """The redirect catches Python's clients anyway. With no proxy of ours, they fail and retry as they usually do."""

    def getproxies_environment() -> Any:
        if GUARD not in os.environ:
            return original()
        # As in the original, lower case wins, and an empty value cancels.
        found = sorted(item for item in without_steering(os.environ).items() if item[0].lower().endswith("_proxy"))
        proxies = {name.lower()[: -len("_proxy")]: value for name, value in found}
        # The gate can't read what a client says to these kinds of proxy.
        sealed = {url for url in proxies.values() if url.startswith(("https://", "socks")) and director().is_guarded()}
        return {scheme: url for scheme, url in proxies.items() if url and url not in sealed}

    if getattr(sys.modules["urllib.request"], "getproxies", None) is original:
        for module in tuple(sys.modules.values()):
            if getattr(module, "__dict__", {}).get("getproxies") is original:
                module.getproxies = getproxies_environment  # type: ignore[attr-defined]
    return getproxies_environment


HOOKS = [
    ("subprocess", "Popen.__init__", _popen),
    ("gevent.subprocess", "Popen.__init__", _popen),
    ("urllib.request", "getproxies_environment", _real_proxies),
]
