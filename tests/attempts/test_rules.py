"""The two pure rules of recording."""

from itertools import combinations, product

import pytest

from replayer.attempts import (
    Attempt,
    Ending,
    Fate,
    Proof,
    Recorded,
    Reuse,
    Version,
    first_attempt,
    next_attempt,
    what_to_save,
)
from replayer.modes import Mode

DRAFT, THEIRS, CASSETTE = Version
EVERY = set(Version)
USUAL, TRY_DRAFT, TRY_THEIRS = Attempt(), Attempt(DRAFT, may_change=False), Attempt(THEIRS, may_change=False)
PASSED, FAILED = Ending(is_sound=True), Ending(is_sound=False)
DISTRUSTING = Attempt(trusts_draft=False)


@pytest.mark.parametrize(
    ("mode", "versions", "expected"),
    [
        ("record", set(), USUAL),
        ("record", {CASSETTE}, USUAL),
        ("record", EVERY, TRY_DRAFT),
        ("record", {THEIRS, CASSETTE}, TRY_THEIRS),
        ("accept", {DRAFT, CASSETTE}, USUAL),
        ("accept", EVERY, TRY_THEIRS),
        *((mode, EVERY, USUAL) for mode in ("replay", "offline", "rerecord", "drift", "off")),
    ],
)
def test_what_costs_nothing_is_tried_first(mode, versions, expected):
    assert first_attempt(Mode(mode), versions) == expected


@pytest.mark.parametrize(
    ("mode", "versions", "last", "ending", "expected"),
    [
        ("record", EVERY, TRY_DRAFT, PASSED, None),
        ("record", {DRAFT}, TRY_DRAFT, FAILED, USUAL),
        ("record", {DRAFT}, TRY_DRAFT, Ending(False, blames_replies=True), DISTRUSTING),
        ("record", EVERY, TRY_DRAFT, FAILED, TRY_THEIRS),
        ("record", EVERY, TRY_THEIRS._replace(trusts_draft=False), FAILED, DISTRUSTING),
        ("record", EVERY, USUAL, FAILED, None),
        ("record", EVERY, TRY_DRAFT, Ending(True, is_void=True), TRY_DRAFT),
        ("record", EVERY, USUAL, Ending(False, may_reuse=Reuse.NOTHING), Attempt(reuse=Reuse.NOTHING)),
        ("record", EVERY, Attempt(reuse=Reuse.NOTHING), Ending(False, may_reuse=Reuse.NOTHING), None),
        (
            *("record", EVERY, DISTRUSTING, Ending(False, may_reuse=Reuse.MODEL_CALLS, has_paid=True)),
            Attempt(reuse=Reuse.MODEL_CALLS),
        ),
        ("record", {DRAFT}, USUAL, Ending(False, lacked_faults=True), TRY_DRAFT._replace(is_last=True)),
        ("record", set(), USUAL, Ending(False, lacked_faults=True), None),
        ("record", {DRAFT}, TRY_DRAFT._replace(is_last=True), FAILED, None),
        ("accept", EVERY, TRY_THEIRS, FAILED, USUAL),
        ("accept", EVERY, USUAL, FAILED, Attempt(THEIRS, is_last=True)),
        ("accept", {CASSETTE}, USUAL, FAILED, None),
        *((mode, EVERY, USUAL, Ending(False, is_void=True), None) for mode in ("replay", "rerecord", "drift")),
    ],
)
def test_the_next_attempt(mode, versions, last, ending, expected):
    assert next_attempt(Mode(mode), versions, last, ending) == expected


@pytest.mark.parametrize("mode", [Mode.RECORD, Mode.ACCEPT])
def test_however_a_test_fails_its_attempts_soon_end(mode):
    failures = [Ending(False, False, *rest) for rest in product(Reuse, *[(False, True)] * 3)]
    for versions in (chosen for count in range(4) for chosen in combinations(Version, count)):
        attempts = {first_attempt(mode, versions)}
        for _ in range(6):
            attempts = {next_attempt(mode, versions, last, ending) for last in attempts for ending in failures} - {None}
            assert all(attempt.plays in (*versions, CASSETTE) for attempt in attempts)
        assert not attempts


@pytest.mark.parametrize(
    ("mode", "recorded", "expected"),
    [
        ("record", Recorded(True, Proof.DUE, is_paid=True), Fate.PROVE),
        ("record", Recorded(True, Proof.HELD, is_paid=True), Fate.CASSETTE),
        ("record", Recorded(True, Proof.NONE, is_paid=True), Fate.CASSETTE),
        ("record", Recorded(True, Proof.FAILED, is_paid=True), Fate.DRAFT),
        ("record", Recorded(False, Proof.DUE, is_paid=True), Fate.DRAFT),
        ("record", Recorded(False, Proof.NONE), Fate.NOTHING),
        ("record", Recorded(True, Proof.HELD, would_empty=True), Fate.NOTHING),
        ("rerecord", Recorded(True, Proof.HELD, is_paid=True, adds_nothing=True), Fate.OLD),
        ("rerecord", Recorded(True, Proof.DUE, is_paid=True, adds_nothing=True), Fate.PROVE),
        ("accept", Recorded(True, Proof.HELD), Fate.CASSETTE),
        ("accept", Recorded(True, Proof.FAILED), Fate.NOTHING),
        *((mode, Recorded(True, Proof.NONE, is_paid=True), Fate.NOTHING) for mode in ("replay", "drift", "off")),
    ],
)
def test_what_is_saved(mode, recorded, expected):
    assert what_to_save(Mode(mode), recorded) is expected
