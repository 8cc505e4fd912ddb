"""`import`, `check` and `diff` on large trees: `python -m benchmarks.trees`.

Each tree is copies of the sample recordings, drawn so that a file holds about 107 KB on average. For `diff`, every
request of every file has gained a field, so that no file can be skipped as equal. Times are by the clock, since
the commands' worker processes are not counted as our children.
"""

import random
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.samples import source_files
from replayer import CassetteError, load
from replayer.cassette.writer import encode_cassette

MEAN_SIZE = 150_000_000 / 1400


def timed(*arguments, expected=0):
    started = time.perf_counter()
    result = subprocess.run([sys.executable, "-m", "replayer", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == expected, result.stderr[-2000:]
    return f"{arguments[0]} {time.perf_counter() - started:.1f} s"


def is_readable(path):
    try:
        return bool(load(path).interactions)
    except CassetteError:
        return False


def build_sources(folder, count):
    files = sorted(filter(is_readable, source_files()), key=lambda path: path.stat().st_size)
    large, generator, total = files[-len(files) // 6 :], random.Random(0), 0
    folder.mkdir()
    for number in range(count):
        source = generator.choice(large if total < number * MEAN_SIZE else files)
        total += Path(shutil.copyfile(source, folder / f"{number}-{source.name}")).stat().st_size
    return total


def change_every_request(old, new):
    new.mkdir()
    for path in old.iterdir():
        cassette = load(path)
        for item in cassette.interactions:
            item.request.body = (
                item.request.body.replace(b'{"', b'{"added":true,"', 1)
                if item.request.body[:1] == b"{"
                else item.request.body
            )
        (new / path.name).write_bytes(encode_cassette(cassette))


def measure(counts):
    for count in counts:
        with TemporaryDirectory() as name:
            sources, old, new = (Path(name, part) for part in ("sources", "old", "new"))
            size = build_sources(sources, count)
            results = [timed("import", sources, "--out", old), timed("check", old)]
            change_every_request(old, new)
            results += [
                timed("diff", old, new, expected=1),
                timed("scrub", old),
                timed("export", old, "--out", Path(name, "har")),
            ]
            written = sum(path.stat().st_size for path in old.iterdir())
            print(
                f"{count} files, {size / 1e6:.0f} MB, {written / 1e6:.0f} MB as cassettes: {', '.join(results)}",
                flush=True,
            )


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[140, 1400])
    measure(parser.parse_args().files)


if __name__ == "__main__":
    main()
