"""Small agent loops that record themselves against built replies, so that a test chooses what the model does."""

import json
from itertools import count

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction
from replayer.diff.causes import group
from replayer.diff.compare import compare
from replayer.protocols.build import build_response
from replayer.protocols.reply import Reply, ToolCall
from replayer.settings import Settings
from tests.protocols.calls import GEMINI, post

PROTOCOLS = ("chat", "responses", "stored", "messages", "gemini", "converse")
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
_serials = count()


def call(name="weather", **arguments):
    return ToolCall(name, arguments)


def calling(*calls, **fields):
    return Reply(tool_calls=list(calls) or [call(city="Paris")], **fields)


def _result(name, arguments):
    return f"{name} says {len(str(arguments))} for {arguments}"


def _chat(document):
    message = document["choices"][0]["message"]
    calls = message.get("tool_calls", [])
    return [message, *({"role": "tool", "tool_call_id": c["id"], "content": _result(**c["function"])} for c in calls)]


def _stored(document):
    return [
        {"type": "function_call_output", "call_id": c["call_id"], "output": _result(c["name"], c["arguments"])}
        for c in document["output"]
        if c["type"] == "function_call"
    ]


def _messages(document):
    results = [
        {"type": "tool_result", "tool_use_id": c["id"], "content": _result(c["name"], c["input"])}
        for c in document["content"]
        if c["type"] == "tool_use"
    ]
    return [{"role": "assistant", "content": document["content"]}] + [{"role": "user", "content": results}] * bool(
        results
    )


def _gemini(document):
    content = document["candidates"][0]["content"]
    calls = [part["functionCall"] for part in content["parts"] if "functionCall" in part]
    results = [
        {"functionResponse": {"name": c["name"], "response": {"r": _result(c["name"], c["args"])}}} for c in calls
    ]
    return [content] + [{"role": "user", "parts": results}] * bool(results)


def _converse(document):
    message = document["output"]["message"]
    results = [
        {"toolResult": {"toolUseId": c["toolUseId"], "content": [{"text": _result(c["name"], c["input"])}]}}
        for c in (block["toolUse"] for block in message["content"] if "toolUse" in block)
    ]
    return [message] + [{"role": "user", "content": results}] * bool(results)


# The whole and the streamed path, the history's key, and what a reply adds to the history.
_ADAPTERS = {
    "chat": ("/v1/chat/completions", None, "messages", _chat),
    "responses": ("/v1/responses", None, "input", lambda document: document["output"] + _stored(document)),
    "stored": ("/v1/responses", None, "input", _stored),
    "messages": ("/v1/messages", None, "messages", _messages),
    "gemini": (f"{GEMINI}:generateContent", f"{GEMINI}:streamGenerateContent?alt=sse", "contents", _gemini),
    "converse": ("/model/m/converse", "/model/m/converse-stream", "messages", _converse),
}


def record(protocol, replies, *, streamed=True, edit=lambda body: None):
    """Asks a new question after each reply with no tool call. Ids differ in every recording."""
    whole_url, stream_url, key, additions = _ADAPTERS[protocol]
    history, state, interactions, questions, is_answered = [], {}, [], count(1), True
    for reply in replies:
        if is_answered:
            question = f"Question {next(questions)}?"
            history.append(
                {"role": "user"} | ({"parts": [{"text": question}]} if key == "contents" else {"content": question})
            )
        tools = [{"name": "weather"}, {"name": "clock"}]
        body = json.loads(json.dumps({"model": "m", key: history, "tools": tools, "temperature": 1, **state}))
        edit(body)
        serial = next(_serials)
        if reply.signature:
            reply = replace(reply, signature=f"gAAAAABp9xQz7Lk2Vb8RtY4mNc6WdE{serial:06}")
        request = post(stream_url or whole_url, **body, **_STREAMED) if streamed else post(whole_url, **body)
        interactions.append(Interaction(request, build_response(reply, request, serial=serial)))
        if reply.error:
            break
        document = build_response(reply, post(whole_url), serial=serial).json
        if protocol == "stored":
            history, state = [], {"previous_response_id": document["id"]}
        history += additions(document)
        is_answered = not reply.tool_calls
    return Cassette(interactions)


def causes(old, new, **settings):
    return [(cause.kind, cause.op, cause.path) for cause in group(compare("test", old, new, Settings(**settings)))]


def failing(old, new, **settings):
    return [cause for cause in causes(old, new, **settings) if cause[0] != "model"]
