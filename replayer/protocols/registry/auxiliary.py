"""The calls that surround a conversation, such as embeddings and token counts."""

import struct
from base64 import b64encode
from urllib.parse import unquote

from replayer.protocols.call import CREATED, Call, asked_for, input_count, vector
from replayer.protocols.fields import Fields
from replayer.protocols.loose import Json, either_case, obj, objects
from replayer.protocols.record import Protocol, Reuse, Vocabulary
from replayer.protocols.registry import chat, gemini, messages
from replayer.protocols.reply import Reply

_HARMS = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent", "self-harm"),
    *("self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors", "violence", "violence/graphic"),
)


def answer(reply: Reply, call: Call) -> Json | None:
    """None if it is none of these calls."""
    body, tokens = call.body, reply.usage.input
    match unquote(call.path).replace(":", "/").rstrip("/").split("/"):
        case [*_, "api", "embeddings"] if "prompt" in body:
            return {"embedding": vector()}
        case [*_, "api", "embed"]:
            vectors = [vector(body.get("dimensions"))] * input_count(body.get("input"))
            return {"model": call.model, "embeddings": vectors, "prompt_eval_count": tokens}
        case [*_, "v2", "embed"]:
            return _cohere_embeddings(call)
        case [*_, "embeddings"]:
            return _embeddings(call, tokens)
        case [*_, "embedContent"]:
            return {"embedding": _google_embedding(body)}
        case [*_, "batchEmbedContents"]:
            return {"embeddings": [_google_embedding(request) for request in objects(body.get("requests"))]}
        case [*_, model, "predict"] if "embedding" in model:
            embedding = _google_embedding(obj(body.get("parameters")))
            embedding["statistics"] = {"token_count": tokens, "truncated": False}
            return {"predictions": [{"embeddings": embedding}] * input_count(body.get("instances"))}
        case [*_, "count_tokens"] | [*_, "count-tokens", "rawPredict"]:
            return {"input_tokens": tokens}
        case [*_, "input_tokens"]:
            return {"object": "response.input_tokens", "input_tokens": tokens}
        case [*_, "countTokens"]:
            return {"totalTokens": tokens}
        case [*_, "count-tokens"]:
            return {"inputTokens": tokens}
        case [*_, "models"]:
            return {"object": "list", "data": [], "has_more": False}
        case [*_, "moderations"]:
            return _moderations(call)
        case [*_, "completions"]:
            return _completions(reply, call)
    return None


def _embeddings(call: Call, tokens: int) -> Json:
    """Mistral has another name for the size, and its SDK needs an id and a count of output tokens."""
    values = vector(call.body.get("dimensions"), call.body.get("output_dimension"))
    packed = b64encode(struct.pack(f"<{len(values)}f", *values)).decode()
    embedding = packed if call.body.get("encoding_format") == "base64" else values
    indexes = range(input_count(call.body.get("input")))
    data = [{"object": "embedding", "index": index, "embedding": embedding} for index in indexes]
    usage = {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens}
    return {"id": call.id(""), "object": "list", "data": data, "model": call.model, "usage": usage}


def _cohere_embeddings(call: Call) -> Json | None:
    """None for the quantised kinds, which can't be a unit vector."""
    body = call.body
    if body.get("embedding_types") not in (None, ["float"]):
        return None
    count = input_count(body.get("texts") or body.get("inputs") or body.get("images"))
    vectors = [vector(body.get("output_dimension"))] * count
    return {"id": call.id(""), "response_type": "embeddings_by_type", "embeddings": {"float": vectors}}


def _google_embedding(request: Json) -> Json:
    places = request, obj(either_case(request, "embedContentConfig"))
    return {"values": vector(*(either_case(place, "outputDimensionality") for place in places))}


def _moderations(call: Call) -> Json:
    given = call.body.get("input")
    result = {
        "flagged": False,
        "categories": dict.fromkeys(_HARMS, False),
        "category_scores": dict.fromkeys(_HARMS, 0.0),
        "category_applied_input_types": {harm: ["text"] for harm in _HARMS},
    }
    # A list of objects is the parts of one input.
    count = 1 if objects(given) else input_count(given)
    return {"id": call.id("modr-"), "model": call.model, "results": [result] * count}


def _completions(reply: Reply, call: Call) -> Json:
    choice = {"text": reply.text, "logprobs": None, "finish_reason": reply.stop or None}
    count = asked_for(call.body.get("n"), usual=1) * input_count(call.body.get("prompt"))
    head = {"id": call.id("cmpl-"), "object": "text_completion", "created": CREATED, "model": call.model}
    return head | {"choices": [{"index": index, **choice} for index in range(count)], "usage": chat.usage_of(reply)}


PROTOCOL = Protocol(
    "auxiliary",
    r"""/(?:embeddings?|completions?|rerank|infill|count[_-]tokens|input_tokens)
        | /v1/(?:models|complete|moderations|audio/\w+|images/\w+) | /(?:api|v2)/embed
        | :(?:countTokens|embedContent|batchEmbedContents)
        | /count-tokens:rawPredict | /models/(?:[^/]*embedding|imagen)[^/]*:predict""",
    evidence=rb'"(?:model|prompt|input_prefix)"|/deployments/|/models\b',
    # A token count takes the request of a conversation.
    fields=messages.PROTOCOL.fields + gemini.PROTOCOL.fields + Fields(roles=chat.LLAMA_CPP_TIMINGS),
    answer=answer,
    reuse=Reuse(),
    vocabulary=Vocabulary(
        asides=("content", "requests", "instances", "texts", "query", "documents"),
        answers=("data", "embedding", "embeddings", "values", "float", "predictions", "results", "choices", "b64_json"),
    ),
)
