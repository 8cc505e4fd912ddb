"""The modes, and what `replayer.use` needs to know of the pytest run around it."""

import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

STARTED = time.time()
STARTED_MONOTONIC = time.monotonic()
# SIGBREAK is Windows' Ctrl-Break.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
MODES = ("replay", "offline", "record", "rerecord", "accept", "drift", "off")
# In these a call may reach a provider, and in these a cassette may be written.
LIVE_MODES = ("record", "rerecord", "drift", "off")
WRITING_MODES = ("record", "rerecord", "accept")


class Reuse(IntEnum):
    """How much of a cassette `record` may replay."""

    NOTHING = 0
    MODEL_CALLS = 1
    EVERYTHING = 2


class Unproved(NamedTuple):
    """A recording or an accepted change that waits for its proof. Until then, only this run plays it."""

    path: Path
    # The file that it is to replace.
    target: Path
    is_accepted: bool = False


class Run:
    def __init__(self, mode: str, root: Path | None = None) -> None:
        self.mode = mode
        self.started = time.time()
        self.environ_at_start = dict(os.environ)
        # pytest's root folder. None outside pytest.
        self.root = root
        # How often a test has failed or been skipped. pytest raises nothing into a fixture, so `use` can't see it.
        self.failures = 0
        # The outcomes of the blocks that the summary has not been told of yet.
        self.outcomes: list[Any] = []
        # The sessions whose secrets may be in the running test's output.
        self.sessions: list[Any] = []
        # Told whenever one is added.
        self.on_session: Callable[[], None] = lambda: None
        self.proves = False
        # By the path at which their cassettes are recorded.
        self.unproved: dict[Path, Unproved] = {}
        # Set if this run is another's proof: where its results go.
        self.proof_folder: Path | None = None
        # By path, the cassettes whose next attempt must reuse less, and how often that has been found.
        self.reuse: dict[str, Reuse] = {}
        # For some of those, the index of the first interaction that may not be reused.
        self.reuse_ends: dict[str, int] = {}
        self.false_starts = 0
        # What all attempts have cost. See session/spending.py.
        self.spent = Counter[tuple[str, str]]()


# Innermost last. The first stands for running outside pytest.
under_way = [Run("replay")]

# The temporary folders of the pytest run in this process, by name, as far as they have been made.
temporary_folders: dict[str, str] = {}
