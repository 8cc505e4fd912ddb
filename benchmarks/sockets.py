"""What a connection and a request cost the clients that have no shortcut: `python -m benchmarks.sockets`.

Each client opens a TLS connection to a provider's host in a `replayer.use` block of its own, and sends 4 KB requests or
turns on it. The times are whole, with the client's own work. "Connect" is the first request's time less a later one's.
The figures are medians.
"""

import http.client
import json
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import httpcore
from websockets.sync.client import connect

HOST, PATH = "api.openai.com", "/v1/chat/completions"
URL, SOCKET_URL = f"https://{HOST}{PATH}", f"wss://{HOST}/v1/responses"
JSON = {"content-type": "application/json"}
REQUESTS, BLOCKS = 20, 15
BODIES = [json.dumps({"model": "m", "input": f"{number} " + "word " * 800}) for number in range(REQUESTS)]
REPLY = json.dumps({"output": "word " * 200}).encode()

NODE = """
const seconds = [], [url, ...bodies] = process.argv.slice(1)
await fetch("data:,")
for (const body of bodies) {
  const start = performance.now()
  await (await fetch(url, {method: "POST", body, headers: {"content-type": "application/json"}})).text()
  seconds.push((performance.now() - start) / 1000)
}
console.log(JSON.stringify(seconds))
"""


def timed(send):
    seconds = []
    for body in BODIES:
        start = time.perf_counter()
        assert send(body) == REPLY
        seconds.append(time.perf_counter() - start)
    return seconds


def by_http_client():
    def send(body):
        connection.request("POST", PATH, body.encode(), JSON)
        return connection.getresponse().read()

    with closing(http.client.HTTPSConnection(HOST)) as connection:
        return timed(send)


def by_httpcore():
    with httpcore.ConnectionPool() as pool:
        return timed(lambda body: pool.request("POST", URL, headers=JSON, content=body.encode()).content)


def by_websocket():
    def send(body):
        sockets[:] = sockets or [connect(SOCKET_URL).__enter__()]
        sockets[0].send(body)
        return sockets[0].recv(decode=False)

    sockets = []
    seconds = timed(send)
    sockets[0].close()
    return seconds


def by_python_child():
    return json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.sockets", "child"]))


def by_node_child():
    return json.loads(subprocess.check_output(["node", "--input-type=module", "-e", NODE, URL, *BODIES]))


def by_curl():
    options = ["-sf", "-H", "content-type: application/json", "-w", "%{stderr}%{time_total} ", URL]
    command = [word for body in BODIES for word in ("--next", "-d", body, *options)][1:]
    return list(map(float, subprocess.run(["curl", *command], capture_output=True, check=True).stderr.split()))


def main():
    # Here, so that the Python child is a program that knows nothing of Replayer.
    import replayer
    from replayer.cassette import Cassette, Frame, Interaction, Request, Response
    from replayer.cassette.writer import encode_cassette

    calls = [Interaction(Request("POST", URL, JSON, body.encode()), Response(200, JSON, [REPLY])) for body in BODIES]
    frames = [frame for body in BODIES for frame in (Frame("client", body.encode()), Frame("server", REPLY))]
    turns = [Interaction(Request("GET", SOCKET_URL), Response(101), frames)]
    clients = {
        "http.client": (by_http_client, calls),
        "httpcore": (by_httpcore, calls),
        "websockets": (by_websocket, turns),
        "a Python child": (by_python_child, calls),
        **({"a Node child": (by_node_child, calls)} if shutil.which("node") else {}),
        **({"curl": (by_curl, calls)} if shutil.which("curl") else {}),
    }
    print(f"{'client':20}{'connect':>11}{'each further':>15}")
    with TemporaryDirectory() as folder:
        for name, (run, interactions) in clients.items():
            (path := Path(folder, "cassette.json")).write_bytes(encode_cassette(Cassette(interactions)))
            blocks = []
            for _ in range(BLOCKS):
                with replayer.use(path):
                    blocks.append(run())
            further = statistics.median(seconds for block in blocks for seconds in block[1:])
            first = statistics.median(block[0] for block in blocks)
            print(f"{name:20}{(first - further) * 1000:8.2f} ms{further * 1000:12.2f} ms")


if __name__ == "__main__":
    print(by_http_client()) if sys.argv[1:] else main()
