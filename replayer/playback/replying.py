"""Making the reply, once it is known which recording or script answers: its bytes, its pace and its turn."""

import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from replayer.cassette import Interaction, Response
from replayer.cassette.wire import as_sent
from replayer.match.lookups import may_never_come
from replayer.match.matcher import Recording
from replayer.playback.conversations import Conversation, RecordedConversation, ScriptedConversation
from replayer.playback.delivery import Answer, Mark, Pacer, Pause, Step, in_pieces
from replayer.playback.expectations import Expectations
from replayer.playback.faults import Fault
from replayer.playback.lookup_answers import ELSEWHERE
from replayer.playback.notifier import ChangeNotifier
from replayer.playback.order import OrderedReply, Schedule
from replayer.playback.recordings import Recordings
from replayer.playback.retries import Retries, has_failed, hurried
from replayer.playback.sent import SentRequest
from replayer.playback.verdict import Verdict
from replayer.portable.clock import SetClock
from replayer.protocols.detect import is_llm_path
from replayer.settings import Settings

if TYPE_CHECKING:
    from replayer.playback.scripts import Script

# How long a client may keep reading an LLM reply past the point where it left when recording.
_PATIENCE = 30.0
# How much longer than twice its recorded wait a client may take to give up on a call that got no reply.
_PATIENCE_WITHOUT_REPLY = 5.0
# Stands in an answer whose steps end before the head.
_NO_RESPONSE = Response(502)


class Replier:
    def __init__(
        self,
        settings: Settings,
        verdict: Verdict,
        expectations: Expectations,
        notifier: ChangeNotifier,
        lock: "threading.RLock",
    ) -> None:
        self._settings = settings
        self._verdict = verdict
        self._expectations = expectations
        self._notifier = notifier
        self._lock = lock
        self.is_unpaced = settings.chunk == "event" and not settings.pace
        self.has_ended = False
        self.clock: SetClock | None = None
        self.conversations: list[Conversation] = []
        # For `stable_prefix`, by the id of the request.
        self.replies: dict[int, Response | None] = {}
        self._usual_answers: dict[Recording, Answer] = {}

    def load(self, recordings: Recordings, *, has_order: bool) -> None:
        self._recordings = recordings
        self.retries = Retries(recordings.all)
        self.schedule = Schedule(recordings.all, self._notifier, self._may_never_come) if has_order else None

    def note_reply(self, request: SentRequest, response: Response | None) -> None:
        if self._settings.stable_prefix:
            self.replies[id(request)] = response

    def report(self, text: str) -> str:
        with self._lock:
            return self._verdict.add(text, [text.partition(". ")[0]])

    def reply(
        self, request: SentRequest, source: "Recording | Script", fault: Fault | None, serial: int
    ) -> tuple[Answer, Conversation | None]:
        if isinstance(source, Recording):
            return self._recorded_reply(request, source, fault, serial)
        response = source.response(request, serial)
        self.note_reply(request, response)
        if response.status != 101:
            return self._answer(request, response, (), fault, None), None
        pacer = self._pacer(request, fault, None)
        default = source.reply if source.frames is not None else source.reply or "OK"
        with self._lock:
            conversation = ScriptedConversation(request, pacer, self._verdict, source.lines, default, serial)
            self.conversations.append(conversation)
        return Answer(response, pacer.head(())), conversation

    def _recorded_reply(
        self, request: SentRequest, recording: Recording, fault: Fault | None, serial: int
    ) -> tuple[Answer, Conversation | None]:
        if self.clock and recording.interaction.at:
            self.clock.move_on(recording.interaction.at / 1000)
        if fault is None and (usual := self._usual_answers.get(recording)):
            return usual, None
        item, ordered = recording.interaction, self._start_reply(request, recording)
        is_retried = has_failed(item) and not self._settings.pace and self.retries.expect(recording)
        if item.unanswered:
            steps = self._no_reply(request, item, self._pacer(request, fault, ordered))
            return Answer(_NO_RESPONSE, ordered.watch(steps) if ordered else steps), None
        # A request-only capture has no reply of its own.
        response = item.response or self._expectations.stand_in(request).response(request, serial)
        response = as_sent(self._recordings.comparer.bindings.fill_response(response))
        response = hurried(request, response) if is_retried else response
        self.note_reply(request, response)
        if response.status == 101 or (request.is_websocket and request.method != "GET" and item.response):
            return self._converse(request, recording, response, self._pacer(request, fault, ordered))
        answer = self._answer(request, response, item.timing, fault, ordered)
        if answer.steps is None and recording.number and response is item.response and self._settings.repeat:
            self._usual_answers[recording] = answer
        return answer, None

    def _converse(
        self, request: SentRequest, recording: Recording, response: Response, pacer: Pacer
    ) -> tuple[Answer, Conversation]:
        with self._lock:
            others = self.conversations
            conversation = RecordedConversation(request, pacer, self._verdict, self._recordings, recording, others)
            others.append(conversation)
        return Answer(response, pacer.head(recording.interaction.timing)), conversation

    def _answer(
        self,
        request: SentRequest,
        response: Response,
        timing: Sequence[int],
        fault: Fault | None,
        ordered: OrderedReply | None,
    ) -> Answer:
        is_intact = self.is_unpaced and response.end == "complete" and fault is None
        if is_intact and ordered is None:
            return Answer(response)
        if fault:
            fault.is_in_reach = (fault.after or 0) <= len(response.chunks)
        pacer = self._pacer(request, fault, ordered)
        steps = in_pieces(self._steps(request, response, timing, pacer, ordered), self._settings.chunk)
        return Answer(response, ordered.watch(steps) if ordered else steps, is_intact=is_intact)

    def _may_never_come(self, item: Interaction) -> bool:
        # With "*", a client's first run still needs its order.
        named = tuple(pattern for pattern in self._settings.repeat if pattern != "*")
        return may_never_come(item, self._settings, named)

    def _start_reply(self, request: SentRequest, recording: Recording) -> OrderedReply | None:
        if self.schedule is None or recording.number == ELSEWHERE:
            return None
        # After a mismatch, what the reply waits for may never come.
        problems = self._verdict.count
        return self.schedule.start(recording, request, lambda: self._is_over(request) or self._verdict.count > problems)

    def _is_over(self, request: SentRequest) -> bool:
        return self.has_ended or request.hung_up

    def _pacer(self, request: SentRequest, fault: Fault | None, ordered: OrderedReply | None) -> Pacer:
        return Pacer(request, fault, self._settings.pace, lambda: self._is_over(request), ordered)

    def _no_reply(self, request: SentRequest, item: Interaction, pacer: Pacer) -> Iterator[Step]:
        yield from pacer.before_head(item.timing if item.unanswered == "cut" else ())
        if item.unanswered == "abandoned":
            # With no timing, it was still pending when the recording ended.
            waited = sum(item.timing) / 1000
            patience = 2 * waited + _PATIENCE_WITHOUT_REPLY if item.timing else _PATIENCE
            yield Pause(patience, lambda: self._is_over(request), waited)
            if not self._is_over(request):
                self.report(
                    "The client waited for a reply, where it gave up when recording. "
                    f"It sent {self._verdict.name(request)}\n{self._recordings.remedies.new}"
                )
        yield Mark.CUT

    def _steps(
        self,
        request: SentRequest,
        response: Response,
        timing: Sequence[int],
        pacer: Pacer,
        ordered: OrderedReply | None,
    ) -> Iterator[Step]:
        yield from pacer.head(timing)
        if not pacer.broken:
            yield from pacer.events(response.chunks, timing[1:], frames=False)
        if not pacer.broken:
            yield from pacer.in_order("end")
        if pacer.broken or response.end == "complete":
            return
        if response.end == "abandoned":
            # A client that waits here for the answer to a request that did not match would wait for ever.
            is_over = ordered.is_released if ordered else lambda: self._is_over(request)
            outlasted = sum(timing[len(response.chunks) + 1 :]) / 1000
            yield Pause(outlasted + _PATIENCE if is_llm_path(request.path) else None, is_over, outlasted)
            if not is_over():
                self.report(
                    f"The client read on past where it left when recording. It sent {self._verdict.name(request)}"
                )
        yield Mark.CUT


def refuse_for_now(request: SentRequest, fault: Fault) -> Answer:
    from replayer.playback.scripts import error_response

    fault.struck = True
    error = error_response(request, fault.code)
    waits = {"retry-after": str(round(fault.seconds)), "retry-after-ms": f"{fault.seconds * 1000:g}"}
    return Answer(Response(fault.code, error.headers | waits, error.chunks))
