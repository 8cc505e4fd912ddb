"""Work on many files at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from replayer.cli.terminal import with_progress

Job = TypeVar("Job")
Result = TypeVar("Result")

_WORTH_A_POOL = 40


def map_files(work: Callable[[Job], Result], jobs: Sequence[Job], doing: str) -> Iterator[Result]:
    """Results in the order of `jobs`, with progress. `work`, jobs and results must be picklable."""
    if len(jobs) < _WORTH_A_POOL or os.cpu_count() == 1:
        yield from with_progress(map(work, jobs), len(jobs), doing)
        return
    pool = ProcessPoolExecutor()
    try:
        yield from with_progress(pool.map(work, jobs, chunksize=8), len(jobs), doing)
    finally:
        pool.shutdown(cancel_futures=True)
