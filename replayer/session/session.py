"""A session: one cassette, or none, serving one test, fixture, `with` block or command."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from replayer.cassette import Cassette
from replayer.errors import CassetteError, ReplayerError, UsageError
from replayer.hosts.rules import HostRules
from replayer.match.urls import addresses_in
from replayer.playback.playback import Playback
from replayer.playback.verdict import SAME_CODE
from replayer.runs import LIVE_MODES, WRITING_MODES
from replayer.server.gate import Gate
from replayer.server.ports import owner_of
from replayer.session.adoption import orphan_with
from replayer.session.plan import Plan
from replayer.store import drafts

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber
    from replayer.session.live import Live
    from replayer.session.mending import Mending

# Most tests have ended by then.
_SECONDS_BETWEEN_DRAFTS = 1


class Session:
    """Takes traffic from its building until `stop`. concluding.py follows, once it is known if the test passed."""

    def __init__(
        self, plan: Plan, environ: Callable[[], Mapping[str, str]], fixtures: Sequence["Session"] = ()
    ) -> None:
        """`environ` gives the real environment. `fixtures` are the shared ones whose ids this session may echo."""
        self.plan = plan
        self.settings = plan.settings
        self.cassette = plan.cassette or self._read()
        self.unproved = plan.file.unproved if plan.file else None
        self.has_stopped = False
        # Attempts of other tests' leftovers, which may explain a failure of this one.
        self.refusals: set[str] = set()
        self._environ = environ
        self.fixtures = list(fixtures)
        # The gates that its traffic comes through. Those of its own have a base URL.
        self._shared_gate: Gate | None = None
        self._own_gates: dict[int, Gate] = {}

        self._live: Live | None = None
        # An unproved cassette is played by the code that made it, under settings that may hold a remedy by now.
        # What a draft quotes from a fixture that has gone live since is no value of the code's own.
        may_vary = plan.cassette is not None and plan.awaits_proof and not any(item.live for item in fixtures)
        learns = self.unproved is not None or may_vary
        if learns and self.cassette and not self.cassette.foreign:
            self.cassette = self.new_scrubber().scrub(self.cassette)
        only_replays = plan.cassette or (plan.mode == "record" and self.cassette and not plan.mends)
        may_go_live = plan.mode in LIVE_MODES and not only_replays
        mends = may_go_live and plan.mode == "record" and plan.file is not None
        self.playback: Playback = Playback(
            self._with_live_ids(self.cassette)
            if self.cassette and plan.mode == "record"
            else self.cassette or Cassette(),
            plan.file.name if plan.file else plan.name,
            plan.settings,
            remedies=SAME_CODE if self.unproved else plan.remedies,
            path=plan.file.path if plan.file else None,
            accept=plan.mode == "accept",
            keep_requests=plan.keeps_requests,
            absence=self._absence(),
            may_go_live=plan.clients_may_go_live,
            fixtures=[fixture.playback for fixture in fixtures if fixture.cassette and not fixture.live],
            environ=environ,
        )
        self.rules = HostRules(
            plan.settings,
            addresses_in(self.cassette) if self.cassette and (mends or not may_go_live) else (),
            loopback_calls=plan.loopback_calls,
            answers_closed_port=plan.answers_closed_port,
            owner_of=partial(owner_of, only_descendants=plan.loopback_calls == "all"),
            environ=environ,
        )
        if learns and self.cassette and not self.cassette.foreign:
            self.playback.recordings.start_learning([item.playback.recordings for item in fixtures], plan.namespace)
        self.mending: Mending | None = None
        if may_go_live:
            self._prepare_to_go_live(mends=mends)

    @property
    def live(self) -> "Live | None":
        """None until the session has turned to the recorder."""
        return self._live if self._live and self._live.has_started else None

    @property
    def may_go_live(self) -> bool:
        return self._live is not None

    @property
    def may_record(self) -> bool:
        return self.may_go_live and self.plan.mode in WRITING_MODES

    @property
    def recorder_port(self) -> int | None:
        return self.live.port if self.live and self.has_left_cassette else None

    @property
    def has_left_cassette(self) -> bool:
        return self.live is not None and (self.mending is None or self.mending.has_changed)

    @cached_property
    def url(self) -> str:
        return self.open_gate().url

    def open_gate(self, port: int = 0) -> Gate:
        """A port for this session alone."""
        gate = Gate(lambda token: self, self._environ, port=port)
        self._own_gates[gate.port] = gate
        return gate

    def join(self, gate: Gate) -> None:
        """Take traffic from a gate that other sessions use too."""
        self._shared_gate = gate

    def go_offline(self) -> None:
        """A test with scripts never talks to a provider, whatever the mode."""
        if self.live and self.live.port:
            self.sync()
            if self.playback.request_count:
                raise UsageError("a script can't join a live recording. Give the scripted part a test of its own")
        if self._live and not self.has_stopped:
            self._live.close()
            self._live = self.mending = self.playback.detour = None
        self.rules.is_recording, self.rules.has_scripts = False, True

    def sync(self) -> None:
        """Return once the playback knows all that has been sent."""
        if self.has_stopped:
            return
        for gate in filter(None, (self._shared_gate, *self._own_gates.values())):
            gate.settle()
        if self.live:
            self.live.sync()

    def stop(self) -> None:
        if self.has_stopped:
            return
        try:
            self.sync()
            if self._live:
                self._live.close()
        finally:
            self.has_stopped, self.rules.is_recording = True, False
            self.playback.end()
            if self._shared_gate:
                self._shared_gate.drop(self)
            for gate in self._own_gates.values():
                gate.close()
        # A fixture that only waits for a model's server needs that server no more than its tests do.
        for fixture in self.fixtures if self.live else ():
            fixture.rules.held_ports |= self.rules.held_ports if fixture.live else set()

    def problems(self) -> str | None:
        """What has gone wrong so far."""
        self.sync()
        if self.mending and self.mending.false_start:
            return self.mending.false_start
        if self.live and (missing := self.live.problems):
            scrubber = self.new_scrubber()
            for request in self.playback.requests:
                scrubber.observe(request)
            return scrubber.scrub_text("\n  ".join(["The recording is incomplete:", *missing]))
        if self.playback.verdict.problems:
            return "\n\n".join([self.playback.verdict.message(), *self._if_renamed(), *sorted(self.refusals)])
        return None

    def save_progress(self) -> None:
        """Keep what has been recorded so far as a draft, in case this process is killed."""
        assert self.live and self.plan.file
        # A scrubber of its own, so that ids are numbered the same however many drafts came before.
        scrubber = self.new_scrubber()
        drafts.save_draft(self.plan.file.own_path, self.live.scrubbed(scrubber), scrubber)

    def _save_progress_if_possible(self) -> None:
        # Whatever keeps it from being saved is reported when the test ends.
        with suppress(ReplayerError):
            self.save_progress()

    @cached_property
    def scrubber(self) -> "Scrubber":
        return self.new_scrubber(self._scrubbers_of_live_fixtures())

    def new_scrubber(self, inherited: Sequence["Scrubber"] = ()) -> "Scrubber":
        from replayer.scrub.scrubber import Scrubber

        # Ids that were kept in another tool's file stay, since tests may assert on them.
        is_foreign = self.cassette is not None and self.cassette.foreign and not self.live
        settings = replace(self.settings, ids="keep") if is_foreign else self.settings
        # The proof learns nothing into another tool's file.
        settings = replace(settings, binds_ids_by_role=is_foreign or not self.plan.awaits_proof)
        environ = self.live.environ if self.live else self._environ()
        return Scrubber(settings, environ, inherit=inherited, namespace=self.plan.namespace)

    def _scrubbers_of_live_fixtures(self) -> list["Scrubber"]:
        scrubbers = []
        for fixture in self.fixtures:
            if fixture.live:
                fixture.sync()
                fixture.live.scrubbed(fixture.scrubber)
                scrubbers.append(fixture.scrubber)
        return scrubbers

    def _with_live_ids(self, cassette: Cassette) -> Cassette:
        """A fixture that is being recorded hands out real ids, where its tests' cassettes have placeholders."""
        for scrubber in self._scrubbers_of_live_fixtures():
            cassette = scrubber.with_real_ids(cassette)
        return cassette

    def _prepare_to_go_live(self, *, mends: bool) -> None:
        from replayer.capture.autosave import Autosave
        from replayer.session.live import Live
        from replayer.session.mending import Mending

        live = self._live = Live(self.plan, self.playback, self.rules, self._environ, self._own_gates)
        # Only a live fixture's own scrubber knows its secrets, and that one is not for another thread.
        if self.plan.saves_progress and not any(fixture.live for fixture in self.fixtures):
            live.autosave = Autosave(self._save_progress_if_possible, _SECONDS_BETWEEN_DRAFTS)
        if mends:
            self.mending = Mending(
                self.plan,
                self.cassette,
                self.playback,
                self.rules,
                live,
                lambda: [fixture.mending for fixture in self.fixtures if fixture.mending],
            )
            self.rules.is_recording = self.cassette is None
        if self.mending is None or self.mending.is_bound_to_go_live:
            try:
                live.start()
            except BaseException:
                live.close()
                raise

    def _read(self) -> Cassette | None:
        try:
            return self.plan.file.read(self.plan.settings) if self.plan.file else None
        except CassetteError:
            if self.plan.mode in ("rerecord", "off"):
                return None
            raise

    def _if_renamed(self) -> list[str]:
        if self.cassette is not None or self.plan.mode in LIVE_MODES or not self.playback.requests:
            return []
        if (orphan := orphan_with(self.plan, self.playback.requests[0])) is None:
            return []
        name = drafts.name_of(orphan.path)
        return [f"It seems to have been renamed: {name} has that request. {self.plan.commands.record} takes it over."]

    def _absence(self) -> str | None:
        if self.cassette is not None or self.plan.file is None:
            return self.plan.absence
        return f"there is no cassette at {self.plan.file.own_name}.\nRecord it with {self.plan.commands.record}"
