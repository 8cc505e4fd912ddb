"""The playback: the one place that answers a request, whichever way it came in."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from replayer.cassette import Cassette, Frame, Interaction, Request, Response
from replayer.cassette.packing import BlockPool
from replayer.cassette.wire import decompressed
from replayer.errors import LimitError, ReplayerError
from replayer.hosts.blocking import BLOCKED, blocked_places, is_blocked_url, is_same_place
from replayer.match.matcher import Recording
from replayer.playback.conversations import Conversation
from replayer.playback.delivery import Answer, Step, refusal
from replayer.playback.expectations import Expectations
from replayer.playback.faults import Fault, Faults
from replayer.playback.lookup_answers import shared_lookup
from replayer.playback.notifier import ChangeNotifier
from replayer.playback.recordings import Recordings
from replayer.playback.replying import Replier, refuse_for_now
from replayer.playback.sent import SentRequest
from replayer.playback.trading import Trading
from replayer.playback.verdict import Remedies, Verdict
from replayer.protocols.auth import is_token_exchange, short_lived, token_reply, without_saved_token
from replayer.settings import Settings

if TYPE_CHECKING:
    from replayer.playback.scripts import Script
    from replayer.portable.clock import SetClock

# No client retries these, or follows them.
_SUCCESSES = (200, 201, 204)


class Playback:
    def __init__(
        self,
        cassette: Cassette,
        name: str,
        settings: Settings,
        *,
        path: str | None = None,
        remedies: Remedies | None = None,
        accept: bool = False,
        keep_requests: bool = True,
        absence: str | None = None,
        may_go_live: bool = False,
        fixtures: Sequence["Playback"] = (),
        environ: Callable[[], Mapping[str, str]] = os.environ.copy,
    ) -> None:
        """`absence` is said of any request, where there is no cassette. `fixtures` answer what the cassette can't."""
        self.settings = settings
        self._blocked = blocked_places(settings)
        self.notifier = ChangeNotifier()
        self.faults = Faults(self.notifier)
        self.verdict = Verdict(settings, environ)
        self._remedies, self._accept = remedies or Remedies(), accept
        self._fixtures = fixtures
        self.expectations = Expectations(self.verdict)
        self._lock = threading.RLock()
        self._replier = Replier(settings, self.verdict, self.expectations, self.notifier, self._lock)
        self.load(cassette, name)
        # Has the first say on each request while recording. None from it leaves the request to the playback.
        self.detour: Callable[[SentRequest], Answer | None] | None = None
        # In a proof: makes a lookup of a read that another test sent when recording, and says whether it did.
        self.store_if_moved: Callable[[Request], bool] | None = None
        self._path = path
        self._absence = absence
        # Its clients may make live calls later, so they must not keep a dummy token.
        self._may_go_live = may_go_live
        self.requests: list[SentRequest] = []
        self._blocks = BlockPool()
        self.request_count = 0
        self._keep_requests = keep_requests or settings.stable_prefix

    def load(self, cassette: Cassette, name: str) -> None:
        """Play this cassette. Nothing of an earlier one may have been played."""
        self.recordings = Recordings(cassette, name, self.settings, self.verdict, self._remedies, accept=self._accept)
        bindings = self.recordings.comparer.bindings
        for fixture in self._fixtures:
            bindings.inherit(fixture.recordings.comparer.bindings)
            fixture.verdict.is_a_fixtures = True
            self.recordings.comparer.tools.fixtures.append(fixture.recordings.comparer.tools)
        has_order = any(item.order for item in cassette.interactions)
        self._replier.load(self.recordings, has_order=has_order)
        self._trading = Trading(self.recordings.all, bindings.values) if has_order else None

    def recording_for(self, request: SentRequest) -> Recording | None:
        """The recording that would answer now."""
        with self._lock:
            compared, socket = self._as_compared(request), request.is_websocket
            recording = self.recordings.find(compared, socket=socket)
            if recording is None and (anonymous := without_saved_token(compared)):
                return self.recordings.find(anonymous, socket=socket)
            return recording or self._find_traded(compared)

    def recorded_at(self, path: str) -> list[Interaction]:
        """What this cassette, or else a fixture's, holds for a path."""
        own = [item.interaction for item in self.recordings.all if item.interaction.request.url.endswith(path)]
        return own or [item for fixture in self._fixtures for item in fixture.recorded_at(path)]

    def held_at(self, url: str) -> list[Recording]:
        """What this cassette and its fixtures' hold for a URL's host and path."""
        own = [item for item in self.recordings.all if is_same_place(item.interaction.request.url, url)]
        return own + [item for fixture in self._fixtures for item in fixture.held_at(url)]

    def fixture_for(self, request: SentRequest) -> "Playback | None":
        return next((fixture for fixture in self._fixtures if fixture.recording_for(request)), None)

    def lookup_for(self, request: SentRequest) -> Recording | None:
        """From the project's lookups, which any test may send."""
        if request.is_websocket:
            return None
        found = shared_lookup(compared := self._as_compared(request), self.settings, self._path)
        if found is None and self.store_if_moved and not self.held_at(request.url) and self.store_if_moved(compared):
            return shared_lookup(compared, self.settings, self._path)
        return found

    def run_on(self, clock: "SetClock") -> None:
        """It moves on to each reply's recorded time."""
        self._replier.clock = clock

    @property
    def is_retry_due(self) -> bool:
        return self._replier.retries.is_due

    @property
    def has_waiting_replies(self) -> bool:
        """Whether a reply is still waiting for its turn."""
        schedule = self._replier.schedule
        return schedule is not None and not all(ordered.is_free for ordered in schedule.ordered_replies.values())

    @property
    def has_unheard_frames(self) -> bool:
        return "*" not in self.settings.repeat and any(item.unheard for item in self._replier.conversations)

    def answer(self, request: SentRequest) -> Answer:
        """The reply to an HTTP request. It never raises: what goes wrong is in the reply, and in the verdict."""
        return self._play(request)[0]

    def answer_at_once(self, request: SentRequest) -> Response | None:
        """The reply, if a recording has a success with nothing to wait for. Otherwise the request is yet to be sent."""
        replier = self._replier
        is_staged = self.faults.planned or self.expectations.scripts or replier.schedule or not replier.is_unpaced
        if is_staged or self.detour or is_token_exchange(request) or self._is_blocked(request):
            return None
        with self._lock:
            recording = None
            with suppress(Exception):  # What a hook raises is reported when the request comes again.
                recording = self.recording_for(request)
            response = recording.interaction.response if recording else None
            if recording and response and response.status in _SUCCESSES and response.end == "complete":
                serial = self.request_count
                self.note(request)
                self._spend(recording, None)
                return replier.reply(request, recording, None, serial)[0].response
        return None

    def connect(self, request: SentRequest) -> tuple[Answer, Conversation | None]:
        """The reply to a WebSocket handshake, and the conversation if the handshake succeeds."""
        request.frames = []
        return self._play(request)

    def speak(self, conversation: Conversation, request: SentRequest, frame: Frame | None) -> Iterator[Step]:
        """What the server says to a client frame, or first of all if there is none yet."""
        with self._lock:
            if frame and self._keep_requests and request.frames is not None:
                request.frames.append(frame)
            try:
                steps = conversation.hear(frame) if frame else conversation.open()
            except BaseException as error:
                steps = conversation.fail(self._failure(request, error))
        self.notifier.notify()
        return steps

    def disconnect(self, conversation: Conversation) -> None:
        conversations = self._replier.conversations
        with self._lock:
            # One with frames still due stays, for the verdict and because a twin may yet trade recordings with it.
            if conversation in conversations and (not conversation.unheard or "*" in self.settings.repeat):
                conversations.remove(conversation)

    def note(self, request: SentRequest) -> None:
        self.request_count += 1
        if self._keep_requests:
            self._blocks.pack_sent(request)
            self.requests.append(request)
            self.notifier.notify()

    def note_reply(self, request: SentRequest, response: Response | None) -> None:
        self._replier.note_reply(request, response)

    def hang_up(self, request: SentRequest) -> None:
        request.hung_up = True
        self.notifier.notify()

    def report(self, text: str) -> str:
        return self._replier.report(text)

    def end(self) -> None:
        """Wake whoever still waits on a held or stalled reply."""
        self._replier.has_ended = True
        self.notifier.notify()

    def close(self, *, expect_all: bool = True) -> Verdict:
        self.end()
        with self._lock:
            if expect_all:
                self._report_unplayed()
            if self.settings.stable_prefix:
                from replayer.playback.prefixes import report_changed_prefixes

                replies = self._replier.replies
                report_changed_prefixes([(sent, replies.get(id(sent))) for sent in self.requests], self.verdict)
        return self.verdict

    def _play(self, request: SentRequest) -> tuple[Answer, Conversation | None]:
        if self._is_blocked(request):
            return _blocked(), None
        try:
            request.body = decompressed(request.headers, request.body)
            return self._play_decoded(request)
        except BaseException as error:
            return refusal(
                413 if isinstance(error, LimitError) else 400, "replayer_mismatch", self._failure(request, error)
            ), None

    def _is_blocked(self, request: SentRequest) -> bool:
        if not is_blocked_url(self._blocked, request.url):
            return False
        return not (self.held_at(request.url) or self.expectations.aimed_at(request))

    def _play_decoded(self, request: SentRequest) -> tuple[Answer, Conversation | None]:
        with self._lock:
            source: Recording | Script | None = self.expectations.find(request) if self.expectations.scripts else None
            if source is None and self.detour and (answer := self.detour(request)):
                return answer, None
            if source is None:
                source = self.recording_for(request)
                if answer := self._exchange_token(request, source):
                    return answer, None
            if source is None and (fixture := self.fixture_for(request)):
                self.note(request)
                return fixture._play_decoded(request)
            source = source or self.lookup_for(request) or self._stand_in_for(request)
            if source is None and self._is_blocked_by_now(request):
                return _blocked(), None
            serial = self.request_count
            found = source or self._accept_or_explain(request)
            self.note(request)
            if isinstance(found, str):
                self.notifier.notify()
                return refusal(400, "replayer_mismatch", found), None
            fault = self.faults.take(serial) if self.faults.planned else None
            if fault and fault.kind == "status":
                self.recordings.retryable |= {found} if isinstance(found, Recording) else set()
                return refuse_for_now(request, fault), None
            self._spend(found, fault)
        # Outside the lock, since a script's function may itself wait for another request.
        return self._replier.reply(request, found, fault, serial)

    def _exchange_token(self, request: SentRequest, recording: Recording | None) -> Answer | None:
        """The test has no part in a token exchange that succeeds."""
        if not is_token_exchange(request):
            return None
        self.recordings.token_exchanges += [request] if self._keep_requests else []
        reply = (recording and recording.interaction.response) or token_reply(request)
        if reply.status >= 400:
            return None
        # Another tool played these in turn. If a hook has changed one, nothing excuses it from being played.
        comparer = self.recordings.comparer
        if recording and (comparer.gaps.partial or not is_token_exchange(recording.interaction.request)):
            recording.played = True
        reply = comparer.bindings.fill_response(reply)
        return Answer(short_lived(request, reply) if self._may_go_live else reply)

    def _stand_in_for(self, request: SentRequest) -> "Script | None":
        expectations = self.expectations
        return expectations.stand_in(request) if expectations.answers_by_default(request) else None

    def _is_a_scripts_business(self, request: SentRequest) -> bool:
        return bool(self.expectations.aimed_at(request) or (self.expectations.are_set and not self.recordings.all))

    def _is_blocked_by_now(self, request: SentRequest) -> bool:
        """The cassette holds such calls, and has none left."""
        is_blocked = is_blocked_url(self._blocked, request.url) and not self._is_a_scripts_business(request)
        return is_blocked and all(item.played for item in self.held_at(request.url))

    def _accept_or_explain(self, request: SentRequest) -> Recording | str:
        """For a request that nothing answers."""
        if self._is_a_scripts_business(request):
            return self.expectations.explain(request)
        if self._absence:
            for fixture in self._fixtures:
                fixture._explain_near_miss(request)
            problem = f"{self.verdict.name(request)} was not sent: {self._absence}"
            return self.verdict.add(problem, ["there is no cassette"])
        return self.recordings.accept_or_explain(self._as_compared(request), socket=request.is_websocket)

    def _find_traded(self, request: Request) -> Recording | None:
        if self._trading:
            for variant in self._trading.variants(request):
                if recording := self.recordings.find(variant, socket=False):
                    self._trading.keep(request, variant)
                    return recording
        return None

    def _as_compared(self, request: Request) -> Request:
        return self.recordings.hooked(Interaction(request, None)).request if self.settings.scrub_hook else request

    def _explain_near_miss(self, request: SentRequest) -> None:
        """A test that has no cassette may be changing a request that its fixture's cassette is waiting for."""
        with self._lock:
            waiting = (recording.interaction.request for recording in self.recordings.unplayed())
            if not self.recordings.accepted and any(recorded.path == request.path for recorded in waiting):
                self.recordings.accept_or_explain(self._as_compared(request), socket=request.is_websocket)

    def _spend(self, source: "Recording | Script", fault: Fault | None) -> None:
        may_be_retried = fault is not None and fault.spoils_reply
        if isinstance(source, Recording):
            source.played = True
            source.plays += 1
            (self.recordings.retryable.add if may_be_retried else self.recordings.retryable.discard)(source)
        else:
            source.spend(may_be_retried=may_be_retried)

    def _failure(self, request: SentRequest, error: BaseException) -> str:
        """A script's function, a hook or a limit raised. Clients swallow errors, so it goes into the verdict."""
        # `pytest.fail` raises no Exception either, and that one is a failure like any other.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise error
        cause = str(error) if isinstance(error, ReplayerError) else f"{type(error).__name__}: {error}"
        with self._lock:
            return self.verdict.add(f"{request.method} {request.path} could not be answered: {cause}", [cause])

    def _report_unplayed(self) -> None:
        self.recordings.report_changed_scopes()
        self.recordings.report_unplayed()
        self.expectations.report_unplayed()
        if "*" not in self.settings.repeat:
            for conversation in self._replier.conversations:
                conversation.report_unheard()
        if not self.verdict.problems:
            for fault in self.faults.planned:
                if not (fault.struck or fault.is_in_reach):
                    self.verdict.add(
                        f"The fault {fault} never struck: no reply got that far.", ["a fault never struck"]
                    )


def _blocked() -> Answer:
    return refusal(403, "replayer_blocked", f"replayer: {BLOCKED}")
