"""A session: one cassette, or none, serving one test, fixture, `with` block or command."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from replayer.attempts import Attempt, Ending, Reuse, Version, next_attempt
from replayer.cassette import Cassette, Request
from replayer.errors import ReplayerError, UsageError
from replayer.hosts.rules import HostRules
from replayer.match.urls import addresses_in
from replayer.playback.playback import Playback
from replayer.playback.retries import has_failed
from replayer.playback.verdict import SAME_CODE
from replayer.server.gate import Gate
from replayer.server.ports import owner_of
from replayer.server.receivers import Report
from replayer.session import clocks
from replayer.session.plan import Plan
from replayer.session.recording.adoption import orphan_with
from replayer.session.versions import Versions
from replayer.store import drafts

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber
    from replayer.scrub.secrets.commands import ChildSecrets
    from replayer.session.recording.live import Live
    from replayer.session.recording.partial import PartialRecording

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
        self.versions = Versions(plan)
        self.attempt = self.versions.attempt()
        # The version that it plays.
        self.cassette = self.versions.of(self.attempt.plays)
        self.has_stopped = False
        # Set by the runner once its own code has failed, if it is to stay open.
        self.has_failed = False
        self._asked_again: bool | None = None
        # Attempts of other tests' leftovers, which may explain a failure of this one.
        self.refusals: set[str] = set()
        self._environ = environ
        self.fixtures = list(fixtures)
        # The gates that its traffic comes through. Those of its own have a base URL.
        self._shared_gate: Gate | None = None
        self._own_gates: dict[int, Gate] = {}
        self._live: Live | None = None
        self.partial: PartialRecording | None = None

        is_unproved = self.versions.unproved is not None or self.attempt.plays is Version.DRAFT
        if is_unproved and self.cassette and not self.cassette.foreign:
            # The settings may hold a remedy by now.
            self.cassette = self.new_scrubber().scrub(self.cassette)
        self.playback = self._new_playback(self.cassette, self.attempt.plays)
        # In force while its owner runs.
        self.set_clock = clocks.recorded_clock(plan, self.versions, self.attempt, self.cassette)
        if self.set_clock:
            self.playback.run_on(self.set_clock)
        if plan.run.trial and not plan.run.trial.keeps_order:
            from replayer.session.recording.lookup_sharing import store_if_moved

            self.playback.store_if_moved = partial(store_if_moved, plan, self.new_scrubber)
        self.rules = HostRules(
            plan.settings,
            addresses_in(self.cassette) if self.cassette and plan.mode.replays else (),
            loopback_calls=plan.loopback_calls,
            answers_closed_port=plan.answers_closed_port,
            owner_of=partial(owner_of, only_descendants=plan.loopback_calls == "all"),
            environ=environ,
        )
        only_replays = plan.mode.reuses and not plan.mends and self.versions.cassette is not None
        if plan.mode.goes_live and not only_replays:
            self._prepare_to_go_live()
        # What a recording of this session keeps. It starts last, since the recorder takes a while to.
        self.clock = self.cassette.clock if self.cassette and self.set_clock else None
        if not self.clock and plan.mode.writes and plan.settings.clock and plan.awaits_proof:
            self.clock = clocks.present_clock(plan.zone)
        if self._live and self.clock:
            self._live.keep_time(self.clock, self.set_clock)

    @property
    def live(self) -> "Live | None":
        """None until the session has turned to the recorder."""
        return self._live if self._live and self._live.has_started else None

    @property
    def may_go_live(self) -> bool:
        return self._live is not None

    @property
    def may_record(self) -> bool:
        return self.may_go_live and self.plan.mode.writes

    @property
    def recorder_port(self) -> int | None:
        return self.live.port if self.live and self.has_left_cassette else None

    @property
    def has_left_cassette(self) -> bool:
        return self.live is not None and (self.partial is None or self.partial.has_changed)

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

    def record_child(self, request: Request, secrets: "ChildSecrets", at: float) -> Report:
        assert self.live
        return self.live.record_child(request, secrets, at)

    def go_offline(self) -> None:
        """A test with scripts never talks to a provider, whatever the mode."""
        if self.live and self.live.port:
            self.sync()
            if self.playback.request_count:
                raise UsageError("a script can't join a live recording. Give the scripted part a test of its own")
        if self._live and not self.has_stopped:
            self._live.close()
            self._live = self.partial = self.playback.detour = None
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
        if self.partial and self.partial.false_start:
            return self.partial.false_start
        if self.live and (missing := self.live.problems):
            scrubber = self.new_scrubber()
            for request in self.playback.requests:
                scrubber.observe(request)
            return scrubber.scrub_text("\n  ".join(["The recording is incomplete:", *missing]))
        if self.playback.verdict.problems:
            return "\n\n".join([self.playback.verdict.message(), *self._if_renamed(), *sorted(self.refusals)])
        return None

    @property
    def note_on_clock(self) -> str | None:
        """For a failure, whatever its cause."""
        return clocks.note_on(self.clock, self.settings.surroundings.syntax) if self.clock and self.set_clock else None

    @property
    def starts_over(self) -> bool:
        """Whether it gets another attempt. While it is open, that goes by what has happened so far."""
        if self._asked_again is not None:
            return self._asked_again
        is_sound = not (self.has_failed or self.playback.verdict.problems)
        return not is_sound and self._next_attempt(is_sound=False) is not None

    def ask_for_next_attempt(self, *, is_sound: bool) -> None:
        """At its end, if one is due."""
        # The draft may be new.
        vars(self.versions).pop("draft", None)
        following = self._next_attempt(is_sound=is_sound)
        self._asked_again = following is not None
        if following and self.plan.file:
            self.plan.run.attempts[self.plan.file.own_path] = following
            self.plan.run.repeats += 1

    def _next_attempt(self, *, is_sound: bool) -> Attempt | None:
        if not (self.plan.can_repeat and self.plan.file):
            return None
        playback = self.playback
        last = next((item.interaction for item in reversed(playback.recordings.all) if item.played), None)
        ending = Ending(
            is_sound,
            is_void=any(fixture.starts_over for fixture in self.fixtures),
            may_reuse=self.partial.may_reuse if self.partial else Reuse.EVERYTHING,
            blames_replies=last is not None and not (playback.verdict.problems or has_failed(last)),
            has_paid=self.live is not None and self.live.has_paid,
            lacked_faults=bool(self.live and playback.faults.planned),
        )
        return next_attempt(self.plan.mode, self.versions, self.attempt, ending)

    def save_progress(self) -> None:
        """Keep what has been recorded so far as a draft, in case this process is killed."""
        assert self.live and self.plan.file
        if self.live.has_paid:
            # A scrubber of its own, so that ids are numbered the same however many drafts came before.
            scrubber = self.new_scrubber(self._scrubbers_of_live_fixtures())
            so_far = self.live.scrubbed(scrubber, is_draft=True)
            drafts.save_draft(self.plan.file.own_path, so_far, scrubber, has_failed=True)

    def _save_progress_if_possible(self) -> None:
        # Whatever keeps it from being saved is reported when the test ends.
        with suppress(ReplayerError):
            self.save_progress()

    @cached_property
    def scrubber(self) -> "Scrubber":
        self._sync_live_fixtures()
        return self.new_scrubber(self._scrubbers_of_live_fixtures())

    def new_scrubber(self, inherited: Sequence["Scrubber"] = ()) -> "Scrubber":
        from replayer.scrub.scrubber import Scrubber

        # Ids that were kept in another tool's file stay, since tests may assert on them.
        is_foreign = self.cassette is not None and self.cassette.foreign and not self.live
        settings = replace(self.settings, ids="keep") if is_foreign else self.settings
        # The proof learns nothing into another tool's file.
        settings = settings.within(has_proof=self.plan.awaits_proof and not is_foreign)
        environ = self.live.environ if self.live else self._environ()
        return Scrubber(settings, environ, inherit=inherited, namespace=self.plan.namespace)

    def _sync_live_fixtures(self) -> None:
        for fixture in self.fixtures:
            if fixture.live:
                fixture.sync()

    def _scrubbers_of_live_fixtures(self) -> list["Scrubber"]:
        """Each has seen its fixture's traffic so far. They are new, since any thread may ask."""
        scrubbers: dict[Session, Scrubber] = {}
        for fixture in dict.fromkeys(other for used in self.fixtures for other in (*used.fixtures, used)):
            if fixture.live:
                scrubber = fixture.new_scrubber([scrubbers[other] for other in fixture.fixtures if other in scrubbers])
                fixture.live.scrubbed(scrubber)
                scrubbers[fixture] = scrubber
        return [scrubbers[fixture] for fixture in self.fixtures if fixture in scrubbers]

    def _new_playback(self, cassette: Cassette | None, version: Version) -> Playback:
        plan, played = self.plan, cassette or Cassette()
        if cassette and plan.mode.reuses:
            # A fixture that is being recorded hands out real ids, where its tests' cassettes have placeholders.
            self._sync_live_fixtures()
            for scrubber in self._scrubbers_of_live_fixtures():
                played = scrubber.with_real_ids(played)
        playback = Playback(
            played,
            plan.file.name if plan.file else plan.name,
            plan.settings,
            remedies=SAME_CODE if self.versions.unproved else plan.remedies,
            path=plan.file.path if plan.file else None,
            accept=plan.mode.accepts and self.attempt.may_change,
            keep_requests=plan.keeps_requests,
            absence=self._absence(),
            may_go_live=plan.clients_may_go_live,
            fixtures=[fixture.playback for fixture in self.fixtures if fixture.cassette and not fixture.live],
            environ=self._environ,
        )
        if cassette and not cassette.foreign and self._may_vary(version):
            brief, fixtures = plan.brief, [item.playback.recordings for item in self.fixtures]
            period = brief.recording if brief else clocks.period_of(plan, cassette, is_draft=version is Version.DRAFT)
            playback.recordings.start_learning(fixtures, plan.namespace, period, brief)
        return playback

    def _may_vary(self, version: Version) -> bool:
        """Whether it still has the times and ids of the run that made it, since no proof has seen it."""
        if version is not Version.DRAFT:
            return self.versions.unproved is not None
        # What a draft quotes from a fixture that has been recorded again is no value of the code's own.
        return self.plan.awaits_proof and not any(item.live or item.versions.unproved for item in self.fixtures)

    def _prepare_to_go_live(self) -> None:
        from replayer.capture.autosave import Autosave
        from replayer.session.recording.live import Live

        live = self._live = Live(self.plan, self.playback, self.rules, self._environ, self._own_gates)
        if self.plan.saves_progress:
            live.autosave = Autosave(self._save_progress_if_possible, _SECONDS_BETWEEN_DRAFTS)
        try:
            if self.plan.mode.reuses and self.plan.file:
                self.partial = self._new_partial_recording(live)
                self.rules.is_recording = self.cassette is None
            if self.partial is None or self.partial.is_bound_to_go_live:
                live.start()
        except BaseException:
            live.close()
            raise

    def _new_partial_recording(self, live: "Live") -> "PartialRecording":
        from replayer.session.recording.partial import PartialRecording

        def fixtures() -> list[PartialRecording]:
            return [fixture.partial for fixture in self.fixtures if fixture.partial]

        versions, attempt = self.versions, self.attempt
        recording = PartialRecording(self.plan, versions, attempt, self.playback, self.rules, live, fixtures)
        if attempt.may_change and attempt.reuse > Reuse.NOTHING:
            for version in (Version.DRAFT, Version.THEIRS) if attempt.trusts_draft else (Version.THEIRS,):
                if (other := versions.of(version)) and not versions.is_too_old(other):
                    recording.spares.add(other, self._new_playback(other, version), is_draft=version is Version.DRAFT)
        return recording

    def _if_renamed(self) -> list[str]:
        if self.cassette is not None or self.plan.mode.goes_live or not self.playback.requests:
            return []
        if (orphan := orphan_with(self.plan, self.playback.requests[0])) is None:
            return []
        name = drafts.name_of(orphan.path)
        return [f"It seems to have been renamed: {name} has that request. {self.plan.commands.record} takes it over."]

    def _absence(self) -> str | None:
        if self.cassette is not None or self.plan.file is None:
            return self.plan.absence
        return f"there is no cassette at {self.plan.file.own_name}.\nRecord it with {self.plan.commands.record}"
