"""Bedrock's invoke, for the models that speak no other protocol through it. `protocols.general` reads the replies."""

from replayer.protocols.fields import Fields
from replayer.protocols.record import Protocol, Reuse
from replayer.protocols.registry import converse

PROTOCOL = Protocol(
    "invoke",
    r"/model/.+/invoke(?:-with-response-stream)?",
    fields=converse.PROTOCOL.fields + Fields(words=("input_text", "output_text", "generation")),
    reuse=Reuse(),
)
