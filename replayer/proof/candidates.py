"""What waits for a proof, and what a proof hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from replayer.cassette import Clock
from replayer.errors import CassetteError
from replayer.modes import Mode
from replayer.runs import Run
from replayer.store.location import CassetteFile
from replayer.trials import Period, Survey


class Unproved(NamedTuple):
    """A recording or an accepted change that waits for its proof."""

    # Where its cassette is recorded, which names it everywhere.
    key: Path
    # The file that it is to replace. Only another tool's is not `key`.
    target: Path
    copy: Path
    mode: Mode
    # Whether the old cassette would do, should this one add nothing.
    may_stay: bool
    recording: Period
    clock: Clock | None
    # The orphan that it was made from, which goes once the proof has held.
    moved_from: Path | None = None


class Proved(NamedTuple):
    """One test has passed on it."""

    key: Path
    # The file that is fit to be the cassette.
    path: Path
    # The kind of each recorded value that varies.
    learned: Mapping[str, str] = {}
    adds_nothing: bool = False
    # How many fewer calls it holds than the cassette.
    dropped: int = 0
    keeps_clock: bool = False


class Use(NamedTuple):
    """A test's part in one cassette."""

    has_passed: bool
    # The name of the shared fixture whose cassette it is, if it is one's.
    fixture: str
    # Other tests may name the same file.
    is_shared: bool


@dataclass
class Candidate:
    unproved: Unproved
    # The tests that used it, by their ids.
    tests: dict[str, Use] = field(default_factory=dict)
    # Those that wrote it. Under xdist, each worker records a fixture itself.
    writers: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return CassetteFile(self.unproved.target).name

    @property
    def fixture(self) -> str:
        return next(iter(self.tests.values()), Use(False, "", False)).fixture

    @property
    def may_break_others(self) -> bool:
        """Whether tests that did not run may need the cassette that it replaces."""
        unproved = self.unproved
        has_new_replies = bool(self.fixture) and not unproved.mode.accepts
        return unproved.target.exists() and (has_new_replies or any(use.is_shared for use in self.tests.values()))


@dataclass
class Result:
    """What became of one test in the proof."""

    test: str
    failure: str | None = None
    # Whether it got as far as its own body.
    has_run: bool = False
    # A cassette's failure that the test's report does not show, as in an expected failure.
    hidden_failure: str | None = None
    # Short phrases for what differed from a cassette.
    causes: tuple[str, ...] = ()
    proved: list[Proved] = field(default_factory=list)
    surveys: list[Survey] = field(default_factory=list)
    # The keys of the cassettes that it played.
    used: set[Path] = field(default_factory=set)


def copy_for(run: Run, key: Path, target: Path) -> Path:
    """The same in each of the run's workers."""
    try:
        return run.made_folder() / sha256(bytes(key)).hexdigest()[:16] / target.name
    except OSError as error:
        raise CassetteError(f"{run.folder} can't be made: {error.strerror}") from None
