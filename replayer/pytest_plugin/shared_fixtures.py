"""Fixtures that outlive a test. One of module or class scope gets a cassette of its own, and a wider one gets none."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pytest

from replayer.cassette import Cassette
from replayer.errors import ReplayerError
from replayer.intercept import scope
from replayer.pytest_plugin import is_vcr_test, wants_cassette
from replayer.pytest_plugin.naming import fixture_path, plain_name
from replayer.pytest_plugin.plans import Plan, commands_for, with_markers
from replayer.session.outcome import Outcome
from replayer.session.place import Place
from replayer.session.session import Session
from replayer.settings import Settings

# Tests that were recorded with the fixture and sent nothing. That they have no cassette is no reason to go live.
_SILENT_TESTS = "testsWithoutTraffic"
_SENT_NOTHING = pytest.StashKey[bool]()


class SharedFixtures:
    def __init__(self, mode: str, settings: Settings, plan: Callable[[pytest.Item], Plan]) -> None:
        self._mode = mode
        self._settings = settings
        self._plan = plan
        self.open: list[Session] = []
        self._items_under: dict[pytest.Collector, list[pytest.Item]] = {}
        self._outcomes: list[Outcome] = []
        self._problems: list[str] = []
        self._explained: set[Session] = set()

    def used_by(self, item: pytest.Item) -> list[Session]:
        return [session for session in self.open if session.namespace in getattr(item, "fixturenames", ())]

    def have_recorded(self, sessions: list[Session]) -> bool:
        live = [session for session in sessions if session.live]
        for session in live:
            session.sync()
        return any(session.playback.request_count for session in live)

    def note_ended(self, item: pytest.Item, session: Session) -> None:
        item.stash[_SENT_NOTHING] = session.cassette is None and not (
            session.recording and session.recording.interactions
        )

    def take_outcomes(self) -> list[Outcome]:
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def take_problems(self) -> list[str]:
        """Each fixture's problems are told once, by the test under which they show."""
        problems, self._problems = self._problems, []
        for session in self.open:
            if session not in self._explained and (found := session.problems()):
                self._explained.add(session)
                problems.append(found)
        return problems

    @contextmanager
    def setting_up(
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest, test: Session | None
    ) -> Iterator[None]:
        with ExitStack() as undo:
            # A test that asks for a wider fixture as it runs does not get that fixture's traffic or threads.
            if test and test.scope in scope.running:
                test.pause()
                undo.callback(test.resume)
            undo.callback(scope.owner.reset, scope.owner.set(scope.NOBODY))
            session = self._session_for(fixture, request) if fixture.scope in ("module", "class") else None
            if session is None:
                yield
                return
            self.open.append(session)
            is_set_up = False
            # Finalizers run last to first: this one after the fixture's teardown, and `resume` before it.
            request.addfinalizer(lambda: self._finish(session, request.node, passed=is_set_up))
            try:
                yield
                is_set_up = True
            finally:
                session.pause()
                request.addfinalizer(session.resume)

    def _session_for(self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> Session | None:
        users = self._users(request.node, fixture.argname)
        marked = [item for item in users if wants_cassette(item) and not is_vcr_test(item)]
        if not marked or not isinstance(request.node, pytest.Collector):
            return None
        parameter = (
            _parameter_name(request.param, getattr(request, "param_index", 0)) if hasattr(request, "param") else None
        )
        place = Place(fixture_path(request.node, fixture.argname, parameter))
        try:
            session = self._start(
                place, fixture.argname, request.node, marked, keeps_real_credentials=len(marked) < len(users)
            )
        except ReplayerError as error:
            # Failing here would leave pytest's record of the fixture half made, so it runs with nothing to replay.
            self._problems.append(str(error))
            session = Session(fixture.argname, None, self._settings, "replay", commands_for(request.node))
            session.namespace = fixture.argname
            self._explained.add(session)
            session.start()
        return session

    def _start(
        self,
        place: Place,
        name: str,
        node: pytest.Collector,
        marked: list[pytest.Item],
        *,
        keeps_real_credentials: bool,
    ) -> Session:
        settings = with_markers(node, self._settings)
        cassettes = {plain_name(item): self._cassette_of(item) for item in marked}
        mode = self._mode
        if mode == "record":
            own = place.read(settings)
            silent = own.notes.get(_SILENT_TESTS, []) if own else []
            for test, cassette in cassettes.items():
                if cassette.unverified if cassette else test not in silent:
                    mode = "rerecord"
        session = Session(f"the fixture {name}", place, settings, mode, commands_for(node))
        session.namespace, session.parents, session.scope.serves_tests = name, list(self.open), True
        # The fixture may only build a client, for the hosts that its tests call.
        session.dummy_sources += filter(None, cassettes.values())
        session.keeps_real_credentials = keeps_real_credentials
        session.start()
        return session

    def _finish(self, session: Session, node: pytest.Collector, *, passed: bool) -> None:
        self.open.remove(session)
        session.stop()
        if session.recording:
            tests = self._users(node, session.namespace)
            silent = {
                plain_name(item) for item in tests if wants_cassette(item) and item.stash.get(_SENT_NOTHING, False)
            }
            silent.update(session.cassette.notes.get(_SILENT_TESTS, []) if session.cassette else ())
            session.recording.notes |= {_SILENT_TESTS: sorted(silent)} if silent else {}
        outcome = session.conclude(passed=passed)
        if outcome.failure and session not in self._explained:
            self._problems.append(outcome.failure)
        self._outcomes.append(outcome)

    def _users(self, node: pytest.Collector, fixture: str) -> list[pytest.Item]:
        if not self._items_under:
            for item in node.session.items:
                for ancestor in item.listchain()[:-1]:
                    self._items_under.setdefault(ancestor, []).append(item)  # type: ignore[arg-type]
        return [item for item in self._items_under.get(node, ()) if fixture in getattr(item, "fixturenames", ())]

    def _cassette_of(self, item: pytest.Item) -> Cassette | None:
        with suppress(ReplayerError):  # The test itself will say what is wrong.
            plan = self._plan(item)
            return Place(plan.path).read(plan.settings)
        return None


def _parameter_name(value: object, index: int) -> str:
    return str(value) if isinstance(value, str | int | float | None) else str(index)
