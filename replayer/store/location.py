"""Where a cassette lives."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from replayer.cassette import Cassette, Interaction, Request
from replayer.errors import CassetteError, MissingCassetteError
from replayer.settings import Settings
from replayer.store.disk import read_bytes
from replayer.store.playable import load_playable

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber

_FOREIGN_SUFFIXES = (".yaml", ".yml", ".har", ".toml")
# Only these are extensions: the ".4" in "gpt-5.4.yaml" is part of the name.
_EXTENSION = re.compile(r"(?<=.)(?:\.(?:json|ya?ml|har|toml|txt))?(?:\.gz)?$", re.IGNORECASE)


def successor_of(path: Path, suffix: str = ".json") -> Path:
    """The name that another tool's file has once it is imported, or recorded again."""
    return path.with_name(_EXTENSION.sub("", path.name, count=1) + suffix)


class CassetteFile:
    """A recording in another tool's format is never overwritten. Its successor goes beside it, and is read first."""

    def __init__(self, path: str | os.PathLike[str], *, successor: Path | None = None) -> None:
        # Tests change directory. Strings, because this runs for every test and Path objects are slow to make.
        folder = os.getcwd()  # noqa: PTH109
        self.path = os.path.join(folder, path)  # noqa: PTH118
        self._successor = successor and Path(folder, successor)
        if (successor or not self.path.endswith(".json")) and self.own_path.exists():
            self.path = str(self.own_path)
        self.name = self.path.removeprefix(folder + os.sep)

    @property
    def own_path(self) -> Path:
        """Where a recording is written."""
        path = Path(self.path.removesuffix(".gz"))
        return self._successor or (successor_of(path) if path.suffix in _FOREIGN_SUFFIXES else path)

    @property
    def own_name(self) -> str:
        return CassetteFile(self.own_path).name

    def read(self, settings: Settings, copy: Path | None = None) -> Cassette | None:
        """`copy` is a changed one that is read in its place."""
        try:
            return self._load(copy or self.path, settings)
        except MissingCassetteError:
            return None

    def worth_keeping(self, recorded: list[Interaction]) -> list[Interaction]:
        return recorded

    def is_own_format(self) -> bool:
        """Whether an accepted change is saved whole. If not, `update` takes it."""
        return not self.path.endswith((".yaml", ".yml"))

    def can_change_a_copy(self, indexes: Iterable[int]) -> bool:
        """Whether changes to these interactions can wait for their proof in a copy of the file."""
        return True

    def update(
        self,
        changes: dict[int, tuple[Request, Request]],
        path: Path,
        scrubber: "Scrubber",
        ignored: Callable[..., bool],
    ) -> None:
        """Write accepted requests to the file, or to its copy at `path`.

        Each is given by its index, as it was and as it is now, both scrubbed.
        """
        from replayer.importers.vcr_update import update_requests

        update_requests(path, changes, ignored)

    def _load(self, path: str | Path, settings: Settings) -> Cassette:
        return load_playable(path, settings)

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
        from replayer.cassette.reader import decode_cassette

        try:
            decode_cassette(read_bytes(path))
        except CassetteError as error:
            raise CassetteError(
                f"{name} can't be read: {error}\nIt was left alone. To record in its place, delete it first."
            ) from None
