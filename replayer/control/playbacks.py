"""The playbacks of one server. Each is a session, as a pytest test's is."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import msgspec

from replayer.api import Replay
from replayer.control.clocks import SharedClock
from replayer.control.folder import Folder, Test
from replayer.control.lanes import Lanes
from replayer.errors import MissingCassetteError, UsageError
from replayer.intercept.owners import Owner
from replayer.modes import Mode, mode_named
from replayer.playback.faults import Hold
from replayer.playback.script_file import add_scripts, has_replies
from replayer.runs import Run
from replayer.server.gate import Gate
from replayer.session.concluding import conclude, has_settled_cassette
from replayer.session.outcome import Outcome
from replayer.session.plan import Commands, Plan
from replayer.session.session import Session
from replayer.settings import Settings, Syntax
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.control.trial import Proving

_NO_CASSETTE = "the playback was given no cassette, and there is no script."
_SECONDS_FOR_A_TURN = 120
_ALL_PORTS = range(1 << 16)


class Opening(msgspec.Struct, forbid_unknown_fields=True):
    cassette: str | None = None
    test: Test | None = None
    mode: str | None = None
    upstream: str | None = None
    script: dict[str, Any] | None = None
    settings: dict[str, Any] = {}
    # The id of this test's last try.
    replaces: str | None = None
    # How a failure spells the settings that it suggests.
    syntax: Syntax = "toml"
    # The npm package's. It shows each verdict itself.
    lane: str | None = None
    zone: tuple[str, int] | None = None
    # The runner will not end by itself, so no proof could follow.
    watching: bool = False


class Played(NamedTuple):
    """A test's part in one cassette."""

    test: Test
    key: Path
    outcome: Outcome
    has_passed: bool
    # Other tests may name the same file.
    is_shared: bool


@dataclass
class Opened:
    session: Session
    opening: Opening
    # Why it replays although the run records.
    caveat: str = ""
    id: str = field(default_factory=lambda: token_hex(8))
    holds: list[Hold] = field(default_factory=list)
    # Set when the test's function has ended.
    is_over: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        owner = Owner(self.session.plan.name)
        owner.session = self.session
        self.replay = Replay(owner)
        ticking, recorded = self.session.set_clock, self.session.clock
        self.clock = SharedClock(ticking, recorded) if ticking and recorded and self.opening.lane else None

    @property
    def is_light(self) -> bool:
        """It only replays, and only through the suite's gate. So it waits for nothing, and needs no port of its own."""
        mode = self.session.plan.mode
        return bool(self.opening.lane) and not (mode.writes or mode.goes_live)

    def add_script(self, document: dict[str, Any]) -> list[int]:
        """Returns the numbers of its holds."""
        if has_replies(document):
            self.session.go_offline()
            self.session.rules.ports_to_ask = _ALL_PORTS
        first = len(self.holds)
        self.holds += add_scripts(self.session.playback, document, "script")
        return list(range(first, len(self.holds)))

    def let_through(self, number: int, events: int | None) -> None:
        if number >= len(self.holds):
            raise UsageError(f"there is no hold {number}: this playback has {len(self.holds)}, numbered from 0")
        if events is None:
            self.holds[number].release()
        else:
            self.holds[number].step(events)

    def stalls(self) -> bool:
        """Whether the test's function is still running a second after a problem."""
        return bool(self.session.playback.verdict.problems) and not self.is_over.wait(1)

    def awaits_the_runner(self) -> bool:
        """Stop a playback that would write if its test passed. False if its verdict need not wait for that."""
        session = self.session
        if not (_may_write(session.plan) or session.plan.brief):
            return False
        session.stop()
        if session.partial:
            session.partial.review(passed=True)
            if session.partial.would_empty_cassette:
                return False
        return not session.problems()


class Playbacks:
    """Its methods run on many threads at once."""

    def __init__(
        self, folder: Folder, settings: Settings, commands: Commands, run: Run, proving: "Proving | None"
    ) -> None:
        self._proving = proving
        self._folder = folder
        self._commands = commands
        # Work that is derived from settings is cached by their identity.
        self._settings = {syntax: settings.within(syntax=syntax) for syntax in get_args(Syntax)}
        self._run = run
        # Takes the traffic of clients that keep their real base URL.
        self.gate: Gate
        # The route variables that the suite has from cassettes alone.
        self.borrowed_routes: Mapping[str, str] = {}
        # Where a cassette has a server on loopback, which need not be running.
        self.recorded_ports: set[int] = set()
        self._open: dict[str, Opened] = {}
        self.lanes = Lanes(lambda token: self.gate.forget(token))
        # By test: which load of its file ran it last, and as which playbacks.
        self._latest: dict[tuple[str, ...], tuple[str, list[str]]] = {}
        self._closing: set[str] = set()
        # By playback. A try that was replaced is in neither.
        self.outcomes: dict[str, Outcome] = {}
        self.failures: dict[str, str] = {}
        self.played: dict[str, Played] = {}
        self._changed = threading.Condition()
        # By cassette: whether a playback may be writing it now, and which one has.
        self._busy: set[Path] = set()
        self._writers: dict[Path, str] = {}

    def find(self, name: str) -> Opened | None:
        return self._open.get(name)

    def url_of(self, opened: Opened) -> str:
        if opened.is_light:
            port = self.gate.steer(opened.opening.lane or "", "127.0.0.1", self.gate.port, is_child=True)
            return f"http://127.0.0.1:{port}"
        return opened.session.url

    @property
    def only_replays(self) -> bool:
        return not (self._run.mode.writes or self._run.mode.goes_live)

    def open(self, opening: Opening) -> Opened | None:
        """None for a test that a proof leaves out."""
        plan = self._plan(opening)
        if self._proving and opening.lane and opening.test and self._proving.skips(opening.test, plan.file):
            return None
        self._wait_for_turn(plan)
        same_test = self._playbacks_of(opening.test) if opening.test else []
        self._drop(opening.replaces)
        try:
            opened = self._start(plan, opening)
        except BaseException:
            self._end_turn(plan)
            raise
        if opened.caveat:
            self._end_turn(plan)
        self._open[opened.id] = opened
        same_test.append(opened.id)
        if opening.lane:
            self.lanes.enter(opening.lane, opened.session)
            self.gate.sever(opened.session.rules)
        return opened

    def _playbacks_of(self, test: Test) -> list[str]:
        """Those since its file was loaded. Earlier ones no longer count, so an edited test records again."""
        key = (test.file, *test.names)
        load, ids = self._latest.get(key, (test.load, []))
        if load != test.load:
            while ids:
                self._drop(ids.pop())
        self._latest[key] = test.load, ids
        return ids

    def _drop(self, playback: str | None) -> None:
        if playback:
            self.failures.pop(playback, None)
            if not (playback in self.outcomes and self.outcomes[playback].unproved):
                self.outcomes.pop(playback, None)
                self.played.pop(playback, None)
            for path in [path for path, writer in tuple(self._writers.items()) if writer == playback]:
                del self._writers[path]

    def close(self, opened: Opened, *, passed: bool, expects_problems: bool = False, error: str = "") -> dict[str, Any]:
        """Returns the verdict, as the API gives it. `error` is what the test threw."""
        with self._changed:
            if opened.id in self._closing or opened.id not in self._open:
                raise UsageError(f"the playback {opened.id} is closed already")
            self._closing.add(opened.id)
        try:
            return self._conclude(opened, passed=passed, expects_problems=expects_problems, error=error)
        except Exception as failure:
            self.failures[opened.id] = f"{opened.session.plan.name} could not be closed: {failure!r}"
            raise
        finally:
            del self._open[opened.id]
            self.gate.forget(opened.id)
            if opened.clock:
                opened.clock.remove()
            self.lanes.leave(opened.opening.lane or "", opened.session)
            self._end_turn(opened.session.plan)
            with self._changed:
                self._closing.remove(opened.id)
                self._changed.notify_all()

    def close_all(self) -> None:
        """Nobody has vouched for what was left open, so it may not become a cassette."""
        with self._changed:
            self._changed.wait_for(lambda: not self._closing)
        for opened in tuple(self._open.values()):
            plan = opened.session.plan
            self.close(opened, passed=not _may_write(plan))
            if _may_write(plan):
                self.failures.setdefault(opened.id, f"{plan.name} was never closed, so its cassette was not written.")

    def _plan(self, opening: Opening) -> Plan:
        if "scrub_hook" in opening.settings:
            raise UsageError("scrub_hook runs code, so it can be set only in pyproject.toml")
        given = opening.settings | ({} if opening.upstream is None else {"upstream": opening.upstream})
        if self._run.proves and (opening.watching or not opening.lane):
            given["prove"] = False
        settings = self._settings[opening.syntax].override(given, "settings")
        file, mode = (
            self._folder.file_for(opening.cassette, opening.test),
            self._run.mode if self._proving else self._checked(opening.mode or self._run.mode),
        )
        if file and opening.test is None and not mode.goes_live and not os.path.lexists(file.path):
            raise MissingCassetteError(f"{file.name} does not exist. Record it with {self._commands.record}")
        if file and opening.cassette and mode.writes and not mode.replays:
            file.check_replaceable()
        return Plan(
            name=opening.test.id if opening.test else opening.cassette or "the playback",
            settings=settings,
            commands=self._commands,
            mode=mode if file or mode.guards == "nobody" else Mode.REPLAY,
            run=self._run,
            can_repeat=True,
            file=file,
            absence=None if file else _NO_CASSETTE,
            orphans=self._folder.unclaimed if opening.test else None,
            zone=opening.zone,
        )

    def _checked(self, name: str) -> Mode:
        mode = mode_named(name)
        if mode.goes_live and self._run.mode.guards == "everyone":
            raise UsageError(f"the mode '{mode}' may go live, and the server runs with --cassettes=offline")
        # `record` checks each request that would go live.
        if mode.goes_live and not mode.reuses and self.borrowed_routes:
            raise UsageError(
                f"the mode '{mode}' may go live, but {min(self.borrowed_routes)} was set from a cassette. "
                f"Start the server with --cassettes={mode}"
            )
        return mode

    def _start(self, plan: Plan, opening: Opening) -> Opened:
        caveat = ""
        if plan.file and opening.mode is None and _may_write(plan) and plan.file.own_path in self._writers:
            caveat = f"Another test has made or confirmed {plan.file.name}, so this one only replays it."
            plan = replace(plan, mode=Mode.REPLAY, file=CassetteFile(plan.file.path))
        opened = Opened(Session(plan, os.environ.copy), opening, caveat)
        opened.session.join(self.gate)
        opened.session.rules.ports_to_ask = self.recorded_ports
        if opened.session.partial:
            opened.session.partial.note_variables(self.borrowed_routes)
        try:
            opened.add_script(opening.script or {})
        except UsageError:
            opened.session.stop()
            raise
        return opened

    def _conclude(self, opened: Opened, *, passed: bool, expects_problems: bool, error: str) -> dict[str, Any]:
        session, plan = opened.session, opened.session.plan
        outcome = conclude(session, passed=passed)
        if not (expects_problems and outcome.action == "failed"):
            self.outcomes[opened.id] = outcome
        if (test := opened.opening.test) and not expects_problems:
            if plan.file and not session.starts_over:
                is_shared = opened.opening.cassette is not None
                has_passed = passed and not outcome.failure
                self.played[opened.id] = Played(test, plan.file.own_path, outcome, has_passed, is_shared)
            if self._proving:
                self._proving.note(test, session, outcome, None if passed else error)
        verdict: dict[str, Any] = {"ok": True, "problems": []}
        if outcome.failure:
            problems = [problem.text for problem in session.playback.verdict.problems] or [outcome.failure]
            message = "\n\n".join(
                filter(None, [outcome.failure, opened.caveat, self._route_advice(session), session.note_on_clock])
            )
            verdict = {"ok": False, "problems": problems, "message": message}
            if not expects_problems:
                self.failures[opened.id] = f"{plan.name} failed" if opened.opening.lane else f"{plan.name}: {message}"
        if plan.file and _may_write(plan):
            if has_settled_cassette(session, outcome):
                self._writers[plan.file.own_path] = opened.id
            if session.starts_over:
                verdict["again"] = True
        return verdict

    def _route_advice(self, session: Session) -> str:
        if session.partial and session.partial.false_start and self.borrowed_routes:
            return f"Or set {', '.join(sorted(self.borrowed_routes))}, so that only what has changed is recorded."
        return ""

    def _wait_for_turn(self, plan: Plan) -> None:
        if plan.file and _may_write(plan):
            path = plan.file.own_path
            with self._changed:
                if not self._changed.wait_for(lambda: path not in self._busy, _SECONDS_FOR_A_TURN):
                    raise UsageError(f"another playback that may write {plan.file.name} is still open")
                self._busy.add(path)

    def _end_turn(self, plan: Plan) -> None:
        if plan.file and _may_write(plan):
            with self._changed:
                self._busy.remove(plan.file.own_path)
                self._changed.notify_all()


def _may_write(plan: Plan) -> bool:
    return plan.file is not None and plan.mode.writes
