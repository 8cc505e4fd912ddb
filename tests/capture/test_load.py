import asyncio
import resource

import pytest
from websockets.asyncio.client import connect as connect_async
from websockets.sync.client import connect

from tests.capture.processes import linux_only, proxy_pid, resident_kib
from tests.capture.servers import LAST_CHUNK, SSE_HEAD, chunk


@pytest.fixture(autouse=True)
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))


def test_500_streams_at_once_are_not_lost_crossed_or_reordered(recorder, servers):
    everyone = asyncio.Barrier(500)

    def events(name):
        return [b"data: %b-%d\n\n" % (name, index) for index in range(5)]

    async def interleave(request, writer):
        for event in events(request.body):
            await everyone.wait()
            writer.write(chunk(event))

    port, capture = servers.http(SSE_HEAD, interleave, LAST_CHUNK), recorder.open(keep_alive=False)

    async def stream(name):
        reader, writer = await asyncio.open_connection("127.0.0.1", capture.port)
        writer.write(b"POST / HTTP/1.1\r\nhost: 127.0.0.1:%d\r\ncontent-length: 3\r\n\r\n%b" % (port, name))
        assert (await reader.read()).endswith(b"".join(map(chunk, events(name))) + LAST_CHUNK)
        writer.close()

    async def run():
        await asyncio.wait_for(asyncio.gather(*map(stream, names)), 60)

    names = [b"%03d" % number for number in range(500)]
    asyncio.run(run())
    captured = capture.close()
    assert captured.problems == []
    recorded = sorted((item.request.body, item.response.chunks) for item in captured.interactions)
    assert recorded == [(name, events(name)) for name in names]


def test_200_websockets_at_once_are_not_lost_crossed_or_reordered(recorder, servers):
    everyone = asyncio.Barrier(200)

    async def shout(socket):
        async for message in socket:
            await everyone.wait()
            await socket.send(message.upper())

    capture = recorder.open(upstream=f"ws://127.0.0.1:{servers.websocket(shout)}")

    async def talk(path):
        async with connect_async(f"ws://127.0.0.1:{capture.port}{path}", proxy=None, open_timeout=60) as socket:
            for turn in range(3):
                await socket.send(f"{path}-{turn}")
                assert await socket.recv() == f"{path}-{turn}".upper()

    async def run():
        await asyncio.wait_for(asyncio.gather(*map(talk, paths)), 60)

    paths = [f"/s{number:03}" for number in range(200)]
    asyncio.run(run())
    captured = capture.close()
    assert captured.problems == []
    recorded = sorted((item.request.path, [frame.text for frame in item.frames]) for item in captured.interactions)
    assert recorded == [
        (path, [f"{text}-{turn}" for turn in range(3) for text in (path, path.upper())]) for path in paths
    ]


@linux_only
def test_the_recorder_keeps_no_frames(recorder, servers):
    async def acknowledge(socket):
        async for _ in socket:
            await socket.send("ok")

    capture = recorder.open(upstream=f"ws://127.0.0.1:{servers.websocket(acknowledge)}")
    with connect(f"ws://127.0.0.1:{capture.port}", proxy=None) as socket:
        before = resident_kib(proxy_pid(recorder))
        for _ in range(400):
            socket.send(bytes(100_000))
            socket.recv()
        assert resident_kib(proxy_pid(recorder)) - before < 10_000
    assert len(capture.close().interactions[0].frames) == 800
