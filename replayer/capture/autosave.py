"""Saving a capture's draft as it grows, so that even kill -9 loses little."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Self

_SHORTEST_PAUSE = 0.2
# Each save rewrites the whole draft. Pausing in proportion keeps the cost to a fixed share of the capture's time.
_PAUSE_PER_SECOND_OF_WORK = 20
# Each request waits for the reader thread, which by default would wait 5 ms for a save to let it run.
_SWITCH_SECONDS = 0.0001


class Autosave:
    """Calls `save` on a thread of its own, soon after each `changed`."""

    def __init__(self, save: Callable[[], None], shortest_pause: float = _SHORTEST_PAUSE) -> None:
        self._save = save
        self._shortest_pause = shortest_pause
        self._changed = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="replayer-autosave", daemon=True)

    def __enter__(self) -> Self:
        """For a process that is Replayer's own."""
        self._usual_switch = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        sys.setswitchinterval(self._usual_switch)

    def changed(self) -> None:
        """Called from one thread only."""
        self._changed.set()
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        # A command often ends with its last exchange, and what it has captured is then saved anyway.
        while self._changed.wait() and not self._stopping.wait(self._shortest_pause):
            self._changed.clear()
            started = time.monotonic()
            self._save()
            if self._stopping.wait((time.monotonic() - started) * _PAUSE_PER_SECOND_OF_WORK - self._shortest_pause):
                return
