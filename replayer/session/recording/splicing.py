"""One recording, made of reused interactions and live ones."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from replayer.cassette import Interaction, Order


class Piece(NamedTuple):
    # How many requests had come before it in this run.
    arrival: int
    # Its place in the recording that it is from.
    position: int
    interaction: Interaction


def spliced(live: Sequence[Piece], reused: Sequence[Piece]) -> list[Interaction]:
    """In the order of arrival. An interaction's `order` names others by distance, so those change."""
    pieces = sorted(
        [*((True, piece) for piece in live), *((False, piece) for piece in reused)], key=lambda pair: pair[1].arrival
    )
    places = {(is_live, piece.position): place for place, (is_live, piece) in enumerate(pieces)}

    def moved(place: int, distances: list[int]) -> list[int]:
        is_live, piece = pieces[place]
        others = (places.get((is_live, piece.position + distance)) for distance in distances)
        return [other - place for other in others if other is not None]

    items = []
    for place, (_, piece) in enumerate(pieces):
        entries = (
            Order(entry.before, moved(place, entry.requests), moved(place, entry.replies))
            for entry in piece.interaction.order
        )
        items.append(replace(piece.interaction, order=[entry for entry in entries if entry.requests or entry.replies]))
    return items
