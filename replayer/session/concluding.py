"""A session's end: its verdict, and what becomes of its cassette."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from replayer.cassette import Cassette, Interaction
from replayer.errors import CassetteError, ReplayerError
from replayer.hosts.rules import HostRules, PortOwner
from replayer.match.lookups import is_a_call
from replayer.runs import under_way
from replayer.session.outcome import Outcome, ServerFate
from replayer.settings import Settings
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.session.live import Live
    from replayer.session.session import Session


def conclude(session: Session, *, passed: bool) -> Outcome:
    session.stop()
    plan, cassette, mending = session.plan, session.cassette, session.mending
    is_lenient = plan.allows_leftovers and cassette is not None and cassette.partial_headers
    mended = mending.conclude(passed=passed) if mending else None
    live = session.live
    has_recorded = live is not None and live.count > 0 and not _would_empty(session, _with_reused(live))
    is_replay = not (mended or session.has_left_cassette or has_recorded)
    verdict = session.playback.close(expect_all=passed and is_replay and not is_lenient)
    failure = session.problems()
    try:
        outcome = _keep(session, mended, has_recorded=has_recorded, passed=passed and failure is None)
    except ReplayerError as error:
        outcome = Outcome("failed", plan.file.name if plan.file else "", str(error))
    if failure:
        outcome.action = "failed" if outcome.action == "idle" and cassette else outcome.action
        outcome.failure = "\n\n".join(filter(None, [failure, outcome.failure]))
        # Later problems follow from the first.
        outcome.causes = verdict.problems[0].causes if verdict.problems else ()
    else:
        outcome.notes += sorted(session.refusals)
    if live:
        rules = session.rules
        outcome.servers = {port: _fate_of(rules, port, owner) for port, owner in rules.seen_ports.items()}
    if live and (stored := live.stored_lookups):
        outcome.notes.append(f"stored {len(stored)} lookup(s) in {CassetteFile(min(stored).parent).name}.")
    if live or mended:
        _count_spending(session, outcome)
    if mending and outcome.action == "recorded":
        mending.release_orphan(outcome)
    return outcome


def has_settled_cassette(session: Session, outcome: Outcome) -> bool:
    """Whether no other test may write it now. `record` must not mend what one test has found right."""
    is_confirmed = session.mending is not None and outcome.action == "replayed"
    return is_confirmed or outcome.action in ("recorded", "unchanged", "promoted", "accepted")


def _keep(session: Session, mended: Cassette | None, *, has_recorded: bool, passed: bool) -> Outcome:
    plan, live, recordings = session.plan, session.live, session.playback.recordings
    accepted = recordings.accepted
    if plan.file is None or plan.mode == "off":
        return _without_cassette(session, "", passed=passed)
    if session.mending and session.mending.false_start:
        return Outcome("failed", plan.file.name)
    if session.has_left_cassette and not has_recorded:
        return Outcome("idle", plan.file.name, notes=_why_unchanged(session) if passed else [])
    proof_folder = under_way[-1].proof_folder if session.unproved else None
    is_promoted = plan.cassette and not _would_empty(session, plan.cassette.interactions)
    is_new = mended or is_promoted or (accepted and accepted.changed) or proof_folder
    if not (has_recorded or (passed and is_new)):
        return _replayed(session, plan.file.name, passed=passed)
    from replayer.session.keeping import Keeper

    keeper = Keeper(plan.file, session.cassette, session.scrubber, session.settings, awaits_proof=plan.awaits_proof)
    if proof_folder and session.unproved:
        return keeper.keep_proved(session.unproved, recordings.learning, proof_folder)
    if live and has_recorded:
        scrubbed = live.scrubbed(session.scrubber, passed=passed)
        return keeper.judge_drift(scrubbed) if plan.mode == "drift" else keeper.keep_recording(scrubbed, passed=passed)
    if mended:
        return keeper.keep_recording(session.scrubber.scrub(mended), passed=True)
    if accepted and not plan.cassette:
        return keeper.keep_accepted(accepted)
    assert plan.cassette
    return keeper.promote(plan.cassette)


def _with_reused(live: Live) -> list[Interaction]:
    return [*live.interactions, *(piece.interaction for piece in live.reused())]


def _would_empty(session: Session, new: list[Interaction]) -> bool:
    return not _has_calls(new, session.settings) and _has_calls(_replaced(session), session.settings)


def _has_calls(items: list[Interaction], settings: Settings) -> bool:
    return any(is_a_call(item, settings.lookups) for item in items)


def _replaced(session: Session) -> list[Interaction]:
    """What the cassette holds, even where the session plays a draft."""
    plan, cassette = session.plan, session.cassette
    if plan.cassette and plan.file:
        cassette = None
        with suppress(CassetteError):
            cassette = plan.file.read(plan.settings)
    return cassette.interactions if cassette else []


def _without_cassette(session: Session, name: str, *, passed: bool) -> Outcome:
    is_scripted = session.rules.has_scripts and session.playback.request_count > 0
    return Outcome("scripted" if passed and is_scripted else "idle", name)


def _replayed(session: Session, name: str, *, passed: bool) -> Outcome:
    if (cassette := session.cassette) is None:
        return _without_cassette(session, name, passed=passed)
    notes = list(cassette.notes.get("importWarnings", ())) if cassette.foreign else []
    return Outcome("replayed" if passed else "idle", name, notes=notes, unverified=cassette.unverified)


def _why_unchanged(session: Session) -> list[str]:
    if session.cassette and session.cassette.interactions and session.plan.mode != "drift":
        return [f"left as it was. {session.plan.advice_on_silence}"]
    return []


def _fate_of(rules: HostRules, port: int, owner: PortOwner) -> ServerFate:
    if rules.captures("localhost", port):
        return "captured"
    return "own" if owner is PortOwner.TESTS else "ignored"


def _count_spending(session: Session, outcome: Outcome) -> None:
    from replayer.session.spending import spending_on

    live = session.live.interactions if session.live and not session.plan.capturing.answer else []
    reused = session.mending.reused if session.mending and not session.mending.false_start else []
    outcome.spent = spending_on(live, reused, session.scrubber.scrub_text)
    under_way[-1].spent.update(outcome.spent)
