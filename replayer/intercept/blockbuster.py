"""blockbuster raises at any blocking call below an event loop. Replayer's own are not the project's fault."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from replayer.portable import patching

_HANDING_ON = (patching.call_theirs.__code__, patching.await_theirs.__code__)
# These run the project's code: a connection, a thread, a job or a decorated function.
_RUNNERS = ("replayer.pytest_plugin.vcr.network", "replayer.intercept.owners", "replayer.blocks", __name__)
_BLOCKS_OWN = ("__enter__", "__exit__")


def _is_our_call() -> bool:
    """A hook that only hands the project's call on does not make it ours."""
    frame: FrameType | None = sys._getframe()
    is_handed_on = False
    while frame:
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if module.startswith("pluggy."):
            # Whatever is beyond only runs the test.
            return False
        if code in _HANDING_ON:
            is_handed_on = True
        elif module == patching.__name__ and code.co_name in ("enter", "enter_async"):
            is_handed_on = False
        elif not is_handed_on and _works_for_us(module, code.co_name):
            return True
        frame = frame.f_back
    return False


def _works_for_us(module: str, function: str) -> bool:
    # The import finder runs the project's imports.
    is_runner = module.startswith(_RUNNERS) or module == patching.__name__
    return module.startswith("replayer.") and (not is_runner or function in _BLOCKS_OWN)


def excusing(activate: Callable[..., Any]) -> Callable[..., Any]:
    def activate_for_others(watched: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not issubclass(type(watched), sys.modules["blockbuster.blockbuster"].BlockBusterFunction):
            return activate(watched, *args, **kwargs)
        may_block = watched.can_block_predicate
        watched.can_block_predicate = lambda *args, **kwargs: may_block(*args, **kwargs) or _is_our_call()
        try:
            return activate(watched, *args, **kwargs)
        finally:
            watched.can_block_predicate = may_block

    return activate_for_others
