"""Gemini's generateContent, whole or streamed."""

from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Iterator
from contextlib import suppress

from replayer.cassette import Framing, Request, jsontext
from replayer.protocols import loose
from replayer.protocols.call import Call, arguments_object, asked_for, deltas, stop_word
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.loose import Json, either_case, number, obj, objects, string
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.protocols.tools import ToolItems

_STOPS = {"STOP": "stop", "MAX_TOKENS": "length", "SAFETY": "content_filter"}
_COUNTS = ("promptTokenCount", "candidatesTokenCount", "cachedContentTokenCount", "thoughtsTokenCount")
FURTHER_TOKENS = (("toolUsePromptTokenCount",), ("thoughtsTokenCount",))
_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    candidates: dict[int, Json] = {}
    for event in events:
        document |= event
        for piece in objects(event.get("candidates")):
            candidate = candidates.setdefault(number(piece.get("index")), {})
            parts = _parts(candidate)
            for part in _parts(piece):
                if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
                    parts[-1] = parts[-1] | part | {"text": string(parts[-1]["text"]) + string(part["text"])}
                else:
                    parts.append(part)
            candidate |= piece | {"content": obj(piece.get("content")) | {"parts": parts}}
    return document | {"candidates": list(candidates.values())}


def _parts(candidate: Json) -> list[Json]:
    return objects(obj(candidate.get("content")).get("parts"))


def read(document: Json) -> Reply:
    candidate = next(iter(objects(document.get("candidates"))), {})
    parts, usage = _parts(candidate), obj(document.get("usageMetadata"))
    calls = [
        ToolCall(string(call.get("name")), obj(call.get("args")), string(call.get("id")))
        for call in objects([part.get("functionCall") for part in parts])
    ]
    stop = string(candidate.get("finishReason") or obj(document.get("promptFeedback")).get("blockReason"))
    return Reply(
        loose.joined([part for part in parts if not part.get("thought")], "text"),
        loose.joined([part for part in parts if part.get("thought")], "text"),
        string(next(filter(None, (part.get("thoughtSignature") for part in parts)), "")),
        calls,
        "tool_calls" if calls and stop == "STOP" else _STOPS.get(stop, stop),
        Usage(*(number(usage.get(key)) for key in _COUNTS)),
    )


def is_last(event: Json) -> bool:
    return bool(
        any(candidate.get("finishReason") for candidate in objects(event.get("candidates")))
        or obj(event.get("promptFeedback")).get("blockReason")
    )


def problems(events: list[Json]) -> Iterator[str]:
    if not all(call.name for call in read(assemble(events)).tool_calls):
        yield "a function call has no name"


def whole(reply: Reply, call: Call) -> Json:
    parts: list[Json] = [{"text": piece, "thought": True} for piece in _pieces(reply.reasoning, call)]
    parts += [{"text": piece} for piece in _pieces(reply.text, call)]
    calls: list[Json] = [
        {"functionCall": {"name": tool.name, "args": arguments_object(tool)} | ({"id": tool.id} if tool.id else {})}
        for tool in reply.tool_calls
    ]
    if not reply.text and not calls:
        parts.append({"text": ""})
    if reply.signature:
        (calls[0] if calls else parts[-1])["thoughtSignature"] = as_base64(reply.signature)
    stop = "STOP" if reply.stop == "tool_calls" else stop_word(reply, _STOPS)
    candidate = {"content": {"parts": parts + calls, "role": "model"}} | ({"finishReason": stop} if stop else {})
    count = either_case(obj(either_case(call.body, "generationConfig")), "candidateCount")
    return {
        "candidates": [candidate | {"index": index} for index in range(asked_for(count, usual=1))],
        "usageMetadata": _usage_of(reply.usage),
        "modelVersion": call.model,
        "responseId": call.id(""),
    }


def as_base64(signature: str) -> str:
    """Google's SDKs decode a signature, and encode it again to send it back. Base64 survives that as it is."""
    with suppress(ValueError):
        decoded = b64decode(signature.replace("-", "+").replace("_", "/"))
        if signature.encode() in (b64encode(decoded), urlsafe_b64encode(decoded)):
            return signature
    return b64encode(signature.encode()).decode()


def _usage_of(used: Usage) -> Json:
    counts = zip(_COUNTS, (used.input, used.output, used.cached, used.reasoning), strict=True)
    given = {key: count for key, count in counts if count or key in _COUNTS[:2]}
    return given | {"totalTokenCount": used.input + used.output + used.reasoning}


def _pieces(text: str, call: Call) -> list[str]:
    return deltas(text) if call.streamed or not text else [text]


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    candidates = document["candidates"]
    parts = candidates[0]["content"]["parts"]
    for count, part in enumerate(parts, 1):
        heads = candidates if count == len(parts) else [{"index": candidate["index"]} for candidate in candidates]
        yield document | {"candidates": [head | {"content": {"parts": [part], "role": "model"}} for head in heads]}


def error_body(error: Error) -> Json:
    status = error.code or _CODES.get(error.status, "INTERNAL")
    return {"error": {"code": error.status if error.status >= 400 else 500, "message": error.message, "status": status}}


def framing_of(request: Request) -> Framing | None:
    if not request.path.endswith("streamGenerateContent"):
        return None
    return "sse" if request.query.get("alt") == "sse" else "array"


def chunk(framing: Framing, event: Json) -> bytes:
    return (b",\r\n%b" if framing == "array" else b"data: %b\r\n\r\n") % jsontext.dump(event)


RESULTS = ToolItems(
    "contents.*.parts.*.functionResponse",
    output="response parts",
    outcome=lambda output: "error" if obj(output).get("error") else None,
)
PROTOCOL = Protocol(
    "gemini",
    r"(?::|%3A)(?:streamG|g)enerateContent",
    sdks=("google-genai-sdk/",),
    fields=COMMON
    + Fields(
        words=("executable_code.code", "web.uri", "web_search_queries", "rendered_content"),
        objects=(
            *("function_response.response", "function_responses.response", "logprobs_result"),
            *("parameters_json_schema", "response_schema", "response_json_schema"),
        ),
        lists=("partial_args",),
        roles=dict.fromkeys(
            ("function_call.id", "function_calls.id", "function_response.id", "function_responses.id"), Role.CALL_ID
        )
        | {"response_id": Role.REPLY_ID},
        # Base64url, in which "-" and "_" are digits and not separators.
        id_forms=((Role.REPLY_ID, rb"()((?=.*[A-Z])[\w-]{22,23})"),),
    ),
    folder=Folder(assemble, read, is_last, problems, further_tokens=FURTHER_TOKENS),
    builder=Builder(whole, stream, error_body, error_body, framing_of, chunk),
    reuse=Reuse(lambda body: any(either_case(tool, "mcpServers") for tool in objects(body.get("tools")))),
    caching=Caching(("cachedContent", "systemInstruction", "tools"), "contents"),
    tools=(RESULTS,),
    vocabulary=Vocabulary(
        history=("contents",),
        answers=("candidates",),
        opaque=("logprobsResult", "citationMetadata", "groundingMetadata", "urlContextMetadata", "safetyRatings"),
        optional=r"""citationMetadata | groundingMetadata | urlContextMetadata | thoughtSignature | executableCode
            | codeExecutionResult | inlineData
            # A count of zero is left out.
            | (?:thoughts|cachedContent|toolUsePrompt)TokenCount | (?:cache|toolUsePrompt)TokensDetails""",
        signs={
            "text": r"parts | avgLogprobs | candidatesToken\w+",
            "reasoning": r"thought",
            "tool": r"functionCall | finishMessage",
            "arguments": r"args",
        },
        stop_signs=r"finishMessage | safetyRatings | promptFeedback",
    ),
)
