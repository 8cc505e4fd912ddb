"""Grouping changes by cause, so that the same change in many cassettes is one entry."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from replayer.diff.change import KINDS, Change, Kind


class Cause(NamedTuple):
    kind: Kind
    op: str
    path: str
    changes: list[Change]

    @property
    def cassettes(self) -> list[str]:
        return list(dict.fromkeys(change.cassette for change in self.changes))

    @property
    def example(self) -> Change:
        """A change with the commonest values."""
        values = Counter(change.values for change in self.changes).most_common(1)[0][0]
        return next(change for change in self.changes if change.values == values)

    @property
    def varies(self) -> bool:
        return len({change.values for change in self.changes}) > 1

    @property
    def detail(self) -> str:
        """The example in one line."""
        example = self.example
        return " ".join(filter(None, ("such as" * self.varies, example.values, example.note and f"({example.note})")))


def cause_key(change: Change) -> tuple[str, ...]:
    """Equal for the changes of one cause. A provider change holds types or statuses, and those are part of it."""
    return change.kind, change.op, change.path, change.values if change.kind == "provider" else ""


def group(changes: Iterable[Change]) -> list[Cause]:
    """Sorted by kind, then by how many cassettes share the cause."""
    groups: dict[tuple[str, ...], Cause] = {}
    for change in changes:
        groups.setdefault(cause_key(change), Cause(change.kind, change.op, change.path, [])).changes.append(change)
    return sorted(groups.values(), key=lambda cause: (KINDS.index(cause.kind), -len(cause.cassettes)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(causes: Sequence[Cause], unreadable: int = 0, left_out: Sequence[Cause] = (), renamed: int = 0) -> str:
    """It says "No changes." only if that is the whole truth."""
    sentences = [f"{counted(unreadable, 'file')} can't be read."] if unreadable else []
    if causes:
        cassettes = {change.cassette for cause in causes for change in cause.changes}
        sentences.append(f"{_by_kind(causes)} in {counted(len(cassettes), 'cassette')}.")
    if renamed:
        sentences.append(f"{counted(renamed, 'cassette')} renamed.")
    if left_out:
        sentences.append(f"Not shown: {_by_kind(left_out)}.")
    return " ".join(sentences) or "No changes."


def _by_kind(causes: Sequence[Cause]) -> str:
    kinds = Counter(cause.kind for cause in causes)
    return ", ".join(counted(number, f"{kind} change") for kind, number in kinds.items())
