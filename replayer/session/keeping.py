"""Deciding whether a recording or an accepted change becomes the cassette, and writing it."""

from pathlib import Path

from replayer.cassette import Cassette
from replayer.diff.compare import compare, only_noise
from replayer.playback.accepting import Accepted
from replayer.scrub.scrubber import Scrubber
from replayer.session.credentials import with_route
from replayer.session.outcome import Outcome
from replayer.session.place import Place
from replayer.settings import Settings
from replayer.store import drafts
from replayer.store.files import save_scrubbed


def keep_recording(
    place: Place,
    old: Cassette | None,
    new: Cassette,
    scrubber: Scrubber,
    settings: Settings,
    environ: dict[str, str],
    *,
    is_sound: bool,
) -> Outcome:
    """`is_sound`: the test passed, and nothing is missing from the recording."""
    scrubbed, path = with_route(scrubber.scrub(new), new, environ, scrubber, settings.root), place.own_file
    setback = drafts.new_failure(old, scrubbed)
    if setback or not is_sound:
        draft = drafts.save_draft(path, scrubbed, scrubber)
        then = (
            f"{setback}. If that is what you want, move the draft over the cassette"
            if setback
            else "traffic is missing from it"
            if drafts.INCOMPLETE in new.notes
            else "--cassettes=record tries it before going live again"
        )
        return Outcome("drafted", place.name, notes=[f"kept as the draft {Place(draft).name}: {then}."])
    if old and _is_current(old, settings) and only_noise(old, scrubbed, settings):
        outcome = Outcome("unchanged", place.name)
    else:
        save_scrubbed(path, scrubbed, scrubber)
        outcome = Outcome("recorded", Place(path).name)
    drafts.discard_draft(path)
    return outcome


def _is_current(cassette: Cassette, settings: Settings) -> bool:
    """The diff sees both sides scrubbed, so it can't tell that a cassette predates one of today's rules."""
    if cassette.partial_headers or cassette.unverified:
        return False
    return Scrubber(settings, {}).scrub(cassette).interactions == cassette.interactions


def promote(place: Place, draft: Cassette, scrubber: Scrubber) -> Outcome:
    save_scrubbed(place.own_file, scrubber.scrub(draft), scrubber)
    drafts.discard_draft(place.own_file)
    return Outcome("promoted", place.name)


def keep_accepted(place: Place, old: Cassette, accepted: Accepted, scrubber: Scrubber, settings: Settings) -> Outcome:
    new, path = scrubber.scrub(accepted.cassette()), Path(place.file)
    if path.suffix in (".yaml", ".yml"):
        from replayer.store.vcr_update import update_requests

        update_requests(path, {number - 1: new.interactions[number - 1].request for number in accepted.changed})
    else:
        save_scrubbed(place.own_file, new, scrubber)
    return Outcome("accepted", place.name, unverified=new.unverified, changes=compare(place.name, old, new, settings))


def judge_drift(place: Place, old: Cassette | None, new: Cassette, scrubber: Scrubber, settings: Settings) -> Outcome:
    from replayer.diff.causes import group
    from replayer.diff.text import render_text

    if old is None:
        return Outcome("idle", place.name, notes=["there is no cassette to compare the live replies with."])
    outcome = Outcome("compared", place.name, changes=compare(place.name, old, scrubber.scrub(new), settings))
    if drifted := [change for change in outcome.changes if change.kind == "provider"]:
        outcome.failure = f"The provider's replies no longer have the recorded shape.\n\n{render_text(group(drifted))}"
    return outcome
