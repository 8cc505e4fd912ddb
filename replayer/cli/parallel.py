"""Work on many files at once."""

import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import TypeVar

from replayer.cli.terminal import with_progress

Job = TypeVar("Job")
Result = TypeVar("Result")

_WORTH_A_POOL = 40


def map_files(work: Callable[[Job], Result], jobs: Sequence[Job], doing: str) -> Iterator[Result]:
    """Results in the order of `jobs`, with progress. `work`, jobs and results must be picklable."""
    work = partial(_without_collection, work)
    if len(jobs) < _WORTH_A_POOL or os.cpu_count() == 1:
        yield from with_progress(map(work, jobs), len(jobs), doing)
        return
    # Ctrl-C reaches the workers too, and each would print a traceback.
    pool = ProcessPoolExecutor(initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield from with_progress(pool.map(work, jobs, chunksize=8), len(jobs), doing)
    finally:
        pool.shutdown(cancel_futures=True)


def _without_collection(work: Callable[[Job], Result], job: Job) -> Result:
    """Nearly all that a job builds lives until it ends, so collecting sooner only slows a long cassette down."""
    gc.disable()
    try:
        return work(job)
    finally:
        gc.enable()
