"""Bedrock's invoke, for the models that speak no other protocol through it. `protocols.general` reads the replies."""

from replayer.protocols.call import Call, vector
from replayer.protocols.fields import Fields
from replayer.protocols.loose import Json, obj
from replayer.protocols.record import Protocol, Reuse, Vocabulary
from replayer.protocols.registry import converse
from replayer.protocols.reply import Reply


def answer(reply: Reply, call: Call) -> Json | None:
    if "titan-embed" not in call.model or not call.path.endswith("/invoke"):
        return None
    values = vector(call.body.get("dimensions"), obj(call.body.get("embeddingConfig")).get("outputEmbeddingLength"))
    forms = {"float": values, "binary": [int(value) for value in values]}
    asked = {form: forms[form] for form in forms if form in (call.body.get("embeddingTypes") or ["float"])}
    return {"embedding": values, "embeddingsByType": asked, "inputTextTokenCount": reply.usage.input}


PROTOCOL = Protocol(
    "invoke",
    r"/model/.+/invoke(?:-with-response-stream)?",
    fields=converse.PROTOCOL.fields + Fields(words=("input_text", "output_text", "generation")),
    answer=answer,
    reuse=Reuse(),
    vocabulary=Vocabulary(asides=("inputText",), answers=("embedding", "embeddings", "float", "images", "choices")),
)
