"""`record`: a session replays for as long as nothing has changed. From then on, only unchanged model calls do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from replayer.attempts import Attempt, Reuse, Version
from replayer.cassette import Cassette, Frame, Interaction, Request
from replayer.cassette.order import busy_periods, rearranged
from replayer.errors import RecordingError
from replayer.hosts.rules import HostRules
from replayer.match.lookups import may_prepare
from replayer.match.matcher import Recording
from replayer.match.urls import address_of, addresses_in, split_origin
from replayer.placeholders.filling import Filler
from replayer.playback.delivery import Answer, Detour, refusal
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.protocols.auth import is_signed_with_the_time, is_token_exchange
from replayer.providers import DUMMY, is_route
from replayer.session.plan import Plan
from replayer.session.recording.adoption import Orphan, orphan_with
from replayer.session.recording.live import Live
from replayer.session.recording.replayed import LEFT_STATE, Replayed
from replayer.session.recording.reuse import is_reusable
from replayer.session.recording.spares import Spare, Spares
from replayer.session.versions import Versions
from replayer.store.location import CassetteFile

_OVERLAPS = "it overlaps with calls that were replayed, and the order of their replies has to be recorded"


class PartialRecording:
    """Decides for each request whether it is replayed or goes live.

    It may turn out too late that something should not have been replayed. That is a false start: nothing more is sent,
    and `may_reuse` says how much the next attempt may take from recordings.
    """

    def __init__(
        self,
        plan: Plan,
        versions: Versions,
        attempt: Attempt,
        playback: Playback,
        rules: HostRules,
        live: Live,
        fixtures: Callable[[], Sequence["PartialRecording"]],
    ) -> None:
        self._plan = plan
        self._versions = versions
        self._attempt = attempt
        self._cassette = versions.of(attempt.plays)
        self._playback = playback
        self._rules = rules
        self._live = live
        self._fixtures = fixtures
        self._failures_before = plan.run.failures
        self._replayed = Replayed(playback, plan.settings.upstream)
        self._borrows_routes = False
        self._may_adopt = self._cassette is None and attempt.reuse > Reuse.NOTHING
        self.spares = Spares()
        self.has_changed = attempt.reuse < Reuse.EVERYTHING
        self.orphan: Orphan | None = None
        self.false_start: str | None = None
        self.may_reuse = attempt.reuse
        if self._cassette and attempt.reuse > Reuse.NOTHING and not versions.is_too_old(self._cassette):
            self.spares.add(self._cassette, playback)
        playback.detour, playback.verdict.is_provisional = self._detour, plan.can_repeat
        live.earlier = self

    @property
    def is_bound_to_go_live(self) -> bool:
        return self.has_changed or (self._cassette is None and self._plan.orphans is None)

    @property
    def would_empty_cassette(self) -> bool:
        """The test then fails as it does in replay."""
        return not (self.has_changed or self._plan.allows_leftovers) and self._playback.recordings.is_untouched

    def note_variables(self, variables: Mapping[str, str | None]) -> None:
        """Those that the replay has filled in. A real key must not go where only a cassette says."""
        self._borrows_routes |= any(is_route(name) and DUMMY not in (value or "") for name, value in variables.items())

    def review(self, *, passed: bool) -> list[Recording] | None:
        """Once the traffic has ended: what was not asked for, if the cassette answered it all and was right to."""
        is_staged = self._is_staged() and self._attempt.plays is not Version.DRAFT
        if not self._cassette or self.false_start or self.has_changed or is_staged:
            return None
        if passed and self.would_empty_cassette:
            return None
        dropped = list(self._playback.recordings.unplayed()) if passed and not self._plan.allows_leftovers else []
        if self._has_changed_midway(dropped, passed=passed):
            self._note_false_start(Reuse.MODEL_CALLS, LEFT_STATE)
            return None
        return dropped

    def conclude(self, *, passed: bool) -> Cassette | None:
        """What is to be saved although nothing went live: the cassette less what was not asked for, or an orphan."""
        dropped = self.review(passed=passed)
        if dropped is None or not (passed and (dropped or self.orphan or self._to_learn_again)):
            return None
        assert self._cassette
        items = self._cassette.interactions
        kept = sorted(set(range(len(items))) - {item.number - 1 for item in dropped})
        filler = Filler(self._to_learn_again.get)
        return replace(self._cassette, interactions=list(map(filler.interaction, rearranged(items, kept))))

    # For the live recording.

    def replayed(self) -> tuple[Replayed, Cassette | None]:
        return self._replayed, self._cassette

    def spare_for(self, request: Request) -> Spare | None:
        if self.false_start:
            return None
        self._adopt(SentRequest(request.method, request.url, request.headers, request.body))
        if spare := self.spares.take(request):
            self._replayed.note_reply(spare.interaction, is_reusable=True)
        return spare

    def leftovers(self) -> list[Interaction]:
        return list(self.spares.left_in_draft())

    def check(self, request: Request, frame: Frame | None) -> None:
        """Raises if the provider must not be sent the request, or that frame on it."""
        head = "\n".join([request.url, *request.headers.values()])
        sent = frame.data if frame else head.encode(errors="replace") + request.body
        was_replaying = self._attempt.reuse is Reuse.EVERYTHING and self._cassette
        if self.false_start is None and was_replaying and DUMMY in head:
            self._note_false_start(Reuse.NOTHING, "it holds a dummy credential")
        if self.false_start is None and self._live.is_on_set_clock and is_signed_with_the_time(request):
            self._note_false_start(Reuse.NOTHING, "it is signed with the time, which is the old recording's")
        for source in (self, *self._fixtures()):
            if self.false_start is None and (need := source._need_of(request, sent)):
                source._note_false_start(*need)
            self.false_start = self.false_start or source.false_start
        if self.false_start:
            raise RecordingError(self.false_start)

    def _detour(self, request: SentRequest) -> Answer | None:
        """None leaves the request to the playback."""
        if self.false_start:
            is_known = self._playback.recording_for(request)
            return None if is_known else refusal(400, "replayer_mismatch", self.false_start)
        if self.has_changed:
            return self._go_live()
        self._live.note_environ()
        self._adopt(request)
        recording = self._playback.recording_for(request)
        if recording and not recording.interaction.unverified:
            self._replayed.add(request, recording)
            self.spares.note_given(recording.interaction, self._playback)
            return None
        if recording is None and self._is_answered_elsewhere(request):
            return None
        return self._take_change(request, is_aside=recording is None and self._is_aside(request))

    def _take_change(self, request: SentRequest, *, is_aside: bool) -> Answer | None:
        """For a request that no recording answers. One that `is_aside` says nothing of those that follow."""
        if self._is_staged() or self._has_failed():
            return None
        if is_aside and self._cassette and is_token_exchange(request):
            self._replayed.add(request, None)
            return None
        if not is_aside and (objection := self._objection_to_going_live()):
            return refusal(400, "replayer_mismatch", self._note_false_start(Reuse.MODEL_CALLS, objection))
        self.has_changed = not is_aside
        return self._go_live()

    def _objection_to_going_live(self) -> str | None:
        if not self._attempt.may_change:
            return "it is not in the recording that was being tried"
        if not all(item.is_reusable for item in self._replayed.calls):
            return LEFT_STATE
        return _OVERLAPS if self._is_in_a_busy_period() else None

    def _is_answered_elsewhere(self, request: SentRequest) -> bool:
        playback = self._playback
        return bool(playback.fixture_for(request) or (self._cassette and playback.lookup_for(request)))

    def _is_no_call(self, request: SentRequest) -> bool:
        is_unkept = self._plan.file is not None and not self._plan.file.worth_keeping([Interaction(request, None)])
        return is_unkept or may_prepare(request, self._plan.settings.lookups)

    def _is_aside(self, request: SentRequest) -> bool:
        origin = split_origin(request.url)[0]
        return self._is_no_call(request) or bool(origin and not self._rules.captures(*address_of(origin)))

    def _is_in_a_busy_period(self) -> bool:
        """Of calls that overlapped when they were recorded, some have come and some have not ended."""
        recordings = self._playback.recordings
        come = {item.recording.number - 1 for item in self._replayed.calls if item.recording}
        due = {recording.number - 1 for recording in recordings.unplayed()}
        due |= {max(come)} if come and self._playback.has_waiting_replies else set()
        periods = busy_periods([recording.interaction for recording in recordings.all])
        return any(not (come.isdisjoint(period) or due.isdisjoint(period)) for period in periods)

    def _is_staged(self) -> bool:
        """After a script or a fault, a test does what it would not do with the provider."""
        playback = self._playback
        return playback.expectations.are_set or any(fault.struck for fault in playback.faults.planned)

    def _has_failed(self) -> bool:
        """What a failed test still sends could become a draft at best."""
        is_fixture = bool(self._plan.namespace)
        return self._plan.run.failures > self._failures_before and not (is_fixture or self._live.has_started)

    def _adopt(self, request: SentRequest) -> None:
        """At the first call of a test that has no cassette."""
        if not self._may_adopt or self._is_no_call(request):
            return
        if orphan := orphan_with(self._plan, request):
            self.orphan, self._cassette = orphan, orphan.cassette
            self._playback.load(orphan.cassette, CassetteFile(orphan.path).name)
            self._rules.hold(addresses_in(orphan.cassette))
            if self._versions.is_too_old(orphan.cassette):
                self._note_false_start(Reuse.NOTHING, "its cassette under another name is too old")
            self.spares.add(orphan.cassette, self._playback)
        self._may_adopt = not (orphan or self.has_changed)

    def _go_live(self) -> Answer:
        live = self._live
        # The test may have mocked what a process needs to start. The next attempt starts it before the test.
        live.start_soon(
            lambda error: self._note_false_start(Reuse.MODEL_CALLS, f"the recorder did not start ({error})")
        )
        answer = refusal(400, "replayer_not_recorded", "replayer: the recorder could not start")
        return replace(answer, detour=Detour(lambda: live.is_ready, lambda: live.port, self._awaited))

    @contextmanager
    def _awaited(self) -> Iterator[None]:
        try:
            yield
        finally:
            if not self._live.is_ready:
                self._note_false_start(Reuse.MODEL_CALLS, "its client gave up while the recorder was starting")

    def _need_of(self, request: Request, sent: bytes) -> tuple[Reuse, str] | None:
        if self._borrows_routes:
            return Reuse.NOTHING, "a variable that chose the recorded route is not set"
        return self._replayed.need_of(request, sent)

    def _note_false_start(self, may_reuse: Reuse, reason: str) -> str:
        self.may_reuse = min(self.may_reuse, may_reuse)
        # As a problem of the playback, it also ends the waits of replies that keep their order.
        self.false_start = self.false_start or self._playback.report(
            f"A changed request was not sent: {reason}.\n"
            f"So {self._plan.name} can't go live midway. Record it whole with {self._plan.commands.rerecord}"
        )
        return self.false_start

    def _has_changed_midway(self, dropped: list[Recording], *, passed: bool) -> bool:
        """Whether something other than a new request shows that what was replayed is out of date."""
        playback = self._playback
        others = [item.recording for item in self._replayed.calls if item.recording and not item.is_reusable]
        if passed and (playback.has_unheard_frames or playback.recordings.changed_scopes()):
            return True
        if playback.verdict.problems:
            return any(map(_is_a_dialogue, others))
        last = max((item.number for item in others), default=0)
        return any(item.number < last and not is_reusable(item.interaction) for item in dropped)

    @property
    def _to_learn_again(self) -> dict[str, str]:
        """A fixture's new recording may number its values otherwise. The proof links the test's to them anew."""
        is_due = self._plan.awaits_proof and any(fixture.has_changed for fixture in self._fixtures())
        return self._playback.recordings.comparer.bindings.learned if is_due else {}


def _is_a_dialogue(recording: Recording) -> bool:
    """Whether the client can stray from it after its request has matched."""
    item = recording.interaction
    return item.frames is not None or (item.response is not None and item.response.end == "abandoned")
