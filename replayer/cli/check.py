"""`replayer check`: what should stop a commit or a CI run."""

import argparse
import os
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from replayer.cassette import Cassette, Interaction, Request
from replayer.cassette.printable import printable
from replayer.cli.convert import Source, find_sources
from replayer.cli.parallel import map_files
from replayer.cli.terminal import say
from replayer.errors import CassetteError, NotARecordingError, UsageError
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings, load_settings
from replayer.store import files
from replayer.store.disk import read_bytes

_SHOWN_PLACES = 3
_REMEDIES = {
    "unreadable": "",
    "secret": "Run `replayer scrub`, or `replayer import` for another tool's files, and revoke what was pushed",
    "secret name": "Delete or rename them, record them again, and revoke what was pushed",
    "unverified": "Record them with `pytest --cassettes=record`",
    "old": "Record them again with `pytest --cassettes=rerecord`",
}


class _Finding(NamedTuple):
    kind: str
    message: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a recording, or a folder of them")
    parser.add_argument("--max-age", type=_days, metavar="DAYS", help="also report recordings older than this")


def run(args: argparse.Namespace) -> int:
    checked, counts = 0, Counter[str]()
    check = partial(_check, load_settings(Path.cwd()), args.max_age)
    for findings in map_files(check, find_sources(args.paths), "checking"):
        checked += findings is not None
        for kind, message in findings or ():
            counts[kind] += 1
            print(printable(f"{kind}: {message}"))
    if not checked:
        raise UsageError(f"there are no recordings in {', '.join(map(str, args.paths))}")
    say(f"{checked} checked" + ("" if counts else ", nothing found"))
    for kind, count in counts.items():
        say(f"{kind}: {count} {'file' if count == 1 else 'files'}. {_REMEDIES[kind]}".rstrip(". "))
    return 2 if "unreadable" in counts else 1 if counts else 0


def _days(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of days, not {text!r}")
    return float(text)


def _check(settings: Settings, max_age: float | None, source: Source) -> list[_Finding] | None:
    """None for a file in a tree that is no recording."""
    scrubber = Scrubber(settings)
    findings = _check_content(max_age, source, scrubber)
    # pytest joins a test's parameters with hyphens, and a key is known by how its word starts.
    words = os.fsencode(source.path).split(b"-")
    tails = b"\n".join(b"-".join(words[start:]) for start in range(len(words)))
    if findings is None or not _holds_secret(tails, scrubber):
        return findings
    scrubber.observe(_as_request(tails))
    findings.append(_Finding("secret name", f"{source.path}: its path holds a secret"))
    return [_Finding(kind, scrubber.scrub_text(message)) for kind, message in findings]


def _check_content(max_age: float | None, source: Source, scrubber: Scrubber) -> list[_Finding] | None:
    path = source.path
    try:
        data = read_bytes(path)
        cassette = files.parse(data, path)
    except CassetteError as error:
        is_stray = isinstance(error, NotARecordingError) and not source.is_named
        return None if is_stray else [_Finding("unreadable", str(error))]
    try:
        leaks = _leaks(cassette, data, scrubber)
    except CassetteError as error:
        return [_Finding("unreadable", f"{path} can't be scanned: {error}")]
    findings = []
    if leaks:
        more = f"; and {len(leaks) - _SHOWN_PLACES} more" if len(leaks) > _SHOWN_PLACES else ""
        findings.append(_Finding("secret", f"{path}: {'; '.join(leaks[:_SHOWN_PLACES])}{more}"))
    if unverified := cassette.unverified:
        total = len(cassette.interactions)
        findings.append(_Finding("unverified", f"{path}: no provider has seen {unverified} of its {total} requests"))
    if max_age is not None and (staleness := _staleness(cassette, max_age)):
        findings.append(_Finding("old", f"{path}: {staleness}"))
    return findings


def _leaks(cassette: Cassette, data: bytes, scrubber: Scrubber) -> list[str]:
    leaks = scrubber.leaks(cassette)
    # Another tool's file holds more than we read from it, such as comments and proxy credentials.
    if not leaks and cassette.foreign and _holds_secret(data, scrubber):
        return ["a part of the file that is not replayed"]
    return leaks


def _holds_secret(data: bytes, scrubber: Scrubber) -> bool:
    return bool(scrubber.leaks(Cassette([Interaction(_as_request(data), None)])))


def _as_request(data: bytes) -> Request:
    # The first character keeps it from being read as JSON or as a form.
    return Request("GET", "/", {}, b"#" + data)


def _staleness(cassette: Cassette, max_age: float) -> str | None:
    try:
        recorded = datetime.fromisoformat(cassette.recorded_at or "")
    except ValueError:
        return "it does not say when it was recorded"
    age = datetime.now(UTC) - recorded.replace(tzinfo=recorded.tzinfo or UTC)
    return f"recorded {age.days} days ago, on {recorded:%Y-%m-%d}" if age.total_seconds() > max_age * 86400 else None
