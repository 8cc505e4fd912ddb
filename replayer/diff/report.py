"""Comparing two sets of files."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

from replayer.cassette import Cassette
from replayer.diff.causes import Cause, group, headline
from replayer.diff.change import KINDS, Change
from replayer.diff.compare import PairedCassettes, scrubbed_turns
from replayer.diff.echoes import sorted_json
from replayer.diff.pairing import history_of, words_of
from replayer.diff.sources import Source
from replayer.errors import CassetteError, NotARecordingError
from replayer.settings import Settings
from replayer.store.files import RECORDING_SUFFIXES, parse

MapFiles = Callable[[Callable[[Any], Any], Sequence[Any], str], Iterable[Any]]
# Lays a comparison out for a page, given its findings and the change to the whole file, if any.
RowsOf = Callable[..., list[Any]]


class Result(NamedTuple):
    name: str
    changes: list[Change]
    # What `rows_of` made of it.
    rows: list[Any]
    error: str = ""


class Report(NamedTuple):
    causes: list[Cause]
    renamed: list[tuple[str, str]]
    # One for each cassette that has one of the causes.
    results: list[Result]
    errors: list[str]
    # The causes of the kinds that were not asked for.
    left_out: list[Cause]

    @property
    def headline(self) -> str:
        return headline(self.causes, len(self.errors), self.left_out, len(self.renamed))

    def as_json(self) -> str:
        changes = [
            {
                "kind": cause.kind,
                "op": cause.op,
                "path": cause.path,
                "cassettes": cause.cassettes,
                "count": len(cause.changes),
                **{key: getattr(cause.example, key) or None for key in ("old", "new", "note")},
            }
            for cause in self.causes
        ]
        listed = {
            op: [
                name for cause in self.causes if (cause.op, cause.path) == (op, "cassette") for name in cause.cassettes
            ]
            for op in ("added", "removed")
        }
        renamed = [{"old": old, "new": new} for old, new in self.renamed]
        return json.dumps({"changes": changes, **listed, "renamed": renamed, "errors": self.errors}, indent=2) + "\n"


def make_report(
    old: list[Source],
    new: list[Source],
    settings: Settings,
    map_files: MapFiles,
    *,
    kinds: Collection[str] = KINDS,
    rows_of: RowsOf | None = None,
) -> Report:
    before, after = ({source.name: source for source in side} for side in (old, new))
    gone = [source for source in old if source.name not in after]
    fresh = [source for source in new if source.name not in before]
    moves = _find_renames(gone, fresh, settings, map_files) if gone and fresh else {}
    moved = set(moves.values())
    pairs = [(before.get(moves.get(source.name, source.name)), source) for source in new]
    jobs = [*pairs, *((source, None) for source in gone if source.name not in moved)]
    work = partial(_compare_files, settings, kinds, rows_of)
    results: list[Result] = list(map_files(work, jobs, "comparing"))
    causes = group(change for result in results for change in result.changes)
    shown = (result._replace(changes=[one for one in result.changes if one.kind in kinds]) for result in results)
    return Report(
        [cause for cause in causes if cause.kind in kinds],
        [(old_name, new_name) for new_name, old_name in moves.items()],
        [result for result in shown if result.changes],
        [result.error for result in results if result.error],
        [cause for cause in causes if cause.kind not in kinds],
    )


def _compare_files(
    settings: Settings, marked: Collection[str], rows_of: RowsOf | None, job: tuple[Source | None, Source | None]
) -> Result:
    """A result has rows only if it has a change of a kind in `marked`."""
    name = [source.name for source in job if source][-1]
    try:
        contents = [source.read() if source else None for source in job]
        # Equal files are not parsed, unless the user asked about these very two.
        if contents[0] == contents[1] and not any(source and source.is_named for source in job):
            return Result(name, [], [])
        old, new = (source and _parse(source, data or b"") for source, data in zip(job, contents, strict=True))
    except CassetteError as error:
        # Errors of reading and parsing already name the file.
        return Result(name, [], [], str(error))
    if old is None and new is None:
        return Result(name, [], [])
    if (old is None or new is None) and all(job):
        return Result(name, [], [], f"{name} is a recording on only one side")
    try:
        comparison = PairedCassettes(old or Cassette(), new or Cassette(), settings)
        findings = list(comparison.findings(name)) if old and new else []
    except CassetteError as error:
        return Result(name, [], [], f"{name}: {error}")
    whole = None if old and new else Change("request", "added" if new else "removed", "cassette", cassette=name)
    changes = [whole] if whole else list(dict.fromkeys(finding.change for _, finding in findings))
    if rows_of is None or not any(change.kind in marked for change in changes):
        return Result(name, changes, [])
    findings = [(turn, finding) for turn, finding in findings if finding.change.kind in marked]
    return Result(name, changes, rows_of(comparison, findings, whole))


def _parse(source: Source, data: bytes) -> Cassette | None:
    try:
        return parse(data, source.path)
    except CassetteError as error:
        if isinstance(error, NotARecordingError) and not source.is_named:
            return None
        raise CassetteError(f"in {source.commit}, {error}" if source.commit else str(error)) from None


def _find_renames(gone: list[Source], fresh: list[Source], settings: Settings, map_files: MapFiles) -> dict[str, str]:
    """The old name for each new one. Two files are one cassette if they, and no others, share a mark."""
    marks = dict(
        zip([*gone, *fresh], map_files(partial(_marks, settings), [*gone, *fresh], "finding renames"), strict=True)
    )
    moves: dict[str, str] = {}
    for strength in range(3):
        sides = [{source.name: marks[source][strength] for source in side if marks[source]} for side in (gone, fresh)]
        counts = Counter(mark for side in sides for mark in side.values())
        old_names: dict[str, list[str]] = {}
        for name, mark in sides[0].items():
            old_names.setdefault(mark, []).append(name)
        for name, mark in sides[1].items():
            # Files with the same bytes can be paired in any way.
            if old_names.get(mark) and (counts[mark] == 2 or strength == 0):
                moves[name] = old_names[mark].pop(0)
        moved = set(moves.values())
        gone = [source for source in gone if source.name not in moved]
        fresh = [source for source in fresh if source.name not in moves]
    return moves


def _marks(settings: Settings, source: Source) -> tuple[str, ...]:
    """Strongest first: its bytes, its name without the format's suffix, and how its conversation opens."""
    try:
        data = source.read()
        cassette = parse(data, source.path)
        opening = scrubbed_turns(Cassette(cassette.interactions[:1]), settings)[:1]
    except CassetteError:
        return ()
    stem = min((source.name.removesuffix(suffix) for suffix in RECORDING_SUFFIXES), key=len)
    prompt = sorted_json([(turn.title, words_of(history_of(turn)) or turn.bodies) for turn in opening])
    return sha256(data).hexdigest(), stem, sha256(prompt).hexdigest()
