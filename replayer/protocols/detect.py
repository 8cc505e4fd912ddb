"""The registered protocols, and which of them a request speaks. Hosts play no part, since a gateway serves any."""

from __future__ import annotations

from functools import cache, lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from replayer.cassette import Request
from replayer.protocols import registry

if TYPE_CHECKING:
    from replayer.protocols.record import Protocol


@cache
def protocols() -> tuple[Protocol, ...]:
    """Conversations come first, since the paths of other calls are broader."""
    modules = (import_module(f"{registry.__name__}.{module.name}") for module in iter_modules(registry.__path__))
    return tuple(sorted((module.PROTOCOL for module in modules), key=lambda found: found.folder is None))


def record_of(request: Request) -> Protocol | None:
    return next((found for found in _with_path(request.path) if found.claims(request)), None)


def protocol_of(request: Request) -> Protocol | None:
    """The protocol of the conversation that a request is part of. None for any other call, such as embeddings."""
    found = record_of(request)
    return found if found and found.folder else None


def is_llm_path(path: str) -> bool:
    return any(found.is_model_call for found in _with_path(path))


def is_llm_call(request: Request) -> bool:
    """Also true where the path alone could be an application's, and the body shows that it is not."""
    return is_llm_path(request.path) or protocol_of(request) is not None


@lru_cache(maxsize=1024)
def _with_path(path: str) -> tuple[Protocol, ...]:
    return tuple(found for found in protocols() if found.has_path(path))
