"""Which requests are refused without failing the test."""

from fnmatch import fnmatchcase
from functools import lru_cache

from replayer.hosts.rules import is_listed
from replayer.match.urls import address_of, split_origin
from replayer.settings import Settings

BLOCKED = "this request is blocked: see the `block` setting"
# Libraries send these unasked, on a timer, so which test gets one is chance.
_TELEMETRY = (
    "api.openai.com/v1/traces/ingest",  # openai-agents
    "telemetry.crewai.com",
    "*.posthog.com/batch/",
    "t.explodinggradients.com",  # Ragas
    "huggingface.co/api/telemetry/*",
)


def blocked_places(settings: Settings) -> tuple[str, ...]:
    return (*settings.block, *_TELEMETRY) if settings.blocks_telemetry else settings.block


def is_blocked(places: tuple[str, ...], host: str, port: int, path: str) -> bool:
    """Each place is a host, with or without a path."""
    for place in places:
        hosts, slash, paths = place.partition("/")
        if is_listed((hosts.lower(),), host, port) and fnmatchcase(path.partition("?")[0], slash + paths or "*"):
            return True
    return False


@lru_cache(maxsize=256)
def is_blocked_url(places: tuple[str, ...], url: str) -> bool:
    origin, target = split_origin(url)
    return is_blocked(places, *address_of(origin), target)
