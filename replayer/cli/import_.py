"""`replayer import`: other tools' recordings as scrubbed cassettes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from replayer.cassette.writer import encode_cassette
from replayer.cli.convert import convert_all


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="a recording, or a folder of them")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="where the cassettes go; a folder keeps its layout"
    )


def run(args: Namespace) -> int:
    return convert_all(args.sources, args.out, encode_cassette, ".json", "importing")
