from collections import Counter

import pytest

from replayer.match.explain import explain
from replayer.match.values import Difference
from replayer.session.outcome import Outcome
from replayer.session.summary import outcome_lines


def test_fixtures_are_not_counted_as_tests():
    outcomes = [Outcome("replayed", "a"), Outcome("replayed", "b"), Outcome("replayed", "c", is_fixture=True)]
    assert outcome_lines(outcomes, Counter()) == ["2 replayed", "shared fixtures: 1 replayed"]


@pytest.mark.parametrize(("sent", "says_so"), [("a\r\nb\r\n", True), ("a\r\nc\r\n", False), (None, False)])
def test_a_mismatch_in_line_ends_alone_says_so(sent, says_so):
    lines = explain([Difference(("body", "input"), "a\nb\n", sent)], ("recorded", "sent"))
    assert ("only the line ends differ" in lines[-1]) == says_so
