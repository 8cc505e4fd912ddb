"""Where a project's lookups are stored. Each has a cassette of its own, so that xdist's workers never share a file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from replayer.cassette import Cassette, Request
from replayer.errors import CassetteError, ConflictError
from replayer.store.disk import read_bytes, write_atomically
from replayer.store.files import load

_FOLDER = Path("cassettes", "lookups")
_LONGEST_NAME = 80
# The metadata key of a lookup that is known as one only since a proof saw it move to another test.
MOVED = "moved"


def lookup_path(root: Path, request: Request, identity: bytes) -> Path:
    return root / _FOLDER / f"{_name_of(request)}~{sha256(identity).hexdigest()[:8]}.json"


def stored_lookups(root: Path, cassette_path: str | None, request: Request) -> Iterator[Cassette]:
    """The likeliest for the request come first. With no pyproject.toml, the root depends on where pytest starts."""
    places = dict.fromkeys([root, *(Path(cassette_path).parents if cassette_path else ())])
    name = f"{_name_of(request)}~"
    paths = [path for place in places for path in sorted((place / _FOLDER).glob("*.json"))]
    return map(read_lookup, sorted(paths, key=lambda path: not path.name.startswith(name)))


def read_lookup(path: Path) -> Cassette:
    status = path.stat()
    return _read(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=64)
def _read(path: Path, *version: int) -> Cassette:
    try:
        return load(path)
    except ConflictError as error:
        raise ConflictError(f"{error}. --cassettes=accept or --cassettes=record mends it") from None


def mend_conflicts(root: Path | None) -> None:
    """Both sides hold an answer that the server gave, so ours will do."""
    from replayer.cassette.writer import encode_cassette
    from replayer.store.conflicts import has_conflict, sides_of

    for path in (root / _FOLDER).glob("*.json") if root else ():
        with suppress(CassetteError):  # The test that needs it will say what is wrong.
            if has_conflict(read_bytes(path)):
                write_atomically(path, encode_cassette(sides_of(path)[0]))


def _name_of(request: Request) -> str:
    address = request.url.partition("?")[0].rpartition("://")[2]
    return re.sub(r"[^a-z0-9.]+", "_", address.lower())[-_LONGEST_NAME:].strip("._")
