"""Telling a reply that has lost its answer from a model that chose to say nothing."""

from collections.abc import Iterator
from typing import Any

from replayer.cassette.jsonpath import JsonPath, format_path
from replayer.diff.change import Change, Finding
from replayer.diff.turns import Turn
from replayer.diff.vocabulary import traits_of
from replayer.protocols.detect import record_of
from replayer.protocols.loose import obj, objects

# Even silence is billed: a model spends a few tokens on ending its turn.
_MOST_TOKENS_FOR_NOTHING = 16


def lost_answer(old: Turn, new: Turn) -> Finding | None:
    """The place where only one of two replies has an answer."""
    for op, whole, hollow in (("removed", old, new), ("added", new, old)):
        if _is_excused(hollow):
            continue
        held = _answers(whole)
        for path, value in _answers(hollow).items():
            if not value and held.get(path):
                change = Change("provider", op, f"answer in {format_path(path, any_index=True)}")
                return Finding(change, *((held[path], value) if whole is old else (value, held[path])))
    return None


def _is_excused(turn: Turn) -> bool:
    """Whether the reply itself accounts for an empty place."""
    reply = turn.reply
    if reply.error or traits_of(reply) or turn.is_partial or obj(turn.folded.document).get("status") == "in_progress":
        return True
    was_billed = reply.stop == "stop" and reply.usage.output - reply.usage.reasoning > _MOST_TOKENS_FOR_NOTHING
    return bool(reply.stop) and not was_billed


def _answers(turn: Turn) -> dict[JsonPath, Any]:
    """The first value at each place for an answer, or an empty one if there is any."""
    record, document = record_of(turn.interaction.request), turn.folded.document
    keys = record.vocabulary.answers if record else ()
    if turn.folded.events is not None and not turn.protocol:
        # The stream was not assembled, and any one event may hold nothing.
        document = {key: [item for event in turn.folded.events for item in objects(event.get(key))] for key in keys}
    found: dict[JsonPath, Any] = {}
    for path, value in _places(document, (), keys):
        if path not in found or not value:
            found[path] = value
    return found


def _places(value: Any, path: JsonPath, keys: tuple[str, ...]) -> Iterator[tuple[JsonPath, Any]]:
    if path and isinstance(value, dict | list | str):
        yield path, value
    if isinstance(value, dict):
        for key in keys:
            yield from _places(value.get(key), (*path, key), keys)
    elif isinstance(value, list) and value and isinstance(value[0], dict | list):
        for item in value:
            yield from _places(item, (*path, 0), keys)
