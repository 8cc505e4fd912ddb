"""Record, replay and verify LLM traffic over HTTP, SSE and WebSocket."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replayer.api import Replay
    from replayer.blocks import use
    from replayer.cassette import Cassette, Frame, Interaction, Request, Response
    from replayer.errors import CassetteError, RecordingError, ReplayerError, UsageError, VerificationError
    from replayer.match.subset import subset
    from replayer.match.values import ABSENT
    from replayer.protocols.reply import Error, Reply, ToolCall, Usage
    from replayer.store.files import load

__all__ = [
    "ABSENT",
    "Cassette",
    "CassetteError",
    "Error",
    "Frame",
    "Interaction",
    "RecordingError",
    "Replay",
    "ReplayerError",
    "Reply",
    "Request",
    "Response",
    "ToolCall",
    "Usage",
    "UsageError",
    "VerificationError",
    "load",
    "subset",
    "use",
]

# Every pytest run imports this package for its plugin, so nothing loads until it is asked for.
_HOMES = {
    "api": ("Replay",),
    "blocks": ("use",),
    "cassette": ("Cassette", "Frame", "Interaction", "Request", "Response"),
    "errors": ("CassetteError", "RecordingError", "ReplayerError", "UsageError", "VerificationError"),
    "match.subset": ("subset",),
    "match.values": ("ABSENT",),
    "protocols.reply": ("Error", "Reply", "ToolCall", "Usage"),
    "store.files": ("load",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(import_module(f"replayer.{home}"), name)
            return value
    raise AttributeError(f"module 'replayer' has no attribute {name!r}")
