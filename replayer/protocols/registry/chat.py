"""OpenAI Chat Completions, and the many APIs that copy it."""

from collections.abc import Iterator
from typing import Any

from replayer.cassette import jsontext
from replayer.protocols import loose
from replayer.protocols.call import CREATED, Call, arguments_text, asked_for, deltas
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.framing import DONE
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.protocols.tools import ToolItems

# These fields arrive in pieces. Any other is sent whole, and may be repeated.
_PIECEWISE = frozenset({"content", "reasoning", "reasoning_content", "refusal", "arguments", "text", "summary"})
LLAMA_CPP_TIMINGS = {
    f"timings.{phase}_{measure}": Role.STOPWATCH
    for phase in ("prompt", "predicted")
    for measure in ("ms", "per_token_ms", "per_second")
}
_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    choices: dict[int, Json] = {}
    for event in events:
        if event.get("type") == DONE:
            continue
        document |= {key: value for key, value in event.items() if value or key not in document}
        for piece in objects(event.get("choices")):
            choice = choices.setdefault(number(piece.get("index")), {})
            _merge(choice, {"message" if key == "delta" else key: value for key, value in piece.items()})
    return document | {"choices": [choices[index] for index in sorted(choices)]}


def _merge(target: Json, delta: Json) -> None:
    for key, value in delta.items():
        held = target.get(key)
        if isinstance(value, dict):
            target[key] = obj(held)
            _merge(target[key], value)
        elif isinstance(value, list) or (isinstance(held, list) and key == "content"):
            target[key] = held if isinstance(held, list) else _as_parts(held)
            for item in value if isinstance(value, list) else _as_parts(value):
                _merge_item(target[key], item)
        elif key in _PIECEWISE and isinstance(value, str):
            target[key] = string(held) + value
        elif not held:
            target[key] = value


def _as_parts(text: Any) -> list[Any]:
    """Mistral switches between a string and a list of parts within one stream."""
    return [{"type": "text", "text": text}] if text and isinstance(text, str) else []


def _merge_item(items: list[Any], item: Any) -> None:
    if not isinstance(item, dict):
        items.append(item)
        return
    if "index" in item:
        earlier = (held for held in reversed(items) if obj(held).get("index") == item["index"])
        target = obj(next(earlier, None))
    else:
        is_piece = "function" in item or item.get("type") in ("text", "thinking")
        target = obj(items[-1]) if items and is_piece else {}
    # Some providers give every call index 0, and some change the id on each piece: only a named call starts anew.
    is_new_call = obj(item.get("function")).get("name") and obj(target.get("function")).get("name")
    if is_new_call and item.get("id") == target.get("id") and "index" in item:
        is_new_call = False
    if not target or is_new_call or (item.get("type") and target.get("type") not in (None, item["type"])):
        items.append(target := {})
    _merge(target, item)


def read(document: Json) -> Reply:
    choice = next(iter(objects(document.get("choices"))), {})
    message = obj(choice.get("message"))
    content, details = message.get("content"), message.get("reasoning_details")
    if isinstance(content, dict):
        content = jsontext.dump(content).decode()
    calls = objects(message.get("tool_calls"))
    if obj(message.get("function_call")).get("name"):
        calls.append({"function": message["function_call"]})
    usage = obj(document.get("usage") or choice.get("usage") or obj(document.get("x_groq")).get("usage"))
    return Reply(
        (string(content) or loose.joined(content, "text")) + string(message.get("refusal")),
        string(message.get("reasoning_content") or message.get("reasoning"))
        or loose.joined(details, "text")
        or "".join(loose.joined(part.get("thinking"), "text") for part in objects(content)),
        loose.joined(details, "data") or loose.joined(details, "signature"),
        [read_call(call) for call in calls],
        string(choice.get("finish_reason")),
        _read_usage(usage),
    )


def _read_usage(usage: Json) -> Usage:
    return Usage(
        number(usage.get("prompt_tokens")),
        number(usage.get("completion_tokens")),
        number(obj(usage.get("prompt_tokens_details")).get("cached_tokens")),
        number(obj(usage.get("completion_tokens_details")).get("reasoning_tokens")),
    )


def read_call(call: Json) -> ToolCall:
    function = obj(call.get("function") or call.get("custom"))
    given = function.get("arguments", function.get("input"))
    return ToolCall(string(function.get("name")), loose.arguments(given), string(call.get("id")))


def is_last(event: Json) -> bool:
    return event.get("type") == DONE


def problems(events: list[Json]) -> Iterator[str]:
    if not all(isinstance(event.get("choices"), list) or is_last(event) for event in events):
        yield "an event is no chunk, as it has no list of choices"
    reply = read(assemble(events))
    if not reply.stop:
        yield "no chunk has a finish_reason"
    if not all(call.name and call.id for call in reply.tool_calls):
        yield "a tool call has no name or no id"


def whole(reply: Reply, call: Call) -> Json:
    choices = [
        {"index": index, "message": _message(reply, call, index), "logprobs": None, "finish_reason": reply.stop or None}
        for index in range(asked_for(call.body.get("n"), usual=1))
    ]
    head = {"id": call.id("chatcmpl-"), "object": "chat.completion", "created": CREATED, "model": call.model}
    return head | {"choices": choices, "usage": usage_of(reply)}


def _message(reply: Reply, call: Call, choice: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.tool_calls else ""), "refusal": None}
    # OpenAI sends no reasoning here. These are the fields of DeepSeek and OpenRouter, which adapters read.
    if reply.reasoning and _is_mistral(call):
        thinking = {"type": "thinking", "thinking": _as_parts(reply.reasoning)}
        message["content"] = [thinking, *_as_parts(reply.text)]
    elif reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.signature:
        message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": reply.signature, "index": 0}]
    if reply.tool_calls:
        numbered = enumerate(reply.tool_calls, choice * len(reply.tool_calls))
        message["tool_calls"] = [function_call(tool, call.id("call_", index)) for index, tool in numbered]
    return message


def _is_mistral(call: Call) -> bool:
    return "mistral.ai " in call.parties or "mistral-client" in call.parties


def function_call(tool: ToolCall, usual_id: str) -> Json:
    function = {"name": tool.name, "arguments": arguments_text(tool)}
    return {"id": tool.id or usual_id, "type": "function", "function": function}


def usage_of(reply: Reply) -> Json:
    used = reply.usage
    return (
        {"prompt_tokens": used.input, "completion_tokens": used.output, "total_tokens": used.input + used.output}
        | ({"prompt_tokens_details": {"cached_tokens": used.cached}} if used.cached else {})
        | ({"completion_tokens_details": {"reasoning_tokens": used.reasoning}} if used.reasoning else {})
    )


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    head = document | {"object": "chat.completion.chunk", "usage": None}

    def chunk(index: int, delta: Json, finish_reason: str | None = None) -> Json:
        return head | {"choices": [{"index": index, "delta": delta, "logprobs": None, "finish_reason": finish_reason}]}

    # Choices take turns, as they do at the provider.
    cut = _mistral_deltas if _is_mistral(call) else _message_deltas
    for pieces in zip(*(cut(choice["message"]) for choice in document["choices"]), strict=True):
        yield from (chunk(index, delta) for index, delta in enumerate(pieces))
    if reply.error:
        return
    yield from (chunk(choice["index"], {}, choice["finish_reason"]) for choice in document["choices"])
    if reply.usage != Usage() or obj(call.body.get("stream_options")).get("include_usage"):
        yield head | {"choices": [], "usage": document["usage"]}
    yield {"type": DONE}


def _message_deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message["content"] is None else "", "refusal": None}
    yield from ({"reasoning_content": piece} for piece in deltas(message.get("reasoning_content", "")))
    if "reasoning_details" in message:
        yield {"reasoning_details": message["reasoning_details"]}
    yield from ({"content": piece} for piece in deltas(message["content"] or ""))
    for index, tool in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [{"index": index, **tool, "function": tool["function"] | {"arguments": ""}}]}
        for piece in deltas(tool["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _mistral_deltas(message: Json) -> Iterator[Json]:
    """Its tool calls come whole, and its clients refuse a piece of one."""
    yield {"role": "assistant", "content": ""}
    content = message["content"]
    for part in content if isinstance(content, list) else _as_parts(content):
        for piece in deltas(loose.joined(part.get("thinking"), "text")):
            yield {"content": [part | {"thinking": _as_parts(piece)}]}
        yield from ({"content": piece} for piece in deltas(part.get("text", "")))
    if "tool_calls" in message:
        yield {"tool_calls": [{"index": index, **tool} for index, tool in enumerate(message["tool_calls"])]}


def error_body(error: Error) -> Json:
    kind = "invalid_request_error" if 400 <= error.status < 500 else "server_error"
    code = error.code or _CODES.get(error.status)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": code}}


BUILDER = Builder(whole, stream, error_body, error_body)


def leaves_state(body: Json) -> bool:
    """Gateways pass these on to the protocols behind them."""
    calls_servers = any(tool.get("type") == "mcp" for tool in objects(body.get("tools")))
    return calls_servers or bool(body.get("container") or body.get("mcp_servers"))


PROTOCOL = Protocol(
    "chat",
    # Mistral answers a request to fill in the middle as it does a chat.
    r"/(?:chat|fim)/completions",
    sdks=("OpenAI/", "AsyncOpenAI/", "AzureOpenAI/", "AsyncAzureOpenAI/"),
    fields=COMMON
    + Fields(
        words=("url", "summary", "suffix"),
        objects=("message.content", "guided_json"),
        roles={"obfuscation": Role.PADDING, "p": Role.PADDING, **LLAMA_CPP_TIMINGS},
        blob_types=("reasoning.encrypted",),
    ),
    folder=Folder(assemble, read, is_last, problems),
    builder=BUILDER,
    reuse=Reuse(leaves_state),
    caching=Caching(
        ("tools", "functions", "response_format", "reasoning_effort", "verbosity", "prompt_cache_key", "service_tier"),
        verbatim=("parameters", "schema"),
    ),
    tools=(
        ToolItems("messages.*.tool_calls.*", name="function.name custom.name"),
        # Ollama and xAI have their own words for two of these.
        ToolItems("messages.*", ("role", "tool|function|ROLE_TOOL"), "tool_call_id", "name tool_name", "content"),
    ),
    vocabulary=Vocabulary(
        history=("messages",),
        answers=("choices",),
        opaque=("tools", "parameters", "schema", "logprobs", "top_logprobs", "annotations", "executed_tools"),
        optional=r"""\[(?: text | reasoning[._]\w+ | thinking | refusal | audio | image )\]
            | annotations | executed_tools | extra_content""",
        signs={
            "text": r"content | text | logprobs",
            "anything": r"role",
            "reasoning": r"reasoning(?:_content|_details)? | thinking | text",
            "tool": r"tool_calls | function_call",
        },
        stop_signs=r"stop_reason | matched_stop | refusal",
    ),
)
