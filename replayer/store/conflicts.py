"""A cassette that git has left with conflict markers."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction
from replayer.cassette.reader import decode_cassette
from replayer.errors import CassetteError
from replayer.store.disk import read_bytes

_HUNK = re.compile(
    rb"^<{7,}(?: .*)?\n(?P<ours>(?s:.*?))(?:^\|{7,}(?: .*)?\n(?s:.*?))?^={7,}\n"
    rb"(?P<theirs>(?s:.*?))^>{7,}(?: .*)?$\n?",
    re.MULTILINE,
)


def has_conflict(data: bytes) -> bool:
    return b"<<<<<<<" in data and _HUNK.search(data.replace(b"\r\n", b"\n")) is not None


def sides_of(path: Path) -> tuple[Cassette, Cassette]:
    """Ours and theirs."""
    # Between the markers, git has mixed the two. During the merge it still has each as it was recorded.
    with suppress(OSError, subprocess.CalledProcessError, CassetteError):
        return _staged(path, 2), _staged(path, 3)
    data = read_bytes(path).replace(b"\r\n", b"\n")
    try:
        ours, theirs = (decode_cassette(_HUNK.sub(rb"\g<%b>" % side, data)) for side in (b"ours", b"theirs"))
    except CassetteError as error:
        raise CassetteError(f"{path} has a merge conflict whose sides can't be read: {error}") from None
    return _with_doubts(ours, theirs), _with_doubts(theirs, ours)


def _staged(path: Path, stage: int) -> Cassette:
    command = ["git", "cat-file", "blob", f":{stage}:./{path.name}"]
    return decode_cassette(subprocess.run(command, cwd=path.parent, capture_output=True, check=True).stdout)


def _with_doubts(side: Cassette, other: Cassette) -> Cassette:
    """Where the replies differ and the requests don't, git may have made that request of both sides' edits."""
    replies = {(item.request.url, item.request.body): item.response for item in other.interactions}

    def judged(item: Interaction) -> Interaction:
        is_doubtful = replies.get((item.request.url, item.request.body), item.response) != item.response
        return replace(item, unverified=True) if is_doubtful else item

    return replace(side, interactions=list(map(judged, side.interactions)))
