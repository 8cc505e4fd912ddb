"""Waiting for a playback's state to change, from any thread or event loop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic


class ChangeNotifier:
    """Told of each change. A listener then looks for itself whether what it waits for has happened."""

    def __init__(self) -> None:
        self._listeners: set[Callable[[], object]] = set()

    def notify(self) -> None:
        for listener in tuple(self._listeners):
            listener()

    @contextmanager
    def listening(self, listener: Callable[[], object]) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)

    def wait(self, ready: Callable[[], object], seconds: float | None) -> bool:
        """Block until `ready()`, or for `seconds`. Returns whether it became ready."""
        changed = threading.Event()
        deadline = None if seconds is None else monotonic() + seconds
        with self.listening(changed.set):
            while not ready():
                if not changed.wait(None if deadline is None else deadline - monotonic()):
                    return False
                changed.clear()
        return True
