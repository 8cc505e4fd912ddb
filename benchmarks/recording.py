"""What recording costs: `python -m benchmarks.recording`.

The provider and each proxy run in processes of their own. Bare mitmproxy has only the addons that it needs to relay
streams, and keeps nothing. It is the same release as the recorder's, so this needs Python 3.12 or newer.

`--large turns`, `--large request` and `--large reply` print the rows of large.py instead.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from websockets.asyncio.client import connect
from websockets.asyncio.server import ServerConnection, serve

from benchmarks import large
from replayer.capture.recorder import Recorder

ROUNDS = 5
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
    command = [sys.executable, "-m", "benchmarks.recording", "--role", role]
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


@contextmanager
def record_command() -> Iterator[int]:
    """`replayer record`, which also prints a line for each exchange and keeps its draft up to date."""
    command = [sys.executable, "-m", "replayer", "record", "cassette.json"]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child,
    ):
        try:
            yield int(next(line for line in child.stdout if b"REPLAYER_URL" in line).rpartition(b":")[2])
        finally:
            child.terminate()
    assert child.returncode == 0


def compare_proxies() -> None:
    with (
        started("provider") as (http_port, socket_port),
        started("bare_mitmproxy") as (bare_port,),
        Recorder(os.environ) as recorder,
    ):

        def rounds(measure: Measure, port: int) -> Iterator[list[float]]:
            """Direct, through bare mitmproxy, as under pytest, and by the command. Taking turns evens out noise."""
            with record_command() as command_port:
                for _ in range(ROUNDS):
                    capture = recorder.open()
                    yield [asyncio.run(measure(via, port)) for via in (port, bare_port, capture.port, command_port)]
                    captured = capture.close()
                    assert captured.interactions and not captured.problems, captured.problems

        def show(name: str, measure: Measure, port: int, figures: Callable[..., list[float]], *formats: str) -> None:
            columns = zip(*(figures(*row) for row in rounds(measure, port)), strict=True)
            cells = map(format, map(statistics.median, columns), formats)
            print(f"{name:<34}", *(f"{cell:>16}" for cell in cells), flush=True)

        def added(direct: float, *others: float) -> list[float]:
            return [other - direct for other in others]

        def shares(direct: float, bare: float, *ours: float) -> list[float]:
            return [bare, *(rate / bare for rate in ours)]

        print(" " * 34, *(f"{title:>16}" for title in ("bare mitmproxy", "recorder", "replayer record")))
        show("ms added per event (at most 1)", event_delay, http_port, added, ".2f", ".2f", ".2f")
        for name, measure, port in [
            ("4 KB requests/s (at least 80%)", http_rate(b"/json", 60), http_port),
            ("SSE events/s (at least 80%)", http_rate(b"/burst", 10), http_port),
            ("WebSocket frames/s (at least 80%)", rate(chat, 200), socket_port),
        ]:
            show(name, measure, port, shares, ",.0f", ".0%", ".0%")


def main() -> None:
    roles = {"provider": provider, "bare_mitmproxy": bare_mitmproxy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", choices=("turns", "request", "reply"))
    parser.add_argument("--way", choices=large.WAYS, default="replayer.use", help="how to record a large body")
    parser.add_argument("--role", choices=roles, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.role:
        asyncio.run(roles[args.role]())
    elif args.large == "turns":
        large.show_conversation()
    elif args.large:
        large.show_bodies(args.way, in_request=args.large == "request")
    else:
        compare_proxies()


if __name__ == "__main__":
    main()
