"""The shortcut for urllib3, and so for requests and boto3."""

import http.client
import io
from collections.abc import Callable, Mapping
from sys import modules
from typing import Any

from replayer.cassette import Response, head_text
from replayer.cassette.wire import encode_headers, reason_of
from replayer.hosts.way_out import Target
from replayer.intercept.shortcuts.core import FindGuard, Hook, ready_reply
from replayer.server.replies import body_on_the_wire, reply_headers

# Any other class of pool or connection may lead elsewhere, as Docker's and vcrpy's do.
_USUAL_MODULES = frozenset({"urllib3.connectionpool", "urllib3.connection", "botocore.awsrequest"})
_READING_OPTIONS = ("preload_content", "decode_content", "enforce_content_length")


class _Received(http.client.HTTPResponse):
    """A reply whose head has been read already."""

    def __init__(self, method: str, response: Response) -> None:
        self._body = body_on_the_wire(method, response)
        super().__init__(self, method=method)  # type: ignore[arg-type]
        self.status, self.reason, self.version = response.status, reason_of(response), 11
        self.chunked, self.chunk_left, self.will_close = bool(response.framing and self._body), None, False
        self.length = None if self.chunked else len(self._body)
        self.headers = self.msg = http.client.HTTPMessage()
        headers = reply_headers(method, response, is_chunked=response.framing is not None)
        self.lines = [
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in encode_headers(headers, response.spellings)
        ]
        for line in self.lines:
            self.headers.set_raw(*line)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self._body))


def _is_plain(pool: Any, url: str, body: object, headers: Mapping[str, Any], options: Mapping[str, Any]) -> bool:
    is_direct = _USUAL_MODULES.issuperset((type(pool).__module__, pool.ConnectionCls.__module__)) and not pool.proxy
    # urllib3 warns of an unverified host as it connects.
    is_verified = getattr(pool, "cert_reqs", None) not in ("CERT_NONE", 0)
    is_whole = isinstance(body, bytes | str | None) and not options.get("chunked")
    # requests and boto3 have given every header by now. Otherwise urllib3 adds its own.
    is_complete = "User-Agent" in headers and (not body or "Content-Length" in headers)
    return is_direct and is_verified and is_whole and is_complete and url.startswith("/")


def _text(value: object) -> str:
    """As the server would read it."""
    if isinstance(value, str) and value.isascii():
        return value
    return head_text(value if isinstance(value, bytes) else str(value).encode("latin-1"))


def _shortcut(guard: FindGuard, original: Callable[..., Any]) -> Callable[..., Any]:
    def urlopen(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **options: Any
    ) -> Any:
        response = None
        if headers and not args and _is_plain(pool, url, body, headers, options):
            port = pool.port or pool.ConnectionCls.default_port
            lines = [(_text(name), _text(value)) for name, value in headers.items()]
            data = body.encode() if isinstance(body, str) else body or b""
            response = ready_reply(guard(), method, Target(pool.scheme, pool.host, port, url), lines, data)
        if response is None:
            return original(pool, method, url, body, headers, *args, **options)
        received = _Received(method, response)
        return modules["urllib3"].HTTPResponse(
            received,
            received.lines,
            received.status,
            received.version,
            reason=received.reason,
            original_response=received,
            retries=options.get("retries") or None,
            request_method=method,
            request_url=url,
            **{name: options[name] for name in _READING_OPTIONS if name in options},
        )

    return urlopen


HOOKS: list[Hook] = [("urllib3.connectionpool", "HTTPConnectionPool.urlopen", _shortcut)]
