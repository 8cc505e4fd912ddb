"""Small inputs against large ones, through the API: `python -m benchmarks.scaling`."""

import json
import random
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

import replayer
from benchmarks.samples import median_seconds
from replayer import Cassette, Interaction, Reply, Request, Response, VerificationError
from replayer.cassette.jsontext import dump
from replayer.cassette.writer import encode_cassette

URL = "https://llm.test/v1/chat/completions"
JSON = {"content-type": "application/json"}
CLIENT = httpx2.Client(headers=JSON, trust_env=False)


def write(path, bodies):
    exchanges = [Interaction(Request("POST", URL, JSON, dump(body)), Response(200, JSON, [b"{}"])) for body in bodies]
    path.write_bytes(encode_cassette(Cassette(exchanges)))
    return path


def chat(number, turns=1, trace="none"):
    messages = [
        {"role": "user", "content": f"Turn {turn} of {number}. " + "Some words. " * 80} for turn in range(turns)
    ]
    return {"model": "m", "trace_id": trace, "messages": messages}


def per_request(path, count, *, shuffled, with_ids):
    """Opening, indexing and closing the cassette are part of the figure."""
    write(path, [chat(number, trace=f"replayer-client-{number}x" if with_ids else "none") for number in range(count)])
    bodies = [dump(chat(number, trace=f"t{number}" if with_ids else "none")) for number in range(count)]
    if shuffled:
        random.Random(0).shuffle(bodies)

    def play():
        with replayer.use(path):
            for body in bodies:
                CLIENT.post(URL, content=body)

    return median_seconds(play, 3 if count > 100 else 300) / count


def one_request(path, recorded, sent, mode="replay"):
    times = []
    for _ in range(3):
        write(path, [recorded])
        content, started = json.dumps(sent).encode(), time.process_time()
        with suppress(VerificationError), replayer.use(path, mode=mode):
            CLIENT.post(URL, content=content)
        times.append(time.process_time() - started)
    return sorted(times)[1]


def scripted(words, **settings):
    def play():
        with replayer.use(**settings) as replay:
            replay.answer_any(Reply("word " * words))
            CLIENT.post(URL, json={"stream": True})

    return median_seconds(play, 9)


def main():
    with TemporaryDirectory() as folder:
        path = Path(folder, "c.json")
        for name, (shuffled, with_ids) in {
            "in order": (0, 0),
            "shuffled": (1, 0),
            "shuffled, with client ids": (1, 1),
        }.items():
            small, large = (
                per_request(path, count, shuffled=shuffled, with_ids=with_ids) * 1e6 for count in (10, 10_000)
            )
            print(f"per request, {name}: {small:.0f} µs of 10, {large:.0f} µs of 10,000")
        for turns, size in ((5, "5 KB"), (5000, "5 MB")):
            recorded = chat(0, turns)
            inserted = recorded | {"messages": [{"role": "system", "content": "New."}, *recorded["messages"]]}
            cases = {
                "match": (recorded, "replay"),
                "mismatch, one value": (recorded | {"model": "other"}, "replay"),
                "mismatch, one message inserted": (inserted, "replay"),
                "mismatch, every message": (chat(1, turns), "replay"),
                "accept": (inserted, "accept"),
            }
            for name, (sent, mode) in cases.items():
                print(f"{size} request, {name}: {one_request(path, recorded, sent, mode) * 1000:.1f} ms")
        for words in (20, 2000):
            by_event, by_byte = scripted(words) * 1000, scripted(words, chunk="byte") * 1000
            print(f"scripted stream of {words} words: {by_event:.1f} ms, {by_byte:.1f} ms by byte")


if __name__ == "__main__":
    main()
