"""Running a test, with its reports held back: until it has been judged, and until its last attempt."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import pytest

# Private, but the only way to run a test without logging its reports. pytest-rerunfailures relies on it too.
from _pytest.runner import runtestprotocol

from replayer.pytest_plugin.marks import wants_cassette
from replayer.pytest_plugin.output import reports
from replayer.pytest_plugin.output.summary import attach, attached
from replayer.pytest_plugin.running.runner import Runner
from replayer.runs import Run
from replayer.session.concluding import has_written
from replayer.session.outcome import Outcome

Reports = list[pytest.TestReport]


class Protocol:
    def __init__(self, run: Run, runner: Runner) -> None:
        self._run = run
        self._runner = runner

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        mode, is_marked = self._run.mode, wants_cassette(item)
        # Any test may hold a `replayer.use` block, or tear down a fixture, that needs another attempt.
        if mode.guards == "nobody" or not (is_marked or mode.mends):
            return None
        if not (mode.reuses and is_marked and self._runner.has_draft(item)) and self._another_runs(item, nextitem):
            return True
        hooks = item.ihook
        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._until_settled(item, nextitem) if mode.mends else self._once(item, nextitem):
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

    def _until_settled(self, item: pytest.Item, nextitem: pytest.Item | None) -> Reports:
        """The last attempt's reports. Sessions ask for the further ones, as `next_attempt` tells them to."""
        waiting = [item]
        latest: dict[pytest.Item, Reports] = {}
        written: dict[str, Outcome] = {}
        while waiting:
            current, repeats = waiting.pop(0), self._run.repeats
            self._run.can_repeat = True
            try:
                latest[current] = self._once(current, waiting[0] if waiting else nextitem)
            finally:
                self._run.can_repeat = False
            # A fixture's new recording must suit the tests that have already run with its old one.
            earlier = self._runner.fixtures.start_over()
            told = (outcome for report in latest[current] for outcome in attached(report))
            written |= {outcome.cassette: outcome for outcome in told if has_written(outcome)}
            if self._run.repeats > repeats:
                waiting = sorted(dict.fromkeys([*earlier, current, *waiting]), key=lambda other: other is item)
                _leave_for(waiting[0])
        results = latest.pop(item)
        # The other attempts are not reported, so what they wrote goes with this one.
        attach(results[-1], [*attached(results[-1]), *written.values()])
        for other, own in latest.items():
            if failures := [report.longreprtext for report in own if report.failed]:
                headline = f"{other.nodeid} failed with the new recording of a fixture that it shares with this test:"
                reports.fail(results[-1], "\n\n".join(filter(None, [results[-1].longreprtext, headline, *failures])))
        return results

    def _once(self, item: pytest.Item, nextitem: pytest.Item | None) -> Reports:
        """The verdict is known only after teardown, yet it is the test's failure and not an error of its fixtures."""
        subtests: Reports = []
        with _holding_subtests(item, subtests) if self._run.can_repeat else nullcontext():
            *_, call, teardown = results = runtestprotocol(item, log=False, nextitem=nextitem)
        if self._runner.last.failed_in_teardown and call.when == "call":
            reports.fail(call, "\n\n".join(report.longreprtext for report in (teardown, call) if report.failed))
            teardown.outcome, teardown.longrepr = "passed", None
        return [results[0], *subtests, *results[1:]]


class _HoldingHooks:
    def __init__(self, hooks: Any, held: Reports) -> None:
        self._hooks = hooks
        self.pytest_runtest_logreport = lambda report: held.append(report)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)


@contextmanager
def _holding_subtests(item: pytest.Item, held: Reports) -> Iterator[None]:
    """pytest reports a subtest at once, and counts the failed ones against their test."""
    for module in filter(None, map(sys.modules.get, ("_pytest.subtests", "pytest_subtests.plugin"))):
        if (key := getattr(module, "failed_subtests_key", None)) and key in item.config.stash:
            item.config.stash[key].pop(getattr(item, "id", item.nodeid), None)
    usual = item.session.gethookproxy

    def hooks_for(path: Path) -> Any:
        return _HoldingHooks(usual(path), held)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(item.session), "gethookproxy", hooks_for)
        yield


def _leave_for(item: pytest.Item) -> None:
    """pytest has kept the modules and classes set up that the test after the last one needs."""
    # Private, as pytest has no public way. It is looked up first, so that its absence is not suppressed.
    tear_down = item.session._setupstate.teardown_exact
    with suppress(Exception):  # What fails here will do so again, in a test's own report.
        tear_down(item)
