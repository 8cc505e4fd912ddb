"""A program that `stdio` names, as a conversation: its command is the request, and each line is a frame."""

import re
from collections.abc import Iterator

from replayer.cassette import jsontext
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.cassette.model import Close, Frame, Sender

SCHEME = "stdio://"
METHOD = "RUN"
_FAILURE = 1011
_EXIT = re.compile(r"exit status (-?\d{1,10})")
# Frames that start so are Replayer's own.
_OWN = b'{"@'
_STDERR = "@stderr"


def url_of(program: str) -> str:
    return f"{SCHEME}process/{program}"


class Lines:
    """Cuts one pipe's bytes into frames. A text frame is a line without its end, and a binary one is just bytes."""

    def __init__(self, sender: Sender) -> None:
        self._sender: Sender = sender
        self._unread = bytearray()

    def feed(self, piece: bytes) -> Iterator[Frame]:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            line, self._unread = bytes(self._unread + end), bytearray()
            is_text = jsontext.as_text(line) is not None and not line.startswith(_OWN)
            yield Frame(self._sender, line if is_text else line + b"\n", not is_text)
        self._unread += rest
        check_size(len(self._unread), MAX_BODY, "a line")

    def finish(self) -> list[Frame]:
        rest, self._unread = bytes(self._unread), bytearray()
        return [Frame(self._sender, rest, True)] if rest else []


def bytes_of(frame: Frame) -> bytes:
    return frame.data if frame.binary else frame.data + b"\n"


def on_stderr(frame: Frame) -> Frame:
    return Frame("server", jsontext.dump({_STDERR: bytes_of(frame).decode(errors="replace")}))


def stderr_in(frame: Frame) -> bytes | None:
    said = jsontext.parse(frame.data) if frame.data.startswith(_OWN) and not frame.binary else None
    return str(said[_STDERR]).encode(errors="replace") if isinstance(said, dict) and _STDERR in said else None


def exit_of(status: int) -> Close:
    return Close("server", _FAILURE if status else 1000, f"exit status {status}")


def status_of(close: Close) -> int:
    found = _EXIT.fullmatch(close.reason)
    return int(found[1]) if found else int(close.code != 1000)
