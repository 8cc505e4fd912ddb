"""Large bodies share their memory, and read as they were."""

import base64
import pickle
import tracemalloc
from random import Random

import pytest

from replayer.cassette import Cassette
from replayer.cassette.packing import BlockPool, unpack
from replayer.cassette.reader import decode_cassette
from replayer.cassette.writer import encode_cassette
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.settings import Settings
from tests.recordings import exchange


@pytest.mark.parametrize("size", [0, 1 << 17, (1 << 17) + 1, 3 << 16, (3 << 16) + 70])
def test_bodies_that_differ_in_one_byte_stay_apart(size):
    bodies = [bytes(size), *(bytes(place) + b"x" + bytes(size - place - 1) for place in range(0, size, 30_001))]
    pool = BlockPool()
    assert list(map(unpack, [pool.pack(body) for body in bodies * 2])) == bodies * 2


def test_a_conversation_that_resends_its_images_holds_each_about_once():
    images = [{"data": base64.b64encode(Random(turn).randbytes(75_000)).decode()} for turn in range(20)]
    items = [exchange({"messages": images[:turn]}) for turn in range(1, 21)]
    data = encode_cassette(Cassette(items))
    tracemalloc.start()
    try:
        cassette = decode_cassette(data)
        playback = Playback(cassette, "it", Settings())
        for sent in (item.request for item in items):
            playback.answer(SentRequest(sent.method, sent.url, sent.headers, bytes(memoryview(sent.body))))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < sum(len(item.request.body) for item in items) / 2
    assert not playback.close().problems
    assert cassette.interactions == items == pickle.loads(pickle.dumps(cassette)).interactions
    assert [request.body for request in playback.requests] == [item.request.body for item in items]
