"""A recording's clock, for a test in another process. portable/js/clock.cjs follows it."""

import os
from typing import Any

from replayer.authority import authority
from replayer.cassette import Clock
from replayer.portable.clock import CAN_SET_ZONE, SetClock


class SharedClock:
    """Its shift is in a file, so that the test sees it move on as soon as it has the reply."""

    def __init__(self, ticking: SetClock, recorded: Clock) -> None:
        self._ticking = ticking
        self._recorded = recorded
        self._path = authority().folder / f"clock-{os.urandom(8).hex()}"
        self._path.touch()
        ticking.on_move = self._write

    def describe(self) -> dict[str, Any]:
        offset = self._recorded.start.utcoffset()
        hours, rest = divmod(int(offset.total_seconds()) if offset else 0, 3600)
        # JavaScript knows zones only by name.
        zone = self._recorded.zone or ("" if rest else f"Etc/GMT{-hours:+}")
        return {"file": str(self._path), "shift": self._ticking.shift, "zone": zone if CAN_SET_ZONE else ""}

    def remove(self) -> None:
        self._ticking.on_move = lambda: None
        self._path.unlink(missing_ok=True)

    def _write(self) -> None:
        """In place and at one width, since it may be read meanwhile."""
        with self._path.open("r+b") as file:
            file.write(b"%20.3f" % self._ticking.shift)
