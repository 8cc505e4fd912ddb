"""Replaying the order in which overlapping calls went on, without their waits."""

from collections.abc import Callable, Container, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from threading import get_native_id
from time import monotonic, process_time

from replayer.cassette import Interaction, Order
from replayer.cassette.order import bypassing
from replayer.match.matcher import Recording
from replayer.playback.delivery import Moment, Pause, Step
from replayer.playback.notifier import ChangeNotifier
from replayer.playback.sent import SentRequest

# A client needs a moment to deal with one reply, or the next could overtake it.
_TICK = 0.01
# The share of a tick for which this process must have run to count as still dealing with it.
_BUSY = 0.3
# The least share of a pause that counts as waited, so that a wait ends even on a machine that never has a core free.
_STARVED = 0.05
# A JSON-RPC client drops an answer that comes before its question, and may be slower to ask than when it recorded.
_PATIENCE_FOR_A_QUESTION = 10.0


class Schedule:
    """For a cassette in which calls overlapped. Nothing waits for a recording that `is_optional`."""

    def __init__(
        self, recordings: list[Recording], notifier: ChangeNotifier, is_optional: Callable[[Interaction], bool]
    ) -> None:
        items = [recording.interaction for recording in recordings]
        optional = {index for index, item in enumerate(items) if is_optional(item)}
        self.recordings = recordings
        self.notifier = notifier
        self.orders = [{entry.before: entry for entry in item.order} for item in bypassing(items, optional)]
        self.ordered_replies: dict[int, OrderedReply] = {}
        self.pausing_threads: list[int] = []
        self._awaited = {
            index + distance
            for index, order in enumerate(self.orders)
            for entry in order.values()
            for distance in entry.replies
        }

    def start(
        self, recording: Recording, request: SentRequest, is_released: Callable[[], bool]
    ) -> "OrderedReply | None":
        """None if the reply has no part in the order. Its waits are over once it `is_released`."""
        index, ordered = recording.number - 1, None
        has_part = self.orders[index] or index in self._awaited or request.is_websocket
        if has_part and index not in self.ordered_replies:
            ordered = self.ordered_replies[index] = OrderedReply(self, recording, request, is_released)
        self.notifier.notify()
        return ordered


class OrderedReply:
    """One reply under way."""

    def __init__(
        self, schedule: Schedule, recording: Recording, request: SentRequest, is_released: Callable[[], bool]
    ) -> None:
        self.is_released = is_released
        self._schedule = schedule
        self._request = request
        self._is_paused = True
        self._steps_taken = 0
        self._waited = 0.0
        self.play(recording)

    def play(self, recording: Recording) -> None:
        self._index, self._interaction = recording.number - 1, recording.interaction
        self._offsets = list(accumulate(self._interaction.timing))

    def watch(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Tell the replies that wait for this one how it gets on."""
        for step in steps:
            self._steps_taken += 1
            was_paused, self._is_paused = self._is_paused, isinstance(step, Pause)
            if was_paused and not self._is_paused:
                self._schedule.notifier.notify()
            yield step
        self._is_paused = False
        self._schedule.notifier.notify()

    def wait_for(self, moment: Moment) -> Iterator[Pause]:
        if (entry := self._schedule.orders[self._index].get(moment)) is None:
            return
        index = self._index

        def is_over() -> bool:
            # A twin may take this recording meanwhile, and its order with it.
            return self._index != index or self.is_released()

        if self._is_json_rpc(moment):
            yield Pause(_PATIENCE_FOR_A_QUESTION, lambda: is_over() or self._have_come(entry))
        limit = self._recorded_seconds(moment)

        def is_due() -> bool:
            is_free = (other.is_free for other in self._earlier(entry))
            return is_over() or (self._have_come(entry) and all(is_free))

        while self._waited < limit and not is_over():
            if not is_due():
                yield from self._pause(max(_TICK, (limit - self._waited) / 2), is_due)
            elif not entry.replies:
                return
            else:
                steps = self._steps_of(entry)
                was_idle = yield from self._pause(_TICK, self.is_released)
                # The earlier replies have ended, or else nobody reads them, perhaps until this one has come.
                if was_idle and steps == self._steps_of(entry) and is_due():
                    return

    def _pause(self, seconds: float, is_over: Callable[[], bool]) -> Generator[Pause, None, bool]:
        """Returns whether the process was idle. Time in which it waited for a core hardly counts as waited."""
        started, work, thread = monotonic(), process_time(), get_native_id()
        self._schedule.pausing_threads.append(thread)
        try:
            yield Pause(seconds, is_over)
            if is_over():
                self._waited += monotonic() - started
                return False
            work, is_late = process_time() - work, monotonic() - started > seconds + _TICK
            is_starved = is_late or _has_runnable_thread(but=self._schedule.pausing_threads)
        finally:
            self._schedule.pausing_threads.remove(thread)
        self._waited += min(seconds, max(work, seconds * _STARVED)) if is_starved else seconds
        return not is_starved and work < seconds * _BUSY

    @property
    def is_free(self) -> bool:
        """Whether it has ended, or goes on as fast as its client reads."""
        return not self._is_paused or self._request.hung_up

    def _have_come(self, entry: Order) -> bool:
        recordings = self._schedule.recordings
        return all(recordings[self._index + distance].played for distance in (*entry.requests, *entry.replies))

    def _earlier(self, entry: Order) -> Iterator["OrderedReply"]:
        return filter(None, (self._schedule.ordered_replies.get(self._index + distance) for distance in entry.replies))

    def _steps_of(self, entry: Order) -> int:
        return sum(other._steps_taken for other in self._earlier(entry))

    def _recorded_seconds(self, moment: Moment) -> float:
        """From the request until this moment."""
        position = 0 if moment == "head" else len(self._offsets) if moment == "end" else moment + 1
        return self._offsets[min(position, len(self._offsets) - 1)] / 1000 if self._offsets else 0

    def _is_json_rpc(self, moment: Moment) -> bool:
        frames, response = self._interaction.frames, self._interaction.response
        if not isinstance(moment, int) or response is None or not (frames or response.framing):
            return False
        return b'"jsonrpc"' in (frames[moment].data if frames else response.chunks[moment])


def _has_runnable_thread(but: Container[int]) -> bool:
    """A thread that has work and no core uses no CPU time, like one that sleeps. Only Linux tells them apart."""
    for status in Path("/proc/self/task").glob("*/stat"):
        with suppress(OSError):  # The thread has ended.
            if int(status.parent.name) not in but and status.read_bytes().rpartition(b") ")[2].startswith(b"R"):
                return True
    return False
