"""What recording costs: `python -m benchmarks.recording`.

The provider and each proxy run in processes of their own. Bare mitmproxy has only the addons that it needs to relay
streams, and keeps nothing. It is the same release as the recorder's, so this needs Python 3.12 or newer.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from websockets.asyncio.client import connect
from websockets.asyncio.server import ServerConnection, serve

from replayer.capture.recorder import Recorder

ROUNDS = 7
CLIENTS = 16
BODY = b'{"model":"m","messages":[{"role":"user","content":"%b"}]}' % (b"word " * 800)
EVENT = b'data: {"id":"chatcmpl-1","choices":[{"index":0,"delta":{"content":"word"}}],"sent":%20d}\n\n'
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
END = b"\r\n0\r\n\r\n"
# Path: events in a reply, and seconds between them.
STREAMS = {b"/paced": (150, 0.002), b"/burst": (100, 0)}

Measure = Callable[[int, int], Coroutine[Any, Any, float]]


async def provider() -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(len(BODY))
            if (path := line.split()[1]) not in STREAMS:
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(BODY + END), BODY + END))
                continue
            writer.write(STREAM_HEAD)
            for _ in range(STREAMS[path][0]):
                await asyncio.sleep(STREAMS[path][1])
                event = EVENT % time.monotonic_ns()
                writer.write(b"%x\r\n%b\r\n" % (len(event), event))
            writer.write(b"0\r\n\r\n")

    async def echo(socket: ServerConnection) -> None:
        async for message in socket:
            await socket.send(message)

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as http, serve(echo, "127.0.0.1", 0) as sockets:
        print(*(next(iter(server.sockets)).getsockname()[1] for server in (http, sockets)), flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def bare_mitmproxy() -> None:
    from mitmproxy import http, master, options
    from mitmproxy.addons import next_layer, proxyserver

    class Streaming:
        def responseheaders(self, flow: http.HTTPFlow) -> None:
            flow.response.stream = True

        def running(self) -> None:
            print(server.listen_addrs()[0][1], flush=True)

    proxy, server = master.Master(options.Options(mode=["regular@127.0.0.1:0"])), proxyserver.Proxyserver()
    proxy.addons.add(server, next_layer.NextLayer(), Streaming())
    proxy.options.update(connection_strategy="lazy")
    running = asyncio.create_task(proxy.run())
    await asyncio.to_thread(sys.stdin.read)
    proxy.shutdown()
    await running


@contextmanager
def started(role: str) -> Iterator[list[int]]:
    command = [sys.executable, "-m", "benchmarks.recording", role]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        yield [int(port) for port in child.stdout.readline().split()]


def request(path: bytes, port: int) -> bytes:
    return b"POST %b HTTP/1.1\r\nhost: 127.0.0.1:%d\r\ncontent-length: %d\r\n\r\n%b" % (path, port, len(BODY), BODY)


async def event_delay(via: int, port: int) -> float:
    """The median time from the provider's write to the client's read, in milliseconds."""
    reader, writer = await asyncio.open_connection("127.0.0.1", via)
    writer.write(request(b"/paced", port))
    delays = []
    for _ in range(STREAMS[b"/paced"][0]):
        event = await reader.readuntil(b"}\n\n")
        delays.append((time.monotonic_ns() - int(event[-23:-3])) / 1e6)
    await reader.readuntil(END)
    writer.close()
    return statistics.median(delays)


def http_rate(path: bytes, each: int) -> Measure:
    async def client(via: int, port: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", via)
        for _ in range(each):
            writer.write(request(path, port))
            await reader.readuntil(END)
        writer.close()

    return rate(client, each * STREAMS.get(path, (1, 0))[0])


async def chat(via: int, port: int) -> None:
    async with connect(f"ws://127.0.0.1:{port}", host="127.0.0.1", port=via, proxy=None, compression=None) as socket:
        for _ in range(100):
            await socket.send(EVENT, text=True)
            await socket.recv()


def rate(client: Callable[[int, int], Coroutine[Any, Any, None]], units: int) -> Measure:
    async def measure(via: int, port: int) -> float:
        start = time.perf_counter()
        await asyncio.gather(*(client(via, port) for _ in range(CLIENTS)))
        return CLIENTS * units / (time.perf_counter() - start)

    return measure


def main() -> None:
    with ExitStack() as stack:
        http_port, socket_port = stack.enter_context(started("provider"))
        (bare_port,) = stack.enter_context(started("bare_mitmproxy"))
        recorder = stack.enter_context(Recorder(os.environ))

        def medians(measure: Measure, port: int) -> list[float]:
            """Direct, through bare mitmproxy, and recorded. The three take turns, so noise hits them alike."""
            rounds = []
            for _ in range(ROUNDS):
                capture = recorder.open()
                rounds.append([asyncio.run(measure(via, port)) for via in (port, bare_port, capture.port)])
                captured = capture.close()
                assert captured.interactions and not captured.problems, captured.problems
            return [statistics.median(column) for column in zip(*rounds, strict=True)]

        direct, bare, recorded = medians(event_delay, http_port)
        print(f"Added per event, median: {recorded - direct:.2f} ms (bare mitmproxy {bare - direct:.2f}; target 1)")
        for name, measure, port in [
            ("4 KB requests", http_rate(b"/json", 60), http_port),
            ("SSE events", http_rate(b"/burst", 10), http_port),
            ("WebSocket frames", rate(chat, 200), socket_port),
        ]:
            _, bare, recorded = medians(measure, port)
            print(
                f"{name} a second: {recorded:,.0f}, {recorded / bare:.0%} of bare mitmproxy's {bare:,.0f} (target 80%)"
            )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        asyncio.run({"provider": provider, "bare_mitmproxy": bare_mitmproxy}[sys.argv[1]]())
    else:
        main()
