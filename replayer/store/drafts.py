"""Drafts: scrubbed recordings that did not earn the cassette's place. Live calls cost money, so they are kept."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from replayer.cassette import Cassette
from replayer.store.disk import remove, write_atomically
from replayer.store.files import save_scrubbed
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber

_FOLDER = ".drafts"
# The metadata key of a draft from which traffic is missing. No test can vouch for such a one.
INCOMPLETE = "incomplete"
# That of a draft whose test did not pass.
FAILED = "failed"


def draft_path(cassette_path: Path) -> Path:
    return cassette_path.parent / _FOLDER / cassette_path.name


def save_draft(cassette_path: Path, scrubbed: Cassette, scrubber: "Scrubber", *, has_failed: bool) -> Path:
    path = draft_path(cassette_path)
    # A run in which every call was refused has paid for nothing, and the draft before it may have.
    is_refused = all(item.response and item.response.status >= 400 for item in scrubbed.interactions)
    if has_failed and is_refused and path.exists():
        return path
    # The folder ignores itself, so no project has to edit its own .gitignore.
    if not (ignore := path.parent / ".gitignore").exists():
        write_atomically(ignore, b"*\n")
    save_scrubbed(path, replace(scrubbed, notes=scrubbed.notes | {FAILED: True}) if has_failed else scrubbed, scrubber)
    return path


def as_cassette(draft: Cassette) -> Cassette:
    return replace(draft, notes={key: note for key, note in draft.notes.items() if key != FAILED})


def name_of(path: Path) -> str:
    return CassetteFile(path).name


def discard_draft(cassette_path: Path) -> None:
    remove(path := draft_path(cassette_path))
    with suppress(OSError):
        # Two entries are enough to tell, however many drafts there are.
        with os.scandir(path.parent) as entries:
            is_empty = [entry.name for entry in islice(entries, 2)] == [".gitignore"]
        if is_empty:
            (path.parent / ".gitignore").unlink()
            path.parent.rmdir()


def objection_to(new: Cassette, old: Cassette | None) -> str | None:
    """Why a recording may not become the cassette, even if its test passes."""
    if INCOMPLETE in new.notes:
        return "traffic is missing from it"
    failure = _new_failure(old, new)
    return failure and f"{failure}. If that is what you want, move the draft over the cassette"


def _new_failure(old: Cassette | None, new: Cassette) -> str | None:
    """Describes a 401, 429, 5xx or lost reply in `new` at an endpoint where `old` had only successes."""
    if old is None:
        return None
    before = {
        (item.request.method, item.request.path, item.response.status) for item in old.interactions if item.response
    }
    succeeded = {(method, path) for method, path, status in before if status < 400}
    lost = {(item.request.method, item.request.path) for item in old.interactions if item.unanswered}
    for item in new.interactions:
        endpoint, status = (item.request.method, item.request.path), item.response.status if item.response else 0
        if item.unanswered and endpoint in succeeded - lost:
            return f"{' '.join(endpoint)} got no reply where the cassette has a success"
        if (status in (401, 429) or status >= 500) and endpoint in succeeded and (*endpoint, status) not in before:
            return f"{' '.join(endpoint)} answered {status} where the cassette has a success"
    return None
