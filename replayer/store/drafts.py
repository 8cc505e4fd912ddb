"""Drafts: scrubbed recordings that did not earn the cassette's place. Live calls cost money, so they are kept."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from replayer.cassette import Cassette
from replayer.runs import Unproved
from replayer.store.disk import remove, write_atomically
from replayer.store.files import save_scrubbed
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber

_FOLDER = ".drafts"
# A vcrpy suite's names may be as long as the file system allows.
_LONGEST_NAME = 200
# The metadata key of a draft from which traffic is missing. No test can vouch for such a one.
INCOMPLETE = "incomplete"


def draft_path(cassette_path: Path) -> Path:
    return cassette_path.parent / _FOLDER / cassette_path.name


def save_draft(cassette_path: Path, scrubbed: Cassette, scrubber: "Scrubber") -> Path:
    path = draft_path(cassette_path)
    make_folder(cassette_path)
    save_scrubbed(path, scrubbed, scrubber)
    return path


def name_of(path: Path) -> str:
    return CassetteFile(path).name


def make_folder(cassette_path: Path) -> None:
    """The folder ignores itself, so no project has to edit its own .gitignore."""
    if not (ignore := draft_path(cassette_path).parent / ".gitignore").exists():
        write_atomically(ignore, b"*\n")


def waiting_place(file: CassetteFile, *, is_accepted: bool) -> Unproved:
    """Where a change waits for its proof. An accepted one cost nothing, and must not replace a draft that did."""
    if not is_accepted:
        return Unproved(draft_path(file.own_path), file.own_path)
    target = Path(file.path) if file.path.endswith((".yaml", ".yml")) else file.own_path
    return Unproved(draft_path(target).with_name(f"accepted~{target.name[-_LONGEST_NAME:]}"), target, is_accepted=True)


def discard_draft(cassette_path: Path) -> None:
    discard(draft_path(cassette_path))


def discard(path: Path) -> None:
    remove(path)
    with suppress(OSError):
        if [entry.name for entry in path.parent.iterdir()] == [".gitignore"]:
            (path.parent / ".gitignore").unlink()
            path.parent.rmdir()


def new_failure(old: Cassette | None, new: Cassette) -> str | None:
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
