"""Waiting without blocking an event loop."""

import asyncio
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from replayer.playback.notifier import ChangeNotifier

# More turns of the loop than it takes for a waiting connection or byte to cause some activity.
_QUIET_TURNS = 12
# A client that never stops talking must not hold the verdict up.
_MOST_TURNS = 3000


async def wait(notifier: ChangeNotifier, ready: Callable[[], object], seconds: float | None) -> bool:
    """`ChangeNotifier.wait` for asyncio and trio."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return await _wait_in_trio(notifier, ready, seconds)
    changed = asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has closed under a task that was still waiting.
            loop.call_soon_threadsafe(changed.set)

    expired = threading.Event()

    def expire() -> None:
        expired.set()
        wake()

    timer: asyncio.TimerHandle | threading.Timer | None = None
    if seconds is not None and "freezegun" in sys.modules:  # It stops the loop's clock too.
        (timer := threading.Timer(seconds, expire)).start()
    elif seconds is not None:
        timer = loop.call_later(seconds, expire)
    try:
        with notifier.listening(wake):
            while not (ready() or expired.is_set()):
                await changed.wait()
                changed.clear()
    finally:
        if timer:
            timer.cancel()
    return bool(ready())


def may_be_cancelled_within(seconds: float) -> bool:
    """Whether a timer, such as `asyncio.wait_for`'s, may fire in that time. Only asyncio's own loop tells."""
    try:
        loop = asyncio.get_running_loop()
        timers = loop._scheduled  # type: ignore[attr-defined]
    except (RuntimeError, AttributeError):
        return True
    return any(not timer.cancelled() and timer.when() <= loop.time() + seconds for timer in timers)


async def _wait_in_trio(notifier: ChangeNotifier, ready: Callable[[], object], seconds: float | None) -> bool:
    import trio

    token, changed = trio.lowlevel.current_trio_token(), trio.Event()
    with (
        notifier.listening(lambda: token.run_sync_soon(lambda: changed.set())),
        trio.move_on_after(float("inf") if seconds is None else seconds),
    ):
        while not ready():
            await changed.wait()
            changed = trio.Event()
    return bool(ready())


async def until_quiet(activity: Callable[[], int]) -> None:
    """Wait until the loop has dealt with all that has reached its sockets."""
    quiet = 0
    for _ in range(_MOST_TURNS):
        before = activity()
        await asyncio.sleep(0)
        quiet = quiet + 1 if activity() == before else 0
        if quiet == _QUIET_TURNS:
            return
