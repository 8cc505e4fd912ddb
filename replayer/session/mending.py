"""`record`: a session replays for as long as nothing has changed, and goes live from the first change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, Interaction, Request
from replayer.cassette.order import busy_periods, rearranged
from replayer.errors import RecordingError
from replayer.hosts.rules import HostRules
from replayer.match.filling import Filler
from replayer.match.lookups import may_be_lookup
from replayer.match.matcher import Recording
from replayer.match.urls import address_of, addresses_in, split_origin
from replayer.playback.delivery import Answer, Detour, refusal
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.protocols.auth import is_token_exchange
from replayer.providers import DUMMY, is_route
from replayer.runs import Reuse, under_way
from replayer.session.adoption import Orphan, orphan_with
from replayer.session.live import Live
from replayer.session.outcome import Outcome
from replayer.session.plan import Plan
from replayer.session.replayed import LEFT_STATE, Replayed
from replayer.session.reuse import is_reusable, is_stateless
from replayer.store.disk import remove
from replayer.store.drafts import draft_path
from replayer.store.location import CassetteFile


class Mending:
    """Decides for each request whether it is replayed or goes live.

    It may turn out too late that something should not have been replayed. That is a false start: nothing more is sent,
    nothing is saved, and the run notes that the next attempt must reuse less.
    """

    def __init__(
        self,
        plan: Plan,
        cassette: Cassette | None,
        playback: Playback,
        rules: HostRules,
        live: Live,
        fixtures: Callable[[], Sequence["Mending"]],
    ) -> None:
        assert plan.file
        self._plan, self._path = plan, plan.file.path
        self._cassette = cassette = None if plan.paid_start else cassette
        self._playback = playback
        self._rules = rules
        self._live = live
        self._fixtures = fixtures
        self._run = under_way[-1]
        self._failures_before = self._run.failures
        usual = Reuse.MODEL_CALLS if cassette and cassette.unverified else Reuse.EVERYTHING
        self._reuse = min(usual, self._run.reuse.get(self._path, usual))
        self._replayed = Replayed(playback, plan.settings.upstream)
        self._borrows_routes = False
        self.has_changed = self._reuse is Reuse.NOTHING
        self._orphan: Orphan | None = None
        self.false_start: str | None = None
        playback.detour = self._detour
        live.check, live.reused = self._check, self._replayed.pieces

    @property
    def is_bound_to_go_live(self) -> bool:
        return self._reuse < Reuse.EVERYTHING or (self._cassette is None and self._plan.orphans is None)

    @property
    def reused(self) -> list[Interaction]:
        return [piece.interaction for piece in self._replayed.pieces()]

    @property
    def would_empty_cassette(self) -> bool:
        """The test then fails as it does in replay."""
        return not (self.has_changed or self._plan.allows_leftovers) and self._playback.recordings.is_untouched

    def note_variables(self, variables: Mapping[str, str | None]) -> None:
        """Those that the replay has filled in. A real key must not go where only a cassette says."""
        self._borrows_routes |= any(is_route(name) and DUMMY not in (value or "") for name, value in variables.items())

    def review(self, *, passed: bool) -> list[Recording] | None:
        """Once the traffic has ended: what was not asked for, if the cassette answered it all and was right to."""
        if not self._cassette or self.false_start or self.has_changed or self._is_staged():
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
        kept, dropped = None, self.review(passed=passed)
        if dropped is not None and passed and (dropped or self._orphan or self._to_learn_again):
            kept = self._without(dropped)
        if not self.false_start:
            self._run.reuse.pop(self._path, None)
            self._run.reuse_ends.pop(self._path, None)
        return kept

    def release_orphan(self, outcome: Outcome) -> None:
        """Once the recording is saved. An orphan that it took only a part of may be another test's."""
        if orphan := self._orphan:
            is_moved = orphan.is_certain and next(self._playback.recordings.unplayed(), None) is None
            outcome.notes.append(f"{'moved' if is_moved else 'copied'} from {CassetteFile(orphan.path).name}.")
            if is_moved and outcome.unproved:
                outcome.moved_from = orphan.path
            elif is_moved:
                remove(orphan.path)
                with suppress(OSError):
                    orphan.path.parent.rmdir()

    def _detour(self, request: SentRequest) -> Answer | None:
        """None leaves the request to the playback."""
        playback = self._playback
        if self.false_start:
            return None if playback.recording_for(request) else refusal(400, "replayer_mismatch", self.false_start)
        # A recording can't be made with faults in it, and this one is being made.
        self.has_changed |= bool(playback.faults.planned) and self._reuse < Reuse.EVERYTHING
        if self.has_changed:
            return self._go_live()
        self._live.note_environ()
        may_not_come = is_token_exchange(request) or may_be_lookup(request, self._plan.settings.lookups)
        may_not_come |= bool(self._plan.file and not self._plan.file.worth_keeping([Interaction(request, None)]))
        if self._cassette is None and not may_not_come:
            self._adopt(request)
        recording = playback.recording_for(request)
        if recording is None and (playback.fixture_for(request) or (self._cassette and playback.lookup_for(request))):
            return None
        is_aside = recording is None and (may_not_come or not self._is_captured(request))
        if recording and not recording.interaction.unverified and recording.number <= self._reuse_end:
            may_reuse = is_reusable(recording.interaction)
            if may_reuse or self._reuse is Reuse.EVERYTHING:
                self._replayed.add(request, recording, may_reuse)
                return None
        if self._is_staged() or self._has_failed():
            return None
        if is_aside and self._cassette and self._reuse is Reuse.EVERYTHING and is_token_exchange(request):
            self._replayed.add(request, None, False)
            return None
        if not all(item.is_reusable for item in self._replayed.calls) and not is_aside:
            return refusal(400, "replayer_mismatch", self._note_false_start(Reuse.MODEL_CALLS, LEFT_STATE))
        # Once all other calls go live, only a model call can show where the change begins.
        is_change = not is_aside and (self._reuse is Reuse.EVERYTHING or is_stateless(request))
        if is_change and (period := self._period_under_way()):
            reason = "it overlaps with calls that were replayed, and the order of their replies has to be recorded"
            return refusal(
                400, "replayer_mismatch", self._note_false_start(Reuse.MODEL_CALLS, reason, end=period.start)
            )
        self.has_changed = is_change
        return self._go_live()

    @property
    def _items(self) -> list[Interaction]:
        return [recording.interaction for recording in self._playback.recordings.all]

    @cached_property
    def _reuse_end(self) -> int:
        """How many of the cassette's interactions may answer. Calls that overlapped do so together, or not at all."""
        items = self._items
        ends = [self._run.reuse_ends.get(self._path, len(items))]
        for period in busy_periods(items) if self._reuse < Reuse.EVERYTHING else ():
            calls = [items[index] for index in period if not is_token_exchange(items[index].request)]
            if len(calls) > 1 and not all(map(is_reusable, calls)):
                ends.append(period.start)
        return min(ends)

    def _period_under_way(self) -> range | None:
        """Calls that overlapped when they were recorded, of which some have come and some have not ended."""
        come = {item.recording.number - 1 for item in self._replayed.calls if item.recording}
        due = {recording.number - 1 for recording in self._playback.recordings.unplayed()}
        due |= {max(come)} if come and self._playback.has_waiting_replies else set()
        periods = busy_periods(self._items)
        return next((period for period in periods if not (come.isdisjoint(period) or due.isdisjoint(period))), None)

    def _is_captured(self, request: SentRequest) -> bool:
        origin = split_origin(request.url)[0]
        return not origin or self._rules.captures(*address_of(origin))

    def _is_staged(self) -> bool:
        """After a script or a fault, a test does what it would not do with the provider."""
        playback = self._playback
        return playback.expectations.are_set or any(fault.struck for fault in playback.faults.planned)

    def _has_failed(self) -> bool:
        """What a failed test still sends could become a draft at best."""
        is_fixture = bool(self._plan.namespace)
        return self._run.failures > self._failures_before and not (is_fixture or self._live.has_started)

    def _adopt(self, request: SentRequest) -> None:
        start = self._plan.paid_start
        orphan = Orphan(draft_path(Path(self._path)), start, False) if start else orphan_with(self._plan, request)
        if orphan:
            self._orphan, self._cassette = orphan, orphan.cassette
            self._playback.load(orphan.cassette, CassetteFile(orphan.path).name)
            self._rules.hold(addresses_in(orphan.cassette))
        # No proof has seen a draft, so its times and ids are still those of its own run.
        if start and self._plan.awaits_proof:
            self._playback.recordings.start_learning([fixture._playback.recordings for fixture in self._fixtures()])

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

    def _check(self, request: Request, frame: Frame | None) -> None:
        """Raises if the provider must not be sent the request, or that frame on it."""
        head = "\n".join([request.url, *request.headers.values()])
        sent = frame.data if frame else head.encode(errors="replace") + request.body
        if self.false_start is None and self._reuse is not Reuse.NOTHING and DUMMY in head and self._cassette:
            self._note_false_start(Reuse.NOTHING, "it holds a dummy credential")
        for source in (self, *self._fixtures()):
            if self.false_start is None and (need := source._need_of(request, sent)):
                self.false_start = source._note_false_start(*need)
        if self.false_start:
            raise RecordingError(self.false_start)

    def _need_of(self, request: Request, sent: bytes) -> tuple[Reuse, str] | None:
        if self._borrows_routes:
            return Reuse.NOTHING, "a variable that chose the recorded route is not set"
        return self._replayed.need_of(request, sent)

    def _note_false_start(self, reuse: Reuse, reason: str, *, end: int | None = None) -> str:
        run, path = self._run, self._path
        if end is not None and end < self._reuse_end:
            run.reuse_ends[path] = end
            run.false_starts += 1
        if reuse < run.reuse.get(path, self._reuse):
            run.reuse[path] = reuse
            run.false_starts += 1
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

    def _without(self, dropped: list[Recording]) -> Cassette:
        assert self._cassette
        items = self._cassette.interactions
        kept = sorted(set(range(len(items))) - {item.number - 1 for item in dropped})
        filler = Filler(self._to_learn_again.get)
        return replace(self._cassette, interactions=list(map(filler.interaction, rearranged(items, kept))))

    @property
    def _to_learn_again(self) -> dict[str, str]:
        """A fixture's new recording may number its values otherwise. The proof links the test's to them anew."""
        is_due = self._plan.awaits_proof and any(fixture.has_changed for fixture in self._fixtures())
        return self._playback.recordings.comparer.bindings.learned if is_due else {}


def _is_a_dialogue(recording: Recording) -> bool:
    """Whether the client can stray from it after its request has matched."""
    item = recording.interaction
    return item.frames is not None or (item.response is not None and item.response.end == "abandoned")
