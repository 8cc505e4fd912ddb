"""Google's long-running operations, such as batches and videos."""

from dataclasses import replace

from replayer.protocols.record import Protocol
from replayer.protocols.registry import gemini

_FIELDS = gemini.PROTOCOL.fields

PROTOCOL = Protocol(
    "operations",
    r"""/v1(?:alpha|beta)\d*/batches(?:/[^/]+)? | /operations/[^/]+
        | :(?:batchGenerateContent|asyncBatchEmbedContent|predictLongRunning|fetchPredictOperation)""",
    evidence=rb"/v1(?:alpha|beta)|:predictLongRunning",
    is_model_call=False,
    # An operation's `metadata` is Google's own report on it. That of each request in a batch is the application's.
    fields=replace(
        _FIELDS,
        objects=(
            *(place for place in _FIELDS.objects if place != "metadata"),
            *("requests.metadata", "inlined_responses.metadata"),
        ),
    ),
)
