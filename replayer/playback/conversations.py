"""WebSocket connections in play. Client frames are matched in order; server frames go out up to the next of them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby, takewhile
from typing import TYPE_CHECKING, Any

from replayer.cassette import Close, Frame, Interaction, Request, Response, stdio
from replayer.cassette.grpc import END, is_grpc
from replayer.match.comparer import Comparison
from replayer.match.matcher import Recording
from replayer.playback.delivery import Pacer, Step, error_frame
from replayer.playback.recordings import Recordings
from replayer.playback.verdict import Verdict

if TYPE_CHECKING:
    from replayer.playback.scripts import Line

_POLICY_VIOLATION = 1008


class Conversation:
    """The part that recordings and scripts share. A subclass says what comes next."""

    def __init__(self, request: Request, pacer: Pacer, verdict: Verdict) -> None:
        self._request = request
        self._pacer = pacer
        self._verdict = verdict
        self._heard: list[Frame] = []
        self._failed = False
        # Keeps the ids of built replies apart from those on other connections.
        self._serial = 0

    def open(self) -> Iterator[Step]:
        return self._speak()

    def hear(self, frame: Frame) -> Iterator[Step]:
        if self._failed or self._pacer.broken:
            return iter(())
        problem = self._check(frame)
        if problem is None:
            self._heard.append(frame)
            return self._speak()
        return self.fail(problem)

    def fail(self, problem: str) -> Iterator[Step]:
        self._failed = True
        self._explain_sharing()
        # An SDK may make an unhandled rejection of it, which would fail the test before its next attempt.
        told = [] if self._verdict.is_provisional else [error_frame("replayer_mismatch", problem)]
        return iter([*told, Close("server", _POLICY_VIOLATION, "replayer: mismatch")])

    @property
    def unheard(self) -> int:
        """How many client frames are still due."""
        return 0 if self._failed or self._pacer.broken else max(0, self._expected() - len(self._heard))

    @property
    def response(self) -> Response | None:
        """The recorded head and trailers. They change when it turns out to be a twin's turn."""
        return None

    @property
    def next_expected(self) -> list[Frame]:
        """The next two recorded client frames, as far as there are any."""
        return []

    @property
    def is_ended_by_server(self) -> bool:
        return self._failed or self._pacer.broken

    def report_unheard(self, remedy: str = "") -> None:
        if self.unheard:
            sent = f"{len(self._heard)} of its {self._expected()} client frames"
            text = f"{self._name()} sent only {sent}. The rest stayed unplayed.\n{remedy}"
            self._verdict.add(text.rstrip(), ["a frame was never sent"])
            self._explain_sharing()

    def _explain_sharing(self) -> None:
        if self._verdict.is_a_fixtures:
            self._verdict.add(
                "A shared fixture opened that conversation, so it holds the frames of all its tests, in their order.\n"
                "If tests send frames on it, give the fixture function scope. Each test then replays alone."
            )

    @property
    def _last_heard(self) -> Frame | None:
        return self._heard[-1] if self._heard else None

    def _built(self, contents: Sequence[Any]) -> list[Frame]:
        from replayer.playback.scripts import server_frames

        serial = self._serial + len(self._heard)
        return [frame for item in contents for frame in server_frames(item, self._request, self._last_heard, serial)]

    def _built_by_default(self, reply: Any) -> list[Frame]:
        from replayer.playback.scripts import default_frames

        return self._built(default_frames(reply or "OK", self._request, self._last_heard))

    def _name(self) -> str:
        if self._request.url.startswith(stdio.SCHEME):
            return f"The program {self._request.path[1:]}"
        kind = "gRPC call" if is_grpc(self._request.headers) else "HTTP/2 call"
        kind = "WebSocket" if self._request.method == "GET" else kind
        return f"{kind} {self._verdict.name(self._request).partition(' ')[2]}"

    def _frame_name(self, frame: Frame) -> str:
        self._verdict.scrubber.observe(Request("POST", self._request.url, {}, frame.data))
        return f"{self._name()}: client frame {len(self._heard) + 1}"

    def _extra(self, frame: Frame, remedy: str) -> str:
        text = f"{self._frame_name(frame)} is extra: only {len(self._heard)} were expected.\n{remedy}"
        return self._verdict.add(text.rstrip(), ["an extra frame was sent"])

    def _expected(self) -> int:
        raise NotImplementedError

    def _check(self, frame: Frame) -> str | None:
        raise NotImplementedError

    def _speak(self) -> Iterator[Step]:
        raise NotImplementedError


class RecordedConversation(Conversation):
    def __init__(
        self,
        request: Request,
        pacer: Pacer,
        verdict: Verdict,
        recordings: Recordings,
        recording: Recording,
        others: list[Conversation],
    ) -> None:
        super().__init__(request, pacer, verdict)
        self._recordings = recordings
        self._others = others
        self._spoken = 0
        self._play(recording)

    def _play(self, recording: Recording) -> None:
        self._recording = recording
        if self._pacer.turn:
            self._pacer.turn.play(recording)
        self._turns = [position for position, frame in enumerate(self._frames) if frame.sender == "client"]
        self._answers = [position for position, frame in enumerate(self._frames) if frame.sender == "server"]

    @property
    def _frames(self) -> list[Frame]:
        return self._recording.interaction.frames or []

    @property
    def response(self) -> Response | None:
        recorded = self._recording.interaction.response
        return recorded and self._recordings.comparer.bindings.fill_response(recorded)

    @property
    def is_ended_by_server(self) -> bool:
        close = self._recording.interaction.close
        return super().is_ended_by_server or (not self.unheard and close is not None and close.sender == "server")

    @property
    def next_expected(self) -> list[Frame]:
        return [self._frames[position] for position in self._turns[len(self._heard) : len(self._heard) + 2]]

    def report_unheard(self, remedy: str = "") -> None:
        super().report_unheard(self._recordings.remedies.fewer)

    def _expected(self) -> int:
        return len(self._turns)

    def _speak(self) -> Iterator[Step]:
        turn, interaction = len(self._heard), self._recording.interaction
        end = self._turns[turn] if turn < len(self._turns) else len(self._frames)
        # Counted, since a twin's client may have got further before its server answered.
        due = self._answers[self._spoken : end - turn]
        self._spoken += len(due)
        fill, events = self._recordings.comparer.bindings.fill_frame, partial(self._pacer.events, frames=True)
        said = [
            events(list(map(fill, self._frames[start:stop])), interaction.timing[start + 1 : stop + 1], first=start)
            for start, stop in _unbroken_runs(due)
        ]
        # A request-only capture has no server frames of its own.
        steps = chain(*said, events(self._built_by_default(None) if interaction.response is None else (), ()))
        server_closes = turn == len(self._turns) and interaction.close and interaction.close.sender == "server"
        return chain(steps, [interaction.close]) if server_closes and interaction.close else steps

    def _check(self, frame: Frame) -> str | None:
        recordings, turn = self._recordings, len(self._heard)
        frame = (recordings.hooked(Interaction(self._request, None, [frame])).frames or [frame])[0]
        comparison = self._compare(self._frames[self._turns[turn]], frame) if turn < len(self._turns) else None
        if comparison and not comparison.differences:
            recordings.comparer.bindings.keep(comparison.trial)
            return None
        if self._switch_to_twin(frame):
            return None
        if comparison is None or self.next_expected[:1] == [END]:
            return self._extra(frame, recordings.remedies.new)
        if recordings.learning and recordings.learning.from_frame(self._recording, self._turns[turn], frame):
            recordings.comparer.bindings.keep(self._compare(self._frames[self._turns[turn]], frame).trial)
            return None
        remedy = recordings.remedies.changed
        if accepted := recordings.accepted:
            objection = accepted.objection(comparison.differences, self._request, self._request)
            if objection is None:
                accepted.take_frame(self._recording.number, self._turns[turn], frame, comparison)
                recordings.comparer.bindings.keep(comparison.trial)
                return None
            remedy = f"This can't be accepted: {objection}. {recordings.remedies.new}"
        headline = f"{self._frame_name(frame)} differs from interaction {self._recording.number} of {recordings.name}:"
        return self._verdict.add_mismatch(headline, recordings.comparer, comparison, remedy)

    def _compare(self, recorded: Frame, sent: Frame) -> Comparison:
        return self._recordings.comparer.compare_frames(
            recorded, sent, afresh=self._recordings.may_repeat(self._recording)
        )

    def _switch_to_twin(self, frame: Frame) -> bool:
        """Connections with equal handshakes may open in any order. Only their frames tell which is which."""
        comparer, said = self._recordings.comparer, [*self._heard, frame]
        holders = {other._recording: other for other in self._others if isinstance(other, RecordedConversation)}
        for twin in self._recordings.all:
            holder = holders.get(twin)
            taken = len(holder._heard) >= len(said) if holder else twin.played and not self._recordings.may_repeat(twin)
            expected = [item for item in twin.interaction.frames or () if item.sender == "client"][: len(said)]
            if taken or len(expected) < len(said):
                continue
            comparisons = list(map(self._compare, expected, said))
            if any(comparison.differences for comparison in comparisons):
                continue
            if comparer.compare(comparer.view(twin.interaction.request), comparer.view(self._request)).differences:
                continue
            if holder:
                holder._play(self._recording)
            else:
                self._recordings.exchange(self._recording, twin)
            self._play(twin)
            comparer.bindings.keep(comparisons[-1].trial)
            return True
        return False


def _unbroken_runs(positions: list[int]) -> Iterator[tuple[int, int]]:
    for _, pairs in groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
        run = list(pairs)
        yield run[0][1], run[-1][1] + 1


class ScriptedConversation(Conversation):
    """With no lines, every frame that asks for a response gets `default_reply`."""

    def __init__(
        self, request: Request, pacer: Pacer, verdict: Verdict, lines: Sequence["Line"], default_reply: Any, serial: int
    ) -> None:
        super().__init__(request, pacer, verdict)
        self._default_reply = None if lines else default_reply
        self._serial = serial * 1000
        self._expectations = [line.content for line in lines if line.sender == "client"]
        self._answers: list[list[Any]] = [[]]
        for line in lines:
            if line.sender == "client":
                self._answers.append([])
            else:
                self._answers[-1].append(line.content)

    def _expected(self) -> int:
        return len(self._expectations)

    def _check(self, frame: Frame) -> str | None:
        from replayer.playback.scripts import frame_differences

        if self._default_reply is not None:
            return None
        if len(self._heard) >= len(self._expectations):
            return self._extra(frame, "")
        found = frame_differences(self._expectations[len(self._heard)], frame)
        if not found:
            return None
        return self._verdict.add_differences(
            f"{self._frame_name(frame)} differs from its script:", found, "expected", ""
        )

    def _speak(self) -> Iterator[Step]:
        if self._default_reply is not None:
            return self._pacer.events(self._built_by_default(self._default_reply), (), frames=True)
        contents = self._answers[len(self._heard)]
        said = list(takewhile(lambda item: not isinstance(item, Close), contents))
        return chain(self._pacer.events(self._built(said), (), frames=True), contents[len(said) :][:1])
