"""The common clients skip the socket when replaying. What a shortcut does not answer goes by the socket after all."""

from functools import partial
from typing import Any

from replayer.intercept.shortcuts import for_aiohttp, for_httpx, for_urllib3
from replayer.intercept.shortcuts.core import FindGuard


def shortcut_hooks(guard: FindGuard) -> list[tuple[str, str, Any]]:
    hooks = [*for_httpx.HOOKS, *for_urllib3.HOOKS, *for_aiohttp.HOOKS]
    return [(module, attribute, partial(hook, guard)) for module, attribute, hook in hooks]
