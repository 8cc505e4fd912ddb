"""Two conversations side by side. Nothing is compared here: each mark comes from a finding of the comparison."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from replayer.cassette.grpc import kind_of
from replayer.cassette.jsonpath import JsonPath
from replayer.diff.change import Change, Finding
from replayer.diff.compare import PairedCassettes
from replayer.diff.transcript import HEADING, Part, received, remarks, sent, tally
from replayer.diff.turns import Turn
from replayer.match.values import align
from replayer.match.view import View, describe_place
from replayer.protocols.loose import obj
from replayer.review.cells import NEW, OLD, Piece, Writer, unmarked
from replayer.review.images import binary_images, drawn_in_reply

_Pair = tuple[Turn | None, Turn | None]


class Row(NamedTuple):
    # "heading", "sent", "repeated" or "received". Or "detail", for a row that is there only for its change.
    section: str
    label: str
    old: list[Piece]
    new: list[Piece]
    note: str = ""

    @property
    def changes(self) -> list[Change]:
        return list(dict.fromkeys(piece.change for piece in (*self.old, *self.new) if piece.change))


def side_by_side(comparison: PairedCassettes, findings: list[tuple[Turn, Finding]], whole: Change | None) -> list[Row]:
    """`whole` is the change of a cassette that only one side has."""
    by_turn: dict[Turn | None, list[Finding]] = {}
    for turn, finding in findings:
        by_turn.setdefault(turn, []).append(finding)
    rows = []
    if whole:
        name = [Piece(whole.cassette, whole)]
        rows.append(Row("detail", "cassette", *(([], name) if whole.op == "added" else (name, []))))
    earlier: list[set[Any]] = [set(), set()]
    for old, new in _in_order(comparison.old.turns, comparison.new.turns):
        own = by_turn.get(new or old, [])
        views = comparison.views(old, new) if old and new else [turn.view if turn else None for turn in (old, new)]
        images = {words: url for turn in (old, new) if turn for words, url in binary_images(turn).items()}
        sides = [_Side(side, turn, views[side], own, earlier[side], images) for side, turn in enumerate((old, new))]
        rows += _turn_rows(sides[OLD], sides[NEW], own)
        earlier = [set(side.identities) if side.turn else seen for side, seen in zip(sides, earlier, strict=True)]
    return rows


def _in_order(old: list[Turn], new: list[Turn]) -> list[_Pair]:
    """In the new order. A removed turn goes after the turn that came before it."""
    pairs: dict[tuple[int, int], _Pair] = {(turn.index, -1): (turn.partner, turn) for turn in new}
    place = -1
    for turn in old:
        if turn.partner:
            place = turn.partner.index
        else:
            pairs[place, turn.index] = turn, None
    return [pairs[key] for key in sorted(pairs)]


class _Side:
    """One column of one turn. It is empty if only the other side has the turn."""

    def __init__(
        self,
        side: int,
        turn: Turn | None,
        view: View | None,
        findings: list[Finding],
        earlier: set[Any],
        images: dict[str, str],
    ) -> None:
        self.turn, self._view, self._earlier = turn, view, earlier
        self._at = {finding.paths[side]: finding for finding in findings if finding.paths}
        self.writer = Writer(side, self._at, images)
        self.parts = list(sent(view, self._at)) if view else []
        self.identities = [part.identity for part in self.parts]
        self._below: dict[JsonPath, list[JsonPath]] = {}
        for path in self._at:
            for length in range(len(path)):
                self._below.setdefault(path[: length + 1], []).append(path)

    def changes_in(self, index: int | None) -> list[Change]:
        paths = [] if index is None else self._below.get(self.parts[index].path, [])
        return [self._at[path].change for path in paths]

    def key(self, index: int) -> Any:
        """Equal for two parts that a finding ties together, or that hold the same."""
        paths = self._below.get(self.parts[index].path)
        return self._at[paths[0]].paths if paths else self.identities[index]

    def is_news(self, index: int | None) -> bool:
        return index is not None and self.identities[index] not in self._earlier

    def part_cell(self, index: int | None) -> list[Piece]:
        if index is None:
            return []
        part = self.parts[index]
        return self.writer.cell(self.writer.part(part, self._below.get(part.path, [])))

    def address_cell(self) -> list[Piece]:
        if not (self.turn and self._view):
            return []
        address = self.writer.address(self._view, kind_of(self.turn.interaction))
        return self.writer.cell(chain(address, [Piece(remarks(self.turn))]))

    def reply_lines(self) -> dict[str, list[Any]]:
        lines: dict[str, list[Any]] = {}
        for label, value in received(self.turn) if self.turn else ():
            lines.setdefault(label, []).extend([value] if value else [])
        if self.turn and not lines.get("body"):
            lines["image"] = list(drawn_in_reply(self.turn))
        return lines

    def lines_cell(self, values: Iterable[Any]) -> list[Piece]:
        pieces = [piece for value in values for piece in (Piece("\n"), *unmarked(value))]
        return self.writer.cell(pieces[1:])


def _turn_rows(old: _Side, new: _Side, findings: list[Finding]) -> list[Row]:
    def row_of(finding: Finding, section: str, label: str, note: str = "") -> Row:
        before, after = (side.writer.cell(side.writer.finding(finding)) for side in (old, new))
        return Row(section, label, before, after, note)

    by_line = {finding.line: finding for finding in findings}
    numbers = [side.turn.index + 1 for side in (old, new) if side.turn]
    title, note = f"Turn {numbers[-1]}", f"was turn {numbers[0]}" if numbers[0] != numbers[-1] else ""
    if finding := by_line.get(HEADING):
        rows = [row_of(finding, "heading", title, finding.change.op)]
    else:
        rows = [Row("heading", title, old.address_cell(), new.address_cell(), note)]
    rows += _request_rows(old, new)
    before, after = old.reply_lines(), new.reply_lines()
    for label in before | after:
        if finding := by_line.get(label):
            rows.append(row_of(finding, "received", label))
        elif before.get(label) or after.get(label):
            cells = old.lines_cell(before.get(label, [])), new.lines_cell(after.get(label, []))
            rows.append(Row("received", label, *cells))
    # What the transcript has no line for, such as a field of an event, gets a row of its own.
    marked = {change for row in rows for change in row.changes}
    rest = {finding.change: finding for finding in findings if finding.change not in marked}
    return rows + [row_of(finding, "detail", change.path, change.note) for change, finding in rest.items()]


def _request_rows(old: _Side, new: _Side) -> list[Row]:
    """What both requests repeat from the turn before is only counted, unless a change would go unmarked."""
    pairs = list(_paired_parts(old, new))
    news = {(i, j) for i, j in pairs if old.is_news(i) or new.is_news(j)}
    marked = {change for i, j in news for change in (*old.changes_in(i), *new.changes_in(j))}
    rows: list[Row] = []
    repeated: tuple[list[Part], list[Part]] = [], []
    for i, j in pairs:
        changes = {*old.changes_in(i), *new.changes_in(j)}
        parts = {side: column.parts[at] for side, column, at in ((OLD, old, i), (NEW, new, j)) if at is not None}
        if (i, j) in news or not changes <= marked:
            marked |= changes
            part = parts[max(parts)]
            note = describe_place(part.path) if part.path[0] == "body" and len(part.path) > 2 else ""
            rows.append(Row("sent", part.label, old.part_cell(i), new.part_cell(j), note if changes else ""))
        else:
            for side, part in parts.items():
                repeated[side].append(part)
    before, after = ([Piece(tally(parts))] if parts else [] for parts in repeated)
    return [Row("repeated", "as before", before, after), *rows] if before or after else rows


def _paired_parts(old: _Side, new: _Side) -> Iterator[tuple[int | None, int | None]]:
    """Field by field, so that a field that only moved still faces itself."""
    fields: dict[str, tuple[list[int], list[int]]] = {}
    for side, column in ((NEW, new), (OLD, old)):
        for index, part in enumerate(column.parts):
            name = part.label if part.path[0] == "header" else part.field
            fields.setdefault(name, ([], []))[side].append(index)
    for before, after in fields.values():
        yield from _paired_in_field(old, before, new, after)


def _paired_in_field(
    old: _Side, before: list[int], new: _Side, after: list[int]
) -> Iterator[tuple[int | None, int | None]]:
    def likeness(i: int, j: int) -> float:
        first, second = old.parts[before[i]], new.parts[after[j]]
        return (first.label == second.label) + (obj(first.value).get("type") == obj(second.value).get("type"))

    keys = [*map(old.key, before)], [*map(new.key, after)]
    for i, j in align(*keys, likeness):
        if i is not None and j is not None and (keys[OLD][i] == keys[NEW][j] or likeness(i, j) == 2):
            yield before[i], after[j]
            continue
        if i is not None:
            yield before[i], None
        if j is not None:
            yield None, after[j]
