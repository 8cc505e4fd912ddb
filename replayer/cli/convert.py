"""What `import` and `export` share: each recording becomes one scrubbed file in a folder, and none is overwritten."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from replayer.cassette import Cassette
from replayer.cli.parallel import map_files
from replayer.cli.terminal import say
from replayer.errors import CassetteError, NotARecordingError, UsageError
from replayer.importers.importer import IMPORT_WARNINGS
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings, load_settings
from replayer.store import files
from replayer.store.disk import read_bytes, write_atomically
from replayer.store.location import successor_of

Encode = Callable[[Cassette], bytes]


class Source(NamedTuple):
    path: Path
    # Its place below the folder that the user named, or its bare name if the user named the file itself.
    relative: Path
    is_named: bool


class _Outcome(NamedTuple):
    result: Literal["written", "unchanged", "skipped", "refused"]
    messages: list[str]


def find_sources(
    paths: list[Path], out: Path | None = None, suffixes: tuple[str, ...] = files.RECORDING_SUFFIXES
) -> list[Source]:
    """The files at and below `paths`, apart from those that an earlier run wrote to an `out` inside one of them."""
    sources = []
    for path in paths:
        if path.is_dir():
            inner = out.resolve() if out and path.resolve() in out.resolve().parents else None
            found = [file for file in files.find_recordings([path], suffixes) if inner not in file.resolve().parents]
            sources += [Source(file, file.relative_to(path), False) for file in found]
        else:
            sources.append(Source(path, Path(path.name), True))
    return sources


def load_scrubbed(settings: Settings, source: Source) -> Cassette | None:
    """None for a file in a tree that is no recording."""
    try:
        cassette = files.load(source.path)
    except NotARecordingError:
        if source.is_named:
            raise
        return None
    # A vcrpy suite's tests may assert on the ids in its files.
    scrubber = Scrubber(replace(settings, ids="keep") if settings.vcr else settings)
    try:
        scrubbed = scrubber.scrub(cassette)
    except CassetteError as error:
        raise CassetteError(f"{source.path} can't be scrubbed: {error}") from None
    files.refuse_leaks(f"The copy of {source.path}", scrubbed, scrubber)
    return scrubbed


def convert_all(paths: list[Path], out: Path, encode: Encode, suffix: str, doing: str) -> int:
    """Returns the exit code."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is not a folder")
    # Sources that want one name go to one worker, which sees the clash. Some file systems ignore case.
    groups = defaultdict(list)
    for source in find_sources(paths, out):
        target = out / successor_of(source.relative, suffix)
        groups[str(target).casefold()].append((source, target))
    counts: Counter[str] = Counter()
    convert = partial(_convert_group, load_settings(Path.cwd()), encode)
    for outcomes in map_files(convert, list(groups.values()), doing):
        for outcome in outcomes:
            counts[outcome.result] += 1
            for message in outcome.messages:
                say(message)
    if counts.total() == counts["skipped"]:
        raise UsageError(f"there are no recordings in {', '.join(map(str, paths))}")
    labels = {"unchanged": "already there", "skipped": "skipped as not recordings", "refused": "refused"}
    others = [f"{counts[result]} {label}" for result, label in labels.items() if counts[result]]
    say(", ".join([f"{counts['written']} written to {out}", *others]))
    return 2 if counts["refused"] else 0


def _convert_group(settings: Settings, encode: Encode, group: list[tuple[Source, Path]]) -> list[_Outcome]:
    outcomes = []
    owners: dict[Path, Path] = {}
    for source, target in group:
        try:
            outcomes.append(_convert(settings, encode, source, target, owners))
        except CassetteError as error:
            outcomes.append(_Outcome("refused", [f"error: {error}"]))
    return outcomes


def _convert(settings: Settings, encode: Encode, source: Source, target: Path, owners: dict[Path, Path]) -> _Outcome:
    if (cassette := load_scrubbed(settings, source)) is None:
        return _Outcome("skipped", [])
    data = encode(cassette)
    is_new = not target.exists()
    if is_new:
        write_atomically(target, data)
    elif read_bytes(target).splitlines() != data.splitlines():  # Git may have changed the line ends.
        clash = f"holds {owners[target]}. Rename one of them" if target in owners else "exists and differs. Move it"
        raise CassetteError(f"{source.path} was not converted, because {target} {clash}, or give another --out")
    owners.setdefault(target, source.path)
    warnings = cassette.notes.get(IMPORT_WARNINGS)
    messages = [f"warning: {source.path}: {warning}" for warning in warnings] if isinstance(warnings, list) else []
    return _Outcome("written" if is_new else "unchanged", messages)
