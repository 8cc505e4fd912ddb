"""Running a test again, when `record` has found that it replayed something that the provider had to make."""

from collections.abc import Callable
from contextlib import suppress

import pytest

from replayer import runs
from replayer.pytest_plugin import reports
from replayer.pytest_plugin.shared_fixtures import SharedFixtures
from replayer.pytest_plugin.summary import attach, attached
from replayer.session.outcome import Outcome

# Runs an item, given the next one, and logs nothing.
RunOnce = Callable[[pytest.Item, pytest.Item | None], list[pytest.TestReport]]
_UNEVENTFUL = ("idle", "replayed", "scripted", "failed")


def run_until_settled(
    run_once: RunOnce, fixtures: SharedFixtures, item: pytest.Item, nextitem: pytest.Item | None
) -> list[pytest.TestReport]:
    """The last attempt's reports. Each false start lowers what some cassette may reuse, so there are few attempts."""
    run = runs.under_way[-1]
    waiting = [item]
    latest: dict[pytest.Item, list[pytest.TestReport]] = {}
    written: list[Outcome] = []
    while waiting:
        current, false_starts = waiting.pop(0), run.false_starts
        latest[current] = run_once(current, waiting[0] if waiting else nextitem)
        written += (outcome for outcome in _told(latest[current]) if outcome.action not in _UNEVENTFUL)
        if run.false_starts > false_starts:
            # A fixture's new recording must suit the tests that have already run with its old one.
            waiting = list(dict.fromkeys([*fixtures.start_over(), current, *waiting]))
            waiting.sort(key=lambda other: other is item)
            _leave_for(waiting[0])
    results = latest.pop(item)
    # The other attempts are not reported, so what came of them goes with this one.
    attach(results[-1], [*attached(results[-1]), *(outcome for outcome in written if outcome not in _told(results))])
    for other, own in latest.items():
        if failures := [report.longreprtext for report in own if report.failed]:
            headline = f"{other.nodeid} failed with the new recording of a fixture that it shares with this test:"
            reports.fail(results[-1], "\n\n".join(filter(None, [results[-1].longreprtext, headline, *failures])))
    return results


def _told(results: list[pytest.TestReport]) -> list[Outcome]:
    return [outcome for report in results for outcome in attached(report)]


def _leave_for(item: pytest.Item) -> None:
    """pytest has kept the modules and classes set up that the test after the last one needs."""
    # Private, as pytest has no public way. It is looked up first, so that its absence is not suppressed.
    tear_down = item.session._setupstate.teardown_exact
    with suppress(Exception):  # What fails here will do so again, in a test's own report.
        tear_down(item)
