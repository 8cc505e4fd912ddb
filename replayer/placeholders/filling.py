"""Putting values in the place of placeholders, each escaped as its surroundings need."""

import json
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from urllib.parse import quote, quote_plus

from msgspec.structs import replace

from replayer.cassette import Frame, Headers, Interaction, Request, Response, aws
from replayer.placeholders.rule import MARK, NUMBER
from replayer.placeholders.table import PLACEHOLDER
from replayer.protocols import framing

# A `separator_note`, and the rest of its path.
_WINDOWS_PATH = rf"""-\[(?P<separator>\\+)\](?P<rest>(?:(?P=separator)(?:(?!{MARK})[^\\\s"'<>|])*)*)"""
# Follows a placeholder in a reply that had its value percent-encoded: all of it, all but its separators, or as a form.
_ENCODING_NOTE = r"-\[(?P<encoded>%2F|%|\+)\]"
FORM_ENCODING_NOTE = "-[+]"
_MARK = MARK.encode()
# The mark inside the base64 of a Bedrock event, at each alignment.
_WRAPPED_MARKS = (b"cmVwbGF5ZXIt", b"JlcGxheWVyL", b"yZXBsYXllci")
_NUMERAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_ON_WINDOWS = re.compile(r"[A-Za-z]:|\\\\")
# One separator, however it is escaped. A server's name has two before it.
_BACKSLASHES = re.compile(r"^\\|\\+")


def separator_note(backslashes: str) -> str:
    """Follows a Windows folder's placeholder in a reply. Each JSON string around a path doubles its backslashes."""
    return f"-[{backslashes}]"


def encoding_note(*, separators_too: bool) -> str:
    return "-[%2F]" if separators_too else "-[%]"


@lru_cache(maxsize=16)
def _with_surroundings(key: str) -> re.Pattern[str]:
    return re.compile(
        rf'(?P<number>"{NUMBER})?(?P<key>{key})(?(number)"|(?:{_WINDOWS_PATH}|{_ENCODING_NOTE})?)', re.ASCII
    )


class Filler:
    """`value_of` gives the value for a match of `pattern`, or None to leave it."""

    def __init__(
        self, value_of: Callable[[str], str | None], pattern: str | None = None, keys: Collection[str] = ("",)
    ) -> None:
        """Each match of `pattern` holds one of `keys`, which are far cheaper to look for."""
        self._value_of = value_of
        self._keys = keys if pattern else (MARK,)
        # Placeholders can be ruled out by their mark, and most replies hold none.
        self._mark = b"" if pattern else _MARK
        self._pattern = _with_surroundings(pattern or PLACEHOLDER.pattern)

    def interaction(self, item: Interaction) -> Interaction:
        return replace(
            item,
            request=self.request(item.request),
            response=item.response and self.response(item.response),
            frames=item.frames and list(map(self.frame, item.frames)),
        )

    def request(self, request: Request) -> Request:
        return Request(request.method, self.url(request.url), self.headers(request.headers), self.body(request.body))

    def response(self, response: Response) -> Response:
        """The same object if there is nothing to fill."""
        headers, chunks = self.headers(response.headers), response.chunks
        if response.framing == "aws":
            chunks = list(map(self._aws_frame, chunks))
        elif self._mark in response.body:
            chunks = [self.body(chunk, in_json=response.framing is not None) for chunk in chunks]
        trailers = response.trailers and self.headers(response.trailers)
        is_same = headers == response.headers and chunks == response.chunks and trailers == response.trailers
        return response if is_same else replace(response, headers=headers, chunks=chunks, trailers=trailers)

    def frame(self, frame: Frame) -> Frame:
        return replace(frame, data=self.body(frame.data)) if self._mark in frame.data else frame

    def url(self, url: str) -> str:
        return self._fill(url, quote)

    def headers(self, headers: Headers) -> Headers:
        if self._mark and MARK not in "".join(headers.values()):
            return headers
        return {name: self._fill(value, _printable) for name, value in headers.items()}

    def body(self, data: bytes, *, in_json: bool = False) -> bytes:
        if self._mark not in data:
            return data
        escape = _json_escaped if in_json or data.lstrip()[:1] in (b"{", b"[") else str
        return self._fill(data.decode(errors="surrogateescape"), escape).encode(errors="surrogateescape")

    def _aws_frame(self, chunk: bytes) -> bytes:
        frame = aws.decode(chunk) if any(mark in chunk for mark in (self._mark, *_WRAPPED_MARKS)) else None
        return aws.encode(frame[0], framing.wrap(*map(self.body, framing.unwrap(frame[1])))) if frame else chunk

    def _fill(self, text: str, escape: Callable[[str], str]) -> str:
        def filled(found: re.Match[str]) -> str:
            value = self._value_of(found["key"])
            if value is None:
                return found[0]
            if found["number"]:
                return value if _NUMERAL.fullmatch(value) else f'"{NUMBER}{escape(value)}"'
            # Another placeholder keeps the note for its own value.
            if not PLACEHOLDER.search(value):
                if found["encoded"]:
                    return _percent_encoded(value, found["encoded"])
                if found["separator"] or _is_windows_folder(found["key"], value):
                    return _path(value, found["separator"], found["rest"] or "", escape)
            return escape(value) + text[found.end("key") : found.end()]

        return self._pattern.sub(filled, text) if any(key in text for key in self._keys) else text


def _percent_encoded(value: str, note: str) -> str:
    if note == "%":
        return quote(value.replace("\\", "/"), safe="/:")
    return quote_plus(value) if note == "+" else quote(value, safe="")


def _is_windows_folder(key: str, value: str) -> bool:
    return key.startswith((f"{MARK}folder-", f"{MARK}temp-")) and _ON_WINDOWS.match(value) is not None


def _path(folder: str, separator: str | None, rest: str, escape: Callable[[str], str]) -> str:
    """With backslashes only from Windows to Windows. Every system takes "/", and no depth of JSON escapes it."""
    if not _ON_WINDOWS.match(folder):
        return escape(folder) + rest.replace(separator or "/", "/")
    return escape(_BACKSLASHES.sub("/", folder)).replace("/", separator or "/") + rest


def _printable(value: str) -> str:
    return "".join(filter(str.isprintable, value))


def _json_escaped(value: str) -> str:
    return json.dumps(value)[1:-1]
