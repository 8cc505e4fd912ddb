"""Cohere's chat. `protocols.general` reads its replies."""

from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.record import Protocol, Reuse, Vocabulary

PROTOCOL = Protocol(
    "cohere",
    r"/v[12]/chat",
    evidence=rb'"model"\s*:',
    # Many an application serves such a path itself.
    is_model_call=False,
    fields=COMMON
    + Fields(
        words=("tool_plan", "preamble", "chat_history.message"),
        objects=("parameter_definitions", "document.data", "tool_output"),
        lists=("tool_results",),
        # The tool's name comes first.
        id_forms=((Role.CALL_ID, rb"([\w-]+_)([a-z0-9]{12})"),),
    ),
    reuse=Reuse(leaves_state=lambda body: "conversation_id" in body),
    vocabulary=Vocabulary(signs={"text": r"\[content-\w+\]", "tool": r"tool_plan | \[tool-[\w-]+\]"}),
)
