"""In a proof, the files that a clone lacks read as empty: git-ignored .env files and saved logins."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .native import process_environ

# Their real paths, one to a line.
VARIABLE = "REPLAYER_HIDDEN_FILES"


def hiding(original: Callable[..., Any]) -> Callable[..., Any]:
    hidden = set(process_environ[VARIABLE].split("\n"))
    names = set(map(os.path.basename, hidden))

    def open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if isinstance(file, (str, os.PathLike)) and mode in ("r", "rt", "rb"):
            folder, name = os.path.split(os.fsdecode(file))
            if name in names and os.path.join(os.path.realpath(folder), name) in hidden:  # noqa: PTH118
                file = os.devnull
        return original(file, mode, *args, **kwargs)

    return open
