"""The calls that surround a conversation, such as embeddings and token counts, and the chat APIs with no file yet."""

import struct
from base64 import b64encode

from replayer.protocols.call import CREATED, Call
from replayer.protocols.fields import Fields
from replayer.protocols.loose import Json, number, objects
from replayer.protocols.record import Protocol, Reuse
from replayer.protocols.registry import chat, gemini, messages
from replayer.protocols.reply import Reply


def answer(reply: Reply, call: Call, path: str) -> Json | None:
    """None if `path` is none of these calls."""
    tokens = reply.usage.input
    vector = [1.0] + [0.0] * ((number(call.body.get("dimensions")) or 8) - 1)
    match path.replace(":", "/").rstrip("/").rpartition("/")[2]:
        case "embeddings":
            given = call.body.get("input")
            count = len(given) if isinstance(given, list) and given and not isinstance(given[0], int) else 1
            packed = b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            embedding = packed if call.body.get("encoding_format") == "base64" else vector
            data = [{"object": "embedding", "index": index, "embedding": embedding} for index in range(count)]
            usage = {"prompt_tokens": tokens, "total_tokens": tokens}
            return {"object": "list", "data": data, "model": call.model, "usage": usage}
        case "embedContent":
            return {"embedding": {"values": vector}}
        case "batchEmbedContents":
            return {"embeddings": [{"values": vector} for _ in objects(call.body.get("requests"))]}
        case "count_tokens":
            return {"input_tokens": tokens}
        case "input_tokens":
            return {"object": "response.input_tokens", "input_tokens": tokens}
        case "countTokens":
            return {"totalTokens": tokens}
        case "count-tokens":
            return {"inputTokens": tokens}
        case "models":
            return {"object": "list", "data": [], "has_more": False}
        case "completions":
            choice = {"index": 0, "text": reply.text, "logprobs": None, "finish_reason": reply.stop or None}
            head = {"id": call.id("cmpl-"), "object": "text_completion", "created": CREATED, "model": call.model}
            return head | {"choices": [choice], "usage": chat.usage_of(reply)}
    return None


PROTOCOL = Protocol(
    "auxiliary",
    r"""/(?:embeddings?|completions?|rerank|infill|count[_-]tokens|input_tokens)
        | /v1/(?:models|complete|moderations|audio/\w+|images/\w+) | /api/(?:chat|generate|embed)
        | :(?:countTokens|embedContent|batchEmbedContents)""",
    evidence=rb'"(?:model|prompt|input_prefix)"|/deployments/|/models\b',
    # A token count takes the request of a conversation.
    fields=messages.PROTOCOL.fields + gemini.PROTOCOL.fields + Fields(roles=chat.LLAMA_CPP_TIMINGS),
    answer=answer,
    reuse=Reuse(),
)
