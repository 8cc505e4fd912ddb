"""Ollama's own API: /api/chat, and /api/generate, whose replies have `response` in place of a message."""

from collections.abc import Iterator

from replayer.cassette import Framing, Request, jsontext
from replayer.protocols import general, loose
from replayer.protocols.call import CREATED_ISO, Call, arguments_object, deltas
from replayer.protocols.fields import COMMON, Fields
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.registry import chat
from replayer.protocols.reply import Error, Reply, Usage

# Clients divide by these to report a speed.
_DURATIONS = {"total_duration": 3000, "load_duration": 1000, "prompt_eval_duration": 1000, "eval_duration": 1000}


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    for event in events:
        _merge(document, event)
    return document


def _merge(target: Json, piece: Json) -> None:
    for key, value in piece.items():
        if key == "message":
            _merge(target.setdefault(key, {}), obj(value))
        elif key in ("content", "response", "thinking"):
            loose.append(target, key, value)
        elif key in ("tool_calls", "logprobs"):
            target.setdefault(key, []).extend(objects(value))
        else:
            target[key] = value


def read(document: Json) -> Reply:
    message, stop = obj(document.get("message")) or document, string(document.get("done_reason"))
    calls = [chat.read_call(call) for call in objects(message.get("tool_calls"))]
    return Reply(
        string(message.get("content") or message.get("response")),
        string(message.get("thinking")),
        tool_calls=calls,
        stop="tool_calls" if calls and stop == "stop" else stop,
        usage=Usage(number(document.get("prompt_eval_count")), number(document.get("eval_count"))),
    )


def problems(events: list[Json]) -> Iterator[str]:
    if any(event.get("done") is True for event in events[:-1]):
        yield "it goes on after `done`"


def whole(reply: Reply, call: Call) -> Json:
    stop = "stop" if reply.stop == "tool_calls" else reply.stop
    counts = {"prompt_eval_count": reply.usage.input, "eval_count": reply.usage.output}
    return _line(reply, call) | {"done": True} | ({"done_reason": stop} if stop else {}) | counts | _DURATIONS


def _line(reply: Reply, call: Call) -> Json:
    said: Json = {"thinking": reply.reasoning} if reply.reasoning else {}
    if reply.tool_calls:
        said["tool_calls"] = [
            {
                "id": tool.id or call.id("call_", index),
                "function": {"index": index, "name": tool.name, "arguments": arguments_object(tool)},
            }
            for index, tool in enumerate(reply.tool_calls)
        ]
    if call.path.rstrip("/").endswith("/chat"):
        said = {"message": {"role": "assistant", "content": reply.text, **said}}
    else:
        said["response"] = reply.text
    return {"model": call.model, "created_at": CREATED_ISO, **said, "done": False}


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    yield from (_line(Reply(reasoning=piece), call) for piece in deltas(reply.reasoning))
    yield from (_line(Reply(piece), call) for piece in deltas(reply.text))
    if reply.tool_calls:
        yield _line(Reply(tool_calls=reply.tool_calls), call)
    if not reply.error:
        yield whole(Reply(stop=reply.stop, usage=reply.usage), call)


def error_body(error: Error) -> Json:
    return {"error": error.message}


def framing_of(request: Request) -> Framing | None:
    return None if obj(jsontext.parse(request.body)).get("stream") is False else "ndjson"


def chunk(framing: Framing, event: Json) -> bytes:
    return jsontext.dump(event) + b"\n"


PROTOCOL = Protocol(
    "ollama",
    r"/api/(?:chat|generate)",
    evidence=rb'"model"\s*:',
    # Many an application serves such a path itself.
    claims=lambda request: b'"model"' in request.body,
    fields=COMMON + Fields(words=("images", "image", "suffix", "template"), objects=("format",)),
    folder=Folder(assemble, read, general.is_last, problems),
    builder=Builder(whole, stream, error_body, error_body, framing_of, chunk),
    reuse=Reuse(),
    caching=Caching(("tools",)),
    tools=chat.PROTOCOL.tools,
    vocabulary=Vocabulary(history=("messages", "prompt"), signs={"reasoning": r"thinking", "tool": r"tool_calls"}),
)
