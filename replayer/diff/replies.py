"""Comparing two replies: their shape, which is the provider's, and what they say, which is the model's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from replayer.cassette import Close, jsontext, media_type, streams
from replayer.diff import vocabulary
from replayer.diff.answers import lost_answer
from replayer.diff.change import Change, Finding
from replayer.diff.echoes import sorted_json
from replayer.diff.shape import ShapeComparison
from replayer.diff.transcript import error_text, reasoning_text, tokens_text
from replayer.diff.turns import ID, Turn
from replayer.match.explain import excerpts, spell
from replayer.match.values import ABSENT
from replayer.match.view import body_value
from replayer.protocols import general
from replayer.protocols.loose import obj
from replayer.protocols.reply import Reply

_NORMAL_CLOSE = (1000, 1005)
_PIECEWISE = (*general.TEXT_FIELDS, *general.REASONING_FIELDS, "arguments")


def provider_findings(old: Turn, new: Turn) -> list[Finding]:
    """A reply that failed, or came in another form, is one change and not one for each field."""
    if old.status is None or new.status is None or _asks_for_other_form(old, new):
        return []
    errors = old.reply.error, new.reply.error
    message = next((excerpts("", spell(ID.sub("…", error.message)))[1] for error in reversed(errors) if error), "")
    if old.status != new.status:
        change = Change("provider", "changed", "status", str(old.status), str(new.status), message)
        return [Finding(change, old.status, new.status, line="status")]
    if (errors[0] is None) != (errors[1] is None):
        change = Change("provider", "added" if errors[1] else "removed", "error", note=message)
        before, after = (error_text(error) if error else ABSENT for error in errors)
        return [Finding(change, before, after, line="error")]
    for path, read in (("content type", _form), ("ending", _ending)):
        if (before := read(old)) != (after := read(new)) and before and after:
            return [Finding.of(Change("provider", "changed", path, before, after))]
    if lost := lost_answer(old, new):
        return [lost]
    findings = [*_label_findings(old, new), *ShapeComparison(old, new).findings()]
    if errors[0] and errors[1] and errors[0].code != errors[1].code and not findings:
        codes = errors[0].code, errors[1].code
        return [Finding(Change("provider", "changed", "error code", spell(codes[0]), spell(codes[1]), message), *codes)]
    return findings


def _asks_for_other_form(old: Turn, new: Turn) -> bool:
    def form(turn: Turn) -> tuple[Any, ...]:
        streamed = obj(turn.view["body"]).get("stream") is True or "stream" in turn.view["path"].lower()
        return turn.protocol, streamed, turn.interaction.frames is None, turn.view["query"].get("alt")

    return form(old) != form(new)


def _form(turn: Turn) -> str:
    """Empty where the recording doesn't say."""
    response = turn.interaction.response
    if response is None or turn.interaction.frames is not None:
        return ""
    if response.framing == "sse" and response.chunks:
        is_named = any(streams.read_event("sse", chunk).name for chunk in response.chunks[:3])
        return "sse with event names" if is_named else "sse"
    if response.framing or turn.folded.document is not jsontext.NOT_JSON:
        return f"{response.framing} stream" if response.framing else "json"
    return (
        (media_type(response.headers) or "unknown").replace("application/json", "text") if response.chunks else "empty"
    )


def _label_findings(old: Turn, new: Turn) -> Iterator[Finding]:
    """Clients choose their parser by the content type, whatever the body holds."""
    first, second = (turn.interaction.response for turn in (old, new))
    # Some recordings keep no reply headers, or only a few.
    if not (first and first.chunks and media_type(first.headers) and second and second.chunks and second.headers):
        return
    before, after = (media_type(response.headers).removesuffix("+proto") or "none" for response in (first, second))
    if before != after and not ("json" in before and "json" in after):
        yield Finding.of(Change("provider", "changed", "content type", before, after))


def _ending(turn: Turn) -> str:
    """How the provider ended it. Empty if the client did, or if the recording doesn't say."""
    close, response = turn.interaction.close, turn.interaction.response
    if turn.interaction.frames is None:
        return response.end if response and response.end != "abandoned" else ""
    return closing(close, "server") if turn.is_last else ""


def closing(close: Close | None, sender: str) -> str:
    """Who closes a socket first is often a race, so only an abnormal close is anyone's."""
    if close is None:
        return ""
    return f"closed with {close.code}" if close.sender == sender and close.code not in _NORMAL_CLOSE else "closed"


def model_findings(old: Turn, new: Turn) -> Iterator[Finding]:
    if old.status != new.status or (old.reply.error is None) != (new.reply.error is None) or lost_answer(old, new):
        return
    before, after = _says(old.reply), _says(new.reply)
    differing = [path for path in before if before[path].compared != after[path].compared]
    if "tool choice" in differing and "tool arguments" in differing:
        differing.remove("tool arguments")
    for path in differing:
        first, second = before[path], after[path]
        op = "added" if not first.compared else "removed" if not second.compared else "changed"
        change = Change("model", op, path, *excerpts(first.compared, second.compared))
        yield Finding(change, first.shown or ABSENT, second.shown or ABSENT, line=first.line)
    # Whatever else differs deep in a reply mostly follows from the above, so it is shown only when it stands alone.
    others = _other_values(old), _other_values(new)
    for path in others[0] | others[1]:
        if not differing or path in ("$.model", "$.modelVersion"):
            values = [side.get(path, ABSENT) for side in others]
            if all(value is ABSENT or len(value) == 1 for value in values):
                values = [value if value is ABSENT else value[0] for value in values]
            spelled = ["(none)" if value is ABSENT else spell(value) for value in values]
            if spelled[0] != spelled[1]:
                yield Finding(Change("model", "changed", path, *excerpts(*spelled)), values[0], values[1], line=path)


class _Said(NamedTuple):
    """Both texts are empty for what the reply doesn't have."""

    compared: str
    # The transcript's line for it, and what to show there.
    line: str
    shown: str


def _says(reply: Reply) -> dict[str, _Said]:
    calls, stop, tokens = reply.tool_calls, reply.stop or "", tokens_text(reply.usage)
    arguments = [sorted_json(call.arguments).decode() for call in calls]
    called = "\n".join(f"{call.name}({text})" for call, text in zip(calls, arguments, strict=True))
    reasoning = reasoning_text(reply)
    message = ID.sub("…", reply.error.message) if reply.error else ""
    return {
        "tool choice": _Said(", ".join(call.name for call in calls), "tool call", called),
        "tool arguments": _Said(", ".join(arguments), "tool call", called),
        "stop reason": _Said(stop, "stop", stop),
        "reasoning": _Said(spell(reasoning) if reply.reasoning else reasoning, "reasoning", reasoning),
        "text": _Said(reply.text and spell(reply.text), "text", reply.text),
        "error message": _Said(spell(message) if reply.error else "", "error", message),
        "token counts": _Said(tokens, "tokens", tokens),
    }


def _other_values(turn: Turn) -> dict[str, Any]:
    """The list of values at each path."""
    response = turn.interaction.response
    if response and turn.folded.document is jsontext.NOT_JSON and response.chunks:
        body = body_value({}, response.body)
        return {"body": [ID.sub("…", body if isinstance(body, str) else spell(body))]}
    grouped: dict[str, list[Any]] = {}
    call_ids = {call.id for call in turn.reply.tool_calls}
    for path, value in turn.leaves:
        if value not in call_ids:
            grouped.setdefault(path, []).append(value)
    values = {}
    for path, found in grouped.items():
        key = path.rpartition(".")[2]
        if vocabulary.TIMING.fullmatch(key):
            continue
        if path.startswith(".events"):
            # A stream of an unknown API was not assembled, and where it was cut must not show.
            found = ["".join(map(str, found))] if key in _PIECEWISE else list(dict.fromkeys(found))
        kept = [ID.sub("…", value) if isinstance(value, str) else value for value in found]
        if not all(isinstance(value, str) and "…" in value and " " not in value for value in kept):
            values[f"${path.removeprefix('.events[*]')}"] = kept
    return values
