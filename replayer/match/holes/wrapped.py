"""The place of base64 or compressed data that holds a secret among other bytes."""

import re
from collections.abc import Iterator

from replayer.match.holes.base import Hole
from replayer.match.view import Binary
from replayer.scrub import placeholders
from replayer.scrub.tokens import to_bytes, to_text
from replayer.settings import Settings

_BASE64 = re.compile(r"[\w+/-]+(?:\r?\n[\w+/-]+)*={0,2}", re.ASCII)
_MOST_SHOWN = 120


class Wrapped(Hole):
    """A comparison opens what was sent, and compares it with `content`, which has placeholders of its own."""

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self.content = to_text(placeholders.content_of(found))
        self.meaning = f"encoded data that holds {self.content[:_MOST_SHOWN]!r}"

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := _BASE64.match(sent, start):
            yield found.end()

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder

    def opened(self, value: str) -> str:
        # Its decompressors take long to load, and most replays never get here.
        from replayer.scrub import wrappers

        data = value.data if isinstance(value, Binary) else to_bytes(value)
        if _BASE64.fullmatch(value):
            return to_text(wrappers.as_base64(data).inner)
        if not (packed := wrappers.open_packed(data)):
            return ""
        # Earlier cassettes lack the names of a zip file's members.
        has_names = wrappers.without_names(recorded := to_bytes(self.content)) != recorded
        return to_text(packed.inner if has_names else wrappers.without_names(packed.inner))
