"""A conversation as lines to read, for `replayer show` and the HTML report."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple
from zlib import crc32

from replayer.cassette import jsontext, stdio
from replayer.cassette.grpc import is_grpc, kind_of
from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.printable import printable
from replayer.diff.echoes import sorted_json
from replayer.diff.turns import Turn
from replayer.match.values import ABSENT
from replayer.match.view import View, body_value
from replayer.placeholders import PLACEHOLDER
from replayer.protocols.call import arguments_text
from replayer.protocols.fold import further_choices
from replayer.protocols.loose import Json, obj, string
from replayer.protocols.reply import Error, Reply, ToolCall, Usage

MEDIA = re.compile(r"(?<![\w+/-])[\w+/-]{400,}=*", re.ASCII)
# The label of the line that starts a turn.
HEADING = "turn"


class Part(NamedTuple):
    """A part of a request that gets a line of its own: a header, a field or an item such as a message."""

    path: JsonPath
    # The field that it is, or is an item of.
    field: str
    label: str
    value: Any
    is_message: bool = False

    @property
    def identity(self) -> tuple[str, str, bytes]:
        return self.field, self.label, sorted_json(self.value)


def render_transcript(turns: list[Turn]) -> str:
    """What a request repeats from the one before it is counted and not shown again."""
    blocks = []
    previous: set[tuple[str, str, bytes]] = set()
    for turn in turns:
        parts = [(part.identity, part) for part in sent(_with_credentials(turn))]
        repeated = tally(part for identity, part in parts if identity in previous)
        lines: list[tuple[str, Any]] = [("> as before", repeated)] if repeated else []
        lines += [(f"> {_label(part)}", _plain(part)) for identity, part in parts if identity not in previous]
        lines += [(f"< {label}", value) for label, value in (*received(turn), *_details(turn)) if value]
        previous = {identity for identity, _ in parts}
        blocks.append(f"# {heading(turn)}\n" + "".join(_line(label, value) for label, value in lines))
    return "\n".join(blocks)


def _with_credentials(turn: Turn) -> View:
    """A view has only a credential's scheme. Its placeholder also says which variable it came from."""
    recorded = turn.interaction.request.headers
    named = {name: recorded[name] for name in turn.view["header"] if PLACEHOLDER.search(recorded.get(name, ""))}
    return turn.view | {"header": turn.view["header"] | named}


def _label(part: Part) -> str:
    found = part.is_message and text_in(part.value)
    return f"{part.label} (one part)" if found and found[0][:2] == ("content", 0) else part.label


def _details(turn: Turn) -> Iterator[tuple[str, Any]]:
    for number, reply in enumerate(further_choices(turn.interaction.request, turn.folded.document), 2):
        yield f"choice {number}", " ".join(filter(None, (reply.text, *map(_call_text, reply.tool_calls))))
    # Each type once, so that where a stream was cut does not show.
    kinds = dict.fromkeys(string(event.get("type")) or "data" for event in turn.folded.events or [])
    yield "event types", ", ".join(kinds)


def _call_text(call: ToolCall) -> str:
    return f"{call.name}({arguments_text(call)})"


def _line(label: str, value: Any) -> str:
    text = printable(abridged(_text(value))).replace("\n", "\n    ")
    return printable(label).replace("\n", " ") + f": {text}\n"


def heading(turn: Turn) -> str:
    request = turn.interaction.request
    arguments = f" {request.text}" if request.method == stdio.METHOD and turn.view.get("connection") == "new" else ""
    return printable(f"{kind_of(turn.interaction)} {request.url}{arguments}{remarks(turn)}").replace("\n", " ")


def remarks(turn: Turn) -> str:
    is_reused = turn.view.get("connection") == "reused"
    return " (same connection)" * is_reused + " (unverified)" * turn.interaction.unverified


def tally(parts: Iterable[Part]) -> str:
    counts = Counter(part.field for part in parts)
    return ", ".join(f"{field} ({count})" if count > 1 else field for field, count in counts.items())


def sent(view: View, whole: Container[JsonPath] = ()) -> Iterator[Part]:
    """The values at the paths in `whole` are not taken apart."""
    for name, value in sorted(view["header"].items()):
        yield Part(("header", name), "headers", f"header {name}", value)
    bodies: list[tuple[JsonPath, Any]] = [(("body",), view["body"])]
    if "frames" in view:
        bodies = [(("frames", index), frame) for index, frame in enumerate(view["frames"])]
    for path, body in bodies:
        if isinstance(body, dict) and path not in whole:
            for key, value in body.items():
                yield from _field_parts((*path, key), key, value, whole)
        elif body is not ABSENT:
            yield Part(path, "body", "body", body)


def _field_parts(path: JsonPath, key: str, value: Any, whole: Container[JsonPath]) -> Iterator[Part]:
    if path in whole or not (isinstance(value, list) and value and all(isinstance(item, dict) for item in value)):
        yield Part(path, key, key, value)
        return
    for index, item in enumerate(value):
        is_message = isinstance(item.get("role"), str)
        yield Part((*path, index), key, item["role"] if is_message else key, item, is_message)


def text_in(message: Json) -> tuple[JsonPath, str] | None:
    """Where a message has its text, and the text, if its content is nothing more."""
    key = "parts" if "parts" in message else "content"
    path: JsonPath = (key,)
    text = message.get(key)
    if isinstance(text, list) and len(text) == 1 and obj(text[0]).keys() <= {"type", "text"}:
        path, text = (key, 0, "text"), obj(text[0]).get("text")
    return (path, text) if isinstance(text, str) else None


def _plain(part: Part) -> Any:
    """Of a message, its text followed by whatever else it has."""
    if not part.is_message:
        return part.value
    rest = {name: value for name, value in part.value.items() if name != "role"}
    if not (found := text_in(part.value)):
        return rest
    path, text = found
    del rest[path[0]]
    return f"{text} {_text(rest)}" if rest else text


def received(turn: Turn) -> Iterator[tuple[str, Any]]:
    """Each line's label and value, which is empty for what this reply lacks."""
    reply, response, close = turn.reply, turn.interaction.response, turn.interaction.close
    if response is None:
        yield "reply", "none was recorded"
        return
    is_call = is_grpc(turn.interaction.request.headers)
    if turn.view.get("connection") != "reused":
        form = [
            str(response.status),
            response.framing and ("stream" if is_call else f"{response.framing} stream"),
            response.end.replace("complete", ""),
        ]
        yield "status", ", ".join(filter(None, form))
    yield "reasoning", reasoning_text(reply)
    yield "text", reply.text
    calls = list(map(_call_text, reply.tool_calls))
    yield from (("tool call", call) for call in calls or [""])
    yield "error", reply.error and error_text(reply.error)
    yield "stop", reply.stop
    yield "tokens", tokens_text(reply.usage)
    if reply == Reply(stop="", usage=reply.usage):
        events = turn.folded.events
        yield from (("event", event) for event in events or [])
        yield "body", events is None and response.chunks and body_value(response.headers, response.body)
    if close and turn.is_last:
        yield "closed", f"by the {close.sender} {'' if is_call else f'with {close.code}'} {close.reason}".strip()


def reasoning_text(reply: Reply) -> str:
    return reply.reasoning or (reply.signature and "(encrypted)")


def error_text(error: Error) -> str:
    return ": ".join(filter(None, (error.code, error.message)))


def tokens_text(usage: Usage) -> str:
    return f"{usage.input} in, {usage.output} out" if usage.input or usage.output else ""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dump(value).decode()


def abridged(text: str) -> str:
    """Without images and audio. The checksum lets a change show in a textual diff."""
    return MEDIA.sub(lambda found: f"<{len(found[0])} characters, crc {crc32(found[0].encode()):08x}>", text)
