"""The replay server beside aimock and WireMock: `python -m benchmarks.server`.

Needs wrk, Java, and the peers from `npm install --prefix benchmarks`. Each server holds 20 recordings and picks among
them by the body of a 4 KB request. `wrk -t1 -c16` sends them in turn, and the servers take turns too.
Each rate is the median of three runs of a second, or of as many seconds as the one argument says.
"""

import asyncio
import json
import re
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from websockets.asyncio.client import connect

from replayer import Cassette, Frame, Interaction, Reply, Request, Response
from replayer.cassette.jsontext import dump
from replayer.cassette.writer import encode_cassette
from replayer.protocols.build import build_frames, build_response

PEERS = Path(__file__).parent / "node_modules"
PATH = "/v1/chat/completions"
HEADERS = {"content-type": "application/json", "authorization": "Bearer test"}
ANSWER = "The weather in Paris is mild, with a light wind from the west. " * 8
ROUNDS = 3


def question(number):
    return f"Question {number:02}: what is the weather?"


def body(number, *, stream):
    history = [
        {"role": role, "content": f"Earlier turn {turn}. " * 22} for turn in range(5) for role in ("user", "assistant")
    ]
    return {"model": "gpt-4o", "stream": stream, "messages": [*history, {"role": "user", "content": question(number)}]}


def write_recordings(folder):
    requests = [
        Request("POST", PATH, HEADERS, dump(body(n, stream=stream))) for n in range(20) for stream in (False, True)
    ]
    exchanges = [Interaction(request, build_response(Reply(ANSWER), request)) for request in requests]
    handshake, asked = Request("GET", "/v1/responses"), dump({"type": "response.create", "model": "m"})
    turn = [Frame("client", asked), *(Frame("server", data) for data in build_frames(Reply(ANSWER), handshake, asked))]
    (folder / "cassette.json").write_bytes(
        encode_cassette(Cassette([*exchanges, Interaction(handshake, Response(101), turn * 5)]))
    )

    fixtures = [{"match": {"userMessage": question(n)}, "response": {"content": ANSWER}} for n in range(20)]
    (folder / "aimock.json").write_text(json.dumps({"fixtures": fixtures}))
    mappings = [
        {
            "request": {"method": "POST", "url": PATH, "bodyPatterns": [{"equalToJson": item.request.text}]},
            "response": {"status": 200, "headers": item.response.headers, "body": item.response.text},
        }
        for item in exchanges
    ]
    (folder / "mappings").mkdir()
    (folder / "mappings" / "all.json").write_text(json.dumps({"mappings": mappings}))

    # "respelled" is the same JSON in other bytes, as another client would write it, so it has to be parsed.
    spellings = {
        "JSON": (False, dump),
        "respelled": (False, lambda value: json.dumps(value, sort_keys=True).encode()),
        "SSE": (True, dump),
    }
    for name, (stream, spell) in spellings.items():
        bodies = ", ".join(f"[==[{spell(body(n, stream=stream)).decode()}]==]" for n in range(20))
        headers = ", ".join(f'["{key}"] = "{value}"' for key, value in HEADERS.items())
        (folder / f"{name}.lua").write_text(f"""
            local requests, turn = {{}}, 0
            local function format(body) return wrk.format("POST", "{PATH}", {{{headers}}}, body) end
            function init() for i, body in ipairs({{{bodies}}}) do requests[i] = format(body) end end
            function request() turn = turn % 20 + 1; return requests[turn] end""")
    # aimock cuts its own stream, so give it pieces that make as many events as ours.
    return list(spellings), len(ANSWER) // (len(exchanges[1].response.chunks) - 3), turn


@contextmanager
def running(command, folder):
    """Yields the URL, the seconds until the first reply, and the process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client, started = httpx.Client(base_url=f"http://127.0.0.1:{port}"), time.perf_counter()
    process = subprocess.Popen(
        [*map(str, command), "--port", str(port)], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        while time.perf_counter() < started + 60:
            with suppress(httpx.TransportError):
                client.post(PATH, headers=HEADERS, json=body(0, stream=False)).raise_for_status()
                break
            time.sleep(0.005)
        yield str(client.base_url), time.perf_counter() - started, process
    finally:
        process.terminate()
        process.wait()


def requests_a_second(url, script, seconds):
    report = subprocess.check_output(["wrk", "-t1", "-c16", f"-d{seconds}", "-s", script, url], text=True)
    assert "Non-2xx" not in report, report
    return float(re.search(r"Requests/sec:\s+(\S+)", report)[1])


async def frames_a_second(url, turn):
    async def converse():
        for _ in range(20):
            async with connect(url.replace("http", "ws") + "/v1/responses", proxy=None) as client:
                for frame in turn * 5:
                    await (client.send(frame.text) if frame.sender == "client" else client.recv())

    started = time.perf_counter()
    await asyncio.gather(*(converse() for _ in range(16)))
    return 16 * 20 * 5 * len(turn) / (time.perf_counter() - started)


def commands(piece):
    jar = next((PEERS / "wiremock" / "build").glob("*.jar"), "wiremock.jar")
    quietly = ["--no-request-journal", "--disable-request-logging"]
    return {
        "replayer": [sys.executable, "-m", "replayer", "serve", "cassette.json", "--repeat"],
        "aimock": [PEERS / ".bin" / "llmock", "-f", "aimock.json", "--log-level", "silent", "--chunk-size", piece],
        "WireMock": ["java", "-jar", jar, "--bind-address", "127.0.0.1", *quietly],
    }


def main(seconds=1):
    with TemporaryDirectory() as name:
        folder = Path(name)
        kinds, piece, turn = write_recordings(folder)
        print(f"{'':10}{'start':>9}{'memory':>9}" + "".join(f"{kind + '/s':>13}" for kind in kinds))
        for tool, command in commands(piece).items():
            starts = []
            for _ in range(ROUNDS):
                with running(command, folder) as (_, start, _):
                    starts.append(start)
            with running(command, folder) as (url, _, process):
                requests_a_second(url, folder / "JSON.lua", 15 if tool == "WireMock" else 3)  # Warms the JITs.
                rates = [
                    statistics.median(requests_a_second(url, folder / f"{kind}.lua", seconds) for _ in range(ROUNDS))
                    for kind in kinds
                ]
                memory = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1000
                row = f"{tool:10}{statistics.median(starts) * 1000:6.0f} ms{memory:6.0f} MB" + "".join(
                    f"{rate:13,.0f}" for rate in rates
                )
                print(
                    row
                    + (
                        f"   WebSocket: {asyncio.run(frames_a_second(url, turn)):,.0f} frames/s"
                        if tool == "replayer"
                        else ""
                    ),
                    flush=True,
                )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
