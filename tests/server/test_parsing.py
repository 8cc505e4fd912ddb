from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from replayer import CassetteError
from replayer.match.view import request_view
from replayer.playback.sent import SentRequest
from replayer.server.parsing import RequestParser

PIECES = st.sampled_from(
    [
        *(
            b"GET ",
            b"POST ",
            b"CONNECT ",
            b"PRI ",
            b"/",
            b"*",
            b"a:1",
            b"http://",
            b"[",
            b"?",
            b"%",
            b"\xff",
            b"{}",
            b"0",
        ),
        *(b" HTTP/1.1\r\n", b" HTTP/2.0\r\n", b"\r\n", b"host: ", b"content-length: 2\r\n", b"content-length: "),
        *(b"transfer-encoding: chunked\r\n", b"connection: upgrade\r\nupgrade: h2c\r\n", b"upgrade: websocket\r\n"),
    ]
)
STARTS = st.sampled_from([b"", b"POST / HTTP/1.1\r\n", b"GET http://", b"CONNECT "])


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(
    STARTS, st.lists(PIECES, max_size=10), st.sampled_from([b"", b"\r\n\r\n", b" HTTP/1.1\r\n\r\n"]), st.integers(1, 99)
)
def test_any_bytes_give_requests_that_can_be_matched_or_one_clear_error(start, pieces, end, size):
    data, parser = start + b"".join(pieces) + end, RequestParser()
    with suppress(CassetteError):
        for offset in range(0, len(data), size):
            parser.feed(data[offset : offset + size])
    for parsed in parser.requests:
        sent = SentRequest(parsed.method, parsed.target, parsed.headers, parsed.body)
        assert request_view(sent, ())["method"] == parsed.method
