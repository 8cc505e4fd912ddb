"""`replayer scrub`: today's rules, applied to cassettes in place."""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from replayer.cassette.reader import decode_cassette
from replayer.cli.convert import Source, find_sources
from replayer.cli.parallel import map_files
from replayer.cli.terminal import say
from replayer.errors import CassetteError, NotARecordingError, UsageError
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings, load_settings
from replayer.store import files
from replayer.store.disk import read_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a cassette, or a folder of them")


def run(args: argparse.Namespace) -> int:
    counts: Counter[str] = Counter()
    scrub = partial(_outcome, load_settings(Path.cwd()))
    for result, message in map_files(scrub, find_sources(args.paths), "scrubbing"):
        counts[result] += 1
        if message:
            say(message)
    if counts.total() == counts["skipped"]:
        raise UsageError(f"there are no recordings in {', '.join(map(str, args.paths))}")
    refused = f", {counts['refused']} refused" if counts["refused"] else ""
    say(f"{counts['changed']} changed, {counts['unchanged']} unchanged{refused}")
    return 2 if refused else 0


def _outcome(settings: Settings, source: Source) -> tuple[str, str]:
    try:
        return _scrub(settings, source.path)
    except CassetteError as error:
        is_stray = isinstance(error, NotARecordingError) and not source.is_named
        return ("skipped", "") if is_stray else ("refused", f"error: {error}")


def _scrub(settings: Settings, path: Path) -> tuple[str, str]:
    data = read_bytes(path)
    cassette = files.parse(data, path)
    scrubber = Scrubber(settings)
    try:
        scrubbed = scrubber.scrub(cassette)
    except CassetteError as error:
        raise CassetteError(f"{path} can't be scrubbed: {error}") from None
    if scrubbed == replace(cassette, foreign=False):
        return "unchanged", ""
    if cassette.foreign and not _is_version_1(data):
        raise CassetteError(
            f"{path} needs scrubbing, but is in another tool's format. `replayer import` writes a scrubbed copy"
        )
    files.save_scrubbed(path, scrubbed, scrubber)
    return "changed", f"scrubbed {path}" + (", and converted it from format version 1" if cassette.foreign else "")


def _is_version_1(data: bytes) -> bool:
    try:
        return decode_cassette(data).foreign
    except CassetteError:
        return False
