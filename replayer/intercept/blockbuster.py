"""blockbuster raises at any blocking call below an event loop. Replayer's own are not the project's fault."""

import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent
# Not the hooks themselves, since the project's own blocking calls pass through those.
_OURS = tuple(f"{_PACKAGE / name}{os.sep}" for name in ("server", "playback", "session"))


def _is_our_call() -> bool:
    return any(frame.f_code.co_filename.startswith(_OURS) for frame, _ in traceback.walk_stack(sys._getframe()))


def _excusing(activate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def activate_for_others(watched: Any) -> Any:
        may_block = watched.can_block_predicate
        watched.can_block_predicate = lambda *args, **kwargs: may_block(*args, **kwargs) or _is_our_call()
        try:
            return activate(watched)
        finally:
            watched.can_block_predicate = may_block

    return activate_for_others


BLOCKBUSTER_HOOKS = [("blockbuster.blockbuster", "BlockBusterFunction.activate", _excusing)]
