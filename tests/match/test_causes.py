"""The short form of a difference, by which failures are counted together."""

import pytest

from replayer.match.explain import cause_of
from replayer.match.values import Difference


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("Be brief.", "Be kind.", ["brief.", "kind."]),
        ("Be brief.", "Stay brief.", ["Be", "Stay"]),
        ("100", 100, ['"100"', "100"]),
    ],
)
def test_it_shows_the_changed_words(old, new, shown):
    lines = cause_of(Difference(("body", "text"), old, new), str).splitlines()
    assert [line.split(maxsplit=1)[1] for line in lines[1:]] == shown
