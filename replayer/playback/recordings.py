"""A cassette in play: which recording answers a request, and what to say when none does."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from replayer.cassette import Cassette, Interaction, Request
from replayer.match.comparer import Comparer, Comparison
from replayer.match.explain import setting_line
from replayer.match.headers import HeaderGaps
from replayer.match.lookups import is_a_call, is_lookup, may_never_come
from replayer.match.matcher import Matcher, Recording
from replayer.match.urls import address_of, is_repeatable, split_origin
from replayer.match.values import Difference
from replayer.playback.lookup_answers import moved_read
from replayer.playback.scopes import replaced_scopes
from replayer.playback.verdict import Remedies, Verdict
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.detect import is_llm_path
from replayer.scrub.hook import apply_hook
from replayer.settings import Settings

if TYPE_CHECKING:
    from replayer.playback.accepting import Accepted
    from replayer.proof.learning import Learning
    from replayer.trials import Brief, Period

_MOST_UNPLAYED_SHOWN = 10


class Recordings:
    def __init__(
        self, cassette: Cassette, name: str, settings: Settings, verdict: Verdict, remedies: Remedies, *, accept: bool
    ) -> None:
        self.name = name
        self.remedies = remedies
        self.comparer = Comparer(settings, HeaderGaps.of(cassette), cassette)
        own = settings.vcr_rules.new_matcher
        self._matcher: Matcher = own(cassette, self.comparer) if own else Matcher(cassette.interactions, self.comparer)
        self.all = self._matcher.recordings
        self._settings = settings
        self._verdict = verdict
        # A fault spoiled these replies, so each may be asked for once more.
        self.retryable: set[Recording] = set()
        # A mismatch has named these as its nearest, and saying that they are unplayed would add nothing.
        self._blamed: set[Recording] = set()
        self._cassette = cassette
        self.token_exchanges: list[Request] = []
        self.learning: Learning | None = None
        self.accepted: Accepted | None = None
        if accept:
            from replayer.playback import accepting

            self.accepted = accepting.Accepted(cassette, self.comparer)

    def start_learning(
        self, fixtures: Sequence["Recordings"], namespace: str, recording: "Period", brief: "Brief | None"
    ) -> None:
        """The code that plays the cassette is the code that recorded it, so what differs varies."""
        from replayer.proof.learning import Learning

        played = Cassette([item.interaction for fixture in fixtures for item in fixture.all if item.played])
        self.learning = Learning(
            self._cassette,
            self._matcher,
            self.comparer,
            fixtures=played,
            namespace=namespace,
            recording=recording,
            brief=brief,
        )

    def hooked(self, interaction: Interaction) -> Interaction:
        """The user's hook changed what was recorded, so it has to change what is sent in the same way."""
        if self._settings.scrub_hook is None:
            return interaction
        return apply_hook(self._settings, interaction)

    def find(self, request: Request, *, socket: bool) -> Recording | None:
        if self.learning:
            self.learning.from_next(request, socket=socket)
        found = self._matcher.find(request, socket=socket, reusable=self.may_repeat)
        if found is None and self.learning and self.learning.from_request(request, socket=socket):
            found = self._matcher.find(request, socket=socket, reusable=self.may_repeat)
        if found:
            if self.learning:
                self.learning.note_match(found, request)
            self.comparer.bind_mirrored(found.interaction.request.headers, request.headers)
        return found

    def exchange(self, returned: Recording, taken: Recording) -> None:
        self._matcher.put_back(returned)
        taken.played = True

    def accept_or_explain(self, request: Request, *, socket: bool) -> Recording | str:
        """For a request that `find` had nothing for: the recording that `accept` lets answer it, or the problem."""
        verdict, remedies = self._verdict, self.remedies
        sent = verdict.name(request)
        candidates = [item for item in self.all if (item.interaction.frames is not None) == socket]
        if self.accepted and (
            nearest := self._matcher.nearest(request, (item for item in candidates if not item.played))
        ):
            recording, comparison = nearest
            objection = self.accepted.objection(comparison.differences, recording.interaction.request, request)
            if objection is None:
                self.accepted.take_request(recording.number, request, comparison)
                self._matcher.note_accepted(recording, request)
                self.comparer.bindings.keep(comparison.trial)
                return recording
            remedies = remedies._replace(changed=f"This can't be accepted: {objection}. {remedies.new}")

        nearest = self._matcher.nearest(request, candidates)
        if nearest is None or _is_unrelated(nearest[1]):
            return self._explain_new(sent, request, nearest[0] if nearest else None)
        recording, comparison = nearest
        place = f"interaction {recording.number} of {self.name}"
        if not comparison.differences:
            repeat = setting_line(self._settings, "repeat", [f"{request.method} {request.path}"])
            # A second call to a model is paid for, and is no poll.
            advice = "" if is_llm_path(request.path) and request.method == "POST" else f"\nIf it polls, {repeat}"
            headline = f"{sent} is an extra request: it equals {place}, which has already been played."
            return verdict.add(
                f"{headline}\n{remedies.new}{advice}",
                ["a request was sent more often than recorded"],
            )
        if recording.played and not self.may_repeat(recording):
            headline = f"{sent} is an extra request. The nearest is {place}, which has already been played:"
            return verdict.add_mismatch(headline, self.comparer, comparison, remedies.new)
        self._blamed.add(recording)
        if self.learning:
            self.learning.note_mismatch(recording, comparison)
        headline = f"{sent} differs from its nearest recording, {place}:"
        return verdict.add_mismatch(headline, self.comparer, comparison, remedies.changed)

    def _explain_new(self, sent: str, request: Request, nearest: Recording | None) -> str:
        lines = [f"{sent} is an extra request: {self.name} has nothing like it."]
        if nearest:
            lines.append(
                f"The nearest is interaction {nearest.number}, {self._verdict.name(nearest.interaction.request)}"
            )
        lines.append(self.remedies.new)
        host = address_of(split_origin(request.url)[0])[0]
        # A call to a model is the code's own work, and blocking it would hide the change.
        if host and not is_llm_path(request.path):
            block = setting_line(self._settings, "block", [host + request.path])
            lines.append(f"If it is a background call, {block}")
        return self._verdict.add("\n".join(lines), [f"{request.method} {host}{request.path} has no recording"])

    def unplayed(self) -> Iterator[Recording]:
        for recording in self.all:
            if recording.played or recording in self._blamed:
                continue
            if not (
                self.is_shared_read(recording)
                or may_never_come(recording.interaction, self._settings)
                or self._matcher.is_spare(recording)
            ):
                yield recording

    def is_shared_read(self, recording: Recording) -> bool:
        """Whether a proof has seen another test send it in this one's place."""
        return moved_read(recording.interaction.request, self._settings, None) is not None

    def changed_scopes(self) -> list[Difference]:
        if not self.token_exchanges or self.comparer.gaps.lacks_context:
            return []
        found = replaced_scopes((item.interaction.request for item in self.all), self.token_exchanges)
        return [item for item in found if not any(map(self.comparer.ignored, [item.path, item.path[:1]]))]

    def report_changed_scopes(self) -> None:
        if found := self.changed_scopes():
            headline = f"A token exchange differs from the one in {self.name}:"
            self._verdict.add_differences(headline, found, "recorded", self.remedies.new)

    def report_unplayed(self) -> None:
        if not (unplayed := list(self.unplayed())):
            return
        lines = [
            f"  {item.number}. {self._verdict.name(item.interaction.request)}"
            for item in unplayed[:_MOST_UNPLAYED_SHOWN]
        ]
        if len(unplayed) > _MOST_UNPLAYED_SHOWN:
            lines.append(f"  ... and {len(unplayed) - _MOST_UNPLAYED_SHOWN} more")
        if self._verdict.problems:
            self._verdict.add("\n".join(["These were then left unplayed:", *lines]))
            return
        headline = f"{len(unplayed)} of the {len(self.all)} requests in {self.name} never came, and stayed unplayed:"
        if self.remedies.none and self.is_untouched:
            # It has no cause to share, since the commands that mend many tests at once would not mend this one.
            self._verdict.add("\n".join([headline, *lines, self.remedies.none]))
        else:
            self._verdict.add("\n".join([headline, *lines, self.remedies.fewer]), ["a recorded request was never sent"])

    @property
    def is_untouched(self) -> bool:
        """Whether calls are due, and none has come."""
        has_come = any(item.played and is_a_call(item.interaction, self._settings.lookups) for item in self.all)
        return not has_come and any(self.unplayed())

    def may_repeat(self, recording: Recording) -> bool:
        is_last_token = recording.played and is_token_exchange(recording.interaction.request)
        return recording in self.retryable or is_last_token or self._repeats(recording)

    def _repeats(self, recording: Recording) -> bool:
        item, settings = recording.interaction, self._settings
        return is_repeatable(settings.repeat, item.request) or is_lookup(item, settings.lookups)


def _is_unrelated(comparison: Comparison) -> bool:
    """Another endpoint altogether, where a list of differences would only mislead."""
    parts = {difference.path[0] for difference in comparison.differences}
    return "path" in parts and not parts.isdisjoint(("method", "host"))
