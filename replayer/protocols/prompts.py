"""A request as its provider's prompt cache sees it."""

from collections.abc import Iterator
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

from replayer.cassette.jsonpath import JsonPath
from replayer.protocols.loose import Json, either_case, obj, objects, string
from replayer.protocols.record import Caching

# They say where a cache may end, and are no part of the prompt.
_MARKERS = frozenset({"cache_control", "copilot_cache_control", "prompt_cache_breakpoint", "cachePoint"})
_MODEL_ROLES = ("assistant", "model")
_MODEL_TYPES = ("reasoning", "thought", "model_output", "_call")
_TEXT_TYPES = ("text", "input_text", "output_text")


class Part(NamedTuple):
    """A message, or something that comes before the messages, such as the tools."""

    path: JsonPath
    sent: Any
    # One spelling for all that give the same prompt. None if it is absent or empty.
    value: Any

    def path_of(self, inner: JsonPath) -> JsonPath:
        """Where a place in `value` is in the request, whose lists also hold markers."""
        path, held = self.path, self.sent
        for step in inner:
            if isinstance(step, int) and isinstance(held, list):
                indexes = [index for index, item in enumerate(held) if _is_cached(item)]
                step, held = (indexes[step], held[indexes[step]]) if step < len(indexes) else (len(held), None)
            else:
                held = obj(held).get(str(step))
            path = (*path, step)
        return path


class ModelTurn(NamedTuple):
    """What the model said in one go, by the account of a later request."""

    # Its place in the dialogue.
    start: int
    # Each string in it, and its text as a whole.
    words: set[str]


class Prompt:
    def __init__(self, body: Json, caching: Caching) -> None:
        def part(path: JsonPath, sent: Any) -> Part:
            return Part(path, sent, plain(sent, caching.verbatim) or None)

        def at(place: str) -> Any:
            return reduce(lambda held, key: either_case(obj(held), key), place.split("."), body)

        self.head = [part(tuple(place.split(".")), at(place)) for place in caching.head]
        self.history_key = caching.history
        listed = caching.as_messages(body.get(caching.history))
        self.messages = [part((caching.history, index), message) for index, message in enumerate(objects(listed))]
        # The model goes on from such an ending, and the next turn has the whole answer in its place.
        while self.messages and _is_from_model(obj(self.messages[-1].value)):
            self.messages.pop()
        said = (obj(message.value) for message in self.messages)
        self.dialogue = [message for message in said if message.get("role") not in ("system", "developer")]
        self.model_turns = list(_model_turns(self.dialogue))
        # Where the provider keeps the history, a request names the reply that it follows, or its conversation.
        self.follows = string(at(caching.previous))
        self.conversation = body.get("conversation")
        self._inherits = bool(self.follows) and caching.keeps_head

    def head_after(self, earlier: "Prompt") -> list[Part]:
        """With what the provider has kept from the turn before."""
        pairs = zip(earlier.head, self.head, strict=True)
        return [kept if self._inherits and own.sent is None else own for kept, own in pairs]


def _is_from_model(message: Json) -> bool:
    return message.get("role") in _MODEL_ROLES or string(message.get("type")).endswith(_MODEL_TYPES)


def _model_turns(dialogue: list[Json]) -> Iterator[ModelTurn]:
    start = 0
    for is_from_model, group in groupby(dialogue, _is_from_model):
        messages = list(group)
        if is_from_model:
            strings = list(_strings(messages, ""))
            whole = "".join(value for key, value in strings if key in ("text", "content"))
            yield ModelTurn(start, {whole.strip(), *(value.strip() for _, value in strings)})
        start += len(messages)


def _strings(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    for item in value if isinstance(value, list) else ():
        yield from _strings(item, key)
    for name, child in obj(value).items():
        yield from _strings(child, name)


def _is_cached(item: Any) -> bool:
    """A deferred tool joins the prompt only where the model finds it."""
    return not (isinstance(item, dict) and (item.get("defer_loading") or (item and item.keys() <= _MARKERS)))


def plain(value: Any, verbatim: tuple[str, ...] = ()) -> Any:
    """One spelling for all that give the same prompt."""
    if isinstance(value, list):
        items = [plain(item, verbatim) for item in value if _is_cached(item)]
        # A string must become a block to take a marker.
        only = obj(items[0]) if len(items) == 1 else {}
        return only["text"] if only.keys() == {"text", "type"} and only["type"] in _TEXT_TYPES else items
    if not isinstance(value, dict):
        return value
    kept = (key for key in sorted(value) if key not in _MARKERS and (key, value[key]) != ("type", "message"))
    fields = ((key, value[key] if key in verbatim else plain(value[key], verbatim)) for key in kept)
    return {key: child for key, child in fields if child not in (None, "", [])}
