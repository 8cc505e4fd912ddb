"""What each real SDK makes of a reply, as a Reply. Nothing here opens a socket."""

import json
from io import BytesIO

import httpx2

from replayer.cassette import Request
from replayer.protocols.reply import Reply, ToolCall, Usage

ASK = [{"role": "user", "content": "Hi"}]


def transport(answer):
    def handle(sent):
        response = answer(Request(sent.method, str(sent.url), dict(sent.headers), sent.read()))
        return httpx2.Response(response.status, headers=response.headers, content=response.body)

    return httpx2.MockTransport(handle)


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
        usage=Usage(done.usage.prompt_tokens, done.usage.completion_tokens) if done.usage else Usage(),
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
        usage=Usage(done.usage.input_tokens, done.usage.output_tokens),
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
        usage=Usage(done.usage.input_tokens, done.usage.output_tokens),
    )


def gemini(answer, streamed, strict=True):
    from base64 import b64encode

    from google import genai

    client = genai.Client(api_key="k", http_options={"httpx_client": httpx2.Client(transport=transport(answer))})
    ask = {"model": "m", "contents": "Hi"}
    chunks = list(client.models.generate_content_stream(**ask)) if streamed else [client.models.generate_content(**ask)]
    parts, usage = [part for chunk in chunks for part in chunk.parts or []], chunks[-1].usage_metadata
    return Reply(
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text or "" for part in parts if part.thought),
        "".join(b64encode(part.thought_signature or b"").decode() for part in parts),
        [ToolCall(c.name, c.args or {}, c.id or "") for chunk in chunks for c in chunk.function_calls or []],
        usage=Usage(usage.prompt_token_count or 0, usage.candidates_token_count or 0),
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
        usage=Usage(done["usage"]["inputTokens"], done["usage"]["outputTokens"]),
    )


SDKS = {sdk.__name__: sdk for sdk in (chat, responses, messages, gemini, converse)}
