"""Several cassettes in one playback."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction
from replayer.match.bindings import Bindings
from replayer.scrub.placeholders import PLACEHOLDER
from replayer.settings import Settings

_NUMBER = re.compile(r"\d+(?=x$)")


def merge(cassettes: Sequence[Cassette]) -> Cassette:
    """Each cassette numbers its client ids and variables from 1, so the later ones get new numbers."""
    merged = Cassette(partial_headers=any(cassette.partial_headers for cassette in cassettes))
    for position, cassette in enumerate(cassettes):
        merged.interactions += _renumbered(cassette.interactions, position) if position else cassette.interactions
        merged.recorded_format = min(merged.recorded_format, cassette.recorded_format)
        merged.credential_env += cassette.credential_env
    return merged


def _renumbered(interactions: list[Interaction], position: int) -> list[Interaction]:
    sent = [f"{item.request.url} {item.request.headers} {item.request.text}" for item in interactions]
    sent += [frame.text for item in interactions for frame in item.frames or ()]
    bound = (found[0] for found in PLACEHOLDER.finditer(" ".join(sent)) if found["client"] or found["variable"])
    renaming = Bindings(Settings())
    renaming.rules = {}
    renaming.values = {old: _NUMBER.sub(lambda number: f"{position}{number[0]:0>9}", old) for old in bound}
    if not renaming.values:
        return interactions

    def rename(item: Interaction) -> Interaction:
        return replace(
            item,
            request=renaming.fill_request(item.request),
            response=item.response and renaming.fill_response(item.response),
            frames=item.frames and list(map(renaming.fill_frame, item.frames)),
        )

    return list(map(rename, interactions))
