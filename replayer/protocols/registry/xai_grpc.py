"""xAI's chat over gRPC, as xai-sdk speaks it."""

from collections.abc import Iterator
from typing import Any

from replayer.cassette import Framing, Request
from replayer.protocols import loose
from replayer.protocols.call import CREATED_ISO, Call, arguments_text, asked_for, deltas, stop_word
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.registry import chat, gemini_grpc
from replayer.protocols.reply import Reply, ToolCall, Usage

_STOPS = {"REASON_STOP": "stop", "REASON_TOOL_CALLS": "tool_calls", "REASON_MAX_LEN": "length"}
_COUNTS = ("prompt_tokens", "completion_tokens", "cached_prompt_text_tokens", "reasoning_tokens")
_WORDS = ("content", "reasoning_content", "encrypted_content")


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    outputs: dict[int, Json] = {}
    for event in events:
        document |= event
        for piece in objects(event.get("outputs")):
            output = outputs.setdefault(number(piece.get("index")), {"message": {}})
            output |= {key: value for key, value in piece.items() if key != "delta"}
            message = output["message"]
            for key, value in obj(piece.get("delta")).items():
                if key in _WORDS:
                    loose.append(message, key, value)
                else:
                    message[key] = [*message.get(key, ()), *value] if isinstance(value, list) else value
    return document | {"outputs": list(outputs.values())}


def read(document: Json) -> Reply:
    """The outputs of the provider's own tools come before the answer."""
    outputs, usage = objects(document.get("outputs")), obj(document.get("usage"))
    messages = [obj(output.get("message")) for output in outputs]
    said = [message for message in messages if message.get("role") != "ROLE_TOOL"]
    calls = [
        ToolCall(string(function.get("name")), loose.arguments(function.get("arguments")), string(call.get("id")))
        for message in said
        for call in objects(message.get("tool_calls"))
        for function in [obj(call.get("function"))]
    ]
    stop = string(outputs[-1].get("finish_reason")) if outputs else ""
    text, reasoning, signature = (loose.joined(said, key) for key in _WORDS)
    tokens = Usage(*(number(usage.get(key)) for key in _COUNTS))
    return Reply(text, reasoning, signature, calls, _STOPS.get(stop, stop), tokens)


def is_last(event: Json) -> bool:
    return any(output.get("finish_reason") for output in objects(event.get("outputs")))


def problems(events: list[Json]) -> Iterator[str]:
    return iter(())


def whole(reply: Reply, call: Call) -> Json:
    stop, used = stop_word(reply, _STOPS), reply.usage
    outputs = [
        {"index": index, "message": _message(reply, call, index)} | ({"finish_reason": stop} if stop else {})
        for index in range(asked_for(call.body.get("n"), usual=1))
    ]
    usage = dict(zip(_COUNTS, (used.input, used.output, used.cached, used.reasoning), strict=True))
    usage["total_tokens"] = used.input + used.output
    return {"id": call.id(""), "created": CREATED_ISO, "model": call.model, "outputs": outputs, "usage": usage}


def _message(reply: Reply, call: Call, choice: int) -> Json:
    calls = [
        {
            "id": tool.id or call.id("call_", index),
            "type": "TOOL_CALL_TYPE_CLIENT_SIDE_TOOL",
            "function": {"name": tool.name, "arguments": arguments_text(tool)},
        }
        for index, tool in enumerate(reply.tool_calls, choice * len(reply.tool_calls))
    ]
    words = dict(zip(_WORDS, (reply.text, reply.reasoning, reply.signature), strict=True))
    return {"role": "ROLE_ASSISTANT", **words, "tool_calls": calls}


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    outputs, usage = document.pop("outputs"), document.pop("usage")
    for output in outputs:
        message = output.pop("message")
        pieces: list[Json] = [
            {key: piece} for key in ("reasoning_content", "content") for piece in deltas(message[key])
        ]
        pieces += [{key: message[key]} for key in ("encrypted_content", "tool_calls") if message[key]]
        for piece in pieces:
            yield document | {"outputs": [{"index": output["index"], "delta": {"role": message["role"], **piece}}]}
    if not reply.error:
        # xai-sdk takes the role from each chunk.
        ends = [output | {"delta": {"role": "ROLE_ASSISTANT"}} for output in outputs]
        yield document | {"outputs": ends, "usage": usage}


def framing_of(request: Request) -> Framing | None:
    return "ndjson" if request.path.endswith("Chunk") else None


def _with_usual_roles(history: Any) -> list[Json]:
    return [item | {"role": string(item.get("role")).removeprefix("ROLE_").lower()} for item in objects(history)]


def leaves_state(body: Json) -> bool:
    return bool(body.get("store_messages")) or any("mcp" in tool for tool in objects(body.get("tools")))


PROTOCOL = Protocol(
    "xai-grpc",
    r"/xai_api\.Chat/GetCompletion(?:Chunk)?",
    fields=COMMON + Fields(words=("citations",), roles={"encrypted_content": Role.BLOB}),
    folder=Folder(assemble, read, is_last, problems),
    builder=Builder(whole, stream, chat.error_body, chat.error_body, framing_of, gemini_grpc.chunk),
    reuse=Reuse(leaves_state),
    caching=Caching(("tools", "response_format"), previous="previous_response_id", as_messages=_with_usual_roles),
    tools=chat.PROTOCOL.tools,
    # Every protocol's replies are read with these names, so only xAI's own are here.
    vocabulary=Vocabulary(
        history=("messages",),
        opaque=("debug_output",),
        # Protobuf leaves out a count of zero.
        optional=r"cached_prompt_text_tokens | prompt_image_tokens | num_sources_used | server_side_tools_used",
    ),
)
