"""What each real SDK makes of a reply, as a Reply. Nothing here opens a socket."""

import json
from functools import reduce
from io import BytesIO

import httpx
import httpx2

from replayer.cassette import Request
from replayer.protocols.reply import Reply, ToolCall, Usage

ASK = [{"role": "user", "content": "Hi"}]
_STEP_EVENTS = ("step.start", "step.delta")


def usage_at(usage, *places):
    """Each place is a dotted path of attributes, any of which may be None."""
    return Usage(
        *(reduce(lambda held, name: getattr(held, name, None), place.split("."), usage) or 0 for place in places)
    )


def transport(answer, library=httpx2):
    def handle(sent):
        response = answer(Request(sent.method, str(sent.url), dict(sent.headers), sent.read()))
        return library.Response(response.status, headers=response.headers, content=response.body)

    return library.MockTransport(handle)


def openai_client(answer, strict=True):
    import openai

    http = httpx2.Client(transport=transport(answer))
    return openai.OpenAI(api_key="k", http_client=http, max_retries=0, _strict_response_validation=strict)


def chat(answer, streamed, strict=True):
    completions = openai_client(answer, strict).chat.completions
    if streamed:
        with completions.stream(model="m", messages=ASK) as stream:
            done = stream.until_done().current_completion_snapshot
    else:
        done = completions.create(model="m", messages=ASK)
    message = done.choices[0].message
    return Reply(
        message.content or "",
        getattr(message, "reasoning_content", None) or "",
        "".join(detail.get("data", "") for detail in getattr(message, "reasoning_details", None) or []),
        [ToolCall(c.function.name, json.loads(c.function.arguments or "{}"), c.id) for c in message.tool_calls or []],
        usage=usage_at(
            done.usage,
            "prompt_tokens",
            "completion_tokens",
            "prompt_tokens_details.cached_tokens",
            "completion_tokens_details.reasoning_tokens",
        ),
    )


def responses(answer, streamed, strict=True):
    api = openai_client(answer, strict).responses
    if streamed:
        with api.stream(model="m", input="Hi") as stream:
            done = stream.get_final_response()
    else:
        done = api.create(model="m", input="Hi")
    thoughts = [item for item in done.output if item.type == "reasoning"]
    return Reply(
        done.output_text,
        "".join(part.text for item in thoughts for part in item.summary),
        "".join(item.encrypted_content or "" for item in thoughts),
        [ToolCall(c.name, json.loads(c.arguments), c.call_id) for c in done.output if c.type == "function_call"],
        usage=usage_at(
            done.usage,
            "input_tokens",
            "output_tokens",
            "input_tokens_details.cached_tokens",
            "output_tokens_details.reasoning_tokens",
        ),
    )


def messages(answer, streamed, strict=True):
    import anthropic

    http = httpx2.Client(transport=transport(answer))
    api = anthropic.Anthropic(api_key="k", http_client=http, max_retries=0, _strict_response_validation=strict).messages
    if streamed:
        with api.stream(model="m", messages=ASK, max_tokens=9) as stream:
            done = stream.get_final_message()
    else:
        done = api.create(model="m", messages=ASK, max_tokens=9)
    return Reply(
        *("".join(getattr(b, key, None) or "" for b in done.content) for key in ("text", "thinking", "signature")),
        [ToolCall(block.name, block.input, block.id) for block in done.content if block.type == "tool_use"],
        usage=usage_at(
            done.usage,
            "input_tokens",
            "output_tokens",
            "cache_read_input_tokens",
            "output_tokens_details.thinking_tokens",
        ),
    )


def google_client(answer, **vertex):
    from google import genai

    return genai.Client(
        **vertex or {"api_key": "k"}, http_options={"httpx_client": httpx2.Client(transport=transport(answer))}
    )


def gemini(answer, streamed, strict=True):
    from base64 import b64encode

    client = google_client(answer)
    ask = {"model": "m", "contents": "Hi"}
    chunks = list(client.models.generate_content_stream(**ask)) if streamed else [client.models.generate_content(**ask)]
    parts, usage = [part for chunk in chunks for part in chunk.parts or []], chunks[-1].usage_metadata
    return Reply(
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text or "" for part in parts if part.thought),
        "".join(b64encode(part.thought_signature or b"").decode() for part in parts),
        [ToolCall(c.name, c.args or {}, c.id or "") for chunk in chunks for c in chunk.function_calls or []],
        usage=usage_at(
            usage, "prompt_token_count", "candidates_token_count", "cached_content_token_count", "thoughts_token_count"
        ),
    )


def converse(answer, streamed, strict=True):
    import boto3
    from botocore.awsrequest import AWSResponse
    from urllib3 import HTTPResponse

    def send(request, **_):
        response = answer(Request(request.method, request.url, {}, request.body))
        raw = HTTPResponse(BytesIO(response.body), preload_content=False)
        return AWSResponse(request.url, response.status, response.headers, raw)

    client = boto3.client("bedrock-runtime", "us-east-1", aws_access_key_id="k", aws_secret_access_key="s")
    client.meta.events.register("before-send", send)
    ask = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    if streamed:
        events = [fields for event in client.converse_stream(**ask)["stream"] for fields in event.values()]
        blocks, done = [event.get("start") or event.get("delta") or {} for event in events], events[-1]
    else:
        done = client.converse(**ask)
        blocks = done["output"]["message"]["content"]
    thoughts = [
        b["reasoningContent"].get("reasoningText", b["reasoningContent"]) for b in blocks if "reasoningContent" in b
    ]
    calls = []
    for use in (block["toolUse"] for block in blocks if "toolUse" in block):
        if "name" in use:
            calls.append(ToolCall(use["name"], use.get("input", ""), use["toolUseId"]))
        else:
            calls[-1].arguments += use["input"]
    return Reply(
        "".join(block.get("text", "") for block in blocks),
        *("".join(thought.get(key, "") for thought in thoughts) for key in ("text", "signature")),
        [ToolCall(c.name, json.loads(c.arguments or "{}") if streamed else c.arguments, c.id) for c in calls],
        usage=Usage(
            done["usage"]["inputTokens"], done["usage"]["outputTokens"], done["usage"].get("cacheReadInputTokens", 0)
        ),
    )


def interactions(answer, streamed, strict=True):
    done = google_client(answer).interactions.create(model="m", input="Hi", stream=streamed)
    if streamed:
        events = list(done)
        for event in events:
            if event.event_type == "error":
                raise RuntimeError(event.error.message)
        done = events[-1].interaction
        pieces = [getattr(event, "step", None) or event.delta for event in events if event.event_type in _STEP_EVENTS]
    else:
        events, pieces = [done], done.steps
    # The SDK keeps what doesn't validate as an "unknown" object, or builds it unchecked.
    for value in (*events, *pieces):
        assert not getattr(value, "is_unknown", False), value
        type(value).model_validate(value.model_dump(warnings="error"))
    reply = Reply(
        usage=usage_at(done.usage, *(f"total_{kind}_tokens" for kind in ("input", "output", "cached", "thought")))
    )
    for piece in pieces:
        reply.signature += getattr(piece, "signature", None) or ""
        match piece.type:
            case "text" | "model_output":
                reply.text += "".join(part.text for part in ([piece] if piece.type == "text" else piece.content or []))
            case "thought":
                reply.reasoning += "".join(part.text for part in piece.summary or [])
            case "thought_summary":
                reply.reasoning += piece.content.text
            case "function_call":
                reply.tool_calls.append(ToolCall(piece.name, "" if streamed else piece.arguments, piece.id))
            case "arguments_delta":
                reply.tool_calls[-1].arguments += piece.arguments
    calls = [ToolCall(c.name, json.loads(c.arguments) if streamed else c.arguments, c.id) for c in reply.tool_calls]
    return Reply(reply.text, reply.reasoning, reply.signature, calls, usage=reply.usage)


def cohere(answer, streamed, strict=True):
    import cohere

    client = cohere.ClientV2("k", httpx_client=httpx.Client(transport=transport(answer, httpx)))
    if streamed:
        events = list(client.chat_stream(model="m", messages=ASK))
        done, calls = events[-1].delta, []
        if done.error:
            raise RuntimeError(done.error)
        blocks = [event.delta.message.content for event in events if event.type == "content-delta"]
        for event in events:
            if event.type == "tool-call-start":
                calls.append(event.delta.message.tool_calls)
            elif event.type == "tool-call-delta":
                calls[-1].function.arguments += event.delta.message.tool_calls.function.arguments
    else:
        events = [done := client.chat(model="m", messages=ASK)]
        blocks, calls = done.message.content or [], done.message.tool_calls or []
    # The SDK builds its objects unchecked.
    for event in events:
        type(event).model_validate(event.model_dump(warnings="error"))
    return Reply(
        *("".join(getattr(block, key, None) or "" for block in blocks) for key in ("text", "thinking")),
        tool_calls=[ToolCall(c.function.name, json.loads(c.function.arguments), c.id) for c in calls],
        usage=usage_at(done.usage, "tokens.input_tokens", "tokens.output_tokens", "cached_tokens"),
    )


def ollama_client(answer):
    import ollama

    return ollama.Client(transport=transport(answer, httpx))


def ollama(answer, streamed, strict=True):
    done = ollama_client(answer).chat(model="m", messages=ASK, stream=streamed)
    lines = list(done) if streamed else [done]
    return Reply(
        *("".join(getattr(line.message, key) or "" for line in lines) for key in ("content", "thinking")),
        tool_calls=[
            ToolCall(c.function.name, c.function.arguments) for line in lines for c in line.message.tool_calls or []
        ],
        usage=usage_at(lines[-1], "prompt_eval_count", "eval_count"),
    )


SDKS = {sdk.__name__: sdk for sdk in (chat, responses, messages, gemini, converse, interactions, cohere, ollama)}
