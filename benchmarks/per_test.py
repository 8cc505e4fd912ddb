"""What replay costs one test, beside vcrpy and cassetter: `python -m benchmarks.per_test`.

Each tool opens a cassette afresh, replays it through httpx2 with bodies verified, and closes it. The figure is the CPU
time above a do-nothing transport that gives the same chunks. Each tool stores the same traffic in its own way: the
peers record it from `replayer serve`.
Each runs in a process of its own, so that none pays for another's patches.
"""

import multiprocessing
import statistics
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

import replayer
from benchmarks.samples import json_cassettes, median_seconds, size_of
from replayer.cassette.writer import encode_cassette
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from replayer.store.files import save

PEERS = ("cassetter", "vcrpy")
ROUNDS = 5


def scrubbed_path(path):
    return path.parent.parent / path.name


def opener(tool, path, mode="none"):
    if tool == "replayer":
        return partial(replayer.use, scrubbed_path(path))
    peer_path = str(path.with_suffix(f".{tool}.yaml"))
    if tool == "cassetter":
        import cassetter

        return lambda: cassetter.use_cassette(peer_path, record_mode=mode, match_on=["method", "uri", "json_body"])
    import vcr

    return lambda: vcr.use_cassette(peer_path, record_mode=mode, match_on=["method", "uri", "body"])


def play(open_cassette, client, requests):
    with open_cassette():
        for request in requests:
            with client.stream(request.method, request.url, headers=request.headers, content=request.body) as reply:
                assert reply.status_code == 200, reply.read()
                for _ in reply.iter_bytes():
                    pass


class DoNothing(httpx2.BaseTransport):
    def __init__(self, interactions):
        self._replies = [item.response for item in interactions]
        self._next = 0

    def handle_request(self, request):
        reply = self._replies[self._next % len(self._replies)]
        self._next += 1
        return httpx2.Response(reply.status, headers=reply.headers, stream=Chunks(reply.chunks))


class Chunks(httpx2.SyncByteStream):
    def __init__(self, chunks):
        self._chunks = chunks

    def __iter__(self):
        return iter(self._chunks)


def cost(tool, path):
    interactions = replayer.load(scrubbed_path(path) if tool == "replayer" else path).interactions
    requests, open_cassette = [item.request for item in interactions], opener(tool, path)
    client, idle = httpx2.Client(trust_env=False, verify=False), httpx2.Client(transport=DoNothing(interactions))
    play(open_cassette, client, requests)
    spent = median_seconds(lambda: play(open_cassette, client, requests), ROUNDS)
    return spent - median_seconds(lambda: play(nullcontext, idle, requests), ROUNDS)


def record_with_peers(folder):
    for path in sorted(Path(folder).glob("*.json")):
        for tool in PEERS:
            play(
                opener(tool, path, "all"), httpx2.Client(), [item.request for item in replayer.load(path).interactions]
            )


def main():
    cassettes = json_cassettes()
    with TemporaryDirectory() as parent:
        (folder := Path(parent, "originals")).mkdir()
        paths = [Path(folder, f"{number:03}.json") for number in range(len(cassettes))]
        for path, cassette in zip(paths, cassettes, strict=True):
            path.write_bytes(encode_cassette(cassette))
            save(scrubbed_path(path), cassette, Scrubber(Settings(), {}))
        recording = [sys.executable, "-m", "benchmarks.per_test", folder]
        subprocess.run([sys.executable, "-m", "replayer", "serve", folder, "--repeat", "--", *recording], check=True)
        pools = {tool: multiprocessing.get_context("spawn").Pool(1) for tool in ("replayer", *PEERS)}
        rows = [
            {tool: min(pool.apply(cost, (tool, path)) for _ in range(3)) for tool, pool in pools.items()}
            for path in paths
        ]

    third = len(rows) // 3 or 1
    print(f"{'cassettes':24}{'replayer':>10}{'cassetter':>11}{'vcrpy':>10}   ratio to cassetter, to vcrpy (medians)")
    for name, part in (("smallest third", slice(third)), ("largest third", slice(-third, None)), ("all", slice(None))):
        size = statistics.median(map(size_of, cassettes[part])) / 1000
        times = "".join(f"{statistics.median(row[tool] for row in rows[part]) * 1000:8.3f} ms" for tool in pools)
        ratios = ", ".join(
            f"{statistics.median(row['replayer'] / row[peer] for row in rows[part]):.3f}" for peer in PEERS
        )
        print(f"{f'{name}, {size:.1f} KB':23}{times}   {ratios}")
    print(f"{len(rows)} cassettes")


if __name__ == "__main__":
    record_with_peers(sys.argv[1]) if sys.argv[1:] else main()
