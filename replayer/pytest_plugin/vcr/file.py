"""A vcr test's cassette: its own file and those on its markers, read as the suite reads them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Request
from replayer.cassette.reader import decode_cassette
from replayer.errors import CassetteError, MissingCassetteError
from replayer.importers import vcr
from replayer.importers.foreign import vcr_pairs
from replayer.importers.vcr_update import update_requests
from replayer.match.comparer import places_matcher
from replayer.pytest_plugin.vcr.filtering import Filters
from replayer.pytest_plugin.vcr.options import for_own_matchers
from replayer.pytest_plugin.vcr.pairs import Pair, as_pair, changed_to
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from replayer.store import files
from replayer.store.disk import read_bytes
from replayer.store.location import CassetteFile, successor_of


class VcrFile(CassetteFile):
    """Nothing is scrubbed as it is read: replies are played as they are, and the matcher scrubs if it has to."""

    def __init__(self, path: str, extras: Iterable[str], filters: Filters, settings: Settings) -> None:
        super().__init__(path, successor=successor_of(Path(path)))
        self.given_path = path
        others = (CassetteFile(extra, successor=successor_of(Path(extra))).path for extra in extras)
        self._extras = [other for other in dict.fromkeys(others) if other != self.path]
        self._filters, self._settings = filters, settings
        # The file itself, or the change to it that waits for its proof.
        self._loaded_path = self.path
        # For each interaction: its file, and its position there.
        self.origins: list[tuple[str, int]] = []
        # The files that are still in vcrpy's format.
        self.foreign_paths: set[str] = set()

    def pairs(self, cassette: Cassette) -> Iterator[Pair]:
        """The interactions as vcrpy would hold them. Few tests ask, so the files are read again."""
        stored = {path: self._stored_pairs(path) for path in self.foreign_paths}
        for (path, position), item in zip(self.origins, cassette.interactions, strict=False):
            pairs = stored.get(path)
            pair = (self._filters.loaded(pairs[position]) if pairs else None) or as_pair(item)
            yield self._filters.sensitive.restore(pair)

    def place_of(self, number: int) -> str:
        path, position = self.origins[number - 1]
        return f"interaction {position + 1} of {os.path.relpath(path)}"

    def worth_keeping(self, recorded: list[Interaction]) -> list[Interaction]:
        kept = list(filter(self._filters.keeps, recorded))
        # An order names other interactions by their distance.
        return kept if len(kept) == len(recorded) else [replace(item, order=[]) for item in kept]

    def is_own_format(self) -> bool:
        return not self.foreign_paths and {path for path, _ in self.origins} == {self._loaded_path}

    def can_change_a_copy(self, indexes: Iterable[int]) -> bool:
        is_one_file = all(self.origins[index][0] == self._loaded_path for index in indexes)
        return self.is_own_format() or (is_one_file and self.path.endswith((".yaml", ".yml")))

    def update(
        self, changes: dict[int, tuple[Request, Request]], path: Path, scrubber: Scrubber, ignored: Callable[..., bool]
    ) -> None:
        if self._filters.code and self._filters.code.own_matchers:
            # Such a matcher may look at any part, so every part has to follow the change.
            ignored = places_matcher(for_own_matchers(self._settings).ignore)
        by_file: dict[str, dict[int, tuple[Request, Request]]] = defaultdict(dict)
        for index, change in changes.items():
            origin, position = self.origins[index]
            by_file[origin][position] = change
        for origin, changed in by_file.items():
            target = path if origin == self._loaded_path else Path(origin)
            if origin in self.foreign_paths:
                update_requests(target, changed, ignored)
                continue
            cassette = files.load(target)
            for position, (_, new) in changed.items():
                cassette.interactions[position] = replace(cassette.interactions[position], request=new, unverified=True)
            files.save_scrubbed(target, cassette, scrubber)

    def _load(self, path: str | Path, settings: Settings) -> Cassette:
        self.origins, self.foreign_paths, self._loaded_path = [], set(), str(path)
        parts = []
        for name in (str(path), *self._extras):
            with suppress(MissingCassetteError):
                parts.append(self._load_one(name))
                # A recording of ours holds all that the test sends.
                if not parts[0].partial_headers:
                    break
        if not parts:
            raise MissingCassetteError(f"{path} does not exist")
        interactions = [item for part in parts for item in part.interactions]
        return replace(parts[0], interactions=interactions, foreign=bool(self.foreign_paths))

    def _load_one(self, path: str) -> Cassette:
        loaded: list[Any]
        if self._filters and (pairs := self._stored_pairs(path)) is not None:
            loaded = list(map(self._filters.loaded, pairs))
            try:
                cassette = vcr.read({"interactions": list(filter(None, loaded))})
            except (CassetteError, msgspec.ValidationError) as error:
                raise CassetteError(f"{path} can't be read: {error}") from None
        else:
            data = read_bytes(path)
            if not data.strip():
                raise MissingCassetteError(f"{path} is empty")
            cassette = files.parse(data, path)
            loaded = list(map(self._filtered, cassette.interactions)) if self._filters else cassette.interactions
            cassette = replace(cassette, interactions=list(filter(None, loaded)))
        self.origins += [(path, position) for position, item in enumerate(loaded) if item]
        if cassette.foreign:
            self.foreign_paths.add(path)
        return cassette

    def _filtered(self, item: Interaction) -> Interaction | None:
        if item.frames is not None:
            return item
        pair = self._filters.loaded(as_pair(item))
        return changed_to(item, pair) if pair else None

    def _stored_pairs(self, path: str) -> list[Pair] | None:
        """None if the file is not vcrpy's."""
        code = self._filters.code
        if path.endswith(".json"):
            with suppress(CassetteError):
                decode_cassette(read_bytes(path))
                return None
        if code and code.reads_files:
            return code.read(path)
        with suppress(CassetteError):  # Reading it the usual way will say what is wrong.
            return vcr_pairs(read_bytes(path))
        return None
