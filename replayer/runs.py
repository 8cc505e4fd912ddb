"""A run: pytest's, that of `replayer serve --control`, or else the process. Every pytest run loads this file."""

from __future__ import annotations

import os
import signal
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replayer.modes import Mode
from replayer.portable.clock import real_time

if TYPE_CHECKING:
    from replayer.attempts import Attempt
    from replayer.settings import Settings
    from replayer.trials import Trial

# SIGBREAK is Windows' Ctrl-Break.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


class Run:
    def __init__(self, mode: Mode, root: Path | None = None) -> None:
        self.mode = mode
        self.started = real_time()
        self.environ_at_start = dict(os.environ)
        # pytest's root folder. None outside pytest.
        self.root = root
        # pytest's temporary folders by name, as far as they have been made.
        self.temporary_folders: dict[str, str] = {}
        # `record` replaces the cassettes that are more days old.
        self.max_age: float | None = None
        # How often a test has failed or been skipped. pytest raises nothing into a fixture, so `use` can't see it.
        self.failures = 0
        # The outcomes of the blocks that the summary has not been told of yet.
        self.outcomes: list[Any] = []
        # The sessions whose secrets may be in the running test's output.
        self.sessions: list[Any] = []
        # Told whenever one is added.
        self.on_session: Callable[[], None] = lambda: None
        # What all attempts have cost. See session/recording/spending.py.
        self.spent = Counter[tuple[str, str]]()

        # Whether the runner would run the present test again.
        self.can_repeat = False
        # By cassette, the attempt that is due, and how many have been asked for.
        self.attempts: dict[Path, Attempt] = {}
        self.repeats = 0

        self.proves = False
        # Whether it is another run's proof.
        self.is_proof = False
        self.trial: Trial | None = None
        # By cassette, the copy in `folder` that waits for its proof. Until then, only this run plays it.
        self.unproved: dict[Path, Path] = {}

    def around(self, settings: Settings) -> Settings:
        return settings.within(
            is_pytest=self.root is not None,
            syntax="marker" if self.root and not settings.vcr else settings.surroundings.syntax,
            environ_at_start=self.environ_at_start,
            folders=self.temporary_folders,
            started=self.started,
        )

    def begin_trial(self, trial: Trial) -> None:
        self.is_proof, self.trial, self.unproved = True, trial, dict(trial.copies)

    @cached_property
    def folder(self) -> Path:
        """The run's own, and its workers'. Whoever first needs it makes it."""
        return Path(tempfile.gettempdir(), f"replayer-run-{os.urandom(8).hex()}")

    def made_folder(self) -> Path:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        return self.folder

    def remove_folder(self) -> None:
        if "folder" in vars(self):
            from shutil import rmtree

            rmtree(self.folder, ignore_errors=True)


# Innermost last. The first stands for running outside pytest.
under_way = [Run(Mode.REPLAY)]


def current_run() -> Run:
    """For the places where a plan is made. Everything else is given its run."""
    return under_way[-1]


@contextmanager
def interrupting_on_fatal_signals() -> Iterator[None]:
    """SIGTERM and Ctrl-Break end Python at once. As interrupts, they let it save its drafts and end its children."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [number for number in STOP_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
