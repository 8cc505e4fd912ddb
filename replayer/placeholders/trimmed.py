"""What follows the start of a string that `--trim` has shortened."""

import re

from replayer.placeholders.table import without_details

TRIMMED = re.compile(r"…\[replayer-trimmed (?P<length>\d+) sha256:(?P<digest>[0-9a-f]{16})\]\Z")


def trimmed(length: int, digest: str) -> str:
    """`length` counts the original's characters."""
    return f"…[replayer-trimmed {length} sha256:{digest}]"


def trim_digest(text: str) -> str:
    from hashlib import sha256

    return sha256(without_details(text).encode(errors="surrogatepass")).hexdigest()[:16]
