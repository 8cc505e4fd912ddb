"""Runs tests under their sessions."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from replayer.errors import ReplayerError
from replayer.intercept.guard import guard
from replayer.intercept.owners import THE_RUN, Owner, owner
from replayer.modes import Mode
from replayer.proof.candidates import Use
from replayer.pytest_plugin.marks import is_vcr_test, wants_cassette
from replayer.pytest_plugin.names.orphans import Orphans, find_orphans
from replayer.pytest_plugin.names.paths import Names
from replayer.pytest_plugin.output import reports
from replayer.pytest_plugin.output.summary import attach, note_uses, summary_of
from replayer.pytest_plugin.run_config import collected_items, run_of, settings_of
from replayer.pytest_plugin.running import dummy_env
from replayer.pytest_plugin.running.plans import own_path, plan_for, read_path
from replayer.pytest_plugin.running.running_test import RunningTest
from replayer.pytest_plugin.running.shared_fixtures import SharedFixtures
from replayer.pytest_plugin.running.whole_run import WholeRun
from replayer.pytest_plugin.running.writers import Writers
from replayer.session.background import await_background_calls
from replayer.session.concluding import conclude, has_settled_cassette
from replayer.session.outcome import Outcome
from replayer.session.plan import Plan
from replayer.store import drafts
from replayer.store.lookup_files import mend_conflicts

if TYPE_CHECKING:
    from replayer.session.session import Session


class Runner:
    def __init__(self, config: pytest.Config, whole_run: WholeRun | None) -> None:
        """`whole_run` is None with `--cassettes=off`."""
        self._config = config
        self._whole_run = whole_run
        self._run = run_of(config)
        self._settings = settings_of(config)
        self._writers = Writers(self._run, is_worker=hasattr(config, "workerinput"))
        self._orphans = Orphans(config, lambda item: read_path(self.plan(item)))
        self.fixtures = SharedFixtures(self._run, self._settings, self.plan, self._orphans)
        self._test: RunningTest | None = None
        self._names: Names | None = None
        self.last: RunningTest
        summary_of(config)
        if self._run.mode.mends:
            mend_conflicts(self._settings.root)

    def plan(self, item: pytest.Item) -> Plan:
        # Not a property: pytest 8 reads a plugin's attributes before it has collected anything.
        self._names = self._names or Names(collected_items(self._config))
        return plan_for(item, self._settings, self._names, self._orphans.of_tests)

    def has_draft(self, item: pytest.Item) -> bool:
        with suppress(ReplayerError):  # The test itself will say what is wrong.
            return drafts.draft_path(own_path(self.plan(item))).exists()
        return False

    def owner_with_session(self, item: pytest.Item, plan: Plan | None = None) -> Owner:
        """The running test, whose session starts now if it has none."""
        test = self._test or self._begin(item)
        try:
            if test.session is None:
                self._start(test, plan or self.plan(item))
            return test.owner
        except ReplayerError as error:
            message = str(error)
        pytest.fail(message, pytrace=False)

    def _begin(self, item: pytest.Item) -> RunningTest:
        if self._test:  # A plugin is trying the test again, and has made no report of its teardown.
            self._conclude(self._test, passed=False)
        self._run.temporary_folders.pop("tmp_path", None)
        self._test = self.last = RunningTest(item, guard().new_owner(item.nodeid))
        owner.set(self._test.owner)
        return self._test

    def _start(self, test: RunningTest, plan: Plan) -> None:
        fixtures = self.fixtures.used_by(test.item)
        if plan.is_shared and plan.mode.writes and self._writers.wait_for_turn(own_path(plan), plan.name, test.held):
            plan = replace(plan, mode=Mode.REPLAY)
        test.session = guard().open(test.owner, plan, fixtures)
        # Added before any function-scoped fixture's own finalizer, so it runs after them all.
        test.item.addfinalizer(lambda: self._stop(test))

    def _stop(self, test: RunningTest) -> None:
        try:
            if test.session and test.is_sound:
                await_background_calls(test.session)
        finally:
            guard().end(test.owner)
            owner.set(THE_RUN)
        if test.session and test.is_sound:
            self.fixtures.note_passed(test.item)

    def _start_if_due(self, test: RunningTest | None) -> None:
        if test is None or not self._whole_run:
            return
        if test.session:
            guard().renew_hooks()
        elif wants_cassette(test.item) and not is_vcr_test(test.item):
            self.owner_with_session(test.item)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if not self._whole_run:
            return (yield)
        self._whole_run.note_test(is_marked=wants_cassette(item))
        guard().renew_hooks()
        test = self._begin(item)
        yield
        self._start_if_due(test)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        test = self._test
        if not self._whole_run:
            return (yield)
        if fixturedef.scope != "function":
            with self.fixtures.setting_up(fixturedef, request, test):
                return _noting_folder(request, (yield))
        try:
            self._start_if_due(test)
        except BaseException:
            # pytest wants the fixture set up, and its result stored, before it hears of a failure.
            yield
            raise
        return _noting_folder(request, (yield))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        if not (test := self._test):
            return (yield)
        test.has_run = test.is_in_body = True
        try:
            return (yield)
        finally:
            test.is_in_body = False

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._test and self._test.session and not self._test.owner.has_ended:
            # This runs after other plugins' hooks, and before the fixtures' own teardown.
            item.addfinalizer(guard().renew_hooks)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        failures = self._run.failures
        report = yield
        test = self._test
        if test is None:
            attach(report, [block for block in self._take_blocks() if report.failed or not block.failure])
            return report
        if call.when == "teardown":
            self._finish(test, report, call)
        elif test.is_in_body and report.skipped:
            # A skipped subtest is only a branch that the test did not take.
            self._run.failures = failures
        elif call.when == "call" or not report.passed:
            is_xfail = report.skipped and hasattr(report, "wasxfail")
            if not (is_xfail or test.is_explained) and (explanation := self._problems(test)):
                reports.fail(report, explanation, call)
                test.is_explained = True
            elif report.failed and call.excinfo and test.session and not test.session.live:
                dummy_env.advise(report, call.excinfo.value, test.session.settings, test.session.cassette)
            if report.failed and test.session and (note := test.session.note_on_clock):
                report.sections.append(("replayer", note))
            test.results.add("xfailed" if is_xfail else report.outcome)
        return report

    def _problems(self, test: RunningTest) -> str | None:
        own = test.session.problems() if test.session else None
        # A test can't be trusted on a fixture that went wrong, though an earlier test or try has failed for it.
        fixtures = [session.problems() for session in self.fixtures.used_by(test.item)]
        return "\n\n".join(dict.fromkeys(filter(None, [own, *fixtures, *self._problems_of_others()]))) or None

    def _problems_of_others(self) -> list[str | None]:
        return [*self.fixtures.take_problems(), self._whole_run.take_problems() if self._whole_run else None]

    def _take_blocks(self) -> list[Outcome]:
        outcomes, self._run.outcomes = self._run.outcomes, []
        return outcomes

    def _finish(self, test: RunningTest, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        test.results.add(report.outcome)
        outcomes = self._conclude(test, passed=test.is_sound)
        failure = None if test.is_explained or not outcomes else outcomes[0].failure
        if failure and "xfailed" in test.results:
            outcomes[0].notes.append(f"the test's expected failure hides this: {failure.splitlines()[0]}")
            failure = outcomes[0].failure = None
        if explanation := "\n\n".join(filter(None, [failure, *self._problems_of_others()])):
            reports.fail(report, explanation, call)
            test.results.add("failed")
            test.failed_in_teardown = True
        # A test may expect its block to fail.
        blocks = [block for block in self._take_blocks() if not block.failure or "failed" in test.results]
        attach(report, [*outcomes, *self.fixtures.take_outcomes(), *blocks])
        note_uses(report, self._uses(test))

    def _uses(self, test: RunningTest) -> dict[Path, Use]:
        """The cassettes that the test had a part in, which its proof may need."""
        if not (self._run.mode.writes or self._run.unproved):
            return {}
        own = test.session
        fixtures = own.fixtures if own and own.settings.prove else []
        own_and_blocks = [session for session in self._run.sessions if not session.plan.namespace]
        return {
            own_path(session.plan): Use(test.has_passed, session.plan.namespace, session.plan.is_shared)
            for session in (*fixtures, *own_and_blocks)
            if session.plan.file
        }

    def _conclude(self, test: RunningTest, *, passed: bool) -> list[Outcome]:
        self._test = None
        with test.held:
            guard().end(test.owner)
            owner.set(THE_RUN)
            session: Session | None = test.session
            if session is None:
                return []
            outcome = conclude(session, passed=passed)
            if session.plan.is_shared and has_settled_cassette(session, outcome):
                self._writers.note_written(own_path(session.plan), session.plan.name)
            return [outcome]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """After an interrupt, what was being recorded still becomes a draft."""
        summary = summary_of(self._config)
        if test := self._test:
            summary.add(test.item.nodeid, self._conclude(test, passed=False))
        self.fixtures.abandon()
        summary.add("", [*self.fixtures.take_outcomes(), *self._take_blocks()])
        if not self._whole_run:
            return
        offline = self._whole_run.conclude()
        for failure in filter(None, [*self.fixtures.take_problems(), offline.failure if offline else None]):
            summary.notes.append(failure)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if not self._config.pluginmanager.has_plugin("dsession"):
            summary.take_orphans(find_orphans(self._config, lambda item: read_path(self.plan(item))))


def _noting_folder(request: pytest.FixtureRequest, value: Any) -> Any:
    """Takes a fixture's value, and gives it back."""
    folders = run_of(request.config).temporary_folders
    if request.fixturename == "tmp_path":
        folders["tmp_path"] = str(value)
    elif request.fixturename in ("tmp_path_factory", "tmpdir_factory") and hasattr(value, "getbasetemp"):
        folders["basetemp"] = str(value.getbasetemp())
    return value
