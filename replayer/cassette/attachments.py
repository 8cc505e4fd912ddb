"""Long base64 runs (images, audio) move to the end of the file, once each, so that the rest stays readable."""

import re
from collections.abc import Iterator
from hashlib import sha256

from replayer.cassette.limits import MAX_FILE, check_size
from replayer.cassette.search import matches, splice
from replayer.errors import CassetteError

_MASK = bytes(bool(re.fullmatch(rb"[\w+/=-]", bytes([byte]))) for byte in range(256))
_LONG_RUN = b"\1" * 2048
_BEFORE_A_RUN = (b'"', b"base64,")
# No JSON formatter escapes square brackets, as some do angle brackets.
_REFERENCE = re.compile(rb"\[attachment ([0-9a-f]{16,})\]")


def extract(text: bytes) -> tuple[bytes, dict[str, str]]:
    # A prompt may quote a cassette. Such a reference stands for itself, so that it is not taken for a lost one.
    quoted = {found[1].decode(): found[0].decode() for found in _references_in(text)}
    attachments = dict(quoted)
    spans = []
    for start, end in _long_runs(text):
        run = memoryview(text)[start:end]
        name = sha256(run).hexdigest()[:16]
        while name in quoted:
            name += "0"
        attachments[name] = str(run, "ascii")
        spans.append((start, end, b"[attachment %b]" % name.encode()))
    return splice(text, spans), attachments


def _long_runs(text: bytes) -> Iterator[tuple[int, int]]:
    """Those that start a string, or the data of a data URL."""
    mask, end = text.translate(_MASK), 0
    while (start := mask.find(_LONG_RUN, end)) >= 0:
        if (end := mask.find(0, start)) < 0:
            end = len(text)
        if text.endswith(_BEFORE_A_RUN, 0, start):
            yield start, end


def expand(text: bytes, attachments: dict[str, str]) -> bytes:
    runs = {name.encode(): run.encode() for name, run in attachments.items()}
    spans = []
    for found in _references_in(text):
        if found[1] in runs:
            spans.append((*found.span(), runs[found[1]]))
        elif text.endswith(_BEFORE_A_RUN, 0, found.start()):
            raise CassetteError(f'{found[0].decode()} is missing from "attachments". Undo the edit, or record it again')
    check_size(sum(len(run) for _, _, run in spans), MAX_FILE, "the attached data")
    return splice(text, spans)


def _references_in(text: bytes) -> Iterator[re.Match[bytes]]:
    return matches(b"[attachment ", _REFERENCE, text)
