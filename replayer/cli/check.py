"""`replayer check`: what should stop a commit or a CI run."""

import argparse
import codecs
import os
from bisect import bisect_left
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Request
from replayer.cassette.age import oldest_reply_in
from replayer.cassette.compression import GZIP_MAGIC, Decoder
from replayer.cassette.printable import printable
from replayer.cli.convert import Source, find_sources
from replayer.cli.parallel import map_files
from replayer.cli.terminal import say
from replayer.diff.causes import counted
from replayer.errors import CassetteError, NotARecordingError, UsageError
from replayer.modes import days
from replayer.scrub.identifiers.volatile import without_edge_cookies
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings, load_settings
from replayer.store import files
from replayer.store.disk import read_bytes

_Form = Literal["recording", "text", "binary"]
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SHOWN_PLACES = 3
_REMEDIES = {
    "unreadable": "",
    "secret": "Run `replayer scrub`, or `replayer import` for another tool's files, and revoke what was pushed",
    "key": "Take it out, and revoke what was pushed",
    "secret name": "Delete or rename them, record them again, and revoke what was pushed",
    "unverified": "Record them with `--cassettes=record`",
    "old": "Record them again with `--cassettes=record` and the same `--max-age`",
}


class _Finding(NamedTuple):
    kind: str
    message: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a recording, or a folder of them")
    parser.add_argument("--max-age", type=days, metavar="DAYS", help="also report recordings older than this")


def run(args: argparse.Namespace) -> int:
    read, counts = Counter[str](), Counter[str]()
    check = partial(_check, load_settings(Path.cwd()), args.max_age)
    for form, findings in map_files(check, find_sources(args.paths, suffixes=("",)), "checking"):
        read[form] += 1
        for kind, message in findings:
            counts[kind] += 1
            print(printable(f"{kind}: {message}"))
    if not read["recording"] and not counts:
        raise UsageError(f"there are no recordings in {', '.join(map(str, args.paths))}")
    searched = f", {counted(read['text'], 'other file')} searched for keys" if read["text"] else ""
    say(f"{read['recording']} checked{searched}" + ("" if counts else ", nothing found"))
    for kind, count in counts.items():
        say(f"{kind}: {counted(count, 'file')}. {_REMEDIES[kind]}".rstrip(". "))
    return 2 if "unreadable" in counts else 1 if counts else 0


def _check(settings: Settings, max_age: float | None, source: Source) -> tuple[_Form, list[_Finding]]:
    scrubber = Scrubber(settings)
    try:
        form, findings = _check_content(max_age, source, scrubber)
    except CassetteError as error:
        named = str(error) if str(source.path) in str(error) else f"{source.path} can't be scanned: {error}"
        form, findings = "recording", [_Finding("unreadable", named)]
    # pytest joins a test's parameters with hyphens, and a key is known by how its word starts.
    words = os.fsencode(source.path).split(b"-")
    tails = b"\n".join(b"-".join(words[start:]) for start in range(len(words)))
    if not _holds_secret(tails, scrubber):
        return form, findings
    scrubber.observe(_as_request(tails))
    findings.append(_Finding("secret name", f"{source.path}: its path holds a secret"))
    return form, [_Finding(kind, scrubber.scrub_text(message)) for kind, message in findings]


def _check_content(max_age: float | None, source: Source, scrubber: Scrubber) -> tuple[_Form, list[_Finding]]:
    path = source.path
    is_hidden = any(folder.startswith(".") for folder in source.relative.parent.parts)
    should_parse = source.is_named or (path.name.endswith(files.RECORDING_SUFFIXES) and not is_hidden)
    if not should_parse and not _may_be_text(path):
        return "binary", []
    data = read_bytes(path)
    try:
        cassette = files.parse(data, path)
    except CassetteError as error:
        findings = [_Finding("key", f"{path}: {line}") for line in _lines_with_secret(data, scrubber)]
        if source.is_named or (should_parse and not isinstance(error, NotARecordingError)):
            return "recording", [_Finding("unreadable", str(error)), *findings]
        return "text", findings
    findings = []
    if leaks := _leaks(cassette, data, scrubber):
        more = f"; and {len(leaks) - _SHOWN_PLACES} more" if len(leaks) > _SHOWN_PLACES else ""
        findings.append(_Finding("secret", f"{path}: {'; '.join(leaks[:_SHOWN_PLACES])}{more}"))
    if unverified := cassette.unverified:
        total = len(cassette.interactions)
        findings.append(_Finding("unverified", f"{path}: no provider has seen {unverified} of its {total} requests"))
    if max_age is not None and (staleness := _staleness(cassette, max_age)):
        findings.append(_Finding("old", f"{path}: {staleness}"))
    return "recording", findings


def _may_be_text(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file may raise
        return False
    # A file that can't be opened is reported when it is read.
    with suppress(OSError), path.open("rb") as file:
        start = file.read(8000)
        return b"\0" not in start or start.startswith((GZIP_MAGIC, *_UTF_16))
    return True


def _leaks(cassette: Cassette, data: bytes, scrubber: Scrubber) -> list[str]:
    """Each place once, in the first interaction that has it."""
    places: dict[str, str] = {}
    for leak in scrubber.leaks(replace(cassette, interactions=list(map(without_edge_cookies, cassette.interactions)))):
        places.setdefault(leak.partition(", ")[2] or leak, leak)
    # Another tool's file holds more than we read from it, such as comments and proxy credentials.
    if not places and cassette.foreign:
        return [f"{line}, which is not replayed" for line in _lines_with_secret(data, scrubber)]
    return list(places.values())


def _lines_with_secret(data: bytes, scrubber: Scrubber) -> list[str]:
    """The first such line, if there is one."""
    with suppress(CassetteError):
        data = Decoder("gzip")(data) if data.startswith(GZIP_MAGIC) else data
    data = data.decode("utf-16", "replace").encode() if data.startswith(_UTF_16) else data
    if not _holds_secret(data, scrubber):
        return []
    lines = data.splitlines(keepends=True)
    count = bisect_left(range(len(lines)), True, key=lambda count: _holds_secret(b"".join(lines[:count]), scrubber))
    return [f"line {count}"]


def _holds_secret(data: bytes, scrubber: Scrubber) -> bool:
    return bool(scrubber.leaks(Cassette([Interaction(_as_request(data), None)])))


def _as_request(data: bytes) -> Request:
    # The first character keeps it from being read as JSON or as a form.
    return Request("GET", "/", {}, b"#" + data)


def _staleness(cassette: Cassette, max_age: float) -> str | None:
    if (recorded := oldest_reply_in(cassette)) is None:
        return "it does not say when it was recorded"
    age = datetime.now(UTC) - recorded
    return f"recorded {age.days} days ago, on {recorded:%Y-%m-%d}" if age.total_seconds() > max_age * 86400 else None
