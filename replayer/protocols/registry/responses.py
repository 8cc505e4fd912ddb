"""OpenAI Responses, over HTTP and WebSocket."""

from collections.abc import Iterator
from itertools import pairwise

from replayer.protocols import loose
from replayer.protocols.call import CREATED, Call, arguments_object, arguments_text, deltas, stop_word
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Socket, Vocabulary
from replayer.protocols.registry import chat
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.protocols.tools import ToolItems

_LAST = ("response.completed", "response.incomplete", "response.failed", "response.done", "error")
_STOPS = {"max_output_tokens": "length"}
# For each kind of delta: the item's list of parts that it adds to, if any, and the field.
_DELTAS = {
    "output_text": ("content", "text"),
    "text": ("content", "text"),
    "refusal": ("content", "refusal"),
    "reasoning_text": ("content", "text"),
    "output_audio_transcript": ("content", "transcript"),
    "audio_transcript": ("content", "transcript"),
    "reasoning_summary_text": ("summary", "text"),
    "function_call_arguments": (None, "arguments"),
    "custom_tool_call_input": (None, "input"),
}
# Tools that the client runs although OpenAI defines them, and the field of a call that holds its arguments.
_BUILT_IN_TOOLS = {"shell": "action", "local_shell": "action", "apply_patch": "operation"}
# A reply repeats these from its request. Here is what it says when the request has none.
_SETTINGS: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "reasoning": {"effort": None, "summary": None},
    "store": True,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
}


def assemble(events: list[Json]) -> Json:
    document: Json = next((event["response"] for event in reversed(events) if obj(event.get("response"))), {})
    # The last event repeats the whole output, unless the stream was cut or the provider leaves it out.
    return document if document.get("output") else document | {"output": _streamed_items(events)}


def _streamed_items(events: list[Json]) -> list[Json]:
    items: dict[str | int, Json] = {}
    for event in events:
        kind = string(event.get("type")).removeprefix("response.")
        place = string(event.get("item_id") or obj(event.get("item")).get("id")) or number(event.get("output_index"))
        if kind in ("output_item.added", "output_item.done"):
            items[place] = dict(obj(event.get("item")))
        elif kind.endswith(".delta") and (delta := _DELTAS.get(kind.removesuffix(".delta"))):
            parts, field = delta
            target = items.setdefault(place, {"type": "reasoning" if "reasoning" in kind else "message"})
            if parts:
                target[parts] = [dict(next(iter(objects(target.get(parts))), {}))]
                target = target[parts][0]
            loose.append(target, field, event.get("delta"))
    return list(items.values())


def read(document: Json) -> Reply:
    reply, output = Reply(usage=_read_usage(obj(document.get("usage")))), objects(document.get("output"))
    for item in output:
        kind = string(item.get("type"))
        if kind == "message":
            reply.text += "".join(loose.joined(item.get("content"), key) for key in ("text", "transcript", "refusal"))
        elif kind == "reasoning":
            reply.reasoning += loose.joined(item.get("summary"), "text") or loose.joined(item.get("content"), "text")
            reply.signature = reply.signature or string(item.get("encrypted_content"))
        elif kind in ("function_call", "custom_tool_call"):
            given = loose.arguments(item.get("arguments", item.get("input")))
            reply.tool_calls.append(ToolCall(string(item.get("name")), given, string(item.get("call_id"))))
        elif (tool := kind.removesuffix("_call")) in _BUILT_IN_TOOLS and not _is_hosted(item, output):
            reply.tool_calls.append(ToolCall(tool, obj(item.get(_BUILT_IN_TOOLS[tool])), string(item.get("call_id"))))
    status = string(document.get("status"))
    reason = string(obj(document.get("incomplete_details") or document.get("status_details")).get("reason"))
    if status == "completed":
        reply.stop = "tool_calls" if reply.tool_calls else "stop"
    else:
        reply.stop = _STOPS.get(reason, reason) or ("" if status in ("in_progress", "failed") else status)
    return reply


def _is_hosted(call: Json, output: list[Json]) -> bool:
    """The provider has run it in a container of its own, so it asks nothing of the client."""
    results = (item for item in output if item.get("type") == "shell_call_output")
    return any(result.get("call_id") == call.get("call_id") for result in results)


def _read_usage(usage: Json) -> Usage:
    # Realtime leaves out an "s".
    read, written = (
        obj(usage.get(f"{side}_tokens_details") or usage.get(f"{side}_token_details")) for side in ("input", "output")
    )
    counts = (
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        read.get("cached_tokens"),
        written.get("reasoning_tokens"),
    )
    return Usage(*map(number, counts))


def is_last(event: Json) -> bool:
    return event.get("type") in _LAST


def problems(events: list[Json]) -> Iterator[str]:
    kinds = [string(event.get("type")) for event in events]
    if not all(kinds):
        yield "an event has no type"
    if "response.created" not in kinds[:2]:
        yield "it does not begin with response.created"
    numbers = [number(event["sequence_number"]) for event in events if "sequence_number" in event]
    if any(later <= earlier for earlier, later in pairwise(numbers)):
        yield "sequence_number does not rise"
    yield from item_problems(events)


def item_problems(events: list[Json]) -> Iterator[str]:
    unfinished = 0
    for event in events:
        kind = string(event.get("type"))
        unfinished += (kind == "response.output_item.added") - (kind == "response.output_item.done")
        if kind.startswith("response.") and kind.endswith(".delta") and unfinished <= 0:
            yield f"{kind} comes outside any output item"
        if kind == "response.completed" and unfinished > 0:
            yield "an output item has no response.output_item.done"


def whole(reply: Reply, call: Call) -> Json:
    output: list[Json] = []
    if reply.reasoning or reply.signature:
        summary = [{"type": "summary_text", "text": reply.reasoning}] if reply.reasoning else []
        encrypted = {"encrypted_content": reply.signature} if reply.signature else {}
        output.append({"id": call.id("rs_"), "type": "reasoning", "summary": summary, **encrypted})
    if reply.text or not reply.tool_calls:
        part = {"type": "output_text", "annotations": [], "logprobs": [], "text": reply.text}
        output.append(
            {"id": call.id("msg_"), "type": "message", "status": "completed", "role": "assistant", "content": [part]}
        )
    output += [_call_item(tool, call, index) for index, tool in enumerate(reply.tool_calls)]
    complete = reply.stop in ("stop", "tool_calls")
    return {
        "id": call.id("resp_"),
        "object": "response",
        "created_at": CREATED,
        "status": "completed" if complete else "incomplete" if reply.stop else None,
        "error": None,
        "incomplete_details": {"reason": stop_word(reply, _STOPS)} if reply.stop and not complete else None,
        "model": call.model,
        "output": output,
        **{key: call.body.get(key, usual) for key, usual in _SETTINGS.items()},
        "usage": usage_of(reply),
    }


def _call_item(tool: ToolCall, call: Call, index: int) -> Json:
    item = {"id": call.id("fc_", index), "type": "function_call", "status": "completed"}
    item["call_id"] = tool.id or call.id("call_", index)
    if tool.name in _BUILT_IN_TOOLS and any(
        offer.get("type") == tool.name for offer in objects(call.body.get("tools"))
    ):
        return item | {"type": f"{tool.name}_call", _BUILT_IN_TOOLS[tool.name]: arguments_object(tool)}
    return item | {"name": tool.name, "arguments": arguments_text(tool)}


def usage_of(reply: Reply) -> Json:
    used = reply.usage
    return {
        "input_tokens": used.input,
        "input_tokens_details": {"cached_tokens": used.cached, "cache_write_tokens": 0},
        "output_tokens": used.output,
        "output_tokens_details": {"reasoning_tokens": used.reasoning},
        "total_tokens": used.input + used.output,
    }


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    begun: Json = document | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events = [
        {"type": "response.created", "response": begun},
        {"type": "response.in_progress", "response": begun},
        *output_events(document["output"]),
    ]
    if not reply.error:
        events.append({"type": f"response.{document['status'] or 'completed'}", "response": document})
    return (event | {"sequence_number": index} for index, event in enumerate(events))


def output_events(output: list[Json]) -> Iterator[Json]:
    for index, item in enumerate(output):
        empty: Json = {"status": "in_progress", "arguments": "", "content": [], "summary": []}
        begun = {key: empty.get(key, value) for key, value in item.items()}
        yield {"type": "response.output_item.added", "output_index": index, "item": begun}
        for kind, fields in _item_events(item):
            yield {"type": f"response.{kind}", "item_id": item["id"], "output_index": index, **fields}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    if item["type"].removesuffix("_call") in _BUILT_IN_TOOLS:
        return
    if item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {"delta": piece}) for piece in deltas(item["arguments"]))
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
        return
    is_message = item["type"] == "message"
    parts, part_kind, text_kind = (
        ("content", "content_part", "output_text")
        if is_message
        else ("summary", "reasoning_summary_part", "reasoning_summary_text")
    )
    for index, part in enumerate(item[parts]):
        place: Json = {f"{parts}_index": index}
        text_fields: Json = place | ({"logprobs": []} if is_message else {})
        yield f"{part_kind}.added", place | {"part": part | {"text": ""}}
        yield from ((f"{text_kind}.delta", text_fields | {"delta": piece}) for piece in deltas(part["text"]))
        yield f"{text_kind}.done", text_fields | {"text": part["text"]}
        yield f"{part_kind}.done", place | {"part": part}


error_body = chat.error_body


def error_event(error: Error) -> Json:
    # The reference puts the fields at the top, and the live API nests them. Clients read either.
    body = error_body(error)
    return {**body["error"], **body, "type": "error"}


def begins_reply(event: Json) -> bool:
    return event.get("type") == "response.created"


def asks_for_reply(message: Json) -> bool:
    return message.get("type") == "response.create"


def leaves_state(body: Json) -> bool:
    """A stored response doesn't count. Only its ids lead to it, and those are never sent from a recording."""
    tools = objects(body.get("tools"))
    containers = (string(tool.get("container")) or obj(tool.get("environment")).get("container_id") for tool in tools)
    calls_servers = any(tool.get("type") == "mcp" for tool in tools)
    return calls_servers or any(containers) or bool(body.get("conversation") or body.get("background"))


def _exits(output: object) -> list[object]:
    """Of a shell's commands."""
    return [item["outcome"] for item in objects(output) if "outcome" in item]


_RESULTS = ToolItems(
    "input.*", ("type", "(function|custom_tool)_call_output"), "call_id", output="output", outcome=_exits
)
_OWN_TOOLS = ("shell", "local_shell", "apply_patch", "computer")
PROTOCOL = Protocol(
    "responses",
    r"/responses",
    evidence=rb'"(?:model|previous_response_id)"\s*:|"response\.create"',
    fields=COMMON
    + Fields(
        words=(
            "url",
            "queries",
            "output.code",
            "item.code",
            "input.code",
            "logs",
            "commands",
            "diff",
            "operation.path",
        ),
        objects=("action.env",),
        roles={"obfuscation": Role.PADDING},
    ),
    folder=Folder(assemble, read, is_last, problems, begins_reply),
    builder=Builder(
        whole,
        stream,
        error_body,
        error_event,
        names_events=True,
        counter="sequence_number",
        socket=Socket(asks_for_reply),
    ),
    reuse=Reuse(leaves_state),
    caching=Caching(
        (
            "tools",
            "text.format",
            "prompt",
            "instructions",
            "reasoning.effort",
            "text.verbosity",
            "prompt_cache_key",
            "service_tier",
        ),
        "input",
        ("parameters", "schema"),
        "previous_response_id",
        as_messages=lambda given: [{"role": "user", "content": given}] if isinstance(given, str) else given,
        on_socket=lambda sent: filter(asks_for_reply, sent),
    ),
    tools=(
        ToolItems("input.*", ("type", "(function|custom_tool)_call"), "call_id"),
        _RESULTS,
        *(_RESULTS._replace(kind=("type", f"{tool}_call_output"), tool=tool) for tool in _OWN_TOOLS),
    ),
    vocabulary=Vocabulary(
        history=("input", "prompt"),
        answers=("output",),
        opaque=("tools", "metadata", "logprobs", "annotations", "action", "operation", "results", "outputs"),
        optional=r"""\[(?: message | output_text | reasoning(?:[._]\w+)? | summary_text | refusal | compaction
            | \w+_(?:call|call_output) | tool_search_output | mcp_\w+ | keepalive
            | response\.(?:refusal|output_text\.annotation|mcp_\w+|\w+_call|\w+_call_code)\.\w+ )\] | namespace""",
        signs={
            "text": r"\[response\.(?:output_)?(?:text|content_part)\.\w+\]",
            "anything": r"\[response\.output_item\.\w+\]",
            "reasoning": r"\[response\.reasoning\w*\.\w+\]",
            "tool": r"\[response\.(?:function_call_arguments|custom_tool_call_input)\.\w+\]",
            "arguments": r"\[response\.function_call_arguments\.delta\]",
        },
        stop_signs=r"incomplete_details | completed_at",
        same_events={"response.incomplete": "response.completed"},
        repeats_settings=True,
    ),
)
