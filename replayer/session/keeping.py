"""Deciding whether a recording or an accepted change becomes the cassette, and writing it."""

from pathlib import Path

from replayer.cassette import Cassette
from replayer.cassette.model import FORMAT
from replayer.diff.causes import group
from replayer.diff.compare import compare, only_noise
from replayer.diff.text import render_text
from replayer.playback.accepting import Accepted
from replayer.scrub.scrubber import Scrubber
from replayer.session.outcome import Outcome
from replayer.settings import Settings
from replayer.store import drafts
from replayer.store.files import save_scrubbed
from replayer.store.location import CassetteFile
from replayer.store.vcr_update import update_requests


class Keeper:
    """`old` is the cassette that was played, or that a recording would replace."""

    def __init__(self, file: CassetteFile, old: Cassette | None, scrubber: Scrubber, settings: Settings) -> None:
        self._file = file
        self._old = old
        self._scrubber = scrubber
        self._settings = settings

    def keep_recording(self, scrubbed: Cassette, *, passed: bool) -> Outcome:
        file, old = self._file, self._old
        if drafts.INCOMPLETE in scrubbed.notes:
            return self._drafted(scrubbed, "traffic is missing from it")
        if failure := drafts.new_failure(old, scrubbed):
            return self._drafted(scrubbed, f"{failure}. If that is what you want, move the draft over the cassette")
        if not passed:
            return self._drafted(scrubbed, None)
        if old and self._is_current(old, scrubbed) and only_noise(old, scrubbed, self._settings):
            drafts.discard_draft(file.own_path)
            return Outcome("unchanged", file.name)
        self._replace(scrubbed)
        return Outcome("recorded", file.own_name)

    def promote(self, draft: Cassette) -> Outcome:
        self._replace(self._scrubber.scrub(draft))
        return Outcome("promoted", self._file.own_name)

    def keep_accepted(self, accepted: Accepted) -> Outcome:
        assert self._old
        new, path, name = self._scrubber.scrub(accepted.cassette()), Path(self._file.path), self._file.name
        if path.suffix in (".yaml", ".yml"):
            update_requests(path, {number - 1: new.interactions[number - 1].request for number in accepted.changed})
        else:
            save_scrubbed(self._file.own_path, new, self._scrubber)
        changes = compare(name, self._old, new, self._settings)
        return Outcome("accepted", name, unverified=new.unverified, changes=changes)

    def judge_drift(self, scrubbed: Cassette) -> Outcome:
        name = self._file.name
        if self._old is None:
            return Outcome("idle", name, notes=["there is no cassette to compare the live replies with."])
        outcome = Outcome("compared", name, changes=compare(name, self._old, scrubbed, self._settings))
        if drifted := [change for change in outcome.changes if change.kind == "provider"]:
            changes = render_text(group(drifted))
            outcome.failure = f"The provider's replies no longer have the recorded shape.\n\n{changes}"
        return outcome

    def _drafted(self, scrubbed: Cassette, objection: str | None) -> Outcome:
        draft = drafts.save_draft(self._file.own_path, scrubbed, self._scrubber)
        return Outcome("drafted", self._file.own_name, draft=CassetteFile(draft).name, objection=objection)

    def _replace(self, scrubbed: Cassette) -> None:
        save_scrubbed(self._file.own_path, scrubbed, self._scrubber)
        drafts.discard_draft(self._file.own_path)

    def _is_current(self, old: Cassette, new: Cassette) -> bool:
        """The diff sees only traffic, and sees it scrubbed, so it can't tell that a cassette predates today's rules."""
        if old.partial_headers or old.unverified or old.recorded_format < FORMAT:
            return False
        if (old.route_env, old.credential_env, old.notes) != (new.route_env, new.credential_env, new.notes):
            return False
        return Scrubber(self._settings, {}).scrub(old).interactions == old.interactions
