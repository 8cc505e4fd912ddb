"""The shortcut for urllib3, and so for requests and boto3."""

import http.client
import io
import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from sys import modules
from types import FunctionType, SimpleNamespace
from typing import Any

from replayer.cassette import Response
from replayer.cassette.wire import encode_headers, reason_of
from replayer.hosts.way_out import Target
from replayer.intercept.shortcuts.core import own_guard, ready_reply
from replayer.portable.trust import is_public_bundle
from replayer.server.replies import body_on_the_wire, reply_headers

# Any other class of pool or connection may lead elsewhere, as Docker's and vcrpy's do.
_USUAL_MODULES = frozenset({"http.client", "urllib3.connectionpool", "urllib3.connection", "botocore.awsrequest"})
_READING_OPTIONS = ("preload_content", "decode_content", "enforce_content_length")
_TLS_OPTIONS = ("cert_file", "ca_cert_dir", "assert_hostname", "assert_fingerprint")
_BUFFER = 1 << 13
_is_public_bundle = lru_cache(maxsize=16)(is_public_bundle)
_POOL_LOG = logging.getLogger("urllib3.connectionpool")


class _Body(io.BytesIO):
    # Where boto3's `StreamingBody.set_socket_timeout` looks for the socket.
    _sock = SimpleNamespace(settimeout=lambda seconds: None)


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
        return io.BufferedReader(_Body(self._body), _BUFFER)


def _is_usual_pool(pool: Any) -> bool:
    is_direct = _USUAL_MODULES.issuperset((type(pool).__module__, pool.ConnectionCls.__module__)) and not pool.proxy
    is_open = pool.pool is not None
    return is_direct and is_open and not _is_watched(pool) and (pool.scheme == "http" or _has_usual_tls(pool))


def _is_watched(pool: Any) -> bool:
    """Whether a log, a tracer such as Sentry's, or a mock would miss the steps that the shortcut skips."""
    connection = pool.ConnectionCls
    steps = (
        type(pool)._make_request,
        connection.request,
        connection.getresponse,
        http.client.HTTPConnection.getresponse,
    )
    return _POOL_LOG.isEnabledFor(logging.DEBUG) or not all(
        type(step) is FunctionType and step.__globals__.get("__name__") in _USUAL_MODULES for step in steps
    )


def _has_usual_tls(pool: Any) -> bool:
    """Only as it connects does urllib3 read certificate files, check a pin, or warn of an unverified host."""
    is_verified = pool.cert_reqs not in ("CERT_NONE", 0)
    has_usual_roots = not pool.ca_certs or _is_public_bundle(pool.ca_certs)
    return is_verified and has_usual_roots and not any(getattr(pool, name) for name in _TLS_OPTIONS)


def _is_plain(url: str, body: object, headers: Mapping[str, Any], options: Mapping[str, Any]) -> bool:
    # urllib3 1 encodes text as Latin-1, and urllib3 2 as UTF-8.
    is_encoded = body.isascii() if isinstance(body, str) else isinstance(body, bytes | None)
    # requests and boto3 have given every header by now. Otherwise urllib3 adds its own.
    is_complete = "User-Agent" in headers and (not body or "Content-Length" in headers)
    return is_encoded and is_complete and not options.get("chunked") and url.startswith("/")


def _text(value: object) -> object:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def shortcut(original: Callable[..., Any]) -> Callable[..., Any]:
    def urlopen(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **options: Any
    ) -> Any:
        response = None
        if headers and not args and _is_plain(url, body, headers, options) and _is_usual_pool(pool):
            port = pool.port or pool.ConnectionCls.default_port
            lines = [(_text(name), _text(value)) for name, value in headers.items()]
            if not any(str(name).lower() == "accept-encoding" for name, _ in lines):
                lines.append(("Accept-Encoding", "identity"))  # As http.client does.
            data = body.encode() if isinstance(body, str) else body or b""
            response = ready_reply(own_guard(), method, Target(pool.scheme, pool.host, port, url), lines, data)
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
