"""Any other API. Its reply is read by the field names that Ollama, Cohere, llama.cpp and their like share."""

from collections.abc import Iterator
from typing import Any

from replayer.protocols import loose
from replayer.protocols.loose import Json, obj, objects, string
from replayer.protocols.record import Folder
from replayer.protocols.reply import Reply, ToolCall

TEXT_FIELDS = ("content", "text", "response", "completion", "generation", "outputText", "generated_text")
REASONING_FIELDS = ("thinking", "reasoning", "reasoning_content", "tool_plan")
_STOP_FIELDS = ("finish_reason", "stop_reason", "done_reason", "stopReason", "completionReason")
# Only these are searched, so that a page of search results is not taken for an answer.
_CONTAINERS = ("events", "choices", "message", "delta", "content", "output", "outputs", "generations")


def assemble(events: list[Json]) -> Json:
    return {"events": events}


def read(document: Json) -> Reply:
    reply = Reply(stop="")
    pieces: list[Json] = []
    for key, value in _fields(document):
        if key in TEXT_FIELDS:
            reply.text += string(value)
        elif key in REASONING_FIELDS:
            reply.reasoning += string(value)
        elif key in _STOP_FIELDS:
            reply.stop = string(value) or reply.stop
        elif key == "tool_calls":
            for call in objects(value if isinstance(value, list) else [value]):
                function = obj(call.get("function", call))
                if function.get("name"):
                    pieces.append({"id": call.get("id"), **function})
                elif pieces:
                    loose.append(pieces[-1], "arguments", function.get("arguments"))
    reply.tool_calls = [
        ToolCall(string(call["name"]), loose.arguments(call.get("arguments")), string(call["id"])) for call in pieces
    ]
    return reply


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    for item in objects(value if isinstance(value, list) else [value]):
        for key, child in item.items():
            yield key, child
            if key in _CONTAINERS:
                yield from _fields(child)


def is_last(event: Json) -> bool:
    return event.get("done") is True or event.get("type") in ("[DONE]", "message-end")


def problems(events: list[Json]) -> Iterator[str]:
    return iter(())


FOLDER = Folder(assemble, read, is_last, problems)
