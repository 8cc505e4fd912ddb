"""`replayer show`."""

import argparse
import sys
from pathlib import Path

from replayer.cli.terminal import say
from replayer.diff.text import one_line
from replayer.diff.transcript import render_transcript
from replayer.diff.turns import turns_of
from replayer.errors import CassetteError
from replayer.scrub.scrubber import Scrubber
from replayer.settings import load_settings
from replayer.store.files import NotARecordingError, find_recordings, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="recordings, or folders of them")


def run(args: argparse.Namespace) -> int:
    settings = load_settings(Path.cwd())
    paths, code = find_recordings(args.paths), 0
    for path in paths:
        try:
            turns = turns_of(Scrubber(settings).scrub(load(path)).interactions, settings.match_headers)
        except CassetteError as error:
            if path in args.paths or not isinstance(error, NotARecordingError):
                say(f"error: {error}")
                code = 2
            continue
        # As a textconv it is given one temporary file, whose name must not show up as a change.
        text = render_transcript(turns)
        sys.stdout.buffer.write((text if args.paths == [path] else f"==> {one_line(str(path))} <==\n{text}\n").encode())
    return code
