"""The server's CPU time for each request, beside aimock's: `python -m benchmarks.server_cpu`.

The load is that of `benchmarks.server`. Both servers stay up and take turns, so it also works on a busy machine.
"""

import re
import statistics
import subprocess
from operator import truediv
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.server import commands, running, write_recordings

ROUNDS = 9


def microseconds(server, script):
    url, _, process = server
    before = sum(psutil.Process(process.pid).cpu_times()[:2])
    report = subprocess.check_output(["wrk", "-t1", "-c16", "-d1", "-s", script, url], text=True)
    assert "Non-2xx" not in report, report
    seconds = sum(psutil.Process(process.pid).cpu_times()[:2]) - before
    return 1e6 * seconds / int(re.search(r"(\d+) requests in", report)[1])


def main():
    with TemporaryDirectory() as name:
        kinds, piece, _ = write_recordings(folder := Path(name))
        command = commands(piece)
        with running(command["replayer"], folder) as ours, running(command["aimock"], folder) as theirs:
            for kind in kinds:
                turns = [[microseconds(side, folder / f"{kind}.lua") for side in (ours, theirs)] for _ in range(ROUNDS)]
                # The first turns warm aimock's JIT.
                own, peer = zip(*turns[2:], strict=True)
                figures = map(statistics.median, (own, peer, map(truediv, peer, own)))
                print("{:10} Replayer {:.0f} µs, aimock {:.0f} µs: {:.1f} times as fast".format(kind, *figures))


if __name__ == "__main__":
    main()
