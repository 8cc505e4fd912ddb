"""Replies as HTTP/1.1 bytes."""

import asyncio
import re
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from replayer.cassette import Headers, Response, head_bytes
from replayer.cassette.wire import encode_headers, reason_of
from replayer.playback.delivery import Answer, Mark, Pause, Step, refusal
from replayer.playback.notifier import ChangeNotifier
from replayer.server.channel import Channel
from replayer.server.waiting import wait

_LAST_CHUNK = b"0\r\n\r\n"
_CONNECTION = re.compile(rb"(\r\nconnection: )[^\r]*", re.IGNORECASE)
_encoded: WeakKeyDictionary[Answer, bytes] = WeakKeyDictionary()


def has_body(method: str, status: int) -> bool:
    return method != "HEAD" and status >= 200 and status not in (204, 304)


def reply_headers(method: str, response: Response, *, is_chunked: bool) -> Headers:
    """The recorded headers, and the one that says where the body ends."""
    if not has_body(method, response.status):
        return response.headers
    headers = {name: value for name, value in response.headers.items() if name not in _LENGTH_HEADERS}
    if is_chunked:
        return headers | {"transfer-encoding": "chunked"}
    return headers | {"content-length": str(sum(map(len, response.chunks)))}


_LENGTH_HEADERS = ("content-length", "transfer-encoding")


def head(response: Response, headers: Headers) -> bytes:
    lines = b"".join(b"%b: %b\r\n" % line for line in encode_headers(headers, response.spellings))
    return b"HTTP/1.1 %d %b\r\n%b\r\n" % (response.status, head_bytes(reason_of(response)), lines)


def whole_reply(method: str, response: Response) -> bytes:
    start = head(response, reply_headers(method, response, is_chunked=response.framing is not None))
    return start + body_on_the_wire(method, response)


def body_on_the_wire(method: str, response: Response) -> bytes:
    """Each event is an HTTP chunk of its own, so clients still get them one by one."""
    if not has_body(method, response.status):
        return b""
    return b"".join([*map(_chunk, response.chunks), _LAST_CHUNK] if response.framing else response.chunks)


def usual_reply(method: str, answer: Answer) -> bytes:
    """For an answer with no steps. One that is given again is encoded only once."""
    if method == "HEAD":
        return whole_reply(method, answer.response)
    if (reply := _encoded.get(answer)) is None:
        reply = _encoded[answer] = whole_reply(method, answer.response)
    return reply


def closes(response: Response) -> bool:
    return "close" in response.headers.get("connection", "").lower()


def closing(reply: bytes) -> bytes:
    """The reply, saying that its connection ends with it, whatever the recorded one said."""
    start, gap, body = reply.partition(b"\r\n\r\n")
    start, count = _CONNECTION.subn(rb"\1close", start)
    return start + gap + body if count else reply.replace(b"\r\n", b"\r\nconnection: close\r\n", 1)


def refusal_bytes(status: int, explanation: str) -> bytes:
    return closing(whole_reply("GET", refusal(status, "replayer_refused", explanation).response))


async def send_steps(
    channel: Channel, notifier: ChangeNotifier, start: bytes, answer: Answer, *, with_body: bool
) -> bool:
    """Returns whether the reply ended whole."""
    for step in answer.steps or ():
        if isinstance(step, bytes):
            await channel.send(b"" if not with_body else _chunk(step) if answer.is_chunked else step)
            # Lets each piece leave in a packet of its own, and other connections have their turn.
            await asyncio.sleep(0)
        elif not await take_step(channel, notifier, start, step):
            return False
    await channel.send(_LAST_CHUNK if with_body and answer.is_chunked else b"")
    return True


async def send_until_closed(channel: Channel, notifier: ChangeNotifier, method: str, answer: Answer) -> bool:
    """For HTTP/1.0, which has no chunks: the body ends where the connection does."""
    response = answer.response
    start = head(response, {name: value for name, value in response.headers.items() if name not in _LENGTH_HEADERS})
    plain = Answer(replace(response, framing=None), answer.all_steps(), is_intact=True)
    return await send_steps(channel, notifier, closing(start), plain, with_body=has_body(method, response.status))


async def take_step(channel: Channel, notifier: ChangeNotifier, start: bytes, step: Step) -> bool:
    """The steps that HTTP and WebSocket share. Returns whether the connection is still open."""
    if isinstance(step, Pause):
        await wait(notifier, step.over, step.seconds)
    elif step is Mark.HEAD:
        channel.write(start)
    else:
        channel.broken_off = True
        if step is Mark.RESET:
            await channel.reset()
        channel.close()
    return not channel.transport.is_closing()


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""
