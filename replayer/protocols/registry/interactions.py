"""Gemini's Interactions API. A reply is a list of steps, and an event's kind is its `event_type`."""

from collections.abc import Iterator
from typing import Any

from replayer.cassette import Framing, jsontext, streams
from replayer.protocols import loose
from replayer.protocols.call import CREATED_ISO, Call, arguments_object, arguments_text, deltas, stop_word
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.framing import DONE
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.registry import gemini
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.protocols.tools import ToolItems

_STOPS = {"completed": "stop", "requires_action": "tool_calls", "incomplete": "length"}
_CONTENT = ("text", "image", "audio", "video", "document")
_COUNTS = ("total_input_tokens", "total_output_tokens", "total_cached_tokens", "total_thought_tokens")


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    steps: dict[int, Json] = {}
    for event in events:
        document |= obj(event.get("interaction"))
        if event.get("event_type") == "step.start":
            steps[number(event.get("index"))] = dict(obj(event.get("step")))
        elif event.get("event_type") == "step.delta":
            _add(steps.setdefault(number(event.get("index")), {}), obj(event.get("delta")))
    for step in steps.values():
        if isinstance(step.get("arguments"), str):
            step["arguments"] = loose.arguments(step["arguments"])
    return document | {"steps": document.get("steps") or list(steps.values())}


def _add(step: Json, delta: Json) -> None:
    kind = delta.get("type")
    if kind == "arguments_delta":
        loose.append(step, "arguments", delta.get("arguments"))
    elif kind == "thought_summary":
        step["summary"] = _extended(objects(step.get("summary")), obj(delta.get("content")))
    elif step.get("type") == "model_output":
        step["content"] = _extended(objects(step.get("content")), delta)
    else:
        step |= {key: value for key, value in delta.items() if key != "type"}


def _extended(parts: list[Json], more: Json) -> list[Json]:
    if parts and parts[-1].get("type") == more.get("type") == "text":
        return [*parts[:-1], parts[-1] | {"text": loose.joined([parts[-1], more], "text")}]
    return [*parts, more]


def read(document: Json) -> Reply:
    usage, status = obj(document.get("usage")), string(document.get("status"))
    reply = Reply(usage=Usage(*(number(usage.get(key)) for key in _COUNTS)))
    for step in objects(document.get("steps")):
        match step.get("type"):
            case "model_output":
                reply.text += loose.joined(step.get("content"), "text")
            case "thought":
                reply.reasoning += loose.joined(step.get("summary"), "text")
                reply.signature = reply.signature or string(step.get("signature"))
            case "function_call":
                given = loose.arguments(step.get("arguments"))
                reply.tool_calls.append(ToolCall(string(step.get("name")), given, string(step.get("id"))))
    reply.stop = "" if status in ("in_progress", "failed") else _STOPS.get(status, status)
    return reply


def is_last(event: Json) -> bool:
    return event.get("event_type") == "interaction.completed" or event.get("type") == DONE


def problems(events: list[Json]) -> Iterator[str]:
    kinds = [event.get("event_type") for event in events]
    if kinds[:1] != ["interaction.created"]:
        yield "it does not begin with interaction.created"
    if kinds.count("step.start") != kinds.count("step.stop"):
        yield "step.start and step.stop don't pair up"


def whole(reply: Reply, call: Call) -> Json:
    steps: list[Json] = []
    if reply.reasoning or reply.signature:
        summary = [{"type": "text", "text": reply.reasoning}] if reply.reasoning else []
        signed = {"signature": gemini.as_base64(reply.signature)} if reply.signature else {}
        steps.append({"type": "thought", "summary": summary, **signed})
    if reply.text or not reply.tool_calls:
        steps.append({"type": "model_output", "content": [{"type": "text", "text": reply.text}]})
    for index, tool in enumerate(reply.tool_calls):
        given = arguments_text(tool) if call.streamed else arguments_object(tool)
        steps.append(
            {"type": "function_call", "id": tool.id or call.id("", index + 1), "name": tool.name, "arguments": given}
        )
    used = reply.usage
    counts = dict(zip(_COUNTS, (used.input, used.output, used.cached, used.reasoning), strict=True))
    return {
        "id": call.id("v1_"),
        "object": "interaction",
        **({"agent": call.body["agent"]} if "agent" in call.body else {"model": call.model}),
        "status": stop_word(reply, _STOPS),
        "created": CREATED_ISO,
        "updated": CREATED_ISO,
        "steps": steps,
        "usage": counts | {"total_tokens": used.input + used.output + used.reasoning},
    }


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    steps = document.pop("steps")
    begun = {key: value for key, value in document.items() if key != "usage"} | {"status": "in_progress"}
    yield {"event_type": "interaction.created", "interaction": begun}
    yield {"event_type": "interaction.status_update", "interaction_id": document["id"], "status": "in_progress"}
    for index, step in enumerate(steps):
        opened = step | {"arguments": {}} if step["type"] == "function_call" else {"type": step["type"]}
        yield {"event_type": "step.start", "index": index, "step": opened}
        yield from ({"event_type": "step.delta", "index": index, "delta": delta} for delta in _step_deltas(step))
        yield {"event_type": "step.stop", "index": index}
    if not reply.error:
        yield {"event_type": "interaction.completed", "interaction": document}
        yield {"type": DONE}


def _step_deltas(step: Json) -> Iterator[Json]:
    for piece in deltas(loose.joined(step.get("summary"), "text")):
        yield {"type": "thought_summary", "content": {"type": "text", "text": piece}}
    if "signature" in step:
        yield {"type": "thought_signature", "signature": step["signature"]}
    yield from ({"type": "text", "text": piece} for piece in deltas(loose.joined(step.get("content"), "text")))
    yield from ({"type": "arguments_delta", "arguments": piece} for piece in deltas(step.get("arguments", "")))


def error_body(error: Error) -> Json:
    usual = gemini.error_body(error)["error"]["status"].lower()
    return {"error": {"code": error.code or usual, "message": error.message}}


def error_event(error: Error) -> Json:
    return {"event_type": "error", **error_body(error)}


def chunk(framing: Framing, event: Json) -> bytes:
    if event.get("type") == DONE:
        return streams.sse_event(DONE.encode(), "done")
    return streams.sse_event(jsontext.dump(event), event["event_type"])


def as_steps(given: Any) -> Any:
    """A first turn may give the user's words or parts alone."""
    items = [given] if isinstance(given, dict) else given
    is_content = isinstance(given, str) or all(item.get("type") in _CONTENT for item in objects(items))
    return [{"type": "user_input", "content": items}] if is_content else items


def leaves_state(body: Json) -> bool:
    """A stored interaction doesn't count. Only its id leads to it, and that is never sent from a recording."""
    calls_servers = any(tool.get("type") == "mcp_server" for tool in objects(body.get("tools")))
    return calls_servers or any(body.get(key) for key in ("agent", "background", "environment", "webhook_config"))


PROTOCOL = Protocol(
    "interactions",
    r"/v1(?:(?:alpha|beta)\d*)? (?:/projects/[^/]+/locations/[^/]+)? /interactions",
    evidence=rb'"(?:model|previous_interaction_id)"\s*:|/v1(?:alpha|beta)',
    fields=COMMON
    + Fields(
        words=("system_instruction", "url", "content.data", "delta.data", "input.data", "search_suggestions"),
        objects=("result", "response_format", "user_metadata"),
        lists=("result",),
        roles={"event_id": Role.ID, **dict.fromkeys(("steps.id", "step.id", "input.id"), Role.CALL_ID)},
        id_forms=(
            # Base64url, in which "-" and "_" are digits and not separators.
            (Role.ID, rb"(v1_)([\w-]{20,})"),
        ),
    ),
    folder=Folder(
        assemble, read, is_last, problems, further_tokens=(("total_tool_use_tokens",), ("total_thought_tokens",))
    ),
    builder=Builder(whole, stream, error_body, error_event, chunk=chunk),
    reuse=Reuse(leaves_state),
    caching=Caching(
        ("cached_content", "system_instruction", "tools"),
        "input",
        previous="previous_interaction_id",
        as_messages=as_steps,
    ),
    tools=(
        ToolItems("input.* input.*.content.*", ("type", "function_call")),
        ToolItems("input.* input.*.content.*", ("type", "function_result"), "call_id", output="result"),
    ),
    vocabulary=Vocabulary(
        history=("input",),
        answers=("steps",),
        optional=r"\[(?: thought(?:_signature)? | text_annotation\w* | \w+_result )\] | \w+_tokens_by_modality",
        signs={
            "text": r"\[model_output\]",
            "anything": r"\[step\.\w+\]",
            "reasoning": r"\[thought_summary\] | summary",
            "arguments": r"\[arguments_delta\]",
        },
    ),
)
