"""Recordings to measure on: the corpus of real ones where it lies beside the checkout, or else the examples'."""

import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from replayer import Cassette, CassetteError, load
from replayer.cassette import media_type
from replayer.protocols.auth import is_token_exchange
from replayer.store.files import find_recordings

ROOT = Path(__file__).parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"


def source_files() -> list[Path]:
    return find_recordings([CORPUS / "vcr", CORPUS / "opencode"] if CORPUS.is_dir() else [ROOT / "cassettes"])


def json_cassettes() -> list[Cassette]:
    """Those that every peer can hold, successful JSON calls over HTTP, from the smallest to the largest."""
    cassettes = []
    for path in source_files():
        try:
            cassette = load(path)
        except CassetteError:
            continue
        if cassette.interactions and all(
            item.response
            and item.response.status == 200
            and item.response.framing != "aws"
            and media_type(item.request.headers) == "application/json"
            and item.request.body
            and "{" not in item.request.url
            and not is_token_exchange(item.request)
            for item in cassette.interactions
        ):
            cassettes.append(cassette)
    return sorted(cassettes, key=size_of)


def size_of(cassette: Cassette) -> int:
    return sum(len(item.request.body) + len(item.response.body) for item in cassette.interactions if item.response)


def cpu_of_children() -> float:
    """The seconds that ended child processes have used so far. Other work on the machine changes them little."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def median_seconds(work: Callable[[], object], rounds: int) -> float:
    """Of CPU, in this process."""
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)
