"""The options of a call to a model: all in its request that is not the conversation. Our side alone chooses them."""

import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from replayer.cassette.jsonpath import JsonPath
from replayer.diff.echoes import Echoes, ids_in, role_of
from replayer.diff.turns import CLIENT_ID, ID, Turn, strings_in, within_frame
from replayer.diff.vocabulary import CONVERSATION, HISTORY
from replayer.match.values import ABSENT, leaves
from replayer.match.view import describe_place
from replayer.placeholders import without_details
from replayer.protocols.loose import obj, objects

_ONE_WORD = re.compile(r"[\w.:/@+-]*", re.ASCII)
_ID_SLOT = re.compile(r"(?:[._ ]id|Id|\.name|\.uri)$")
_INSTRUCTING_ROLES = ("system", "developer")
# Agent loops force a tool call only until there has been one.
_RESET_AFTER_A_CALL = ("tool_choice", "function_call", "functionCallingConfig", "toolChoice")


def is_option(turn: Turn, path: JsonPath) -> bool:
    path = within_frame(path)
    if not path or not turn.calls_a_model:
        return False
    return path[0] != "body" or (len(path) > 1 and path[1] not in CONVERSATION)


def may_echo(option: Any, turn: Turn, echoes: Echoes) -> bool:
    """An option can name an earlier reply, or quote it in a text. A lone word or number equals an answer by chance."""
    return any(not _ONE_WORD.fullmatch(text) or _is_id(text, turn, echoes) for _, text in strings_in(option))


def _is_id(text: str, turn: Turn, echoes: Echoes) -> bool:
    return bool(ids_in(text)) or any(_ID_SLOT.search(origin.slot) for origin in echoes.origins(text, turn))


class Options:
    """One turn's options and its own messages, by place, without ids."""

    def __init__(self, turn: Turn, echoes: Echoes, ignored: Callable[[JsonPath], bool]) -> None:
        self._values: dict[str, list[Any]] = {}
        self._calls_tools = bool(turn.reply.tool_calls)
        # Where the provider keeps the conversation, what a turn leaves out may still hold.
        self._is_partial = turn.interaction.frames is not None

        for place, path, value in _options_in(turn, echoes):
            if (
                isinstance(value, str)
                and path[0] == "body"
                and echoes.origins(value, turn)
                and _is_id(value, turn, echoes)
            ):
                self._is_partial = True
            elif found := list(_plain_leaves(value, path, ignored)):
                self._values.setdefault(place, []).extend(found)

    def unlike(self, known: list["Options"]) -> list[str]:
        """The places where it differs from every one of `known`."""
        places = self._values if self._is_partial else self._values | known[0]._values
        if not known[0]._calls_tools:
            # After an unfinished reply, a loop may add a message such as "Go on".
            places = {place: [] for place in places if not place.startswith("message ") or place in known[0]._values}
        return [place for place in places if all(self._values.get(place) != one._values.get(place) for one in known)]


def _options_in(turn: Turn, echoes: Echoes) -> Iterator[tuple[str, JsonPath, Any]]:
    view = turn.view
    yield from ((key, (key,), view[key]) for key in ("host", "path") if view[key] is not ABSENT)
    for part in ("query", "header"):
        yield from ((f"{part}.{name}", (part, name), value) for name, value in view[part].items())
    is_socket = turn.interaction.frames is not None
    for body in turn.bodies:
        for key, value in obj(body).items():
            if key in HISTORY:
                own = count(1)
                for index, item in enumerate(objects(value)):
                    if item.get("role") in _INSTRUCTING_ROLES:
                        yield "system prompt", ("body", key, index), item
                    elif role_of(item) == "ours" and not echoes.evidence(item, turn):
                        yield f"message {next(own)}", ("body", key, index), item
            elif key not in CONVERSATION and not (is_socket and key in ("type", "event_id")):
                yield describe_place(("body", key)), ("body", key), value


def _plain_leaves(value: Any, path: JsonPath, ignored: Callable[[JsonPath], bool]) -> Iterator[tuple[JsonPath, Any]]:
    def is_skipped(inner: JsonPath) -> bool:
        whole = (*path, *inner)
        return whole[-1] in _RESET_AFTER_A_CALL or whole[-1] == "cache_control" or ignored(whole)

    if not is_skipped(()):
        for inner, leaf, _ in sorted(leaves(value, is_skipped), key=lambda found: str(found[0])):
            yield inner, CLIENT_ID.sub("", without_details(ID.sub("", leaf))) if isinstance(leaf, str) else leaf
