"""Any other API. Its reply is read by the field names that llama.cpp, Bedrock's models and their like share."""

from collections.abc import Iterator
from typing import Any

from replayer.protocols import loose
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Folder
from replayer.protocols.reply import Reply, ToolCall, Usage

TEXT_FIELDS = ("content", "text", "response", "completion", "generation", "outputText", "generated_text")
REASONING_FIELDS = ("thinking", "reasoning", "reasoning_content", "tool_plan")
_STOP_FIELDS = ("finish_reason", "stop_reason", "done_reason", "stopReason", "completionReason")
_TOKENS_IN = ("prompt_tokens", "input_tokens", "prompt_eval_count")
_TOKENS_OUT = ("completion_tokens", "output_tokens", "eval_count")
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
    reply.usage = _usage(document)
    return reply


def _usage(document: Json) -> Usage:
    """A stream gives its totals last."""
    last = (objects(document.get("events")) or [document])[-1]
    usage = obj(last.get("usage") or obj(last.get("delta")).get("usage")) or last
    counts = obj(usage.get("tokens")) or usage
    return Usage(*(max(number(counts.get(name)) for name in names) for names in (_TOKENS_IN, _TOKENS_OUT)))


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
