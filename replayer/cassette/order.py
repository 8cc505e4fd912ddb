"""Keeping `order` true when interactions move or go. It names them by distance."""

from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from replayer.cassette.model import Interaction, Order


def named_by(items: Sequence[Interaction], index: int) -> Iterator[int]:
    """The interactions that one's order names."""
    for entry in items[index].order:
        yield from _resolved(items, index, [*entry.requests, *entry.replies])


def busy_periods(items: Sequence[Interaction]) -> Iterator[range]:
    """The stretches in which calls overlapped. A connection that only stays open makes none."""

    reach = list(range(len(items)))
    for index, item in enumerate(items):
        for other in () if stays_open(item) else named_by(items, index):
            reach[min(index, other)] = max(reach[min(index, other)], index, other)
    start = end = 0
    for index, last in enumerate(reach):
        end = max(end, last)
        if index == end:
            yield range(start, end + 1)
            start = end + 1


def stays_open(item: Interaction) -> bool:
    """Whether it is a connection beside which calls come and go, and need not overlap each other."""
    return item.frames is not None or (item.response is not None and item.response.end == "abandoned")


def finishing_order(items: Sequence[Interaction]) -> list[set[int]]:
    """For each call, the replies that ended while it was pending. A test may assert on that."""
    return [set() if stays_open(item) else {one for entry in item.order for one in entry.replies} for item in items]


def rearranged(items: Sequence[Interaction], indexes: Sequence[int]) -> list[Interaction]:
    """The interactions at `indexes`, in that order."""
    places = {old: new for new, old in enumerate(indexes)}
    items = bypassing(items, set(range(len(items))) - places.keys())

    def moved(index: int, distances: list[int]) -> list[int]:
        return sorted(places[index + distance] - places[index] for distance in distances)

    def with_order(index: int) -> Interaction:
        item = items[index]
        order = [Order(old.before, moved(index, old.requests), moved(index, old.replies)) for old in item.order]
        return replace(item, order=order) if order else item

    return list(map(with_order, indexes))


def bypassing(items: Sequence[Interaction], skipped: Container[int]) -> list[Interaction]:
    """Nothing waits for the skipped ones, but for what their replies waited for."""

    def bypassed(index: int, entry: Order) -> Order:
        requests: set[int] = set()
        replies: set[int] = set()
        pending = [(index, entry)]
        while pending:
            origin, current = pending.pop()
            requests.update(_resolved(items, origin, current.requests))
            for other in set(_resolved(items, origin, current.replies)) - replies:
                replies.add(other)
                pending += [(other, inner) for inner in items[other].order if other in skipped]

        def distances(others: set[int]) -> list[int]:
            return sorted(other - index for other in others if other != index and other not in skipped)

        return Order(entry.before, distances(requests - replies), distances(replies))

    def with_order(index: int, item: Interaction) -> Interaction:
        entries = (bypassed(index, entry) for entry in item.order)
        return replace(item, order=[entry for entry in entries if entry.requests or entry.replies])

    return [with_order(index, item) if item.order else item for index, item in enumerate(items)]


def _resolved(items: Sequence[Interaction], index: int, distances: list[int]) -> Iterator[int]:
    # A cassette that was edited by hand may name what is no longer there.
    return (index + distance for distance in distances if 0 <= index + distance < len(items))
