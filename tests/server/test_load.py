import asyncio
import json
import socket
import sys

import aiohttp
import pytest

from tests.recordings import conversation, exchange, stream, write

PATH = "/v1/chat/completions"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.slow
def test_500_streams_and_200_sockets_at_once(serve, tmp_path):
    def events(n):
        return [{"n": n, "i": i} for i in range(20)]

    streams = [stream({"n": n}, events(n), timing=[5] * 21) for n in range(500)]
    sockets = [conversation(("client", {"n": n}), *(("server", event) for event in events(n))) for n in range(200)]
    served = serve(write(tmp_path / "c.json", *streams, *sockets), "--pace", "1")

    async def read(session, n, all_open):
        async with session.post(served.url + PATH, json={"n": n}) as reply:
            await all_open.wait()
            return [json.loads(line[6:]) async for line in reply.content if line.strip()]

    async def talk(session, n, all_open):
        async with session.ws_connect(served.url + "/v1/responses") as client:
            await all_open.wait()
            await client.send_json({"n": n})
            return [await client.receive_json() for _ in range(20)]

    async def main():
        all_open = asyncio.Barrier(700)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(act(session, n, all_open) for act, n in jobs))

    jobs = [(read, n) for n in reversed(range(500))] + [(talk, n) for n in reversed(range(200))]
    assert asyncio.run(main()) == [events(n) for _, n in jobs]
    assert served.stop()[1] == 0


def request_for(served):
    head = f"POST {PATH} HTTP/1.1\r\nhost: 127.0.0.1:{served.port}\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: 2\r\n\r\n{{}}".encode()


@linux_only
@pytest.mark.slow
def test_memory_is_flat_over_100_000_requests(serve, tmp_path):
    served = serve(write(tmp_path / "c.json", exchange({}, ["hi"])), "--repeat")
    with socket.create_connection(("127.0.0.1", served.port)) as client:
        client.sendall(request_for(served))
        reply, replies, sizes = client.recv(999), client.makefile("rb"), []
        for _ in range(1000):
            client.sendall(request_for(served) * 100)
            assert replies.read(len(reply) * 100) == reply * 100
            sizes.append(served.memory())
    assert sizes[-1] - sizes[50] < 2 << 20


@linux_only
@pytest.mark.parametrize("chunk", ["event", "4096"])
def test_readers_that_never_read_cost_no_memory(serve, tmp_path, chunk):
    import httpx

    served = serve(
        write(tmp_path / "c.json", stream({}, [{"text": "a b " * 1000}] * 2500), exchange([])),
        "--repeat",
        "--chunk",
        chunk,
    )
    httpx.post(served.url + PATH, json={})
    before = served.memory()
    clients = [socket.create_connection(("127.0.0.1", served.port)) for _ in range(20)]
    for client in clients:
        client.sendall(request_for(served) * 10)
        client.recv(1)
    httpx.post(served.url + PATH, json=[]).raise_for_status()
    assert served.memory() - before < 30 << 20, "2 GB of replies are waiting"
    for client in clients:
        client.close()
