"""Finding out what `what_to_save` needs to know of a recording, and doing as it says."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from replayer.attempts import Fate, Proof, Recorded, what_to_save
from replayer.cassette import Cassette, Clock
from replayer.cassette.model import FORMAT
from replayer.cassette.order import finishing_order, rearranged
from replayer.diff.causes import group
from replayer.diff.compare import compare, only_noise
from replayer.diff.text import render_text
from replayer.match.identities import with_identities
from replayer.match.lookups import may_never_come
from replayer.placeholders import PLACEHOLDER
from replayer.playback.accepting import Accepted
from replayer.playback.recordings import Recordings
from replayer.proof.candidates import Proved, Unproved, copy_for
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER
from replayer.scrub.scrubber import Scrubber
from replayer.scrub.text.opening import Opened
from replayer.scrub.text.traffic import Traffic
from replayer.session.clocks import period_of
from replayer.session.outcome import Action, Outcome
from replayer.session.plan import Plan
from replayer.session.versions import Versions
from replayer.store import drafts
from replayer.store.disk import read_bytes, write_atomically
from replayer.store.files import save_scrubbed
from replayer.trials import Survey

# Each recording has its own moment there.
_NEAR = re.compile(r"(?<=-near-)\w+")


class Saver:
    def __init__(self, plan: Plan, versions: Versions, scrubber: Scrubber, clock: Clock | None) -> None:
        assert plan.file
        self._plan = plan
        self._file = plan.file
        self._versions = versions
        self._scrubber = scrubber
        self._clock = clock
        self._proof = Proof.DUE if plan.awaits_proof else Proof.NONE
        self._settings = plan.settings.within(has_proof=plan.awaits_proof)

    def save(self, action: Action, new: Cassette, *, passed: bool, is_paid: bool, would_empty: bool) -> Outcome:
        """`new` is scrubbed."""
        file, old = self._file, self._versions.in_place
        objection = drafts.objection_to(new, old) if is_paid else None
        adds_nothing = self._proof is Proof.NONE and passed and self._may_stay and self._adds_nothing(old, new)
        recorded = Recorded(passed and not objection, self._proof, is_paid, would_empty, adds_nothing)
        new = self._with_clock(new)
        match what_to_save(self._plan.mode, recorded):
            case Fate.NOTHING:
                return Outcome("idle", file.name)
            case Fate.DRAFT:
                draft = drafts.save_draft(file.own_path, new, self._scrubber, has_failed=not passed)
                return Outcome("drafted", file.own_name, draft=drafts.name_of(draft), objection=objection)
            case Fate.PROVE:
                if is_paid:
                    drafts.save_draft(file.own_path, new, self._scrubber, has_failed=False)
                unproved = self._await_proof(
                    file.own_path,
                    new,
                    lambda copy: save_scrubbed(copy, new, self._scrubber),
                    is_draft=action == "promoted",
                )
                return Outcome(action, file.own_name, unverified=new.unverified, unproved=unproved)
            case Fate.OLD:
                outcome = Outcome("unchanged", file.name)
            case Fate.CASSETTE:
                save_scrubbed(file.own_path, new, self._scrubber)
                outcome = Outcome(action, file.own_name, unverified=new.unverified, dropped=self._dropped(old, new))
        if self._plan.mode.goes_live:
            drafts.discard_draft(file.own_path)
        return outcome

    def save_accepted(self, old: Cassette, accepted: Accepted) -> Outcome:
        """Another tool's file is changed in place, and only in those requests."""
        sent, file, scrubber = accepted.cassette(), self._file, self._scrubber
        new = with_identities(
            scrubber.scrub(sent), sent, scrubber.accounts, self._plan.run.environ_at_start, self._settings
        )
        is_whole, indexes = self._versions.theirs or file.is_own_format(), [number - 1 for number in accepted.changed]
        old = old if is_whole else scrubber.scrub(old)
        target = Path(file.path) if file.path.endswith((".yaml", ".yml")) else file.own_path

        def write(path: Path) -> None:
            if is_whole:
                save_scrubbed(path, self._with_clock(new), scrubber)
                return
            if path != target and not self._versions.unproved:
                write_atomically(path, read_bytes(target))
            requests = {index: (old.interactions[index].request, new.interactions[index].request) for index in indexes}
            file.update(requests, Path(file.path) if path == target else path, scrubber, accepted.ignored)

        proof = self._proof if is_whole or file.can_change_a_copy(indexes) else Proof.NONE
        changes = compare(file.name, old, new, self._settings)
        outcome = Outcome("accepted", file.name, unverified=new.unverified, changes=changes)
        if what_to_save(self._plan.mode, Recorded(is_sound=True, proof=proof)) is Fate.PROVE:
            outcome.unproved = self._await_proof(target, self._with_clock(new), write, is_draft=False)
        else:
            write(target)
        return outcome

    def save_proved(self, recordings: Recordings) -> Outcome:
        """In a proof. The outcome names the file that is fit to be the cassette."""
        assert self._versions.unproved
        proved = Proved(self._file.own_path, self._versions.unproved)
        if learning := recordings.learning:
            new, old = learning.cassette(), self._versions.in_place
            kept = [item.number - 1 for item in recordings.all if item.played or not recordings.is_shared_read(item)]
            new = replace(new, interactions=rearranged(new.interactions, kept))
            adds_nothing, dropped = self._adds_nothing(old, new), self._dropped(old, new)
            proved = Proved(proved.key, self._copy_of(new), learning.learned, adds_nothing, dropped, bool(new.clock))
        return Outcome("recorded", self._file.own_name, proved=proved)

    def survey(self, recordings: Recordings, *, is_blamed: bool) -> Survey:
        """In a proof, however the test went."""
        assert self._versions.unproved
        key, played, is_whole = self._file.own_path, self._versions.unproved, not any(recordings.unplayed())
        if not (learning := recordings.learning):
            return Survey(key, is_blamed, is_whole, {}, False, False, (played, played))
        first, second = (
            self._copy_of(cassette) if (cassette := learning.to_go_on_with(with_doubts=with_doubts)) else played
            for with_doubts in (False, True)
        )
        may_set_clock = bool(self._plan.settings.clock and self._versions.cassette and self._versions.cassette.clock)
        return Survey(
            key, is_blamed, is_whole, learning.doubts, may_set_clock, learning.may_quote_more, (first, second)
        )

    def judge_drift(self, scrubbed: Cassette) -> Outcome:
        name, old = self._file.name, self._versions.cassette
        if old is None:
            return Outcome("idle", name, notes=["there is no cassette to compare the live replies with."])
        outcome = Outcome("compared", name, changes=compare(name, old, scrubbed, self._settings))
        if drifted := [change for change in outcome.changes if change.kind == "provider"]:
            changes = render_text(group(drifted), full=True)
            outcome.failure = f"The provider's replies no longer have the recorded shape.\n\n{changes}"
        return outcome

    def _with_clock(self, new: Cassette) -> Cassette:
        return replace(new, clock=new.clock or self._clock)

    def _copy_of(self, cassette: Cassette) -> Path:
        save_scrubbed(path := self._plan.run.folder / f"{os.urandom(8).hex()}.json", cassette, self._scrubber)
        return path

    def _await_proof(self, target: Path, new: Cassette, write: Callable[[Path], None], *, is_draft: bool) -> Unproved:
        """The copy is the run's own, so that a second run at the same time can't take it."""
        run, key = self._plan.run, self._file.own_path
        copy = copy_for(run, key, target)
        write(copy)
        run.unproved[key] = copy
        return Unproved(
            key, target, copy, self._plan.mode, self._may_stay, period_of(self._plan, new, is_draft=is_draft), new.clock
        )

    @property
    def _may_stay(self) -> bool:
        """Whether the old cassette would do, should the new one add nothing."""
        old = self._versions.in_place
        return old is not None and not (self._plan.mode.accepts or self._versions.is_too_old(old))

    def _dropped(self, old: Cassette | None, new: Cassette) -> int:
        """How often a test polls is chance."""

        def count(cassette: Cassette) -> int:
            return sum(not may_never_come(item, self._settings) for item in cassette.interactions)

        return max(0, count(old) - count(new)) if old else 0

    def _adds_nothing(self, old: Cassette | None, new: Cassette) -> bool:
        return old is not None and self._is_current(old, new) and only_noise(old, new, self._settings)

    def _is_current(self, old: Cassette, new: Cassette) -> bool:
        """The diff sees only traffic, and sees it scrubbed, so it can't tell that a cassette predates today's rules."""
        if old.partial_headers or old.unverified or old.recorded_format < FORMAT:
            return False
        if (old.route_env, old.credential_env, old.notes) != (new.route_env, new.credential_env, new.notes):
            return False
        if bool(old.clock) != bool(new.clock):
            return False
        if finishing_order(old.interactions) != finishing_order(new.interactions):
            return False
        # A fixture's tests quote its ids by their numbers.
        if self._plan.namespace and _ids_in(old) != _ids_in(new):
            return False
        is_as_strict = Scrubber(self._settings, {}).scrub(old).interactions == old.interactions
        return is_as_strict and _replaced_in(old) == _replaced_in(new)


def _ids_in(cassette: Cassette) -> list[bytes]:
    content = Traffic(Opened(cassette).texts).content()
    return list(dict.fromkeys(found[0] for found in PROVIDER_PLACEHOLDER.finditer(content)))


def _replaced_in(cassette: Cassette) -> tuple[set[str], bool]:
    """Its placeholders, and whether provider ids have any. A setting that was loosened shows only in these."""
    content = Traffic(Opened(cassette).texts).content()
    found = PLACEHOLDER.finditer(content.decode(errors="replace"))
    return {_NEAR.sub("", item[0]) for item in found}, PROVIDER_PLACEHOLDER.search(content) is not None
