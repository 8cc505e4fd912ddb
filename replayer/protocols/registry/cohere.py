"""Cohere's chat, version 2."""

from collections.abc import Iterator

from replayer.protocols import loose
from replayer.protocols.call import Call, deltas, stop_word
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.framing import DONE
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.registry import chat
from replayer.protocols.reply import Error, Reply, Usage

_STOPS = {"COMPLETE": "stop", "TOOL_CALL": "tool_calls", "MAX_TOKENS": "length"}


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    message: Json = {"role": "assistant"}
    blocks: dict[int, Json] = {}
    calls: dict[int, Json] = {}
    for event in events:
        delta, index = obj(event.get("delta")), number(event.get("index"))
        piece = obj(delta.get("message"))
        match event.get("type"):
            case "message-start":
                document["id"] = event.get("id")
            case "content-start":
                blocks[index] = dict(obj(piece.get("content")))
            case "content-delta":
                for key, more in obj(piece.get("content")).items():
                    loose.append(blocks.setdefault(index, {}), key, more)
            case "tool-plan-delta":
                loose.append(message, "tool_plan", piece.get("tool_plan"))
            case "tool-call-start":
                call = obj(piece.get("tool_calls"))
                calls[index] = call | {"function": dict(obj(call.get("function")))}
            case "tool-call-delta":
                more = obj(obj(piece.get("tool_calls")).get("function")).get("arguments")
                loose.append(calls.setdefault(index, {"function": {}})["function"], "arguments", more)
            case "citation-start":
                message.setdefault("citations", []).append(piece.get("citations"))
            case "message-end":
                document |= delta
    lists = {"content": list(blocks.values()), "tool_calls": list(calls.values())}
    return document | {"message": message | {key: items for key, items in lists.items() if items}}


def read(document: Json) -> Reply:
    message, usage = obj(document.get("message")), obj(document.get("usage"))
    tokens, stop = obj(usage.get("tokens") or usage.get("billed_units")), string(document.get("finish_reason"))
    return Reply(
        loose.joined(message.get("content"), "text"),
        loose.joined(message.get("content"), "thinking") + string(message.get("tool_plan")),
        tool_calls=[chat.read_call(call) for call in objects(message.get("tool_calls"))],
        stop="" if document.get("error") else _STOPS.get(stop, stop),
        usage=Usage(
            *map(number, (tokens.get("input_tokens"), tokens.get("output_tokens"), usage.get("cached_tokens")))
        ),
    )


def is_last(event: Json) -> bool:
    return event.get("type") in ("message-end", DONE)


def problems(events: list[Json]) -> Iterator[str]:
    kinds = [event.get("type") for event in events]
    if kinds[:1] != ["message-start"]:
        yield "it does not begin with message-start"
    for part in ("content", "tool-call"):
        if kinds.count(f"{part}-start") != kinds.count(f"{part}-end") and not assemble(events).get("error"):
            yield f"{part}-start and {part}-end don't pair up"


def whole(reply: Reply, call: Call) -> Json:
    message: Json = {"role": "assistant"}
    blocks = [{"type": "thinking", "thinking": reply.reasoning}] if reply.reasoning else []
    if reply.text or not reply.tool_calls:
        blocks.append({"type": "text", "text": reply.text})
    if blocks:
        message["content"] = blocks
    if reply.tool_calls:
        message["tool_calls"] = [
            chat.function_call(tool, call.id(f"{tool.name}_", index)) for index, tool in enumerate(reply.tool_calls)
        ]
    tokens = {"input_tokens": reply.usage.input, "output_tokens": reply.usage.output}
    usage = {"billed_units": tokens, "tokens": tokens, "cached_tokens": reply.usage.cached}
    return {"id": call.id(""), "message": message, "finish_reason": stop_word(reply, _STOPS), "usage": usage}


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)

    def event(kind: str, index: int, **piece: Json) -> Json:
        return {"type": kind, "index": index} | ({"delta": {"message": piece}} if piece else {})

    yield {"type": "message-start", "id": document["id"], "delta": {"message": {"role": "assistant"}}}
    for index, block in enumerate(document["message"].get("content", [])):
        key = block["type"]
        yield event("content-start", index, content=block | {key: ""})
        yield from (event("content-delta", index, content={key: piece}) for piece in deltas(block[key]))
        yield event("content-end", index)
    for index, tool in enumerate(document["message"].get("tool_calls", [])):
        yield event("tool-call-start", index, tool_calls=tool | {"function": tool["function"] | {"arguments": ""}})
        for piece in deltas(tool["function"]["arguments"]):
            yield event("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
        yield event("tool-call-end", index)
    if not reply.error:
        yield {"type": "message-end", "delta": {"finish_reason": document["finish_reason"], "usage": document["usage"]}}
        yield {"type": DONE}


def error_body(error: Error) -> Json:
    return {"message": error.message}


def error_event(error: Error) -> Json:
    return {"type": "message-end", "delta": {"finish_reason": "ERROR", "error": error.message}}


PROTOCOL = Protocol(
    "cohere",
    r"/v2/chat",
    evidence=rb'"model"\s*:',
    # Many an application serves such a path itself.
    is_model_call=False,
    claims=lambda request: b'"model"' in request.body,
    fields=COMMON
    + Fields(
        words=("tool_plan", "url"),
        objects=("document.data", "sources.document", "tool_output", "json_schema"),
        # The tool's name comes first.
        id_forms=((Role.CALL_ID, rb"([\w-]+_)([a-z0-9]{12})"),),
    ),
    folder=Folder(assemble, read, is_last, problems),
    builder=Builder(whole, stream, error_body, error_event, names_events=True),
    reuse=Reuse(),
    caching=Caching(("tools", "documents"), verbatim=("parameters",)),
    tools=chat.PROTOCOL.tools,
    vocabulary=Vocabulary(
        history=("messages",),
        answers=("message", "content"),
        optional=r"\[citation-\w+\]",
        signs={"text": r"\[content-\w+\]", "tool": r"tool_plan | \[tool-[\w-]+\]"},
    ),
)
