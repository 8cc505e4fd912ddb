"""A session's link to the recorder."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from replayer.capture.recorder import Capture, Recorder
from replayer.capture.traffic import now
from replayer.cassette import Cassette, Frame, Interaction, Request
from replayer.errors import RecordingError
from replayer.hosts.rules import HostRules
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.portable.director import exempt
from replayer.protocols.auth import is_token_exchange
from replayer.runs import STOP_SIGNALS
from replayer.scrub.scrubber import Scrubber
from replayer.scrub.trim import trim
from replayer.session.credentials import with_route
from replayer.session.plan import Plan
from replayer.store.drafts import INCOMPLETE

_recorders: list[Recorder] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recorders.clear)


class Live:
    """Sends a session's traffic to the providers, and keeps the playback's list of requests up to date."""

    def __init__(
        self,
        plan: Plan,
        playback: Playback,
        rules: HostRules,
        environ: Callable[[], Mapping[str, str]],
        base_url_ports: Container[int],
    ) -> None:
        self._capturing = capturing = plan.capturing
        self._root = plan.settings.root
        self._playback = playback
        self._read_environ = environ
        self._sent: dict[int, tuple[Request, SentRequest]] = {}
        self._recorded_at = now()
        self._environ_at_start = dict(environ())
        # Fixtures set and unset credentials as the test goes, and the scrubber has to know them all.
        self.environ = dict(self._environ_at_start)
        self._capture = _open_capture(
            self.environ,
            upstream=plan.settings.upstream,
            block=plan.settings.block,
            keeps=rules.captures,
            base_url_ports=base_url_ports,
            environ=self._current_environ,
            keep_alive=capturing.keep_alive,
            keep_unanswered=capturing.keep_unanswered,
            answer=capturing.answer,
            on_request=self._on_request,
            on_frame=self._on_frame,
            on_exchange=self._on_exchange,
            on_problem=capturing.on_problem,
        )
        # None once the recording has ended.
        self.port: int | None = self._capture.port
        self._caught_signals = _interrupt_on_fatal_signals()

    def sync(self) -> None:
        if self.port:
            self._capture.sync()

    def close(self) -> None:
        while self._caught_signals:
            signal.signal(self._caught_signals.pop(), signal.SIG_DFL)
        self.port = None
        self._capture.close()

    @property
    def problems(self) -> list[str]:
        """Whatever makes the recording incomplete."""
        return self._capture.so_far().problems

    @property
    def count(self) -> int:
        return len(self._capture.so_far().interactions)

    def scrubbed(self, scrubber: Scrubber) -> Cassette:
        """The exchanges that have ended, as they would be saved."""
        captured, capturing = self._capture.so_far(), self._capturing
        notes = {INCOMPLETE: True} if captured.problems or self.port else {}
        recording = Cassette(captured.interactions, self._recorded_at, notes=notes)
        # A provider's replies show which values in later requests are its ids and tokens. Canned ones show nothing.
        recording = _without_replies(recording) if capturing.answer else recording
        cassette = with_route(scrubber.scrub(recording), recording, self._environ_at_start, scrubber, self._root)
        cassette = _without_replies(cassette) if capturing.requests_only else cassette
        return cassette if capturing.trim is None else trim(cassette, capturing.trim)

    def _current_environ(self) -> Mapping[str, str]:
        """A test that clears or mocks the environment doesn't change the way to the provider."""
        self.environ |= self._read_environ()
        return self.environ | self._environ_at_start

    def _on_request(self, request: Request) -> None:
        # Whether a token exchange happens depends on who runs the test, so replay doesn't list them either.
        if not is_token_exchange(request):
            sent = SentRequest(request.method, request.url, request.headers, request.body)
            sent.frames = [] if request.url.startswith("ws") else None
            self._sent[id(request)] = request, sent
            self._playback.note(sent)

    def _on_frame(self, request: Request, frame: Frame) -> None:
        sent = self._sent.get(id(request), (None, None))[1]
        if sent and sent.frames is not None and frame.sender == "client":
            sent.frames.append(frame)
            self._playback.bell.ring()

    def _on_exchange(self, interaction: Interaction) -> None:
        sent = self._sent.pop(id(interaction.request), (None, None))[1]
        left_stream = interaction.response is not None and interaction.response.end == "abandoned"
        if sent and (left_stream or (interaction.close is not None and interaction.close.sender == "client")):
            self._playback.hang_up(sent)
        if self._capturing.on_exchange:
            self._capturing.on_exchange(interaction)


def _without_replies(cassette: Cassette) -> Cassette:
    requests = [
        Interaction(item.request, None, item.frames and [frame for frame in item.frames if frame.sender == "client"])
        for item in cassette.interactions
    ]
    return replace(cassette, interactions=requests)


def _open_capture(real_environ: Mapping[str, str], **options: Any) -> Capture:
    """One recorder serves the whole run. If it has died, an earlier test failed for it, and this one gets another."""
    if _recorders:
        with suppress(RecordingError):
            return _recorders[-1].open(**options)
    token = exempt.set(True)
    try:
        _recorders.append(Recorder(real_environ))
    finally:
        exempt.reset(token)
    atexit.register(_recorders[-1].close)
    return _recorders[-1].open(**options)


def _interrupt_on_fatal_signals() -> list[int]:
    """SIGTERM and Ctrl-Break end Python at once, and the paid-for traffic with it. As interrupts they leave a draft."""
    if threading.current_thread() is not threading.main_thread():
        return []
    fatal = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    return fatal
