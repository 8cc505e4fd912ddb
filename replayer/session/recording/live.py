"""A session's link to the recorder."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Container, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from replayer.capture.autosave import Autosave
from replayer.capture.recorder import Capture, Captured, Recorder
from replayer.capture.traffic import now, stamp
from replayer.cassette import Cassette, Clock, Frame, Interaction, Request, Response, stdio
from replayer.cassette.age import OLDEST_REPLY, oldest_reply_in
from replayer.cassette.order import stays_open
from replayer.errors import RecordingError
from replayer.hosts.blocking import blocked_places, is_telemetry
from replayer.hosts.rules import HostRules
from replayer.match.identities import with_identities
from replayer.match.lost_keys import with_early_keys
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.portable.clock import SetClock, real_time
from replayer.portable.director import exempted
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.detect import is_llm_call
from replayer.runs import interrupting_on_fatal_signals
from replayer.scrub.scrubber import Scrubber
from replayer.scrub.secrets.commands import ChildSecrets
from replayer.scrub.trim import trim
from replayer.session.plan import Plan
from replayer.session.recording.lookup_sharing import share_lookups
from replayer.session.recording.places import in_steady_places
from replayer.session.recording.replayed import Replayed
from replayer.session.recording.spares import Spare
from replayer.session.recording.splicing import Piece, spliced
from replayer.session.variables.replaying import with_route
from replayer.store.drafts import INCOMPLETE

_recorders: list[Recorder] = []
# Sessions may go live on several threads at once.
_opening = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recorders.clear)


class Earlier(Protocol):
    """What a recording takes from earlier ones."""

    def replayed(self) -> tuple[Replayed, Cassette | None]:
        """The calls before the first change, and the cassette that answered them."""

    def spare_for(self, request: Request) -> Spare | None: ...

    def leftovers(self) -> list[Interaction]:
        """The calls of an earlier draft that have not come."""

    def check(self, request: Request, frame: Frame | None) -> None:
        """Raises if a request, or a frame on it, must not be sent."""


class Live:
    """Sends a session's traffic to the providers, and keeps the playback's list of requests up to date.

    It costs nothing until it is started.
    """

    def __init__(
        self,
        plan: Plan,
        playback: Playback,
        rules: HostRules,
        environ: Callable[[], Mapping[str, str]],
        base_url_ports: Container[int],
    ) -> None:
        self._plan = plan
        self._capturing = plan.capturing
        self._playback = playback
        self._rules = rules
        self._read_environ = environ
        self._base_url_ports = base_url_ports
        self._sent: dict[int, tuple[Request, SentRequest]] = {}
        self._arrivals: dict[int, int] = {}
        self._recorded_at = now()
        self._environ_at_start = dict(environ())
        # Fixtures set and unset credentials as the test goes, and the scrubber has to know them all.
        self.environ = dict(self._environ_at_start)
        # The variables whose secrets went to a program that `stdio` names.
        self._handed_on: set[str] = set()
        self.earlier: Earlier | None = None
        # By the id of the request that each answered.
        self._spares: dict[int, tuple[Request, Spare]] = {}
        self._clock: Clock | None = None
        self._ticking = SetClock(0)
        self.is_on_set_clock = False
        # By the id of its request, each reply's time on that clock.
        self._reply_times: dict[int, int] = {}
        self.autosave: Autosave | None = None
        self.stored_lookups: set[Path] = set()
        self._capture: Capture | None = None
        # None until the recording has begun, and once it has ended.
        self.port: int | None = None
        self.has_started = self.is_ready = self._has_ended = False
        self._must_check_file = plan.mode.writes
        self._starting = threading.Lock()
        self._in_background = _background_runner()
        self._until_closed = ExitStack()
        self._until_closed.enter_context(interrupting_on_fatal_signals())

    def keep_time(self, clock: Clock, set_clock: SetClock | None) -> None:
        self._clock, self.is_on_set_clock = clock, set_clock is not None
        self._ticking = set_clock or SetClock(clock.start.timestamp())

    def start(self) -> None:
        capturing, settings = self._capturing, self._plan.settings
        self.has_started = True
        with self._starting, _opening:
            if self._has_ended:
                return
            self._capture = _open_capture(
                self._environ_at_start,
                upstream=settings.upstream,
                block=blocked_places(settings),
                is_held=lambda url: bool(self._playback.held_at(url)) and not is_telemetry(url),
                keeps=self._rules.keeps,
                base_url_ports=self._base_url_ports,
                environ=self.note_environ,
                keep_alive=capturing.keep_alive,
                keep_unanswered=capturing.keep_unanswered,
                answer=capturing.answer,
                reuse=self._reuse,
                check=self._check,
                on_request=self._on_request,
                on_frame=self._on_frame,
                on_exchange=self._on_exchange,
                on_problem=capturing.on_problem,
            )
            self._rules.is_recording, self._rules.has_scripts = True, capturing.answer is not None
            self.port, self.is_ready = self._capture.port, True

    def start_soon(self, on_failure: Callable[[Exception], object]) -> None:
        """For a caller that must not block, such as the gate's loop. The playback's notifier tells of `is_ready`."""

        def start() -> None:
            try:
                self.start()
            except Exception as error:
                on_failure(error)
            finally:
                self.is_ready = True
                self._playback.notifier.notify()

        if not self.has_started:
            self.has_started = True
            self._in_background(start)

    def record_child(self, request: Request, secrets: ChildSecrets, at: float) -> Callable[..., None]:
        assert self._capture
        if self.earlier:
            self.earlier.check(replace(request, headers=secrets.values), None)
        self._handed_on |= secrets.sources(self.note_environ())
        self.environ |= secrets.beside(self.environ)
        return self._capture.open_conversation(request, at)

    def sync(self) -> None:
        if self._capture and self.port:
            self._capture.sync()

    def close(self) -> None:
        if self.autosave:
            self.autosave.stop()
        self._until_closed.close()
        with self._starting:
            self.port, self._has_ended = None, True
            if self._capture:
                self._capture.close()

    @property
    def problems(self) -> list[str]:
        """Whatever makes the recording incomplete."""
        return self._so_far().problems

    @property
    def interactions(self) -> list[Interaction]:
        """The exchanges that have ended at the recorder, not scrubbed."""
        return self._so_far().interactions

    @property
    def paid(self) -> list[Interaction]:
        return [item for item in self.interactions if id(item.request) not in self._spares]

    @property
    def spared(self) -> list[Interaction]:
        return [item for item in self.interactions if id(item.request) in self._spares]

    @property
    def has_paid(self) -> bool:
        return bool(self.paid)

    @property
    def has_call_under_way(self) -> bool:
        """Only a model's replies are sure to end."""
        return any(sent.frames is None and is_llm_call(sent) for _, sent in tuple(self._sent.values()))

    @property
    def count(self) -> int:
        return len(self._plan.file.worth_keeping(self.interactions) if self._plan.file else self.interactions)

    def scrubbed(self, scrubber: Scrubber, *, passed: bool = False, is_draft: bool = False) -> Cassette:
        """The exchanges that have ended, as they would be saved. Their lookups are stored apart, at once."""
        captured, capturing = self._so_far(), self._capturing
        # No test will vouch for a command's draft, so one that is saved midway has to say so.
        notes: dict[str, Any] = {INCOMPLETE: True} if captured.problems or (self.port and not self.autosave) else {}
        old = [recording.interaction for recording in self._playback.recordings.all]
        items = in_steady_places(self._with_replayed(captured.interactions), old, self._plan.settings)
        items = [*items, *self.earlier.leftovers()] if is_draft and self.earlier else items
        items = self._plan.file.worth_keeping(items) if self._plan.file else items
        recording = Cassette(
            items, self._recorded_at, sorted(self._handed_on), notes=notes | self._age_note(), clock=self._clock
        )
        # A provider's replies show which values in later requests are its ids and tokens. Canned ones show nothing.
        recording = _without_replies(recording) if capturing.answer else recording
        root = self._plan.settings.root
        cassette = with_route(scrubber.scrub(recording), recording, self._environ_at_start, scrubber, root)
        own, written = share_lookups(
            recording, old, self._plan, lambda: Scrubber(self._plan.settings, self.environ), passed=passed
        )
        self.stored_lookups.update(written)
        if own is not recording:
            # The lookups still count for which credentials and routes a replay needs.
            cassette = replace(cassette, interactions=scrubber.scrub(own).interactions)
        cassette = with_identities(cassette, recording, scrubber.accounts, self._environ_at_start, self._plan.settings)
        cassette = with_early_keys(cassette, ())
        cassette = _without_replies(cassette) if capturing.requests_only else cassette
        return cassette if capturing.trim is None else trim(cassette, capturing.trim)

    def note_environ(self) -> Mapping[str, str]:
        """A test that clears or mocks the environment doesn't change the way to the provider."""
        self.environ |= self._read_environ()
        return self.environ | self._environ_at_start

    def _so_far(self) -> Captured:
        return self._capture.so_far() if self._capture else Captured()

    def with_replayed(self) -> list[Interaction]:
        return self._with_replayed(self.interactions)

    def _with_replayed(self, live: list[Interaction]) -> list[Interaction]:
        live = [replace(self._with_recorded_timing(item), at=self._reply_times.get(id(item.request))) for item in live]
        if not (self.earlier and (replayed := self.earlier.replayed()[0].pieces())):
            return live
        pieces = [Piece(self._arrivals[id(item.request)], position, item) for position, item in enumerate(live)]
        return spliced(pieces, replayed)

    def _with_recorded_timing(self, item: Interaction) -> Interaction:
        """A spare's reply comes from the recorder all at once."""
        _, spare = self._spares.get(id(item.request), (None, None))
        is_whole = spare and len(spare.interaction.timing) == len(item.timing)
        return replace(item, timing=spare.interaction.timing) if spare and is_whole else item

    def _age_note(self) -> dict[str, str]:
        origins = {id(spare.origin): spare.origin for _, spare in tuple(self._spares.values())}
        replayed, cassette = self.earlier.replayed() if self.earlier else (None, None)
        origins |= {id(cassette): cassette} if cassette and replayed and replayed.calls else {}
        oldest = min(filter(None, map(oldest_reply_in, origins.values())), default=None)
        return {OLDEST_REPLY: stamp(oldest)} if oldest and real_time() - oldest.timestamp() > 24 * 3600 else {}

    def _reuse(self, request: Request) -> tuple[Response, float] | None:
        spare = self.earlier.spare_for(request) if self.earlier else None
        if not (spare and spare.interaction.response):
            return None
        self._spares[id(request)] = request, spare
        return spare.interaction.response, spare.seconds

    def _check(self, request: Request) -> None:
        if self._must_check_file and self._plan.file:
            self._plan.file.check_writable()
            self._must_check_file = False
        if self.earlier:
            self.earlier.check(request, None)

    def _on_request(self, request: Request) -> None:
        self._arrivals[id(request)] = self._playback.request_count
        # Whether a token exchange happens depends on who runs the test, so replay doesn't list them either.
        if not is_token_exchange(request):
            sent = SentRequest(request.method, request.url, request.headers, request.body)
            sent.frames = [] if request.url.startswith(("ws", stdio.SCHEME)) else None
            self._sent[id(request)] = request, sent
            self._playback.note(sent)

    def _on_frame(self, request: Request, frame: Frame) -> None:
        sent = self._sent.get(id(request), (None, None))[1]
        if sent and frame.sender == "client":
            # Only its first frame shows that a gRPC call has any.
            sent.frames = sent.frames or []
            sent.frames.append(frame)
            self._playback.notifier.notify()
            if self.earlier:
                self.earlier.check(request, frame)

    def _on_exchange(self, interaction: Interaction) -> None:
        sent = self._sent.pop(id(interaction.request), (None, None))[1]
        # The test goes on while a conversation or a stream of notices is open.
        if self._clock and interaction.frames is None and not stays_open(interaction):
            self._reply_times[id(interaction.request)] = max(0, round(1000 * self._ticking.elapsed))
        if sent:
            sent.body = interaction.request.body  # A slow HTTP/2 request had none at its start.
            self._playback.note_reply(sent, interaction.response)
        left_stream = interaction.response is not None and interaction.response.end == "abandoned"
        if sent and (left_stream or (interaction.close is not None and interaction.close.sender == "client")):
            self._playback.hang_up(sent)
        if self.autosave:
            self.autosave.changed()
        if self._capturing.on_exchange:
            self._capturing.on_exchange(interaction)


def _without_replies(cassette: Cassette) -> Cassette:
    requests = [
        Interaction(item.request, None, item.frames and [frame for frame in item.frames if frame.sender == "client"])
        for item in cassette.interactions
    ]
    return replace(cassette, interactions=requests)


def _open_capture(real_environ: Mapping[str, str], **options: Any) -> Capture:
    """One recorder serves the whole run, unless it has died or the project has named other certificates since."""
    if _recorders and _recorders[-1].trusts_all_of(real_environ):
        with suppress(RecordingError):
            return _recorders[-1].open(**options)
    with exempted():
        _recorders.append(Recorder(real_environ))
    atexit.register(_recorders[-1].close)
    return _recorders[-1].open(**options)


def _background_runner() -> Callable[[Callable[[], None]], object]:
    """Under gevent a new thread is a greenlet of its starter's thread, and on the gate's it would never get a turn."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("threading"):
        gevent = sys.modules["gevent"]
        return partial(gevent.get_hub().loop.run_callback_threadsafe, gevent.spawn)
    return lambda work: threading.Thread(target=work, name="replayer-start", daemon=True).start()
