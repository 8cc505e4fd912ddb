"""Anthropic Messages, also as Bedrock's invoke and Vertex serve it."""

from collections.abc import Iterator

from replayer.cassette import Request
from replayer.protocols import loose
from replayer.protocols.call import Call, arguments_object, arguments_text, deltas, stop_word
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.protocols.tools import ToolItems

STOPS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
_CODES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        kind, delta = event.get("type"), obj(event.get("delta"))
        if kind == "message_start":
            document |= obj(event.get("message"))
        elif kind == "message_delta":
            counted = {key: count for key, count in obj(event.get("usage")).items() if count is not None}
            document |= delta | {"usage": obj(document.get("usage")) | counted}
        elif kind == "content_block_start":
            blocks[number(event.get("index"))] = dict(obj(event.get("content_block")))
        elif kind == "content_block_delta":
            block = blocks.setdefault(number(event.get("index")), {})
            for key, value in delta.items():
                if key == "citation":
                    block["citations"] = [*objects(block.get("citations")), value]
                elif key != "type":
                    loose.append(block, key, value)
    for block in blocks.values():
        if streamed_input := block.pop("partial_json", ""):
            block["input"] = loose.arguments(streamed_input)
    return document | {"content": [*objects(document.get("content")), *blocks.values()]}


def read(document: Json) -> Reply:
    blocks, usage, stop = objects(document.get("content")), obj(document.get("usage")), document.get("stop_reason")
    blobs = (block.get("data" if block.get("type") == "redacted_thinking" else "signature") for block in blocks)
    return Reply(
        loose.joined(blocks, "text"),
        loose.joined(blocks, "thinking"),
        string(next(filter(None, blobs), "")),
        [
            ToolCall(string(block.get("name")), loose.arguments(block.get("input")), string(block.get("id")))
            for block in blocks
            if block.get("type") == "tool_use"
        ],
        STOPS.get(string(stop), string(stop)),
        Usage(
            number(usage.get("input_tokens")),
            number(usage.get("output_tokens")),
            number(usage.get("cache_read_input_tokens")),
            number(obj(usage.get("output_tokens_details")).get("thinking_tokens")),
        ),
    )


def is_last(event: Json) -> bool:
    return event.get("type") == "message_stop"


def problems(events: list[Json]) -> Iterator[str]:
    kinds = [event.get("type") for event in events if event.get("type") != "ping"]
    if not all(kinds):
        yield "an event has no type"
    if kinds[:1] != ["message_start"]:
        yield "it does not begin with message_start"
    if "message_delta" not in kinds:
        yield "it has no message_delta"
    unfinished = set()
    for event in events:
        kind, index = event.get("type"), number(event.get("index"))
        if kind == "content_block_start":
            unfinished.add(index)
        elif kind in ("content_block_delta", "content_block_stop") and index not in unfinished:
            yield f"{kind} comes for block {index}, which is not open"
        elif kind == "content_block_stop":
            unfinished.remove(index)
    yield from (f"block {index} has no content_block_stop" for index in sorted(unfinished))


def whole(reply: Reply, call: Call) -> Json:
    blocks: list[Json] = []
    if reply.reasoning or reply.signature:
        blocks.append({"type": "thinking", "thinking": reply.reasoning, "signature": reply.signature})
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    blocks += [
        {
            "type": "tool_use",
            "id": tool.id or call.id("toolu_", index),
            "name": tool.name,
            "input": arguments_text(tool) if call.streamed else arguments_object(tool),
        }
        for index, tool in enumerate(reply.tool_calls)
    ]
    return {
        "id": call.id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": blocks,
        "stop_reason": stop_word(reply, STOPS),
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.usage.input,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": reply.usage.cached,
            "output_tokens": reply.usage.output,
        }
        | ({"output_tokens_details": {"thinking_tokens": reply.usage.reasoning}} if reply.usage.reasoning else {}),
    }


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    begun: Json = document | {"content": [], "stop_reason": None, "usage": document["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": begun}
    yield {"type": "ping"}
    empty = {"text": "", "thinking": "", "signature": "", "input": {}}
    for index, block in enumerate(document["content"]):
        opened = {key: empty.get(key, value) for key, value in block.items()}
        yield {"type": "content_block_start", "index": index, "content_block": opened}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in _block_deltas(block))
        yield {"type": "content_block_stop", "index": index}
    if not reply.error:
        ending = {"stop_reason": document["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": document["usage"]}
        yield {"type": "message_stop"}


def _block_deltas(block: Json) -> Iterator[Json]:
    kind = block["type"]
    if kind == "tool_use":
        yield from ({"type": "input_json_delta", "partial_json": piece} for piece in ["", *deltas(block["input"])])
    else:
        yield from ({"type": f"{kind}_delta", kind: piece} for piece in deltas(block[kind]))
    if kind == "thinking":
        yield {"type": "signature_delta", "signature": block["signature"]}


def error_body(error: Error) -> Json:
    code = error.code or _CODES.get(error.status, "api_error")
    return {"type": "error", "error": {"type": code, "message": error.message}}


def claims(request: Request) -> bool:
    """Bedrock's invoke carries whatever format the model's maker chose."""
    is_invoke = request.path.rstrip("/").rpartition("/")[2].startswith("invoke")
    return not is_invoke or (b'"anthropic_version"' in request.body and b'"messages"' in request.body)


PROTOCOL = Protocol(
    "messages",
    r"""(?:^|/v\d\w*|/anthropic)/messages | /anthropic/models/[^/]+(?<!count-tokens):\w*[rR]awPredict
        | /model/.+/invoke(?:-with-response-stream)?""",
    evidence=rb'"(?:model|anthropic_version)"\s*:',
    sdks=("Anthropic", "AsyncAnthropic"),
    claims=claims,
    fields=COMMON
    + Fields(
        words=("partial_json", "cited_text", "url", "source.data", "context"),
        # Coding agents pack their account and session into it.
        envelope=("metadata.user_id",),
        roles={"content.id": Role.CALL_ID, "content_block.id": Role.CALL_ID, "p": Role.PADDING},
        blob_types=("redacted_thinking",),
    ),
    folder=Folder(
        assemble,
        read,
        is_last,
        problems,
        further_tokens=(("cache_read_input_tokens", "cache_creation_input_tokens"), ()),
    ),
    builder=Builder(whole, stream, error_body, error_body, names_events=True),
    reuse=Reuse(leaves_state=lambda body: bool(body.get("container") or body.get("mcp_servers"))),
    caching=Caching(
        ("tools", "system"), verbatim=("input_schema", "input"), previous="thread.previous_message_id", keeps_head=True
    ),
    tools=(
        ToolItems("messages.*.content.*", ("type", "tool_use")),
        ToolItems("messages.*.content.*", ("type", "tool_result"), "tool_use_id", output="content"),
    ),
    vocabulary=Vocabulary(
        history=("messages",),
        answers=("content",),
        opaque=("input_schema", "citation", "citations"),
        optional=r"""\[(?: text | (?:redacted_)?thinking | compaction | \w*tool_use | \w+_result(?:_error)?
            | citations_delta | compaction_delta | ping )\] | citations? | container | server_tool_use""",
        signs={
            "text": r"\[text_delta\]",
            "anything": r"\[content_block_\w+\]",
            "reasoning": r"\[thinking_delta\]",
            "thought": r"\[signature_delta\]",
            "arguments": r"\[input_json_delta\]",
        },
        stop_signs=r"stop_details | stop_sequence | stop_reason",
    ),
)
