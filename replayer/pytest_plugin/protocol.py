"""Running a marked test: first on its draft, where `record` has one, and with its reports held back to the end."""

from contextlib import suppress

import pytest
from _pytest.runner import runtestprotocol

from replayer.cassette import Cassette
from replayer.errors import CassetteError, ReplayerError
from replayer.pytest_plugin import reports, wants_cassette
from replayer.pytest_plugin.naming import has_fixture_cassette
from replayer.pytest_plugin.plans import Plan
from replayer.pytest_plugin.runner import Runner
from replayer.session.place import Place
from replayer.store import drafts
from replayer.store.files import load


class Protocol:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        self._config = config
        self._mode = config.getoption("cassettes")
        self._runner = runner

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        # pytest-rerunfailures needs this hook for itself.
        reruns = getattr(self._config.option, "reruns", None) or item.get_closest_marker("flaky")
        if self._mode == "off" or reruns or not wants_cassette(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._results(item, nextitem):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _results(self, item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
        draft = None
        with suppress(ReplayerError):  # The run itself will say what is wrong with the marker.
            draft = _promotable_draft(self._runner.plan(item)) if self._mode == "record" else None
        # A live fixture hands out real ids, which the draft does not have.
        if draft and not has_fixture_cassette(item):
            results = self._run(item, nextitem, draft)
            if self._runner.last.is_sound:
                return results
        results = self._run(item, nextitem, None)
        # Faults can't be put into live traffic, so a test that needs them gets its chance on the recording.
        test = self._runner.last
        lacked_faults = test.session and test.session.live and test.session.playback.faults.planned
        if lacked_faults and test.plan and not test.is_sound and (draft := _promotable_draft(test.plan)):
            return self._run(item, nextitem, draft)
        return results

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None, draft: Cassette | None) -> list[pytest.TestReport]:
        """The verdict is known only after teardown, yet it is the test's failure and not an error of its fixtures."""
        self._runner.draft_on_trial = draft
        try:
            *_, call, teardown = results = runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self._runner.draft_on_trial = None
        if self._runner.last.failed_in_teardown and call.when == "call":
            reports.fail(call, "\n\n".join(report.longreprtext for report in (teardown, call) if report.failed))
            teardown.outcome, teardown.longrepr = "passed", None
        return results


def _promotable_draft(plan: Plan) -> Cassette | None:
    place = Place(plan.path)
    try:
        draft = load(drafts.draft_path(place.own_file))
    except CassetteError:
        return None
    with suppress(CassetteError):
        if drafts.new_failure(place.read(plan.settings), draft):
            return None
    return None if drafts.INCOMPLETE in draft.notes else draft
