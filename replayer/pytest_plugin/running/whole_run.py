"""Keeping the guard up from before conftest.py is imported until the run ends."""

from tempfile import gettempdir

import pytest

from replayer.hosts.rules import HostRules
from replayer.intercept.guard import guard
from replayer.intercept.owners import Owner
from replayer.pytest_plugin.run_config import WHOLE_RUN, run_of, settings_of
from replayer.runs import Run
from replayer.server.ports import owner_of
from replayer.session.concluding import conclude
from replayer.session.outcome import Outcome
from replayer.session.plan import Commands, Plan
from replayer.settings import Settings

_OFFLINE = "--cassettes=offline allows no network, and only marked tests have cassettes."


class WholeRun:
    def __init__(self, config: pytest.Config, run: Run, settings: Settings) -> None:
        self._run = run
        self._guard = guard()
        self._rules = HostRules(settings, (), loopback_calls="llm", owner_of=owner_of, environ=self._guard.real_environ)
        self._guard.start_run(self._rules)
        config.add_cleanup(self.end)
        # With `offline`, its session takes whatever belongs to no marked test.
        self._offline: Owner | None = None
        if run.mode.guards == "everyone":
            self._offline = self._guard.new_owner("the test run", is_shared=True)
            plan = Plan(
                name="the test run",
                settings=settings,
                commands=Commands("", ""),
                absence=_OFFLINE,
                loopback_calls="none",
            )
            self._guard.open(self._offline, plan, also=None)

    def note_test(self, *, is_marked: bool) -> None:
        guard().routing.between_tests = self._rules if is_marked else None

    def take_problems(self) -> str | None:
        if not (self._offline and (session := self._offline.session)):
            return None
        problems = session.problems()
        session.playback.verdict.problems.clear()
        return problems

    def conclude(self) -> Outcome | None:
        self._guard.routing.between_tests = None
        if not (self._offline and (session := self._offline.session)):
            return None
        self._guard.end(self._offline)
        return conclude(session, passed=False)

    def end(self) -> None:
        self.conclude()
        self._guard.end_run(self._rules)

    def pytest_collection_finish(self) -> None:
        """A module may probe a provider as it is imported. In a proof that is refused, but says nothing of a test."""
        if self._run.is_proof:
            self.take_problems()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        """Each worker has a guard of its own, and needs the real environment for it."""
        self.end()


def whole_run_of(config: pytest.Config) -> WholeRun | None:
    """Puts the guard up, unless it is up already or the mode is `off`."""
    if (run := run_of(config)).mode.guards == "nobody":
        return None
    whole_run: WholeRun | None = config.pluginmanager.get_plugin(WHOLE_RUN)
    if whole_run is None:
        try:
            whole_run = WholeRun(config, run, settings_of(config))
        except OSError as error:
            raise pytest.UsageError(f"Replayer can't start: {error}. Its files go in {gettempdir()}") from None
        config.pluginmanager.register(whole_run, WHOLE_RUN)
    return whole_run
