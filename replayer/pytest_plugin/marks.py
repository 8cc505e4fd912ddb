"""Which tests have a cassette. Every pytest run loads this file."""

import pytest

CHUNK_PARAMETER = "_replayer_chunk"


def wants_cassette(item: pytest.Item) -> bool:
    names = getattr(item, "fixturenames", ())
    return "replay" in names or item.get_closest_marker("cassette") is not None or is_vcr_test(item)


def is_vcr_test(item: pytest.Item) -> bool:
    names = getattr(item, "fixturenames", ())
    return "_replayer_vcr" in names and ("vcr_cassette" in names or item.get_closest_marker("vcr") is not None)
