import json

import pytest

from replayer.cassette import Cassette, Frame, Interaction, Request, Response
from replayer.placeholders import SECRET
from replayer.placeholders.trimmed import trim_digest, trimmed
from replayer.scrub.trim import trim

LONG = "x" * 100


def marker(text):
    return trimmed(len(text), trim_digest(text))


def trimmed_body(body, keep):
    cassette = Cassette([Interaction(Request("POST", "/", {}, body), None)])
    once = trim(cassette, keep)
    assert trim(once, keep) == once
    return once.interactions[0].request.body


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize(
    ("start", "kept"),
    [
        ("日本語です", "日本語"),
        ("😀😀😀😀", "😀😀😀"),
        ('a"\\\n', 'a"\\'),
        ("abe\u0301", "ab"),
        ("a👩\u200d💻", "a"),
        (f"a {SECRET}", "a "),
    ],
)
def test_a_cut_falls_between_characters(start, kept, ensure_ascii):
    text = start + LONG
    body = json.dumps({"a": [text]}, ensure_ascii=ensure_ascii).encode()
    assert json.loads(trimmed_body(body, 3)) == {"a": [kept + marker(text)]}


@pytest.mark.parametrize(
    "body", [b'{"%b" : 1.50, "model": "caf\\u00e9-2025-01-01"}' % LONG.encode(), b'text "%b"' % LONG.encode(), b""]
)
def test_keys_short_strings_and_other_bodies_keep_their_bytes(body):
    assert trimmed_body(body, 3) == body


def test_client_frames_are_trimmed_and_replies_are_not():
    data = json.dumps([LONG]).encode()
    item = Interaction(Request("GET", "/"), Response(101, {}, [data]), [Frame("client", data), Frame("server", data)])
    (short,) = trim(Cassette([item]), 0).interactions
    assert [frame.json for frame in short.frames] == [[marker(LONG)], [LONG]]
    assert short.response == item.response
