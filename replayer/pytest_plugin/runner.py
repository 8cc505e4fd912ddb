"""Runs tests under their sessions."""

from collections.abc import Generator
from functools import cached_property
from typing import Any

import pytest

from replayer.errors import ReplayerError
from replayer.intercept import scope
from replayer.intercept.interceptor import interceptor
from replayer.pytest_plugin import collected_items, is_vcr_test, reports, settings_of, wants_cassette
from replayer.pytest_plugin.attempt import Attempt
from replayer.pytest_plugin.naming import Names
from replayer.pytest_plugin.plans import Plan, commands_for, plan_for
from replayer.pytest_plugin.shared_fixtures import SharedFixtures
from replayer.pytest_plugin.summary import attach, summary_of
from replayer.pytest_plugin.writers import Writers
from replayer.session.outcome import Outcome
from replayer.session.place import Place
from replayer.session.session import Session, output_scrubber

_WRITING_MODES = ("record", "rerecord", "accept")
_WROTE = ("recorded", "unchanged", "promoted", "accepted")


class Runner:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._mode: str = config.getoption("cassettes")
        self._settings = settings_of(config)
        self._writers = Writers(config)
        self._fixtures = SharedFixtures(self._mode, self._settings, self.plan)
        self._test: Attempt | None = None
        self.last: Attempt
        self.tries_drafts = False
        # With `offline`, this catches what collection and session-scoped fixtures send.
        self._backstop: Session | None = None
        summary_of(config)

    @cached_property
    def names(self) -> Names:
        return Names(collected_items(self._config))

    def plan(self, item: pytest.Item) -> Plan:
        return plan_for(item, self._settings, self.names)

    def session_for(self, item: pytest.Item, plan: Plan | None = None) -> Session:
        """The running test's session, started now if it has none."""
        test = self._test = self._test or Attempt(item)
        if test.session and test.plan:
            return test.session
        if test.session:  # It asked for the fixture only as it ran, and so far has had the offline guard.
            test.session.stop()
        try:
            test.plan = plan or self.plan(item)
            return self._start(test, self._cassette_session(test, test.plan))
        except ReplayerError as error:
            message = str(error)
        pytest.fail(message, pytrace=False)

    def _cassette_session(self, test: Attempt, plan: Plan) -> Session:
        item, mode, settings = test.item, self._mode, plan.settings
        parents = self._fixtures.used_by(item)
        test.has_live_ids = self._fixtures.have_recorded(parents)
        if mode == "record" and test.has_live_ids:
            mode = "rerecord"
        if plan.is_shared and mode in _WRITING_MODES and self._writers.wait_for_turn(plan.path, test.held):
            mode = "replay"
        elif self.tries_drafts:
            test.draft = test.promotable_draft()
        session = Session(item.nodeid, Place(plan.path), settings, mode, commands_for(item), draft=test.draft)
        session.parents = parents
        session.scope.captures_loopback = plan.captures_loopback
        session.allows_leftovers = plan.allows_leftovers
        return session

    def _offline_session(self, name: str, node: pytest.Item | pytest.Collector) -> Session:
        session = Session(name, None, self._settings, "replay", commands_for(node))
        session.playback.absence = "--cassettes=offline allows no network, and only marked tests have cassettes."
        session.scope.captures_loopback, session.dummy_sources = False, []
        return session

    def _start(self, test: Attempt, session: Session) -> Session:
        session.scope.claims_its_thread = "anyio_backend" in getattr(test.item, "fixturenames", ())
        session.start()
        test.session = session
        # Added before any function-scoped fixture's own finalizer, so it runs after them all.
        test.item.addfinalizer(lambda: self._stop(test, session))
        return session

    def _stop(self, test: Attempt, session: Session) -> None:
        session.stop()
        if test.is_sound:
            self._fixtures.note_ended(test.item, session)

    def _start_if_due(self, test: Attempt | None) -> None:
        if test is None or test.session or self._mode == "off" or is_vcr_test(test.item):
            return
        if wants_cassette(test.item):
            self.session_for(test.item)
        elif self._mode == "offline":
            self._start(test, self._offline_session(test.item.nodeid, test.item))

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, Any]:
        if self._mode == "offline" and not self._config.pluginmanager.has_plugin("dsession"):
            self._backstop = self._offline_session("the test run", session)
            self._backstop.scope.serves_tests = True
            self._backstop.start()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        if self._mode == "off":
            return (yield)
        interceptor()
        owner = scope.Owner(item.nodeid)
        token = scope.owner.set(owner)
        try:
            return (yield)
        finally:
            owner.ended = True
            scope.owner.reset(token)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._test = self.last = Attempt(item)
        yield
        self._start_if_due(self._test)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        test = self._test
        if self._mode == "off":
            return (yield)
        if fixturedef.scope != "function":
            with self._fixtures.setting_up(fixturedef, request, test.session if test else None):
                return (yield)
        try:
            self._start_if_due(test)
        except BaseException:
            # pytest wants the fixture set up, and its result stored, before it hears of a failure.
            yield
            raise
        value = yield
        if fixturedef.argname == "tmp_path" and test and test.session:
            test.session.name_variable("tmp_path", str(value))
        return value

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = self._test
        if test is None:
            return report
        sessions = [*self._fixtures.open, *filter(None, [test.session])]
        if call.when == "teardown":
            self._finish(test, report, call)
        elif call.when == "call" or not report.passed:
            test.has_run |= call.when == "call"
            is_xfail = report.skipped and hasattr(report, "wasxfail")
            if not (is_xfail or test.is_explained) and (explanation := self._problems(test)):
                reports.fail(report, explanation, call)
                test.is_explained = True
            test.results.add("xfailed" if is_xfail else report.outcome)
        if sessions and (report.failed or any(session.live for session in sessions)):
            reports.scrub(report, output_scrubber(sessions))
        return report

    def _problems(self, test: Attempt) -> str | None:
        found = [test.session.problems() if test.session else None, *self._fixtures.take_problems()]
        if self._backstop:
            found.append(self._backstop.problems())
            self._backstop.playback.verdict.problems.clear()
        return "\n\n".join(filter(None, found)) or None

    def _finish(self, test: Attempt, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        self._test = None
        test.results.add(report.outcome)
        outcomes = self._conclude(test, passed=test.is_sound)
        failure = None if test.is_explained or not outcomes else outcomes[0].failure
        if failure and "xfailed" in test.results:
            outcomes[0].notes.append(f"the test's expected failure hides this: {failure.splitlines()[0]}")
            failure = None
        outcomes += self._fixtures.take_outcomes()
        if explanation := "\n\n".join(filter(None, [failure, *self._fixtures.take_problems()])):
            reports.fail(report, explanation, call)
            test.results.add("failed")
            test.failed_in_teardown = True
        attach(report, outcomes)

    def _conclude(self, test: Attempt, *, passed: bool) -> list[Outcome]:
        with test.held:
            if test.session is None:
                return []
            outcome = test.session.conclude(passed=passed)
            if test.plan and test.plan.is_shared and outcome.action in _WROTE:
                self._writers.note_written(test.plan.path)
            return [outcome]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """After an interrupt, what was being recorded still becomes a draft."""
        summary = summary_of(self._config)
        if self._test:
            summary.add(self._test.item.nodeid, self._conclude(self._test, passed=False))
        summary.add("", self._fixtures.take_outcomes())
        if self._backstop and (failure := self._backstop.conclude(passed=False).failure):
            summary.notes.append(failure)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if self._mode != "off" and not self._config.pluginmanager.has_plugin("dsession"):
            from replayer.pytest_plugin.orphans import find_orphans

            summary.take_orphans(find_orphans(self._config, self.plan))
