"""`replayer export`: cassettes as scrubbed HAR."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from replayer.cli.convert import convert_all, find_sources, load_scrubbed
from replayer.cli.parallel import map_files
from replayer.errors import UsageError
from replayer.importers.har_export import encode_har
from replayer.settings import load_settings
from replayer.store.disk import write_atomically


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a cassette, or a folder of them")
    parser.add_argument(
        "--out",
        type=Path,
        help="FILE.har for one file that holds everything, or a folder for one file each (default: standard output)",
    )


def run(args: Namespace) -> int:
    out: Path | None = args.out
    if out and out.suffix != ".har":
        return convert_all(args.paths, out, encode_har, ".har", "exporting")
    sources = find_sources(args.paths)
    if out and any(source.path.resolve() == out.resolve() for source in sources):
        raise UsageError(f"--out {out} is one of the recordings to export. Name another file")
    load = partial(load_scrubbed, load_settings(Path.cwd()))
    cassettes = [cassette for cassette in map_files(load, sources, "exporting") if cassette]
    if not cassettes:
        raise UsageError(f"there are no recordings in {', '.join(map(str, args.paths))}")
    if out:
        write_atomically(out, encode_har(*cassettes))
    else:
        sys.stdout.buffer.write(encode_har(*cassettes))
    return 0
