"""Starting the recorder, and opening captures on it."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from tempfile import NamedTemporaryFile
from typing import Any, Self

from replayer.authority import authority, usual_roots
from replayer.capture.process import RecorderProcess
from replayer.capture.traffic import Captured, Collector, Options
from replayer.cassette import Request
from replayer.cassette.limits import MAX_BODY, MAX_HEADERS
from replayer.errors import RecordingError
from replayer.portable.variables import read_roots, root_files

__all__ = ["STOPPED", "Capture", "Captured", "Recorder"]

STOPPED = "the recorder process stopped unexpectedly, so traffic may be missing"
_PATIENCE_SECONDS = 60
_CONNECT_SECONDS = 30


class Recorder:
    """One child process, which serves any number of captures. `environ` names the company proxy and CA, if any."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = dict(environ)
        self._numbers = count()
        self._captures: dict[int, Collector] = {}
        self._calls: dict[int, Future[Any]] = {}
        self._stopped = False
        self._roots = root_files(environ, usual_roots())
        ca = authority()
        # mitmproxy takes one file of roots. The authority's folder is private, and is removed at exit.
        with NamedTemporaryFile(suffix=".pem", dir=ca.folder, delete=False) as roots:
            roots.write(read_roots(self._roots))
        self._process = RecorderProcess(
            environ, (ca.certificate_pem, ca.key_pem, roots.name, environ.get("SSL_CERT_DIR"), MAX_BODY, MAX_HEADERS)
        )
        self.pid = self._process.pid
        self._reader = threading.Thread(target=self._read, name="replayer-recorder", daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def trusts_all_of(self, environ: Mapping[str, str]) -> bool:
        return set(root_files(environ, usual_roots())) <= set(self._roots)

    def open(self, **options: Any) -> "Capture":
        """Listen on a loopback port of its own. The keywords are the fields of `traffic.Options`."""
        chosen, number = Options(**options), next(self._numbers)
        traffic = self._captures[number] = Collector(chosen, self._environ, partial(self._process.send, "decide"))
        port = self._call("open", number, 0, chosen.keep_alive, _CONNECT_SECONDS)
        if isinstance(port, str):
            del self._captures[number]
            raise RecordingError(f"the recorder can't open a port: {port}")
        traffic.port = port
        return Capture(self, number, traffic)

    def close(self) -> None:
        self._process.stop()
        self._reader.join()
        self._process.release()

    def _call(self, command: str, capture: int, *arguments: object) -> Any:
        call = next(self._numbers)
        result = self._calls[call] = Future[Any]()
        self._process.send(command, capture, call, *arguments)
        try:
            if self._stopped:
                raise RecordingError(STOPPED)
            return result.result(_PATIENCE_SECONDS)
        except TimeoutError:
            raise RecordingError("the recorder process does not answer, so traffic may be missing") from None

    def _read(self) -> None:
        try:
            for kind, number, *details in self._process.messages():
                if kind == "done":
                    self._calls.pop(number).set_result(*details)
                elif traffic := self._captures.get(number):
                    traffic.handle(kind, *details)
        finally:
            self._stopped = True
            for result in list(self._calls.values()):
                result.set_exception(RecordingError(STOPPED))
            for traffic in list(self._captures.values()):
                traffic.add_problem(STOPPED)


class Capture:
    """A port that takes proxy requests, CONNECT, direct TLS and base-URL requests."""

    def __init__(self, recorder: Recorder, number: int, traffic: Collector) -> None:
        self.port = traffic.port
        self._recorder = recorder
        self._number = number
        self._traffic = traffic

    def sync(self) -> None:
        """Return once the callbacks know all that a client has sent or received. A callback must not call this."""
        with suppress(RecordingError):  # `close` reports it.
            self._recorder._call("sync", self._number)

    def open_conversation(self, request: Request, at: float) -> Callable[..., None]:
        """For one that does not go through the recorder. Returns what takes its reports."""
        return self._traffic.open_conversation(request, at)

    def so_far(self) -> Captured:
        """The exchanges that have ended."""
        return self._traffic.so_far()

    def close(self) -> Captured:
        """Drain, then close the port and its connections. Closing again returns the same."""
        if self._number in self._recorder._captures:
            try:
                self._recorder._call("close", self._number)
            except RecordingError as error:
                self._traffic.add_problem(str(error))
            del self._recorder._captures[self._number]
        return self._traffic.end()
