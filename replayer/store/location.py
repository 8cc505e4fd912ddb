"""Where a cassette lives."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from replayer.cassette import Cassette
from replayer.cassette.reader import decode_cassette
from replayer.errors import CassetteError, MissingCassetteError
from replayer.runs import Unproved, under_way
from replayer.settings import Settings
from replayer.store.disk import read_bytes
from replayer.store.playable import load_playable


class CassetteFile:
    """A recording in another tool's format is never overwritten. Its successor goes beside it, and is read first."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Tests change directory. Strings, because this runs for every test and Path objects are slow to make.
        folder = os.getcwd()  # noqa: PTH109
        self.path = os.path.join(folder, path)  # noqa: PTH118
        if not self.path.endswith(".json") and self.own_path.exists():
            self.path = str(self.own_path)
        self.name = self.path.removeprefix(folder + os.sep)

    @property
    def own_path(self) -> Path:
        """Where a recording is written."""
        path = Path(self.path.removesuffix(".gz"))
        return path.with_suffix(".json") if path.suffix in (".yaml", ".yml", ".har", ".toml") else path

    @property
    def own_name(self) -> str:
        return CassetteFile(self.own_path).name

    @property
    def unproved(self) -> Unproved | None:
        waiting = under_way[-1].unproved
        return waiting.get(self.own_path) if waiting else None

    def read(self, settings: Settings, *, only_proved: bool = False) -> Cassette | None:
        unproved = None if only_proved else self.unproved
        try:
            return load_playable(unproved.path if unproved else self.path, settings)
        except MissingCassetteError:
            return None

    def check_writable(self) -> None:
        """Live calls cost money, so find out first whether their recording can be saved. It leaves nothing behind."""
        path, name = self.own_path, self.own_name
        try:
            folder = next(folder for folder in path.resolve().parents if folder.exists())
            with TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"probe")
            if path.exists() and not path.is_file():
                raise CassetteError(f"{name} can't be written: it is not a regular file")
        except OSError as error:
            raise CassetteError(f"{name} can't be written: {error.strerror}") from None

    def check_replaceable(self) -> None:
        """As `check_writable`, and what is there must be a cassette, since a mistyped path may name anything."""
        self.check_writable()
        path, name = self.own_path, self.own_name
        if not path.exists() or not path.stat().st_size:
            return
        try:
            decode_cassette(read_bytes(path))
        except CassetteError as error:
            raise CassetteError(
                f"{name} can't be read: {error}\nIt was left alone. To record in its place, delete it first."
            ) from None
