"""Running a marked test: first on its draft, where `record` has one, and with its reports held back to the end."""

import pytest

# Private, but the only way to run a test without logging its reports. pytest-rerunfailures relies on it too.
from _pytest.runner import runtestprotocol

from replayer.cassette import Cassette
from replayer.pytest_plugin import reports
from replayer.pytest_plugin.marks import wants_cassette
from replayer.pytest_plugin.repeats import run_until_settled
from replayer.pytest_plugin.runner import Runner
from replayer.session.plan import promotable_draft


class Protocol:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        self._mode = config.getoption("cassettes")
        self._runner = runner
        # The tests that have had their first attempt, each with what its draft can still spare it.
        self._tried: dict[pytest.Item, Cassette | None] = {}

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        # While recording, any test may hold a `replayer.use` block, or tear down a fixture, that needs another attempt.
        if self._mode == "off" or not (wants_cassette(item) or self._mode == "record"):
            return None
        if not (
            self._mode == "record" and wants_cassette(item) and self._runner.has_draft(item)
        ) and self._another_runs(item, nextitem):
            return True
        hooks = item.ihook
        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        if self._mode == "record":
            results = run_until_settled(self._results, self._runner.fixtures, item, nextitem)
        else:
            results = self._results(item, nextitem)
        for report in results:
            hooks.pytest_runtest_logreport(report=report)
        hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _another_runs(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Plugins that rerun or fork tests need this hook for themselves, so they have their turn first."""
        arguments = {"item": item, "nextitem": nextitem}
        hooks = item.ihook.pytest_runtest_protocol.get_hookimpls()
        later = hooks[: next(index for index, hook in enumerate(hooks) if hook.plugin is self)]
        return any(
            hook.function(*map(arguments.get, hook.argnames)) is not None
            for hook in reversed(later)
            if hook.plugin_name != "runner"
        )

    def _results(self, item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
        # Only once, since a failed try may tear down a fixture that the next attempt then has to record again.
        tries_draft = self._mode == "record" and item not in self._tried
        results = self._run(item, nextitem, tries_draft=tries_draft, paid_start=self._tried.setdefault(item, None))
        if self._runner.last.played_a_draft and not self._runner.last.is_sound:
            self._tried[item] = self._runner.last.paid_start()
            results = self._run(item, nextitem, tries_draft=False, paid_start=self._tried[item])
        # Faults can't be put into live traffic, so a test that needs them gets its chance on the recording.
        test, session = self._runner.last, self._runner.last.session
        lacked_faults = session and session.live and session.playback.faults.planned
        if session and lacked_faults and not test.is_sound and promotable_draft(session.plan):
            results = self._run(item, nextitem, tries_draft=True)
        if self._runner.last.is_sound:
            self._tried[item] = None
        return results

    def _run(
        self, item: pytest.Item, nextitem: pytest.Item | None, *, tries_draft: bool, paid_start: Cassette | None = None
    ) -> list[pytest.TestReport]:
        """The verdict is known only after teardown, yet it is the test's failure and not an error of its fixtures."""
        self._runner.tries_drafts, self._runner.paid_start = tries_draft, paid_start
        try:
            *_, call, teardown = results = runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self._runner.tries_drafts, self._runner.paid_start = False, None
        if self._runner.last.failed_in_teardown and call.when == "call":
            reports.fail(call, "\n\n".join(report.longreprtext for report in (teardown, call) if report.failed))
            teardown.outcome, teardown.longrepr = "passed", None
        return results
