"""The lines of a run's closing summary."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from replayer.session.outcome import Outcome, server_lines
from replayer.store.disk import remove_with_empty_folder

_MOST_LISTED = 20
_COUNTED = {
    "replayed": "replayed",
    "scripted": "scripted",
    "recorded": "recorded",
    "unchanged": "recorded with no change",
    "promoted": "promoted from a draft",
    "drafted": "kept as a draft",
    "accepted": "accepted",
    "compared": "compared with live replies",
    "failed": "failed",
}


def outcome_lines(outcomes: Collection[Outcome], spent: Counter[tuple[str, str]]) -> list[str]:
    written = [f"{item.action} {item.cassette}" for item in outcomes if item.action in ("recorded", "promoted")]
    return [*_counts(outcomes), *_listed(written), *_money(spent), *_servers(outcomes)]


def note_lines(outcomes: Collection[Outcome]) -> list[str]:
    return _listed([": ".join(filter(None, [item.cassette, note])) for item in outcomes for note in item.all_notes()])


def orphan_lines(orphans: list[Path], root: Path, *, were_deleted: bool) -> list[str]:
    if not orphans:
        return []
    fate = "were deleted" if were_deleted else "can be deleted with --prune-cassettes"
    names = [f"  {path.relative_to(root) if path.is_relative_to(root) else path}" for path in orphans]
    return [f"{len(orphans)} orphaned cassette(s), whose tests are gone, {fate}:", *_listed(names)]


def delete_orphans(orphans: list[Path]) -> None:
    for path in orphans:
        remove_with_empty_folder(path)


def changes_text(outcomes: Collection[Outcome], *, colour: bool) -> str:
    if not (changes := [change for outcome in outcomes for change in outcome.changes]):
        return ""
    from replayer.diff.causes import group
    from replayer.diff.text import render_text

    # No later command could list the rest.
    return render_text(group(changes), colour=colour, full=True).rstrip()


def _counts(outcomes: Collection[Outcome]) -> list[str]:
    tests, fixtures = (_actions(one for one in outcomes if one.is_fixture is wanted) for wanted in (False, True))
    lines = [tests, fixtures and f"shared fixtures: {fixtures}"]
    if dropped := {outcome.cassette: outcome.dropped for outcome in outcomes if outcome.dropped}:
        lines.append(f"{sum(dropped.values())} recorded call(s) dropped from {len(dropped)} cassette(s)")
    if unverified := {outcome.cassette: outcome.unverified for outcome in outcomes if outcome.unverified}:
        lines.append(
            f"{sum(unverified.values())} unverified interaction(s) in {len(unverified)} cassette(s): "
            "no provider has seen their requests. --cassettes=record clears them."
        )
    return list(filter(None, lines))


def _actions(outcomes: Iterable[Outcome]) -> str:
    counts = Counter[str](outcome.action for outcome in outcomes)
    return ", ".join(f"{counts[action]} {words}" for action, words in _COUNTED.items() if action in counts)


def _money(spent: Counter[tuple[str, str]]) -> list[str]:
    if not spent:
        return []
    from replayer.session.recording.spending import spending_lines

    return spending_lines(spent)


def _servers(outcomes: Collection[Outcome]) -> list[str]:
    servers = [pair for outcome in outcomes for pair in outcome.servers.items()]
    # A port that one test's traffic showed to be an LLM's is no news where another test only looked at it.
    return server_lines(dict(sorted(servers, key=lambda pair: pair[1] == "captured")))


def _listed(lines: list[str]) -> list[str]:
    return [*lines[:_MOST_LISTED], f"... and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else lines
