"""Deciding whether a recording or an accepted change becomes the cassette, and writing it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from replayer.cassette import Cassette
from replayer.cassette.model import FORMAT
from replayer.cassette.order import finishing_order
from replayer.diff.causes import group
from replayer.diff.compare import compare, only_noise
from replayer.diff.text import render_text
from replayer.errors import CassetteError
from replayer.match.identities import with_identities
from replayer.match.lookups import is_a_call
from replayer.match.marking_now import with_now_marked
from replayer.match.urls import is_repeatable
from replayer.playback.accepting import Accepted
from replayer.playback.learning import Learning
from replayer.runs import Unproved, under_way
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER
from replayer.scrub.opening import Opened
from replayer.scrub.placeholders import PLACEHOLDER
from replayer.scrub.scrubber import Scrubber
from replayer.scrub.traffic import Traffic
from replayer.session.outcome import Action, Outcome
from replayer.settings import Settings
from replayer.store import drafts
from replayer.store.disk import read_bytes, write_atomically
from replayer.store.files import save_scrubbed
from replayer.store.location import CassetteFile


class Keeper:
    """`old` is the cassette that was played, or that a recording would replace.

    What `awaits_proof` is written among the drafts, and its outcome says where.
    """

    def __init__(
        self, file: CassetteFile, old: Cassette | None, scrubber: Scrubber, settings: Settings, *, awaits_proof: bool
    ) -> None:
        self._file = file
        self._old = old
        self._scrubber = scrubber
        self._settings = replace(settings, binds_ids_by_role=not awaits_proof)
        self._awaits_proof = awaits_proof

    def keep_recording(self, scrubbed: Cassette, *, passed: bool) -> Outcome:
        file, old = self._file, self._old
        scrubbed = with_now_marked(scrubbed) if self._awaits_proof else scrubbed
        if drafts.INCOMPLETE in scrubbed.notes:
            return self._drafted(scrubbed, "traffic is missing from it")
        if failure := drafts.new_failure(old, scrubbed):
            return self._drafted(scrubbed, f"{failure}. If that is what you want, move the draft over the cassette")
        if not passed:
            return self._drafted(scrubbed, None)
        if not self._awaits_proof and self._adds_nothing(old, scrubbed):
            drafts.discard_draft(file.own_path)
            return Outcome("unchanged", file.name)
        return self._replace("recorded", scrubbed)

    def promote(self, draft: Cassette) -> Outcome:
        return self._replace("promoted", self._scrubber.scrub(draft))

    def keep_accepted(self, accepted: Accepted) -> Outcome:
        assert self._old
        old, sent, file = self._old, accepted.cassette(), self._file
        new = with_identities(self._scrubber.scrub(sent), sent, self._scrubber.accounts, self._settings)
        waiting = drafts.waiting_place(file, is_accepted=True)
        waits = self._awaits_proof and file.can_change_a_copy(number - 1 for number in accepted.changed)
        if waits:
            drafts.make_folder(file.own_path)
        path = waiting.path if waits else waiting.target
        if file.is_own_format():
            save_scrubbed(path, with_now_marked(new) if waits else new, self._scrubber)
        else:
            if waits and not file.unproved:
                write_atomically(path, read_bytes(waiting.target))
            old = self._scrubber.scrub(old)
            requests = {
                n - 1: (old.interactions[n - 1].request, new.interactions[n - 1].request) for n in accepted.changed
            }
            file.update(requests, path if waits else Path(file.path), self._scrubber, accepted.ignored)
        changes = compare(file.name, old, new, self._settings)
        unproved = self._noted(waiting) if waits else None
        return Outcome("accepted", file.name, unverified=new.unverified, changes=changes, unproved=unproved)

    def keep_proved(self, unproved: Unproved, learning: Learning | None, folder: Path) -> Outcome:
        """In the proof's process. The outcome names the file that is fit to be the cassette."""
        if learning is None:
            return Outcome("recorded", self._file.name, unproved=unproved)
        cassette, old = with_now_marked(learning.proved_cassette(), is_proved=True), self._in_place()
        proved = unproved._replace(path=folder / f"{os.urandom(8).hex()}.json")
        save_scrubbed(proved.path, cassette, self._scrubber)
        is_same = not unproved.is_accepted and self._adds_nothing(old, cassette)
        outcome = Outcome("unchanged" if is_same else "recorded", self._file.own_name, unproved=proved)
        return replace(outcome, learned=learning.learned, dropped=self._dropped(old, cassette))

    def judge_drift(self, scrubbed: Cassette) -> Outcome:
        name = self._file.name
        if self._old is None:
            return Outcome("idle", name, notes=["there is no cassette to compare the live replies with."])
        outcome = Outcome("compared", name, changes=compare(name, self._old, scrubbed, self._settings))
        if drifted := [change for change in outcome.changes if change.kind == "provider"]:
            changes = render_text(group(drifted), full=True)
            outcome.failure = f"The provider's replies no longer have the recorded shape.\n\n{changes}"
        return outcome

    def _drafted(self, scrubbed: Cassette, objection: str | None) -> Outcome:
        draft = drafts.save_draft(self._file.own_path, scrubbed, self._scrubber)
        return Outcome("drafted", self._file.own_name, draft=CassetteFile(draft).name, objection=objection)

    def _replace(self, action: Action, scrubbed: Cassette) -> Outcome:
        file = self._file
        if self._awaits_proof:
            drafts.save_draft(file.own_path, scrubbed, self._scrubber)
            return Outcome(action, file.own_name, unproved=self._noted(drafts.waiting_place(file, is_accepted=False)))
        dropped = self._dropped(self._in_place() if action == "promoted" else self._old, scrubbed)
        save_scrubbed(file.own_path, scrubbed, self._scrubber)
        drafts.discard_draft(file.own_path)
        return Outcome(action, file.own_name, dropped=dropped)

    def _in_place(self) -> Cassette | None:
        with suppress(CassetteError):
            return self._file.read(self._settings, only_proved=True)
        return None

    def _dropped(self, old: Cassette | None, new: Cassette) -> int:
        """How often a test polls is chance."""

        def count(cassette: Cassette) -> int:
            calls = (item for item in cassette.interactions if is_a_call(item, self._settings.lookups))
            return sum(not is_repeatable(self._settings.repeat, item.request) for item in calls)

        return max(0, count(old) - count(new)) if old else 0

    def _noted(self, unproved: Unproved) -> Unproved:
        under_way[-1].unproved[self._file.own_path] = unproved
        return unproved

    def _adds_nothing(self, old: Cassette | None, new: Cassette) -> bool:
        return old is not None and self._is_current(old, new) and only_noise(old, new, self._settings)

    def _is_current(self, old: Cassette, new: Cassette) -> bool:
        """The diff sees only traffic, and sees it scrubbed, so it can't tell that a cassette predates today's rules."""
        if old.partial_headers or old.unverified or old.recorded_format < FORMAT:
            return False
        if (old.route_env, old.credential_env, old.notes) != (new.route_env, new.credential_env, new.notes):
            return False
        if finishing_order(old.interactions) != finishing_order(new.interactions):
            return False
        is_as_strict = Scrubber(self._settings, {}).scrub(old).interactions == old.interactions
        return is_as_strict and _replaced_in(old) == _replaced_in(new)


def _replaced_in(cassette: Cassette) -> tuple[set[str], bool]:
    """Its placeholders, and whether provider ids have any. A setting that was loosened shows only in these."""
    content = Traffic(Opened(cassette).texts).content()
    found = PLACEHOLDER.finditer(content.decode(errors="replace"))
    return {item[0] for item in found}, PROVIDER_PLACEHOLDER.search(content) is not None
