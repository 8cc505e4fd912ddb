"""A session's end: its verdict, what becomes of its cassette, and whether it is tried again."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from replayer.attempts import Version
from replayer.cassette import Cassette, Interaction
from replayer.errors import ReplayerError
from replayer.hosts.rules import HostRules, PortOwner
from replayer.match.lookups import is_a_call
from replayer.session.outcome import Action, Outcome, ServerFate
from replayer.store import drafts
from replayer.store.disk import remove_with_empty_folder
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.session.recording.adoption import Orphan
    from replayer.session.recording.live import Live
    from replayer.session.recording.saving import Saver
    from replayer.session.session import Session

_WRITTEN = ("recorded", "unchanged", "promoted", "accepted")


def conclude(session: Session, *, passed: bool) -> Outcome:
    session.stop()
    plan, cassette, partial, live = session.plan, session.cassette, session.partial, session.live
    is_lenient = plan.allows_leftovers and cassette is not None and cassette.partial_headers
    pruned = partial.conclude(passed=passed) if partial else None
    has_recorded = live is not None and live.count > 0 and not _would_empty(session, live.with_replayed())
    is_replay = not (pruned or session.has_left_cassette or has_recorded)
    verdict = session.playback.close(expect_all=passed and is_replay and not is_lenient)
    failure = session.problems()
    is_sound = passed and failure is None
    try:
        outcome = _save(session, pruned, has_recorded=has_recorded, passed=is_sound)
    except ReplayerError as error:
        outcome = Outcome("failed", plan.file.name if plan.file else "", str(error))
    if failure:
        outcome.action = "failed" if outcome.action == "idle" and cassette else outcome.action
        outcome.failure = "\n\n".join(filter(None, [failure, outcome.failure]))
        # Later problems follow from the first.
        outcome.causes = verdict.problems[0].causes if verdict.problems else ()
    else:
        outcome.notes += sorted(session.refusals)
    if plan.brief:
        outcome.survey = _saver(session).survey(session.playback.recordings, is_blamed=bool(failure))
    if plan.mode.goes_live:
        _report_on_recording(session, outcome, has_reused=bool(live or pruned))
    if plan.mode.mends:
        session.ask_for_next_attempt(is_sound=is_sound)
    return outcome


def has_settled_cassette(session: Session, outcome: Outcome) -> bool:
    """Whether no other test may write it now. `record` must not mend what one test has found right."""
    is_confirmed = session.partial is not None and outcome.action == "replayed"
    return is_confirmed or has_written(outcome)


def has_written(outcome: Outcome) -> bool:
    return outcome.action in _WRITTEN


def _save(session: Session, pruned: Cassette | None, *, has_recorded: bool, passed: bool) -> Outcome:
    plan, live = session.plan, session.live
    if plan.file is None or plan.mode.guards == "nobody":
        return _without_cassette(session, "", passed=passed)
    if live and has_recorded:
        new = live.scrubbed(session.scrubber, passed=passed, is_draft=not passed)
        if plan.mode.compares:
            return _saver(session).judge_drift(new)
        return _saver(session).save("recorded", new, passed=passed, is_paid=live.has_paid, would_empty=False)
    if passed and plan.mode.writes and plan.mode.goes_live and (failure := _silence_after_a_draft(session)):
        return Outcome("failed", plan.file.name, failure)
    if session.has_left_cassette:
        return Outcome("idle", plan.file.name, notes=_why_unchanged(session) if passed else [])
    saved = _save_replayed(session, pruned or session.cassette, is_pruned=bool(pruned), passed=passed)
    return saved or _replayed(session, plan.file.name, passed=passed)


def _save_replayed(session: Session, played: Cassette | None, *, is_pruned: bool, passed: bool) -> Outcome | None:
    """Nothing went live. None if what was played is the cassette as it stands."""
    plan, versions, recordings = session.plan, session.versions, session.playback.recordings
    if not (passed and played):
        return None
    if plan.run.is_proof:
        return _saver(session).save_proved(recordings) if plan.brief else None
    if recordings.accepted and (recordings.accepted.changed or versions.theirs):
        return _saver(session).save_accepted(played, recordings.accepted)
    is_draft = session.attempt.plays is Version.DRAFT
    if not (is_pruned or is_draft or versions.theirs):
        return None
    action: Action = "promoted" if is_draft else "accepted" if plan.mode.accepts else "recorded"
    would_empty, new = _would_empty(session, played.interactions), session.scrubber.scrub(played)
    return _saver(session).save(action, new, passed=True, is_paid=False, would_empty=would_empty)


def _silence_after_a_draft(session: Session) -> str | None:
    """A cache that the first recording filled would make the second one green, with nothing saved."""
    if session.playback.request_count or session.versions.cassette or not (draft := session.versions.draft):
        return None
    if drafts.FAILED in draft.notes or not any(
        is_a_call(item, session.settings.lookups) for item in draft.interactions
    ):
        return None
    assert session.plan.file
    name = drafts.name_of(drafts.draft_path(session.plan.file.own_path))
    return (
        "The code made no call, though it did for its draft. A library's cache has likely kept the replies.\n"
        f"Turn that off for the tests. If no call is meant, delete {name}."
    )


def _saver(session: Session) -> Saver:
    # It loads the diff and the writer, which a replay is spared.
    from replayer.session.recording.saving import Saver

    return Saver(session.plan, session.versions, session.scrubber, session.clock)


def _would_empty(session: Session, new: list[Interaction]) -> bool:
    def has_calls(items: list[Interaction]) -> bool:
        return any(is_a_call(item, session.settings.lookups) for item in items)

    old = session.versions.cassette
    return old is not None and has_calls(old.interactions) and not has_calls(new)


def _without_cassette(session: Session, name: str, *, passed: bool) -> Outcome:
    is_scripted = session.rules.has_scripts and session.playback.request_count > 0
    return Outcome("scripted" if passed and is_scripted else "idle", name)


def _replayed(session: Session, name: str, *, passed: bool) -> Outcome:
    if (cassette := session.cassette) is None:
        return _without_cassette(session, name, passed=passed)
    notes = list(cassette.notes.get("importWarnings", ())) if cassette.foreign else []
    return Outcome("replayed" if passed else "idle", name, notes=notes, unverified=cassette.unverified)


def _why_unchanged(session: Session) -> list[str]:
    if session.cassette and session.cassette.interactions and session.plan.mode.writes:
        return [f"left as it was. {session.plan.advice_on_silence}"]
    return []


def _report_on_recording(session: Session, outcome: Outcome, *, has_reused: bool) -> None:
    live, partial, rules = session.live, session.partial, session.rules
    if live:
        outcome.servers = {port: _fate_of(rules, port, owner) for port, owner in rules.seen_ports.items()}
    if live and (stored := live.stored_lookups):
        outcome.notes.append(f"stored {len(stored)} lookup(s) in {CassetteFile(min(stored).parent).name}.")
    if has_reused:
        _count_spending(session, live)
    if partial and partial.orphan and outcome.action == "recorded":
        _release(partial.orphan, outcome, is_used_up=not any(session.playback.recordings.unplayed()))
    is_replaced = outcome.action in ("recorded", "promoted") and session.versions.in_place
    file = session.plan.file
    if outcome.action == "recorded" and file and file.path.endswith(".json") and Path(file.path) != file.own_path:
        outcome.notes.append(f"it takes the place of {file.name}, which you can delete.")
    if is_replaced and session.plan.namespace and not outcome.unproved:
        outcome.notes.append("tests that quote its replies, and did not run, now need --cassettes=record.")


def _release(orphan: Orphan, outcome: Outcome, *, is_used_up: bool) -> None:
    """An orphan that the test took only a part of may be another test's."""
    is_moved = orphan.is_certain and is_used_up
    outcome.notes.append(f"{'moved' if is_moved else 'copied'} from {CassetteFile(orphan.path).name}.")
    if is_moved and outcome.unproved:
        outcome.unproved = outcome.unproved._replace(moved_from=orphan.path)
    elif is_moved:
        remove_with_empty_folder(orphan.path)


def _fate_of(rules: HostRules, port: int, owner: PortOwner) -> ServerFate:
    if rules.captures("localhost", port):
        return "captured"
    return "own" if owner is PortOwner.TESTS else "ignored"


def _count_spending(session: Session, live: Live | None) -> None:
    from replayer.session.recording.spending import spending_on

    partial = session.partial
    paid = live.paid if live and not session.plan.capturing.answer else []
    reused = []
    if partial and not partial.false_start:
        reused = [*(piece.interaction for piece in partial.replayed()[0].pieces()), *(live.spared if live else ())]
    session.plan.run.spent.update(spending_on(paid, reused, session.scrubber.scrub_text))
