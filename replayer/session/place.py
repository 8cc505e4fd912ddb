"""Where a cassette lives."""

import os
from pathlib import Path

from replayer.cassette import Cassette
from replayer.errors import MissingCassetteError
from replayer.settings import Settings
from replayer.store.playable import load_playable


class Place:
    """A recording in another tool's format is never overwritten. Its successor goes beside it, and is read first."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Tests change directory. Strings, because this runs for every test and Path objects are slow to make.
        folder = os.getcwd()  # noqa: PTH109
        self.file = os.path.join(folder, path)  # noqa: PTH118
        if not self.file.endswith(".json") and self.own_file.exists():
            self.file = str(self.own_file)
        self.name = self.file.removeprefix(folder + os.sep)

    @property
    def own_file(self) -> Path:
        path = Path(self.file.removesuffix(".gz"))
        return path.with_suffix(".json") if path.suffix in (".yaml", ".yml", ".har", ".toml") else path

    def read(self, settings: Settings) -> Cassette | None:
        try:
            return load_playable(self.file, settings)
        except MissingCassetteError:
            return None
