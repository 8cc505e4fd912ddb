"""One recording, made of interactions from several."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from replayer.cassette import Interaction
from replayer.cassette.model import Order


class Piece(NamedTuple):
    # How many requests had come before it in this run.
    arrival: int
    # Its place in the recording that it is from.
    position: int
    interaction: Interaction


def spliced(*sources: Sequence[Piece]) -> list[Interaction]:
    """In the order of arrival. An interaction's `order` names others by distance, so those change."""
    pieces = sorted(
        ((source, piece) for source, own in enumerate(sources) for piece in own), key=lambda pair: pair[1].arrival
    )
    places = {(source, piece.position): place for place, (source, piece) in enumerate(pieces)}

    def moved(place: int, distances: list[int]) -> list[int]:
        source, piece = pieces[place]
        others = (places.get((source, piece.position + distance)) for distance in distances)
        return [other - place for other in others if other is not None]

    interactions = []
    for place, (_, piece) in enumerate(pieces):
        entries = (
            Order(entry.before, moved(place, entry.requests), moved(place, entry.replies))
            for entry in piece.interaction.order
        )
        order = [entry for entry in entries if entry.requests or entry.replies]
        interactions.append(replace(piece.interaction, order=order))
    return interactions
