"""Finding a renamed test's cassette among many."""

import pytest

from replayer.playback.sent import SentRequest
from replayer.session.plan import Commands, Plan
from replayer.session.recording import adoption
from replayer.settings import Settings
from replayer.store.location import CassetteFile
from tests.recordings import JSON, URL, dump, exchange, write

COUNT = 60


@pytest.mark.parametrize(
    ("old_name", "recorded", "sent"),
    [
        (lambda number: f"test_old{number}", lambda number: f"Row {number // 8}, column {number % 8}", None),
        (lambda number: f"test_old[{number}]", lambda number: "All begin alike", None),
        (lambda number: f"test_old{number}", lambda number: f"Question {number}", "Another"),
    ],
)
def test_only_a_few_orphans_are_read_for_each_test(tmp_path, monkeypatch, old_name, recorded, sent):
    paths = [write(tmp_path / f"{old_name(n)}.json", exchange({"input": recorded(n)})) for n in range(COUNT)]
    loads, load = [], adoption.load
    monkeypatch.setattr(adoption, "load", lambda path: loads.append(path) or load(path))
    for number, path in enumerate(paths):
        plan = Plan(
            name="it",
            settings=Settings(),
            commands=Commands("", ""),
            file=CassetteFile(tmp_path / f"test_new[{number}].json"),
            orphans=lambda: dict.fromkeys(paths, True),
        )
        found = adoption.orphan_with(plan, SentRequest("POST", URL, JSON, dump({"input": sent or recorded(number)})))
        assert (found and found.path) == (None if sent else path)
    assert len(loads) < COUNT * COUNT / 4
