"""A session's link to the recorder."""

import atexit
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from replayer.capture.recorder import Capture, Recorder
from replayer.capture.traffic import now
from replayer.cassette import Cassette, Frame, Interaction, Request
from replayer.errors import RecordingError
from replayer.intercept.interceptor import interceptor
from replayer.intercept.scope import Scope
from replayer.match.urls import address_of, split_origin
from replayer.playback.sent import SentRequest
from replayer.protocols.auth import is_token_exchange

_recorders: list[Recorder] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recorders.clear)


class Live:
    """Sends the scope's traffic to the providers, and keeps the playback's list of requests up to date."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._sent: dict[int, tuple[Request, SentRequest]] = {}
        # Fixtures set and unset credentials as the test goes, and the scrubber has to know them all.
        self.environ = interceptor().real_environ()
        self._capture = _open_capture(
            self.environ,
            upstream=scope.settings.upstream,
            block=scope.settings.block,
            keep_alive=False,
            on_request=self._on_request,
            on_frame=self._on_frame,
            on_exchange=self._on_exchange,
        )
        scope.live_port = self._capture.port
        scope.base_url_ports.add(self._capture.port)
        self._catches_sigterm = _interrupt_on_sigterm()

    def sync(self) -> None:
        self._capture.sync()

    def problems(self) -> list[str]:
        return self._capture.so_far().problems

    def so_far(self) -> Cassette:
        self.sync()
        return self._cassette(self._capture.so_far().interactions)

    def close(self) -> tuple[Cassette, list[str]]:
        """The recording, not yet scrubbed, and whatever makes it incomplete."""
        self._scope.former_port, self._scope.live_port = self._scope.live_port, None
        if self._catches_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        captured = self._capture.close()
        return self._cassette(captured.interactions), captured.problems

    def _cassette(self, interactions: list[Interaction]) -> Cassette:
        return Cassette([item for item in interactions if self._is_wanted(item.request)], now())

    def _is_wanted(self, request: Request) -> bool:
        """A child that was told to proxy one loopback port sends the others this way too."""
        address, upstream = address_of(split_origin(request.url)[0]), self._scope.settings.upstream
        return self._scope.captures(*address) or (
            upstream is not None and address == address_of(split_origin(upstream)[0])
        )

    def _on_request(self, request: Request) -> None:
        self.environ |= interceptor().real_environ()
        # Whether a token exchange happens depends on who runs the test, so replay doesn't list them either.
        if self._is_wanted(request) and not is_token_exchange(request):
            sent = SentRequest(request.method, request.url, request.headers, request.body)
            sent.frames = [] if request.url.startswith("ws") else None
            self._sent[id(request)] = request, sent
            self._scope.playback.note(sent)

    def _on_frame(self, request: Request, frame: Frame) -> None:
        sent = self._sent.get(id(request), (None, None))[1]
        if sent and sent.frames is not None and frame.sender == "client":
            sent.frames.append(frame)
            self._scope.playback.bell.ring()

    def _on_exchange(self, interaction: Interaction) -> None:
        sent = self._sent.pop(id(interaction.request), (None, None))[1]
        left_stream = interaction.response is not None and interaction.response.end == "abandoned"
        if sent and (left_stream or (interaction.close is not None and interaction.close.sender == "client")):
            self._scope.playback.hang_up(sent)


def _open_capture(environ: Mapping[str, str], **options: Any) -> Capture:
    """One recorder serves the whole run. If it has died, an earlier test failed for it, and this one gets another."""
    if _recorders:
        with suppress(RecordingError):
            return _recorders[-1].open(**options)
    _recorders.append(Recorder(environ))
    atexit.register(_recorders[-1].close)
    return _recorders[-1].open(**options)


def _interrupt_on_sigterm() -> bool:
    """By default SIGTERM ends Python at once, and the paid-for traffic with it. As an interrupt it leaves a draft."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return True
