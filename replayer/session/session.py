"""A session: one cassette, or none, serving one test, fixture or `with` block."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from replayer.cassette import Cassette
from replayer.errors import CassetteError, ReplayerError, UsageError
from replayer.intercept.interceptor import interceptor
from replayer.intercept.scope import Scope
from replayer.intercept.swapping import Variables
from replayer.match.urls import addresses_in
from replayer.playback.playback import Playback
from replayer.playback.verdict import Remedies
from replayer.server.listener import Listener
from replayer.server.routing import always
from replayer.session.credentials import replay_variables
from replayer.session.outcome import Outcome
from replayer.session.place import Place
from replayer.settings import Settings
from replayer.store.drafts import INCOMPLETE

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber
    from replayer.session.live import Live


class Commands(NamedTuple):
    """How the user asks for each mode, for messages."""

    record: str
    rerecord: str
    accept: str

    @lru_cache(maxsize=1)  # noqa: B019 - it holds three strings
    def remedies(self) -> Remedies:
        return Remedies(
            f"If the change is meant, take it offline with {self.accept}\nor record again with {self.rerecord}",
            f"If the request is meant, record again with {self.rerecord}",
            f"If they are no longer needed, record again with {self.rerecord}",
        )


class Session:
    """`start`, then `stop` when the traffic is over, then `conclude` when it is known whether the test passed."""

    def __init__(
        self,
        name: str,
        place: Place | None,
        settings: Settings,
        mode: str,
        commands: Commands,
        *,
        draft: Cassette | None = None,
    ) -> None:
        """With `draft`, that is replayed in the cassette's stead, and becomes the cassette if the test passes."""
        self.place = place
        self.settings = settings
        self._draft = draft
        self.cassette = draft or self._read(mode)
        cassette = self.cassette or Cassette()
        if mode == "record" and draft is None:
            is_settled = self.cassette is not None and not cassette.unverified
            mode = "replay" if is_settled else "rerecord"
        self.mode = "replay" if draft else mode
        self._interceptor = interceptor()
        self.playback = Playback(
            cassette,
            place.name if place else "",
            settings,
            remedies=commands.remedies(),
            accept=mode == "accept",
            environ=self._interceptor.real_environ,
        )
        if place and self.cassette is None:
            self.playback.absence = (
                f"there is no cassette at {Place(place.own_file).name}.\nRecord it with {commands.record}"
            )
        self.scope = Scope(name, settings, self.playback)
        # The sessions of the shared fixtures whose ids this one may echo, and its own name if it is a fixture's.
        self.parents: Sequence[Session] = ()
        self.namespace = ""
        # The cassettes that decide which dummy credentials are needed.
        self.dummy_sources = [cassette]
        self.keeps_real_credentials = False
        self.allows_leftovers = False
        self.live: Live | None = None
        self.recording: Cassette | None = None
        self._recording_problems: list[str] = []
        self._listener: Listener | None = None

    def start(self) -> None:
        if self.mode in ("rerecord", "drift", "off"):
            from replayer.session.live import Live

            self.live = Live(self.scope)
            self._environ_at_start = dict(self.live.environ)
        self.resume()

    def resume(self) -> None:
        self._interceptor.enter(self.scope, addresses_in(self.cassette) if self.cassette else (), self._dummies())

    def pause(self) -> None:
        self._interceptor.leave(self.scope)

    def go_offline(self) -> None:
        """A test with scripts never talks to a provider, whatever the mode."""
        if self.live and self.scope.live_port:
            self.sync()
            if self.playback.request_count:
                raise UsageError("a script can't join a live recording. Give the scripted part a test of its own")
            self.live.close()
            self.live, self.mode = None, "replay"
            self.pause()
            self.resume()

    def name_variable(self, name: str, value: str) -> None:
        """For a variable whose value is known only once the session has started."""
        self.settings = replace(self.settings, variables={name: value, **self.settings.variables})
        bindings = self.playback.recordings.comparer.bindings
        bindings.rules = {name: value, **bindings.rules}

    def sync(self) -> None:
        """Return once the playback knows all that has been sent."""
        if self.live and self.scope.live_port:
            self.live.sync()
        elif not self.scope.ended and (self.scope.used_sockets or self._listener):
            (self._listener or self._interceptor.door.listener).settle()

    @property
    def url(self) -> str:
        if self.scope.live_port:
            return f"http://127.0.0.1:{self.scope.live_port}"
        if self._listener is None:
            self._listener = Listener(always(lambda destination: self.playback))
            self.scope.base_url_ports.add(self._listener.port)
        return self._listener.url

    def stop(self) -> None:
        if self.scope.ended:
            return
        try:
            if self.live:
                self.recording, self._recording_problems = self.live.close()
                self.recording.notes |= {INCOMPLETE: True} if self._recording_problems else {}
            self.sync()
        finally:
            self.playback.end()
            self._interceptor.end(self.scope)
            if self._listener:
                self._listener.close()

    def problems(self) -> str | None:
        """What has gone wrong so far."""
        self.sync()
        problems = self.live.problems() if self.live and self.scope.live_port else self._recording_problems
        if problems:
            lines = ["The recording is incomplete:", *(f"  {text}" for text in problems)]
            return output_scrubber([self])("\n".join(lines))
        if self.playback.verdict.problems:
            return "\n\n".join([self.playback.verdict.message(), *sorted(self.scope.turned_away)])
        return None

    def conclude(self, *, passed: bool) -> Outcome:
        self.stop()
        is_lenient = self.allows_leftovers and self.cassette is not None and self.cassette.foreign
        verdict = self.playback.close(expect_all=passed and not self.live and not is_lenient)
        failure = self.problems()
        try:
            outcome = self._keep(passed=passed and failure is None)
        except ReplayerError as error:
            outcome = Outcome("failed", self.place.name if self.place else "", str(error))
        if failure:
            outcome.action = "failed" if outcome.action == "idle" and self.cassette else outcome.action
            outcome.failure = "\n\n".join(filter(None, [failure, outcome.failure]))
            # Later problems follow from the first.
            outcome.causes = verdict.problems[0].causes if verdict.problems else ()
        if is_lenient and outcome.action == "replayed" and (left := len(list(self.playback.recordings.unplayed()))):
            outcome.notes.append(f"{left} interaction(s) stayed unplayed. In a JSON cassette, that fails the test.")
        if self.scope.turned_away and not failure:
            outcome.notes += sorted(self.scope.turned_away)
        return outcome

    @cached_property
    def scrubber(self) -> "Scrubber":
        # Ids that were kept in another tool's file stay, since tests may assert on them.
        is_foreign = self.cassette is not None and self.cassette.foreign and not self.live
        settings = replace(self.settings, ids="keep") if is_foreign else self.settings
        for parent in self.parents:
            if parent.live:
                parent.scrubber.scrub(parent.recording or parent.live.so_far())
        return self.new_scrubber(settings, [parent.scrubber for parent in self.parents if parent.live])

    def new_scrubber(self, settings: Settings, inherited: Sequence["Scrubber"]) -> "Scrubber":
        from replayer.scrub.scrubber import Scrubber

        real_environ = self.live.environ if self.live else self._interceptor.real_environ()
        return Scrubber(settings, real_environ, inherit=inherited, namespace=self.namespace)

    def _read(self, mode: str) -> Cassette | None:
        try:
            return self.place.read(self.settings) if self.place else None
        except CassetteError:
            if mode in ("rerecord", "off"):
                return None
            raise

    def _dummies(self) -> Variables:
        if self.live:
            return {}
        environ = self._interceptor.real_environ()
        return replay_variables(self.dummy_sources, self.settings, environ, keep_real=self.keeps_real_credentials)

    def _keep(self, *, passed: bool) -> Outcome:
        place, old, accepted = self.place, self.cassette, self.playback.recordings.accepted
        if place is None or self.mode == "off":
            return Outcome("idle", "")
        if self.recording is not None and not self.recording.interactions:
            return Outcome("idle", place.name, notes=self._why_nothing() if passed else [])
        if self.recording is None and not (passed and (self._draft or (accepted and accepted.changed))):
            return self._replayed(place, passed=passed)
        from replayer.session import keeping

        if self.recording and self.mode == "drift":
            return keeping.judge_drift(place, old, self.recording, self.scrubber, self.settings)
        if self.recording:
            return keeping.keep_recording(
                place, old, self.recording, self.scrubber, self.settings, self._environ_at_start, is_sound=passed
            )
        if self._draft:
            return keeping.promote(place, self._draft, self.scrubber)
        assert old and accepted
        return keeping.keep_accepted(place, old, accepted, self.scrubber, self.settings)

    def _replayed(self, place: Place, *, passed: bool) -> Outcome:
        if self.cassette is None:
            is_scripted = passed and self.playback.request_count > 0
            return Outcome("scripted" if is_scripted else "idle", place.name)
        notes = list(self.cassette.notes.get("importWarnings", ())) if self.cassette.foreign else []
        return Outcome("replayed" if passed else "idle", place.name, notes=notes, unverified=self.cassette.unverified)

    def _why_nothing(self) -> list[str]:
        notes = []
        if servers := sorted(self.scope.left_alone):
            notes.append(
                "nothing was recorded: the test talked only to loopback. "
                f"To record that, set local = {servers[:3]} in [tool.replayer]."
            )
        if self.cassette and self.cassette.interactions and self.mode == "rerecord":
            notes.append(
                "the test sent nothing, so the cassette was left as it is. Delete it if it is no longer needed."
            )
        return notes


def output_scrubber(sessions: Sequence[Session]) -> Callable[[str], str]:
    """For a test's own output, which may quote the credentials that it or its fixtures sent."""
    scrubber = sessions[-1].new_scrubber(sessions[-1].settings, ())
    for session in sessions:
        session.sync()
        for request in session.playback.requests:
            scrubber.observe(request)
    return scrubber.scrub_text
