"""Folding a reply or a stream into what it says."""

from typing import Any, NamedTuple

from replayer.cassette import Frame, Interaction, Request, Response, grpc, jsontext
from replayer.protocols import general
from replayer.protocols.detect import protocol_of
from replayer.protocols.events import TEXT, frame_event, stream_events
from replayer.protocols.loose import Json, obj, objects, string
from replayer.protocols.record import Folder
from replayer.protocols.reply import Error, Reply


class Folded(NamedTuple):
    """One HTTP reply, or one turn on a WebSocket."""

    reply: Reply
    # A whole JSON body, or a stream assembled into one. NOT_JSON for any other body.
    document: Any
    # None unless it was streamed.
    events: list[Json] | None
    # The client frames that led to it.
    frames: list[Frame]
    is_finished: bool = True


def fold(interaction: Interaction) -> list[Reply]:
    """One Reply for an HTTP exchange, or one for each turn on a WebSocket."""
    return [turn.reply for turn in fold_turns(interaction) if turn.events != [] or interaction.frames is None]


def fold_turns(interaction: Interaction) -> list[Folded]:
    """Like `fold`, with what each Reply was read from, and with any client frames that got no answer."""
    turns, response = _turns_of(interaction), interaction.response
    if turns and response and (failure := grpc.failure_of(response)):
        turns[-1].reply.error = Error(response.status, failure[1], failure[0])
    return turns


def _turns_of(interaction: Interaction) -> list[Folded]:
    response = interaction.response
    folder = _folder_of(interaction.request)
    if interaction.frames:
        return [_fold_events(folder, events, sent, 200) for sent, events in _socket_turns(folder, interaction.frames)]
    if response is None:
        return []
    if response.framing:
        return [_fold_events(folder, stream_events(response), [], response.status)]
    document = jsontext.parse(response.body)
    reply = folder.read(obj(document))
    reply.error = _error_in(obj(document), response.status)
    if response.status >= 400:
        code = string(obj(document).get("__type")) or response.headers.get("x-amzn-errortype", "").partition(":")[0]
        message = string(obj(document).get("message")) or response.text
        reply = Reply(error=reply.error or Error(response.status, message, code))
    return [Folded(reply, document, None, [])]


def further_choices(request: Request, document: Any) -> list[Reply]:
    """A Reply holds the first choice. These are the others, where a request asked for several."""
    read = _folder_of(request).read
    return [read({key: [item]}) for key in ("choices", "candidates") for item in objects(obj(document).get(key))[1:]]


def is_finished(request: Request, response: Response) -> bool:
    """Whether a stream reached its protocol's last event, so that a client who hung up missed nothing."""
    return _has_ending(_folder_of(request), stream_events(response))


def stream_problems(request: Request, response: Response) -> list[str]:
    """Why a reply is not a valid stream of its protocol. Empty for a whole reply and for an unknown API."""
    folder = _folder_of(request)
    if not response.framing or folder is general.FOLDER or response.status >= 400:
        return []
    events = stream_events(response)
    problems = ["an event's data is not a JSON object" for event in events if event.get("type") == TEXT]
    if not _has_ending(folder, events):
        problems.append("it ends before its last event")
    if not any(_error_in(event, 200) for event in events):
        problems += folder.problems(events)
    return list(dict.fromkeys(problems))


def _folder_of(request: Request) -> Folder:
    protocol = protocol_of(request)
    return (protocol and protocol.folder) or general.FOLDER


def _has_ending(folder: Folder, events: list[Json]) -> bool:
    return any(folder.is_last(event) or _error_in(event, 200) for event in reversed(events))


def _fold_events(folder: Folder, events: list[Json], sent: list[Frame], status: int) -> Folded:
    document = folder.assemble(events)
    reply = folder.read(document)
    errors = (_error_in(place, status) for place in [*events, document, *objects(document.get("choices"))])
    reply.error = next(filter(None, errors), None)
    return Folded(reply, document, events, sent, bool(reply.error) or any(map(folder.is_last, reversed(events))))


def _error_in(event: Json, status: int) -> Error | None:
    kind = string(event.get("type"))
    error = event.get("error") or (event if kind == "error" or kind.endswith("Exception") else None)
    if isinstance(error, str):
        return Error(status, error)
    if not isinstance(error, dict):
        return None
    code = string(error.get("code")) or string(error.get("status")) or string(error.get("type"))
    return Error(status, string(error.get("message")), code)


def _socket_turns(folder: Folder, frames: list[Frame]) -> list[tuple[list[Frame], list[Json]]]:
    """Each turn's client frames and server events.

    A frame sent while a reply is under way belongs to the next turn, so turns don't depend on who was quicker.
    """
    turns: list[tuple[list[Frame], list[Json]]] = [([], [])]
    early: list[Frame] = []
    under_way = False
    # JSON-RPC's calls may overlap, so each has a turn of its own, which its answer names.
    calls: dict[str, list[Json]] = {}
    for frame in frames:
        event = frame_event(frame) if frame.sender == "server" or b'"jsonrpc"' in frame.data else {}
        call = repr(event["id"]) if "jsonrpc" in event and "id" in event else ""
        if frame.sender == "client":
            if folder is general.FOLDER and (turns[-1][1] or calls):
                turns.append(([], []))
            (early if under_way else turns[-1][0]).append(frame)
            calls |= {call: turns[-1][1]} if call and "method" in event else {}
            continue
        (turns[-1][1] if "method" in event else calls.pop(call, turns[-1][1])).append(event)
        if folder.is_last(event):
            turns.append((early, []))
            early, under_way = [], False
        elif folder.begins_reply(event):
            under_way = True
    return [turn for turn in [*turns, (early, [])] if any(turn)]
