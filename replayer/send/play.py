"""Playing one interaction at the gateway."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby

from msgspec.structs import replace

from replayer.cassette import Frame, Interaction
from replayer.protocols.events import frame_event
from replayer.protocols.loose import obj, string
from replayer.send.filling import RequestFiller
from replayer.send.gateway import Gateway, Socket

# A reply is over after one of these, whatever the recording went on to.
_ENDINGS = ("error", "response.completed", "response.done", "response.failed", "response.incomplete")


def play(recorded: Interaction, gateway: Gateway, filler: RequestFiller) -> Interaction:
    """What was sent and what came back. Raises ExchangeError if the exchange broke down."""
    request = filler.request(recorded.request)
    request = replace(request, url=gateway.locate(request.url))
    if recorded.frames is None:
        # Some streams never end, so leave where the recorded client did.
        reply = recorded.response
        leave_after = len(reply.chunks) if reply and reply.end == "abandoned" else None
        live = Interaction(request, gateway.exchange(request, leave_after))
        filler.learn(recorded, live)
        return live
    with gateway.open_socket(request) as (handshake, socket):
        if socket:
            _converse(recorded, socket, filler)
        return Interaction(request, handshake, socket.frames if socket else [], recorded.close)


def _converse(recorded: Interaction, socket: Socket, filler: RequestFiller) -> None:
    frames = recorded.frames or []
    has_replies = any(frame.sender == "server" for frame in frames)
    for sender, group in groupby(frames, lambda frame: frame.sender):
        run = list(group)
        if sender == "server":
            start = len(socket.frames)
            socket.receive_until(_ends_like(run))
            filler.learn(replace(recorded, frames=run), replace(recorded, frames=socket.frames[start:]))
            continue
        for frame in run:
            socket.send(filler.frame(frame))
            if not has_replies and _kind(frame) == "response.create":
                socket.receive_until(lambda frame: _kind(frame) in _ENDINGS)


def _ends_like(run: list[Frame]) -> Callable[[Frame], bool]:
    """The gateway has had its say once it has sent the run's last kind of frame as often as the run has it."""
    awaited, last = Counter(map(_kind, run)), _kind(run[-1])

    def is_last(frame: Frame) -> bool:
        kind = _kind(frame)
        awaited[kind] -= 1
        return awaited[last] == 0 or (kind in _ENDINGS and awaited[kind] < 0)

    return is_last


def _kind(frame: Frame) -> str:
    event = frame_event(frame)
    # Gemini Live has no types: a frame's keys say what it is.
    if obj(event.get("serverContent")).get("turnComplete"):
        return "turnComplete"
    return string(event.get("type")) or ",".join(sorted(event.keys() - {"usageMetadata"}))
