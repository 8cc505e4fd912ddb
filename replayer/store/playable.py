"""Cassettes made ready for replay."""

import os
from dataclasses import replace

from replayer.cassette import Cassette
from replayer.settings import Settings
from replayer.store.files import load


def load_playable(path: str | os.PathLike[str], settings: Settings) -> Cassette:
    return playable(load(path), settings)


def playable(cassette: Cassette, settings: Settings) -> Cassette:
    """Another tool's file holds its recorder's account and keys. As placeholders, they match anyone's."""
    if not cassette.foreign:
        return cassette
    from replayer.scrub.scrubber import Scrubber

    scrubbed = Scrubber(replace(settings, ids="keep"), {}).scrub(cassette)
    scrubbed.foreign = True
    return scrubbed
