"""Bedrock Converse. An event's `type` is the name in its frame's header."""

from collections.abc import Iterator

from replayer.protocols import framing, loose
from replayer.protocols.call import Call, arguments_object, arguments_text, deltas, stop_word
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.registry import messages
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.protocols.tools import ToolItems

_STOPS = {"content_filtered": "content_filter"} | messages.STOPS
_CODES = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        if event.get("type") in ("messageStop", "metadata"):
            document |= {key: value for key, value in event.items() if key != "type"}
        for kind, piece in obj(event.get("start") or event.get("delta")).items():
            block = blocks.setdefault(number(event.get("contentBlockIndex")), {})
            if kind == "text":
                loose.append(block, kind, piece)
                continue
            target = block.setdefault(kind, {})
            for key, value in obj(piece).items():
                if kind == "reasoningContent" and key in ("text", "signature"):
                    target["reasoningText"] = obj(target.get("reasoningText"))
                    loose.append(target["reasoningText"], key, value)
                elif key == "input":
                    loose.append(target, key, value)
                else:
                    target[key] = value
    for tool in objects([block.get("toolUse") for block in blocks.values()]):
        tool["input"] = loose.arguments(tool.get("input"))
    return document | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}


def read(document: Json) -> Reply:
    blocks = objects(obj(obj(document.get("output")).get("message")).get("content"))
    reasoning = objects([block.get("reasoningContent") for block in blocks])
    thoughts = [part.get("reasoningText") for part in reasoning]
    usage, stop = obj(document.get("usage")), string(document.get("stopReason"))
    return Reply(
        loose.joined(blocks, "text"),
        loose.joined(thoughts, "text"),
        loose.joined(thoughts, "signature") or loose.joined(reasoning, "redactedContent"),
        [
            ToolCall(string(tool.get("name")), loose.arguments(tool.get("input")), string(tool.get("toolUseId")))
            for tool in objects([block.get("toolUse") for block in blocks])
        ],
        _STOPS.get(stop, stop),
        Usage(*(number(usage.get(key)) for key in ("inputTokens", "outputTokens", "cacheReadInputTokens"))),
    )


def is_last(event: Json) -> bool:
    return event.get("type") == "metadata"


def problems(events: list[Json]) -> Iterator[str]:
    kinds = [event.get("type") for event in events]
    if kinds[:1] != ["messageStart"]:
        yield "it does not begin with messageStart"
    if "messageStop" not in kinds:
        yield "it has no messageStop"


def whole(reply: Reply, call: Call) -> Json:
    blocks: list[Json] = []
    if reply.reasoning or reply.signature:
        thought = {"text": reply.reasoning} | ({"signature": reply.signature} if reply.signature else {})
        blocks.append({"reasoningContent": {"reasoningText": thought}})
    if reply.text:
        blocks.append({"text": reply.text})
    for index, tool in enumerate(reply.tool_calls):
        given = arguments_text(tool) if call.streamed else arguments_object(tool)
        use = {"toolUseId": tool.id or call.id("tooluse_", index), "name": tool.name, "input": given}
        blocks.append({"toolUse": use})
    used = reply.usage
    usage = {
        "inputTokens": used.input,
        "outputTokens": used.output,
        "totalTokens": used.input + used.output + used.cached,
    }
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": stop_word(reply, _STOPS),
        "usage": usage | ({"cacheReadInputTokens": used.cached} if used.cached else {}),
        "metrics": {"latencyMs": 0},
    }


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    yield {"type": "messageStart", "role": "assistant"}
    for index, block in enumerate(document["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        pieces: list[Json]
        if tool := block.get("toolUse"):
            pieces = [{"toolUse": {"input": piece}} for piece in deltas(tool.pop("input"))]
            yield {"type": "contentBlockStart", **place, "start": block}
        elif "text" in block:
            pieces = [{"text": piece} for piece in deltas(reply.text)]
        else:
            pieces = [{"reasoningContent": {"text": piece}} for piece in deltas(reply.reasoning)]
            pieces += [{"reasoningContent": {"signature": reply.signature}}] if reply.signature else []
        yield from ({"type": "contentBlockDelta", **place, "delta": piece} for piece in pieces)
        yield {"type": "contentBlockStop", **place}
    if not reply.error:
        yield {"type": "messageStop", "stopReason": document["stopReason"]}
        yield {"type": "metadata", "usage": document["usage"], "metrics": document["metrics"]}


def error_body(error: Error) -> Json:
    return {"__type": error.code or _CODES.get(error.status, "InternalServerException"), "message": error.message}


PROTOCOL = Protocol(
    "converse",
    r"/model/.+/converse(?:-stream)?",
    fields=COMMON
    + Fields(
        objects=("request_metadata", "prompt_variables"),
        roles={"p": Role.PADDING},
        # Base64url, in which "-" and "_" are digits and not separators.
        id_forms=((Role.CALL_ID, rb"(tooluse_)([\w-]{22,23})"),),
    ),
    folder=Folder(
        assemble, read, is_last, problems, further_tokens=(("cacheReadInputTokens", "cacheWriteInputTokens"), ())
    ),
    builder=Builder(whole, stream, error_body, framing.bedrock_exception, chunk=framing.bedrock_chunk),
    reuse=Reuse(),
    caching=Caching(("toolConfig.tools", "system"), verbatim=("json", "input")),
    tools=(
        ToolItems("messages.*.content.*.toolUse", id="toolUseId"),
        ToolItems("messages.*.content.*.toolResult", id="toolUseId", output="content"),
    ),
    vocabulary=Vocabulary(
        history=("messages",),
        answers=("output", "message", "content"),
        opaque=("trace",),
        optional=r"redactedContent",
        signs={
            "anything": r"\[contentBlock\w+\]",
            "thought": r"reasoningContent",
            "tool": r"toolUse | \[contentBlockStart\]",
        },
    ),
)
