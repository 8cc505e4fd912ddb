"""Long base64 runs (images, audio) move to the end of the file, once each, so that the rest stays readable."""

import re
from hashlib import sha256

from replayer.cassette.limits import MAX_FILE, check_size

_LONG_RUN = re.compile(rb'(?:(?<=")|(?<=base64,))[\w+/=-]{2048,}')
# No JSON formatter escapes square brackets, as some do angle brackets.
_REFERENCE = re.compile(rb"\[attachment (\w+)\]")


def extract(text: bytes) -> tuple[bytes, dict[str, str]]:
    attachments: dict[str, str] = {}
    quoted = set(_REFERENCE.findall(text))

    def refer(run: re.Match[bytes]) -> bytes:
        name = sha256(run[0]).hexdigest()[:16]
        while name.encode() in quoted:  # A prompt may quote a cassette.
            name += "0"
        attachments[name] = run[0].decode()
        return b"[attachment %b]" % name.encode()

    return _LONG_RUN.sub(refer, text), attachments


def expand(text: bytes, attachments: dict[str, str]) -> bytes:
    runs = {name.encode(): run.encode() for name, run in attachments.items()}
    check_size(sum(len(runs.get(name, b"")) for name in _REFERENCE.findall(text)), MAX_FILE, "the attached data")
    return _REFERENCE.sub(lambda reference: runs.get(reference[1], reference[0]), text)
