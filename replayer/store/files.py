"""Reading and writing cassette files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from replayer.cassette import Cassette
from replayer.errors import CassetteError, ConflictError, MissingCassetteError
from replayer.store.disk import read_bytes, write_atomically

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber

RECORDING_SUFFIXES = (".json", ".yaml", ".yml", ".har", ".toml", ".yaml.gz", ".yml.gz", ".json.gz", ".har.gz")


def load(path: str | os.PathLike[str]) -> Cassette:
    """Read a cassette, or a recording in any format that `replayer import` takes."""
    return parse(read_bytes(path), path)


def parse(data: bytes, path: str | os.PathLike[str]) -> Cassette:
    """Like `load`, for bytes that are already in hand. `path` names them and locates side-car files."""
    from replayer.cassette.reader import decode_cassette

    try:
        try:
            return decode_cassette(data)
        except CassetteError as error:
            # Imported late, since only another tool's file needs the YAML and TOML parsers.
            from replayer.importers.foreign import read_foreign

            return read_foreign(data, Path(path), error)
    except CassetteError as error:
        from replayer.store.conflicts import has_conflict

        if has_conflict(data):
            raise ConflictError(f"{path} has a merge conflict") from None
        raise type(error)(f"{path} can't be read: {error}") from None


def save(path: Path, cassette: Cassette, scrubber: "Scrubber") -> Cassette:
    """Scrub `cassette`, write it, and return it as written."""
    scrubbed = scrubber.scrub(cassette)
    save_scrubbed(path, scrubbed, scrubber)
    return scrubbed


def save_scrubbed(path: Path, cassette: Cassette, scrubber: "Scrubber") -> None:
    """Write what `scrubber` returned, unless a last scan still finds a secret in it."""
    from replayer.cassette.writer import encode_cassette

    refuse_leaks(path, cassette, scrubber)
    write_atomically(path, encode_cassette(cassette))


def refuse_leaks(destination: Path | str, cassette: Cassette, scrubber: "Scrubber") -> None:
    if leaks := scrubber.leaks(cassette):
        raise CassetteError(f"{destination} was not written, because it would still hold a secret: {'; '.join(leaks)}")


def find_recordings(paths: Iterable[Path], suffixes: tuple[str, ...] = RECORDING_SUFFIXES) -> list[Path]:
    """The given files, and the recordings below the given folders. Hidden folders, such as drafts, hold none."""
    found = []
    for path in paths:
        if not path.exists():
            raise MissingCassetteError(f"{path} does not exist")
        if not path.is_dir():
            found.append(path)
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if _is_searched(Path(folder, name), suffixes))
            found += [Path(folder, name) for name in sorted(names) if name.endswith(suffixes)]
    return found


def _is_searched(folder: Path, suffixes: tuple[str, ...]) -> bool:
    """A search for any file also enters the hidden folders that may be committed, such as .github."""
    if folder.name.startswith(".") and "" in suffixes:
        return folder.name != ".git" and not any((folder / name).exists() for name in (".gitignore", "pyvenv.cfg"))
    return not folder.name.startswith(".") and folder.name != "node_modules"
