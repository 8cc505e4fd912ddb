import pytest

from replayer.cassette.streams import read_event


@pytest.mark.parametrize(
    ("chunk", "name", "data"),
    [
        (b"event: a\nevent: b\ndata: 1\n\n", "b", b"1"),
        (b"event: a\ndata: 1\nevent\n\n", "", b"1"),
        (b"data\n\n", None, b""),
        (b"data\r\ndata:1\r\ndata\r\n\r\n", None, b"\n1\n"),
        (b"data: 1\ndatabase\nevents: 2\n\n", None, b"1"),
    ],
)
def test_fields_are_read_as_the_standard_says(chunk, name, data):
    assert read_event("sse", chunk) == (name, data)
