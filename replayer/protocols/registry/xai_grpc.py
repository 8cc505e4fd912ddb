"""xAI's chat over gRPC, as xai-sdk speaks it."""

from collections.abc import Iterator

from replayer.protocols import loose
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.loose import Json, number, obj, objects, string
from replayer.protocols.record import Folder, Protocol, Reuse, Vocabulary
from replayer.protocols.reply import Reply, ToolCall, Usage

_STOPS = {"REASON_STOP": "stop", "REASON_TOOL_CALLS": "tool_calls", "REASON_MAX_LEN": "length"}
_WORDS = ("content", "reasoning_content", "encrypted_content")


def assemble(events: list[Json]) -> Json:
    document: Json = {}
    outputs: dict[int, Json] = {}
    for event in events:
        document |= event
        for piece in objects(event.get("outputs")):
            output = outputs.setdefault(number(piece.get("index")), {"message": {}})
            output |= {key: value for key, value in piece.items() if key != "delta"}
            message = output["message"]
            for key, value in obj(piece.get("delta")).items():
                if key in _WORDS:
                    loose.append(message, key, value)
                else:
                    message[key] = [*message.get(key, ()), *value] if isinstance(value, list) else value
    return document | {"outputs": list(outputs.values())}


def read(document: Json) -> Reply:
    """The outputs of the provider's own tools come before the answer."""
    outputs, usage = objects(document.get("outputs")), obj(document.get("usage"))
    messages = [obj(output.get("message")) for output in outputs]
    said = [message for message in messages if message.get("role") != "ROLE_TOOL"]
    calls = [
        ToolCall(string(function.get("name")), loose.arguments(function.get("arguments")), string(call.get("id")))
        for message in said
        for call in objects(message.get("tool_calls"))
        for function in [obj(call.get("function"))]
    ]
    stop = string(outputs[-1].get("finish_reason")) if outputs else ""
    text, reasoning, signature = (loose.joined(said, key) for key in _WORDS)
    tokens = Usage(number(usage.get("prompt_tokens")), number(usage.get("completion_tokens")))
    return Reply(text, reasoning, signature, calls, _STOPS.get(stop, stop), tokens)


def is_last(event: Json) -> bool:
    return any(output.get("finish_reason") for output in objects(event.get("outputs")))


def problems(events: list[Json]) -> Iterator[str]:
    return iter(())


def leaves_state(body: Json) -> bool:
    return bool(body.get("store_messages")) or any("mcp" in tool for tool in objects(body.get("tools")))


PROTOCOL = Protocol(
    "xai-grpc",
    r"/xai_api\.Chat/GetCompletion(?:Chunk)?",
    fields=COMMON + Fields(words=("citations",), roles={"encrypted_content": Role.BLOB}),
    folder=Folder(assemble, read, is_last, problems),
    reuse=Reuse(leaves_state),
    # Every protocol's replies are read with these names, so only xAI's own are here.
    vocabulary=Vocabulary(
        history=("messages",),
        opaque=("debug_output",),
        # Protobuf leaves out a count of zero.
        optional=r"cached_prompt_text_tokens | prompt_image_tokens | num_sources_used | server_side_tools_used",
    ),
)
