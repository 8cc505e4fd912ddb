"""Scrubbing what children and native code write, where pytest does not capture it."""

import os
import re
import sys
import threading
from collections.abc import Callable
from tempfile import TemporaryFile

_SECONDS_BETWEEN_LOOKS = 0.05
_UP_TO_THE_LAST_SPACE = re.compile(rb".*\s", re.DOTALL)


class _Detour:
    """A file, as in pytest's own capture. A full pipe would block native code, and a closed one would end a child."""

    def __init__(self, descriptors: list[int]) -> None:
        self._descriptors = descriptors
        self._terminal = os.fdopen(os.dup(descriptors[0]), "wb")
        self._file = TemporaryFile("ab+", buffering=0)  # noqa: SIM115
        self._position = 0
        self._held = b""

    def start(self) -> None:
        self._switch(self._terminal.fileno(), self._file.fileno())

    def stop(self) -> None:
        self._switch(self._file.fileno(), self._terminal.fileno())

    def _switch(self, old: int, new: int) -> None:
        for descriptor in self._descriptors:
            # `capfd` may have taken it, and must get the real text.
            if os.path.sameopenfile(descriptor, old):
                os.dup2(new, descriptor)

    def forward(self, scrub: Callable[[str], str], *, whole: bool) -> None:
        """An unfinished word may be the start of a key, so it waits until nothing more has come."""
        if sys.platform == "win32":
            raise NotImplementedError("Windows has no pread")
        source = self._file.fileno()
        new = os.pread(source, max(0, os.fstat(source).st_size - self._position), self._position)
        self._position += len(new)
        ready, self._held = self._held + new, b""
        if new and not whole:
            end = found.end() if (found := _UP_TO_THE_LAST_SPACE.match(ready)) else 0
            ready, self._held = ready[:end], ready[end:]
        if ready:
            self._terminal.write(scrub(ready.decode(errors="surrogateescape")).encode(errors="surrogateescape"))
            self._terminal.flush()

    def close(self) -> None:
        self._file.close()
        self._terminal.close()


class ScrubbedDescriptors:
    """Between `start` and `stop`, output takes a detour. A child that starts then keeps to it."""

    is_supported = sys.platform != "win32"

    def __init__(self, scrub: Callable[[str], str]) -> None:
        self._scrub = scrub
        # Where both lead to one place, one file keeps their lines in order.
        self._detours = [_Detour(group) for group in ([[1, 2]] if os.path.sameopenfile(1, 2) else [[1], [2]])]
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_forwarding, name="replayer-output", daemon=True)
        self._thread.start()

    def start(self) -> None:
        for detour in self._detours:
            detour.start()

    def stop(self) -> None:
        for detour in self._detours:
            detour.stop()
        self.forward(whole=True)

    def forward(self, *, whole: bool = False) -> None:
        # A forked child leaves it to its parent.
        if os.getpid() == self._process:
            with self._lock:
                for detour in self._detours:
                    detour.forward(self._scrub, whole=whole)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self.stop()
        for detour in self._detours:
            detour.close()

    def _keep_forwarding(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            self.forward()
