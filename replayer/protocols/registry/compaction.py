"""The call with which Responses shrinks a conversation to one encrypted item."""

from replayer.protocols.call import CREATED, Call
from replayer.protocols.loose import Json
from replayer.protocols.record import Protocol, Reuse, Vocabulary
from replayer.protocols.registry import responses
from replayer.protocols.reply import Reply


def answer(reply: Reply, call: Call) -> Json | None:
    if not PROTOCOL.has_path(call.path):
        return None
    item = {"id": call.id("cmp_"), "type": "compaction", "encrypted_content": reply.signature or call.id("")}
    head = {"id": call.id("resp_"), "object": "response.compaction", "created_at": CREATED}
    return head | {"output": [item], "usage": responses.usage_of(reply)}


PROTOCOL: Protocol = Protocol(
    "compaction",
    r"/responses/compact",
    evidence=responses.PROTOCOL.evidence,
    fields=responses.PROTOCOL.fields,
    answer=answer,
    reuse=Reuse(),
    vocabulary=Vocabulary(answers=("output",)),
)
