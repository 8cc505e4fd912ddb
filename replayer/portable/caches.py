"""What a library has cached is fetched while recording all the same, since the next machine may lack it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from .director import director

# A larger file is a model's weights, which belong in no repository.
_LARGEST_FETCHED_AGAIN = 32 << 20
_has_fetched: ContextVar[bool] = ContextVar("replayer_has_fetched", default=False)
_reply_caches: dict[tuple[str, int], Any] = {}


def noting(fetch: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(*args: Any, **kwargs: Any) -> Any:
        _has_fetched.set(True)
        return fetch(*args, **kwargs)

    return hooked


def tokenizer_table(read: Callable[..., bytes]) -> Callable[..., bytes]:
    def hooked(blobpath: str, *args: Any, **kwargs: Any) -> bytes:
        _has_fetched.set(False)
        table = read(blobpath, *args, **kwargs)
        # litellm and LlamaIndex ship their tables, so every machine has them.
        is_shipped = "site-packages" in os.environ.get("TIKTOKEN_CACHE_DIR", "")
        if blobpath.startswith("http") and not (is_shipped or _has_fetched.get()) and director().is_recording():
            with suppress(OSError):  # The test has what it asked for, and the recording reports what went wrong.
                sys.modules["tiktoken.load"].read_file(blobpath)
        return table

    return hooked


def hub_file(download: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(**options: Any) -> Any:
        _has_fetched.set(False)
        path = download(**options)
        is_from_cache = isinstance(path, str) and not (options.get("local_files_only") or _has_fetched.get())
        if is_from_cache and director().is_recording() and os.path.getsize(path) <= _LARGEST_FETCHED_AGAIN:  # noqa: PTH202
            from tempfile import TemporaryDirectory

            with TemporaryDirectory() as empty, suppress(Exception):  # As for a tokenizer table.
                download(**{name: empty if name.endswith("_dir") else value for name, value in options.items()})
        return path

    return hooked


def without_xet(find: Callable[..., Any]) -> Callable[..., Any]:
    """Xet asks for the pieces that its own cache lacks. The hub serves the same files whole."""
    return lambda *args, **kwargs: None if director().hides("huggingface.co", 443) else find(*args, **kwargs)


def without_tree_cache(read: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: None if director().is_recording() else read(*args, **kwargs)


def for_one_test(use: Callable[..., Any]) -> Callable[..., Any]:
    """Each test has an empty cache of DSPy's in memory, as it would if it ran alone on a new machine."""

    def hooked(cache: Any, *args: Any, **kwargs: Any) -> Any:
        if cache.enable_memory_cache or cache.enable_disk_cache:
            key = director().caller_token(), id(cache)
            if key not in _reply_caches:
                own = type(cache)(enable_disk_cache=False, enable_memory_cache=True, disk_cache_dir=None)
                _reply_caches.setdefault(key, own)
            cache = _reply_caches[key]
        return use(cache, *args, **kwargs)

    return hooked
