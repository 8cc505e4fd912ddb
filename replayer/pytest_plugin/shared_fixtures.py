"""Fixtures that outlive a test. Each that a marked test uses gets a cassette of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest
from msgspec import structs

from replayer.cassette import Cassette, Interaction
from replayer.errors import ReplayerError
from replayer.intercept.guard import guard
from replayer.intercept.owners import Owner, owner
from replayer.pytest_plugin.attempt import Attempt
from replayer.pytest_plugin.marks import is_vcr_test, wants_cassette
from replayer.pytest_plugin.naming import fixture_path
from replayer.pytest_plugin.orphans import Orphans
from replayer.pytest_plugin.plans import commands_for, with_markers
from replayer.runs import under_way
from replayer.session.concluding import conclude
from replayer.session.outcome import Outcome
from replayer.session.plan import Plan
from replayer.settings import Settings
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.session.session import Session

# Set by vcr/: fits the plan of a fixture that only vcr tests use to its request and to one of those tests.
PLAN_FOR_VCR_TESTS = pytest.StashKey[Callable[[Plan, pytest.FixtureRequest, pytest.Item], Plan]]()
_OUTLINE = pytest.StashKey[Cassette | None]()


class _Use(NamedTuple):
    """One set-up of a fixture."""

    tear_down: Callable[[], None]
    # Those that have passed with it, in order.
    tests: dict[pytest.Item, None]


class SharedFixtures:
    def __init__(self, mode: str, settings: Settings, plan: Callable[[pytest.Item], Plan], orphans: Orphans) -> None:
        self._mode = mode
        self._settings = settings
        self._plan = plan
        self._orphans = orphans
        self.open: list[Session] = []
        self._uses: dict[Session, _Use] = {}
        # By cassette, since trying the last test's draft tears a fixture down, and it is then set up again.
        self._passed: dict[Path, dict[pytest.Item, None]] = {}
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
        for session in self.used_by(item) if self._mode == "record" else ():
            self._uses[session].tests[item] = None

    def start_over(self) -> list[pytest.Item]:
        """Tear down the fixtures that have had a false start. Returns the tests that passed with their old traffic."""
        tests: list[pytest.Item] = []
        for session, use in reversed(list(self._uses.items())):
            if session.mending and session.mending.false_start:
                if session in self.open:
                    with suppress(Exception):  # Its requests may be refused now.
                        use.tear_down()
                tests += use.tests if session.playback.request_count else ()
                del self._uses[session]
        # What the discarded attempt was told, the next one must hear.
        self._problems.clear()
        self._explained.clear()
        self._outcomes = [outcome for outcome in self._outcomes if outcome.action != "failed"]
        return tests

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
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest, test: Attempt | None
    ) -> Iterator[None]:
        if _is_pytests_own(fixture) or (self._settings.vcr and _only_configures_vcr(fixture)):
            yield
            return
        shared = guard().new_owner(f"the fixture {fixture.argname}", is_shared=True)
        users = self._users(request.node, fixture.argname)
        is_late = test is not None and test.item not in users
        users += [test.item] if test and is_late else []
        is_set_up = False
        teardown = ExitStack()
        # Finalizers run last to first: these after the fixture's own teardown.
        request.addfinalizer(lambda: self._finish(shared, passed=is_set_up))
        request.addfinalizer(teardown.close)
        try:
            with self._at_work(shared, test, lambda: self._open(shared, fixture, request, users)):
                if shared.session and is_late and test and test.session:
                    self._asked_for_late.add(shared.session)
                    test.session.fixtures.append(shared.session)
                yield
            is_set_up = True
        finally:
            request.addfinalizer(
                lambda: teardown.enter_context(self._at_work(shared, None, lambda: guard().resume(shared)))
            )

    @contextmanager
    def _at_work(self, shared: Owner, test: Attempt | None, enter: Callable[[], None]) -> Iterator[None]:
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
        marked = [item for item in users if wants_cassette(item)]
        if not marked:
            shared.serves_marked_tests = False
            return
        # vcrpy's files name no credentials, and are slow to read.
        node, outlines = request.node, [self._outline_of(item) for item in marked if not is_vcr_test(item)]
        plan = Plan(
            name=shared.name,
            settings=self._settings,
            commands=commands_for(node),
            namespace=fixture.argname,
            serves_unmarked_tests=len(marked) < len(users),
        )
        try:
            file = CassetteFile(fixture_path(_home_of(fixture, node), node, fixture.argname, request))
            settings, orphans = with_markers(node, self._settings), partial(self._orphans.named, file.own_path.name)
            wanted = replace(plan, settings=settings, file=file, mode=self._mode, orphans=orphans)
            # The fixture may only build a client or start an app, for the hosts that its tests call.
            also: list[Cassette] | None = list(filter(None, outlines))
            if not outlines:
                wanted = request.config.stash[PLAN_FOR_VCR_TESTS](wanted, request, marked[0])
                # Such a fixture may set the keys that are missing, for all tests, so none is made up for it.
                if not (under_way[-1].proof_folder or file.read(settings)):
                    also = None
            session = guard().open(shared, wanted, self.open, also=also)
        except ReplayerError as error:
            # Failing here would leave pytest's record of the fixture half made, so it runs with nothing to replay.
            session = guard().open(shared, plan)
            session.playback.report(str(error))
        self.open.append(session)
        tests = self._passed.setdefault(session.plan.file.own_path, {}) if session.plan.file else {}
        self._uses[session] = _Use(partial(fixture.finish, request), tests)  # type: ignore[arg-type]

    def _finish(self, shared: Owner, *, passed: bool) -> None:
        session = shared.session
        guard().end(shared)
        if session is None:
            return
        self.open.remove(session)
        outcome = conclude(session, passed=passed)
        if outcome.failure and session not in self._explained:
            self._problems.append(outcome.failure)
        self._outcomes.append(outcome)
        if not (session.mending and session.mending.false_start):
            del self._uses[session]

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
                if plan.file and (cassette := plan.file.read(plan.settings)):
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
