"""Which candidates have held, given how their tests fared, and what follows from that."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from replayer.attempts import Fate, Proof, Recorded, what_to_save
from replayer.proof.candidates import Candidate, Proved, Result, Unproved
from replayer.store import drafts
from replayer.store.disk import read_bytes, remove_with_empty_folder, write_atomically


class Judgement(NamedTuple):
    held: dict[Path, Proved]
    # The tests that fail for it, each with the candidates that it played.
    failures: list[tuple[Result, list[Candidate]]]
    # By candidate: the tests that did not run with it, and no longer replay.
    stale: dict[Path, list[str]]
    # For the summary.
    notes: Sequence[str] = ()


def judge(candidates: list[Candidate], results: Mapping[str, Result], proved: Mapping[Path, list[Proved]]) -> Judgement:
    """`results` has each candidate's tests, and any others that played it."""
    by_key = {item.unproved.key: item for item in candidates}
    uses = {test: use for item in candidates for test, use in item.tests.items()}
    # A test that failed before may still show that its fixture's or its block's recording replays.
    excused = {test for test, use in uses.items() if not use.has_passed}
    users = _users(by_key, results)
    objectors = {key: _objectors(item, users[key], proved[key], excused) for key, item in by_key.items()}
    held = {
        key: next(iter(proved[key]), Proved(key, by_key[key].unproved.copy)) for key in _unopposed(by_key, objectors)
    }

    failed = set[str]().union(*objectors.values(), (test for test in uses.keys() - excused if results[test].failure))
    failed -= excused if len(excused) < len(uses) else set()
    played = defaultdict[str, list[Candidate]](list)
    for key, tests in users.items():
        for test in failed.intersection(tests):
            played[test].append(by_key[key])
    stale = {key: _stale(users[key], uses) for key in held}
    return Judgement(held, [(result, played[test]) for test, result in results.items() if test in failed], stale)


def _users(candidates: Mapping[Path, Candidate], results: Mapping[str, Result]) -> dict[Path, dict[str, Result]]:
    users = {key: {test: results[test] for test in item.tests} for key, item in candidates.items()}
    for result in results.values():
        for key in filter(users.__contains__, result.used):
            users[key][result.test] = result
    return users


def _unopposed(candidates: Mapping[Path, Candidate], objectors: Mapping[Path, list[str]]) -> list[Path]:
    """A test's recording quotes its fixture's, and does not fit the fixture's old one."""
    blocked = {test for key, item in candidates.items() if item.fixture and objectors[key] for test in item.tests}
    return [key for key, item in candidates.items() if not objectors[key] and blocked.isdisjoint(item.tests)]


def _stale(users: Mapping[str, Result], recorded: Container[str]) -> list[str]:
    return [test for test, result in users.items() if test not in recorded and result.causes]


def _objectors(candidate: Candidate, users: dict[str, Result], proved: list[Proved], excused: set[str]) -> list[str]:
    unproved = candidate.unproved
    if not candidate.tests or (candidate.fixture and proved and not unproved.target.exists()):
        # No cassette is lost to a fixture's first recording, and the tests that did replay need it.
        return []
    # An accepted change cost nothing, so any test that it would break can stop it.
    has_a_say = (
        users.keys() if unproved.mode.accepts and candidate.may_break_others else candidate.tests.keys() - excused
    )
    if failed := [test for test in has_a_say if users[test].failure]:
        return failed
    if not proved:
        hidden = (result.hidden_failure for result in users.values())
        cause = next(filter(None, hidden), f"This time it did not play {candidate.name}.")
    elif len({frozenset(item.learned) for item in proved}) > 1:
        cause = f"The tests that share {candidate.name} send different values. Give each a cassette of its own."
    else:
        return []
    for test in candidate.tests:
        users[test].failure = users[test].failure or cause
    return list(candidate.tests)


def settle(unproved: Unproved, proved: Proved | None) -> Fate:
    """Do what follows from the proof. `proved` is None if it failed or never ended."""
    recorded = Recorded(
        is_sound=True,
        proof=Proof.HELD if proved else Proof.FAILED,
        is_paid=unproved.mode.goes_live and drafts.draft_path(unproved.key).exists(),
        adds_nothing=proved is not None and proved.adds_nothing and unproved.may_stay,
    )
    fate = what_to_save(unproved.mode, recorded)
    if proved and fate is Fate.CASSETTE:
        write_atomically(unproved.target, read_bytes(proved.path))
    if proved and unproved.mode.goes_live:
        drafts.discard_draft(unproved.key)
    if proved and unproved.moved_from:
        remove_with_empty_folder(unproved.moved_from)
    return fate


def notes_on(proved: Proved) -> list[str]:
    names = {"time": "time", "integer": "number", "decimal": "number"}
    counts = Counter(names.get(kind.partition("-")[0], "id") for kind in proved.learned.values())
    learned = ", ".join(f"{count} {name}(s)" for name, count in counts.items())
    parts = ["it replays on its recording's clock"] * proved.keeps_clock + [f"learned what varies: {learned}"] * bool(
        learned
    )
    return [f"{', and '.join(parts)}."] if parts else []
