"""Gemini Live. Its messages are read and written as the chunks of generateContent that say the same."""

from collections.abc import Iterator
from typing import NoReturn

from replayer.errors import UsageError
from replayer.protocols.call import Call
from replayer.protocols.fields import Fields
from replayer.protocols.loose import Json, either_case, obj, objects
from replayer.protocols.record import Builder, Folder, Protocol, Socket, Vocabulary
from replayer.protocols.registry import gemini
from replayer.protocols.reply import Error, Reply


def assemble(events: list[Json]) -> Json:
    return gemini.assemble([_as_chunk(event) for event in events])


def _as_chunk(event: Json) -> Json:
    chunk = dict(event)
    if "serverContent" in event or "toolCall" in event:
        content = obj(event.get("serverContent"))
        parts = [part for part in objects(obj(content.get("modelTurn")).get("parts")) if "inlineData" not in part]
        parts += [{"text": spoken.get("text")} for spoken in objects([content.get("outputTranscription")])]
        parts += [{"functionCall": call} for call in objects(obj(event.get("toolCall")).get("functionCalls"))]
        chunk = {"candidates": [{"content": {"parts": parts}} | ({"finishReason": "STOP"} if is_last(event) else {})]}
    if usage := obj(event.get("usageMetadata")):
        chunk["usageMetadata"] = {key.replace("response", "candidates"): count for key, count in usage.items()}
    return chunk


def is_last(event: Json) -> bool:
    return bool(obj(event.get("serverContent")).get("turnComplete") or "toolCall" in event)


def problems(events: list[Json]) -> Iterator[str]:
    return gemini.problems([_as_chunk(event) for event in events])


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = gemini.whole(reply, call)
    usage = document["usageMetadata"]
    # Vertex keeps generateContent's name for the count of output tokens.
    if "aiplatform" not in call.path:
        usage = {key.replace("candidates", "response"): count for key, count in usage.items()}
    calls: list[Json] = []
    for part in document["candidates"][0]["content"]["parts"]:
        if asked := part.pop("functionCall", None):
            calls.append({"id": call.id("function-call-", len(calls))} | asked)
        if part:
            yield {"serverContent": {"modelTurn": {"parts": [part], "role": "model"}}}
    if calls:
        # The turn stays open until the client has sent the results.
        yield {"toolCall": {"functionCalls": calls}, "usageMetadata": usage}
    else:
        yield {"serverContent": {"generationComplete": True}}
        yield {"serverContent": {"turnComplete": True}, "usageMetadata": usage}


def error_event(error: Error) -> NoReturn:
    raise UsageError('Gemini Live reports an error by closing. Use a {"close": CODE} frame, or `faults.close`')


def asks_for_reply(message: Json) -> bool:
    spoken = obj(either_case(message, "realtimeInput"))
    return bool(
        either_case(obj(either_case(message, "clientContent")), "turnComplete")
        or either_case(message, "toolResponse")
        or either_case(spoken, "audioStreamEnd")
        or either_case(spoken, "activityEnd") is not None
        or "text" in spoken
    )


def acknowledgement(message: Json) -> Json | None:
    return {"setupComplete": {}} if "setup" in message else None


PROTOCOL = Protocol(
    "gemini live",
    r"BidiGenerateContent\w*",
    fields=gemini.PROTOCOL.fields + Fields(words=("audio.data", "video.data", "media_chunks.data")),
    folder=Folder(
        assemble, gemini.read, is_last, problems, lambda event: "serverContent" in event, gemini.FURTHER_TOKENS
    ),
    builder=Builder(
        gemini.whole,
        stream,
        gemini.error_body,
        error_event,
        over_http=False,
        socket=Socket(asks_for_reply, acknowledgement, is_binary=True),
    ),
    tools=(
        gemini.RESULTS._replace(
            places="toolResponse.functionResponses.* clientContent.turns.*.parts.*.functionResponse"
        ),
    ),
    vocabulary=Vocabulary(
        history=("clientContent",),
        asides=("client_content", "toolResponse", "tool_response", "realtimeInput", "realtime_input"),
        optional=r"sessionResumptionUpdate | interrupted",
        signs={"text": r"modelTurn | outputTranscription | generationComplete", "tool": r"toolCall"},
    ),
)
