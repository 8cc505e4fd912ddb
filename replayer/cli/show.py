"""`replayer show`."""

import argparse
import json
import sys
from pathlib import Path
from zlib import crc32

from replayer.cli.convert import find_sources, load_scrubbed
from replayer.cli.terminal import say
from replayer.diff.text import one_line
from replayer.diff.transcript import render_transcript
from replayer.diff.turns import turns_of
from replayer.errors import CassetteError
from replayer.settings import load_settings
from replayer.store.disk import read_bytes
from replayer.store.files import find_recordings, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="recordings, or folders of them")
    parser.add_argument("--json", action="store_true", help="print each as a line of JSON, with whole bodies")


def run(args: argparse.Namespace) -> int:
    if args.json:
        from replayer.control.requests import describe_cassette

        for path in find_recordings(args.paths):
            print(json.dumps(describe_cassette(load(path))))
        return 0
    settings = load_settings(Path.cwd())
    code = 0
    for source in find_sources(args.paths):
        try:
            if (cassette := load_scrubbed(settings, source)) is None:
                continue
            text = render_transcript(turns_of(cassette.interactions, settings.match_headers))
            # A transcript leaves much out, and as a textconv it must differ whenever the file does.
            text += f"\n# file checksum {crc32(read_bytes(source.path)):08x}\n"
        except CassetteError as error:
            say(f"error: {error}")
            code = 2
            continue
        # As a textconv it is given one temporary file, whose name must not show up as a change.
        path = source.path
        sys.stdout.buffer.write((text if args.paths == [path] else f"==> {one_line(str(path))} <==\n{text}\n").encode())
    return code
