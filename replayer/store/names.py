"""File names for tests: readable, safe on every file system, and never the same for two names."""

import re
from hashlib import sha256

_UNSAFE = re.compile(r"[^A-Za-z0-9_.,=+@\[\]-]+")
_RESERVED = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)
_LONGEST = 100


def file_name(name: str, *, needs_digest: bool) -> str:
    safe = _UNSAFE.sub("_", name)[:_LONGEST]
    safe = f"_{safe}" if _RESERVED.match(safe) else safe
    if safe != name or needs_digest:
        # "~" is not among the safe characters, so no other test's plain name can look like this.
        safe += f"~{sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"
    return f"{safe}.json"
