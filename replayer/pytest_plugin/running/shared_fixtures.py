"""Fixtures that outlive a test. Each that a marked test uses gets a cassette of its own."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from msgspec import structs

from replayer.cassette import Cassette, Interaction
from replayer.errors import ReplayerError
from replayer.intercept.guard import guard
from replayer.intercept.owners import Owner, owner
from replayer.modes import Mode
from replayer.pytest_plugin.marks import is_vcr_test, wants_cassette
from replayer.pytest_plugin.names.orphans import Orphans
from replayer.pytest_plugin.names.paths import fixture_path, module_folder
from replayer.pytest_plugin.running.plans import commands_for, with_markers
from replayer.pytest_plugin.running.running_test import RunningTest
from replayer.runs import Run
from replayer.session.concluding import conclude, has_written
from replayer.session.outcome import Outcome
from replayer.session.plan import Plan
from replayer.settings import Settings
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.session.session import Session

# Set by vcr/: fits the plan of a fixture that only vcr tests use to its request and to one of those tests.
PLAN_FOR_VCR_TESTS = pytest.StashKey[Callable[[Plan, pytest.FixtureRequest, pytest.Item], Plan]]()
_OUTLINE = pytest.StashKey[Cassette | None]()


@dataclass
class _SetUp:
    """One set-up of a fixture."""

    owner: Owner
    tear_down: Callable[[], None]
    session: Session | None = None
    is_open: bool = True

    @property
    def starts_over(self) -> bool:
        return self.session is not None and self.session.starts_over


class SharedFixtures:
    def __init__(self, run: Run, settings: Settings, plan: Callable[[pytest.Item], Plan], orphans: Orphans) -> None:
        self._run = run
        # A test's marker does not reach its fixtures.
        self._settings = settings.within(syntax="toml")
        self._plan = plan
        self._orphans = orphans
        self.open: list[Session] = []
        self._set_ups: list[_SetUp] = []
        # The tests that have passed with each cassette, in order. A fixture may be set up more than once for them.
        self._passed = defaultdict[Path, dict[pytest.Item, None]](dict)
        self._items_under: dict[pytest.Collector, list[pytest.Item]] = {}
        # The fixtures that a test has asked for only as it ran. Later tests may do so too, and nothing shows it.
        self._asked_for_late: set[Session] = set()
        self._outcomes: list[Outcome] = []
        self._problems: list[str] = []
        self._explained: set[Session] = set()

    def used_by(self, item: pytest.Item) -> list[Session]:
        names = getattr(item, "fixturenames", ())
        return [session for session in self.open if session.plan.namespace in names or session in self._asked_for_late]

    def note_passed(self, item: pytest.Item) -> None:
        for session in self.used_by(item) if self._run.mode.mends else ():
            if session.plan.file:
                self._passed[session.plan.file.own_path][item] = None

    def start_over(self) -> list[pytest.Item]:
        """Tear down the fixtures that get another attempt. Returns the tests that passed with their old traffic."""
        tests: list[pytest.Item] = []
        spoiled = [set_up for set_up in reversed(self._set_ups) if set_up.starts_over]
        for set_up in spoiled:
            if set_up.is_open:
                with suppress(Exception):  # Its requests may be refused now.
                    set_up.tear_down()
            if (session := set_up.session) and session.plan.file and session.playback.request_count:
                tests += self._passed[session.plan.file.own_path]
        self._set_ups = [set_up for set_up in self._set_ups if set_up.is_open]
        if spoiled:
            # What the discarded attempt was told, the next one must hear.
            self._problems.clear()
            self._explained.clear()
            self._outcomes = [outcome for outcome in self._outcomes if has_written(outcome)]
        return tests

    def abandon(self) -> None:
        """pytest runs no finalizer of a fixture whose set-up was interrupted."""
        for set_up in self._set_ups[::-1]:
            if set_up.is_open and set_up.session:
                set_up.session.has_failed = True
                self._finish(set_up)

    def take_outcomes(self) -> list[Outcome]:
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def take_problems(self) -> list[str]:
        """Those that no test has been told of yet."""
        problems, self._problems = self._problems, []
        for session in self.open:
            if session not in self._explained and (found := session.problems()):
                self._explained.add(session)
                problems.append(found)
        return problems

    @contextmanager
    def setting_up(
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest, test: RunningTest | None
    ) -> Iterator[None]:
        if _is_pytests_own(fixture) or (self._settings.vcr and _only_configures_vcr(fixture)):
            yield
            return
        shared = guard().new_owner(f"the fixture {fixture.argname}", is_shared=True)
        users = self._users(request.node, fixture.argname)
        is_late = test is not None and test.item not in users
        users += [test.item] if test and is_late else []
        set_up = _SetUp(shared, partial(fixture.finish, request))  # type: ignore[arg-type]
        self._set_ups.append(set_up)
        teardown = ExitStack()
        # Finalizers run last to first: these after the fixture's own teardown.
        request.addfinalizer(lambda: self._finish(set_up))
        request.addfinalizer(teardown.close)
        try:
            with self._at_work(shared, test, lambda: self._open(shared, fixture, request, users)):
                set_up.session = shared.session
                if shared.session and is_late and test and test.session:
                    self._asked_for_late.add(shared.session)
                    test.session.fixtures.append(shared.session)
                yield
        except BaseException:
            if shared.session:
                shared.session.has_failed = True
            raise
        finally:
            request.addfinalizer(
                lambda: teardown.enter_context(self._at_work(shared, None, lambda: guard().resume(shared)))
            )

    @contextmanager
    def _at_work(self, shared: Owner, test: RunningTest | None, enter: Callable[[], None]) -> Iterator[None]:
        """A test that asks for a wider fixture as it runs does not get that fixture's traffic or threads."""
        with ExitStack() as undo:
            if test and guard().pause(test.owner):
                undo.callback(guard().resume, test.owner)
            undo.callback(owner.set, owner.get())
            owner.set(shared)
            enter()
            undo.callback(guard().pause, shared)
            yield

    def _open(
        self, shared: Owner, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest, users: list[pytest.Item]
    ) -> None:
        node, marked = request.node, [item for item in users if wants_cassette(item)]
        home = _home_of(fixture, node)
        shared.serves_marked_tests = bool(marked)
        if not (marked or module_folder(home).is_dir()):
            return
        plan = Plan(
            name=shared.name,
            settings=self._settings,
            commands=commands_for(node),
            run=self._run,
            namespace=fixture.argname,
            serves_unmarked_tests=len(marked) < len(users),
        )
        try:
            file = CassetteFile(fixture_path(home, node, fixture.argname, request))
            if not (marked or file.own_path.exists()):
                return
            wanted, also = self._plan_with(file, plan, request, marked or users)
            session = guard().open(shared, wanted, self.open, also=also)
        except ReplayerError as error:
            # Failing here would leave pytest's record of the fixture half made, so it runs with nothing to replay.
            session = guard().open(shared, plan)
            session.playback.report(str(error))
        self.open.append(session)

    def _plan_with(
        self, file: CassetteFile, plan: Plan, request: pytest.FixtureRequest, users: list[pytest.Item]
    ) -> tuple[Plan, list[Cassette] | None]:
        """Also the cassettes whose credentials it needs: it may build a client for the hosts that its tests call."""
        marked, run = list(filter(wants_cassette, users)), self._run
        plan = replace(
            plan,
            settings=with_markers(request.node, self._settings),
            file=file,
            # Only a marked test can prove a recording.
            mode=run.mode if marked or not run.mode.writes else Mode.REPLAY,
            can_repeat=run.can_repeat,
            orphans=partial(self._orphans.named, file.own_path.name),
        )
        # vcrpy's files name no credentials, and are slow to read.
        outlines = [self._outline_of(item) for item in marked if not is_vcr_test(item)]
        if outlines or not (users and PLAN_FOR_VCR_TESTS in request.config.stash):
            return plan, list(filter(None, outlines))
        adapted = request.config.stash[PLAN_FOR_VCR_TESTS](plan, request, users[0])
        # Such a fixture may set the keys that are missing, for all tests, so none is made up for it.
        has_keys = run.is_proof or file.own_path.exists() or file.own_path in run.unproved
        return adapted if marked else replace(adapted, mode=plan.mode), [] if has_keys else None

    def _finish(self, set_up: _SetUp) -> None:
        session, set_up.is_open = set_up.owner.session, False
        if not self._run.mode.mends:
            self._set_ups = [other for other in self._set_ups if other.is_open]
        guard().end(set_up.owner)
        if session is None or session not in self.open:
            return
        self.open.remove(session)
        outcome = conclude(session, passed=not session.has_failed)
        outcome.is_fixture = True
        if outcome.failure and session not in self._explained:
            self._problems.append(outcome.failure)
        self._outcomes.append(outcome)

    def _users(self, node: pytest.Collector, fixture: str) -> list[pytest.Item]:
        if not self._items_under:
            for item in node.session.items:
                for ancestor in item.listchain():
                    self._items_under.setdefault(ancestor, []).append(item)  # type: ignore[arg-type]
        return [item for item in self._items_under.get(node, ()) if fixture in getattr(item, "fixturenames", ())]

    def _outline_of(self, item: pytest.Item) -> Cassette | None:
        """A test's cassette without its bodies. Each wide fixture needs those of all its tests."""
        if _OUTLINE not in item.stash:
            item.stash[_OUTLINE] = None
            with suppress(ReplayerError):  # The test itself will say what is wrong.
                plan = self._plan(item)
                if plan.file and (
                    cassette := plan.file.read(plan.settings, self._run.unproved.get(plan.file.own_path))
                ):
                    requests = [
                        Interaction(structs.replace(call.request, body=b""), None, unverified=call.unverified)
                        for call in cassette.interactions
                    ]
                    item.stash[_OUTLINE] = structs.replace(cassette, interactions=requests)
        return item.stash[_OUTLINE]


def _is_pytests_own(fixture: pytest.FixtureDef[Any]) -> bool:
    """Those with a leading underscore run the user's `setup_module` and `setUpClass`."""
    return str(getattr(fixture.func, "__module__", "")).startswith("_pytest.") and not fixture.argname.startswith("_")


def _only_configures_vcr(fixture: pytest.FixtureDef[Any]) -> bool:
    """`vcr_config` has to see the real keys, so that it can filter them."""
    return fixture.argname == "vcr_config" or str(getattr(fixture.func, "__module__", "")).startswith("replayer.")


def _home_of(fixture: pytest.FixtureDef[Any], node: pytest.Collector) -> Path:
    """The file whose folder of cassettes holds the fixture's: its tests' module, or else the one that defines it."""
    if node.path.is_file():
        return node.path
    root = node.config.rootpath
    source = Path(getattr(getattr(inspect.unwrap(fixture.func), "__code__", None), "co_filename", ""))
    is_the_projects = source.is_relative_to(root) and "site-packages" not in source.relative_to(root).parts
    return source if is_the_projects else root / "conftest.py"
