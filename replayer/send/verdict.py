"""What is wrong with a gateway's reply."""

from replayer.cassette import Interaction, jsontext
from replayer.diff.compare import reply_changes
from replayer.protocols.fold import fold, stream_problems
from replayer.protocols.loose import obj
from replayer.protocols.reply import Error


def problems(recorded: Interaction, live: Interaction) -> list[str]:
    reply, response = recorded.response, live.response
    assert response
    # Everything else about such a reply would only follow from the error.
    if (error := _error(live)) and not _error(recorded):
        hint = ". Credentials come only from --header" if error.status in (401, 403) else ""
        return [f"the gateway reports an error: {error.message.strip() or error.code or error.status}{hint}"]
    if reply and reply.end == "abandoned" and response.status == reply.status:
        return []
    found = ["the connection broke in the middle of the reply"] if response.end == "cut" else []
    # Some providers bend their protocol, and a gateway may pass that on.
    usual = stream_problems(recorded.request, reply) if reply and reply.end == "complete" else []
    found += [f"invalid stream: {flaw}" for flaw in stream_problems(live.request, response) if flaw not in usual]
    if _has_unusable_ids(live) and not _has_unusable_ids(recorded):
        found.append("a tool call has no id of its own")
    if reply:
        return found + [f"shape: {change.description}" for change in reply_changes(recorded, live)]
    if response.status >= 300:
        found.append("the gateway answers with a redirect, which is not followed")
    elif obj(jsontext.parse(live.request.body)).get("stream") is True and not response.framing:
        found.append("the request asked for a stream, but the reply is not one")
    return found


def _error(item: Interaction) -> Error | None:
    return next((reply.error for reply in fold(item) if reply.error), None)


def _has_unusable_ids(item: Interaction) -> bool:
    """Some protocols give their calls no ids at all."""
    ids = [[call.id for call in reply.tool_calls] for reply in fold(item)]
    return any(any(own) and len(set(own) - {""}) < len(own) for own in ids)
