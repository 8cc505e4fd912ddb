"""The user's `scrub_hook`."""

import sys
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from traceback import extract_tb
from typing import Any

from replayer.cassette import Interaction
from replayer.errors import UsageError
from replayer.settings import Settings


def apply_hook(settings: Settings, interaction: Interaction) -> Interaction:
    """The hook gets a copy. It may change that and return None, or return another interaction."""
    hook = settings.scrub_hook
    if hook is None:
        return interaction
    function = _load(hook, settings.root) if isinstance(hook, str) else hook
    copy = deepcopy(interaction)
    try:
        result = function(copy)
    except Exception as error:
        # The error's own message may quote the traffic, which has not been scrubbed yet.
        frame = extract_tb(error.__traceback__)[-1]
        raise UsageError(f"scrub_hook raised {type(error).__name__} at {frame.filename}:{frame.lineno}") from None
    if result is not None and not isinstance(result, Interaction):
        raise UsageError(f"scrub_hook must return an Interaction or None, not {type(result).__name__}")
    return copy if result is None else result


@cache
def _load(name: str, root: Path | None) -> Callable[..., Any]:
    # The command, unlike pytest, does not have the project on its path.
    if root and str(root) not in sys.path:
        sys.path.append(str(root))
    try:
        function: Callable[..., Any] = resolve_name(name)
    except Exception as error:
        raise UsageError(f"scrub_hook = {name!r} can't be imported: {error}") from None
    if not callable(function):
        raise UsageError(f"scrub_hook = {name!r} is not a function")
    return function
