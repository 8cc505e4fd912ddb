"""Several cassettes in one playback."""

import re
from collections.abc import Sequence

from replayer.cassette import Cassette, Interaction
from replayer.placeholders import read
from replayer.placeholders.filling import Filler

_NUMBER = re.compile(r"\d+(?=x$)")


def merge(cassettes: Sequence[Cassette]) -> Cassette:
    """Each cassette numbers its bound placeholders from 1, so the later ones get new numbers."""
    merged = Cassette(partial_headers=any(cassette.partial_headers for cassette in cassettes))
    for position, cassette in enumerate(cassettes):
        merged.interactions += _renumbered(cassette.interactions, position) if position else cassette.interactions
        merged.recorded_format = min(merged.recorded_format, cassette.recorded_format)
        merged.credential_env += cassette.credential_env
    return merged


def _renumbered(interactions: list[Interaction], position: int) -> list[Interaction]:
    def new_name(placeholder: str) -> str | None:
        is_bound = read(placeholder).group is not None
        return _NUMBER.sub(lambda number: f"{position}{number[0]:0>9}", placeholder) if is_bound else None

    return list(map(Filler(new_name).interaction, interactions))
