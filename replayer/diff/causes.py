"""Grouping changes by cause, so that the same change in many cassettes is one entry."""

from collections import Counter
from collections.abc import Iterable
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
    def detail(self) -> str:
        """The example in one line."""
        example = self.example
        varies = any(change.values != example.values for change in self.changes)
        return " ".join(
            filter(None, ("such as" if varies else "", example.values, example.note and f"({example.note})"))
        )


def group(changes: Iterable[Change]) -> list[Cause]:
    """Sorted by kind, then by how many cassettes share the cause."""
    groups: dict[tuple[str, ...], Cause] = {}
    for change in changes:
        # A provider change holds types or statuses, and those are part of its cause.
        key = (change.kind, change.op, change.path, change.values if change.kind == "provider" else "")
        groups.setdefault(key, Cause(change.kind, change.op, change.path, [])).changes.append(change)
    return sorted(groups.values(), key=lambda cause: (KINDS.index(cause.kind), -len(cause.cassettes)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(causes: list[Cause]) -> str:
    if not causes:
        return "No changes."
    kinds = Counter(cause.kind for cause in causes)
    cassettes = {change.cassette for cause in causes for change in cause.changes}
    counts = ", ".join(counted(number, f"{kind} change") for kind, number in kinds.items())
    return f"{counts} in {counted(len(cassettes), 'cassette')}."
