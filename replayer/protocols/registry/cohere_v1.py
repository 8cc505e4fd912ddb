"""Cohere's first chat API. `protocols.general` reads its replies."""

from replayer.protocols.fields import Fields
from replayer.protocols.record import Protocol, Reuse, Vocabulary
from replayer.protocols.registry import cohere
from replayer.protocols.tools import ToolItems

PROTOCOL = Protocol(
    "cohere v1",
    r"/v1/chat",
    evidence=cohere.PROTOCOL.evidence,
    # Many an application serves such a path itself.
    is_model_call=False,
    fields=cohere.PROTOCOL.fields
    + Fields(words=("preamble", "chat_history.message"), objects=("parameter_definitions",), lists=("tool_results",)),
    reuse=Reuse(leaves_state=lambda body: "conversation_id" in body),
    tools=(ToolItems("tool_results.* chat_history.*.tool_results.*", name="call.name", output="outputs"),),
    vocabulary=Vocabulary(asides=("message", "chat_history", "tool_results")),
)
