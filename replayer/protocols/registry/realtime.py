"""OpenAI Realtime. Its responses and output items are those of Responses, with audio added."""

from collections.abc import Iterator

from replayer.cassette import Request
from replayer.protocols.call import Call
from replayer.protocols.fields import Fields
from replayer.protocols.loose import Json, obj
from replayer.protocols.record import Builder, Caching, Folder, Protocol, Socket, Vocabulary
from replayer.protocols.registry import responses
from replayer.protocols.reply import Error, Reply


def is_last(event: Json) -> bool:
    return event.get("type") == "response.done"


def whole(reply: Reply, call: Call) -> Json:
    full = responses.whole(reply, call)
    details = full["incomplete_details"]
    return {
        "object": "realtime.response",
        "id": full["id"],
        "status": full["status"],
        "status_details": details and {"type": "incomplete", **details},
        # Realtime has no reasoning items.
        "output": [item | {"object": "realtime.item"} for item in full["output"] if item["type"] != "reasoning"],
        "output_modalities": ["text"],
        "usage": {key: count for key, count in full["usage"].items() if key.endswith("_tokens")}
        | {"input_token_details": {"cached_tokens": reply.usage.cached}},
    }


def stream(reply: Reply, call: Call) -> Iterator[Json]:
    document = whole(reply, call)
    begun: Json = document | {"status": "in_progress", "status_details": None, "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": begun}]
    for event in responses.output_events(document["output"]):
        if event["type"].startswith("response.function_call"):
            event["call_id"] = document["output"][event["output_index"]]["call_id"]
        if "part" in event:
            event["part"] = {"type": "text", "text": event["part"]["text"]}
        events.append(event | {"response_id": document["id"]})
    if not reply.error:
        events.append({"type": "response.done", "response": document})
    return (event | {"event_id": call.id("event_", index)} for index, event in enumerate(events))


def error_event(error: Error) -> Json:
    return {"type": "error", "event_id": "event_error", **responses.error_body(error)}


def acknowledgement(message: Json) -> Json | None:
    if message.get("type") != "session.update":
        return None
    return {"type": "session.updated", "event_id": "event_updated", "session": message.get("session")}


def turns_of(sent: list[Json]) -> Iterator[Json]:
    """The socket is the conversation, and the server holds its items. What a client can change is the session."""
    session: Json = {}
    conversation = object()
    for message in sent:
        session = session | obj(message.get("session"))
        # The server may answer speech unasked.
        if responses.asks_for_reply(message) or message.get("type") == "input_audio_buffer.append":
            yield {"session": session, "conversation": conversation}


def greeting(request: Request) -> Json:
    session = {"type": "realtime", "id": "sess_scripted", "model": request.query.get("model")}
    return {"type": "session.created", "event_id": "event_created", "session": session}


PROTOCOL = Protocol(
    "realtime",
    r"/realtime",
    evidence=rb'[?&](?:model|deployment|intent)=|"(?:session\.(?:created|update)|response\.create)"',
    fields=responses.PROTOCOL.fields + Fields(words=("audio",)),
    folder=Folder(responses.assemble, responses.read, is_last, responses.item_problems, responses.begins_reply),
    builder=Builder(
        whole,
        stream,
        responses.error_body,
        error_event,
        over_http=False,
        socket=Socket(responses.asks_for_reply, acknowledgement, greeting),
    ),
    caching=Caching(("session.tools", "session.instructions"), on_socket=turns_of),
    tools=tuple(kind._replace(places="item response.input.*") for kind in responses.PROTOCOL.tools),
    vocabulary=Vocabulary(
        history=("item",),
        optional=r"\[(?: (?:output_)?audio | rate_limits\.updated | output_audio_buffer\.\w+ )\]",
        signs={"text": r"\[response\.(?:output_)?(?:audio|audio_transcript)\.\w+\]"},
        stop_signs=r"status_details",
        # It reports on the session and on audio whenever it likes.
        is_unordered=lambda name: "audio" in name or not name.startswith("response."),
    ),
)
