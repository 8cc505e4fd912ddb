"""Multipart bodies as lists of parts."""

import re
from typing import NamedTuple

from replayer.cassette.model import Headers

_BOUNDARY = re.compile(r'^multipart/.*?;\s*boundary="?([^";]+)', re.IGNORECASE)


class Part(NamedTuple):
    # Names keep their case, so that joining gives back the same bytes.
    headers: dict[str, str]
    data: bytes

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers.items() if key.lower() == name), "")

    def disposition(self, option: str) -> str | None:
        """The part's `name` or `filename`."""
        from python_multipart.multipart import parse_options_header

        value = parse_options_header(self.header("content-disposition").encode())[1].get(option.encode())
        return None if value is None else value.decode(errors="replace")


def boundary_of(headers: Headers) -> str | None:
    found = _BOUNDARY.match(headers.get("content-type", ""))
    return found[1] if found else None


def split(body: bytes, boundary: str) -> list[Part] | None:
    """The body's parts, or None if it is not a whole multipart body."""
    from python_multipart import MultipartParser

    parts: list[Part] = []
    ended: list[bool] = []
    headers: dict[str, str] = {}
    name, value, content = bytearray(), bytearray(), bytearray()

    def end_header() -> None:
        headers[name.decode()] = value.decode()
        name.clear()
        value.clear()

    def end_part() -> None:
        parts.append(Part(dict(headers), bytes(content)))
        headers.clear()
        content.clear()

    try:
        MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_part_data": lambda data, start, end: content.extend(data[start:end]),
                "on_part_end": end_part,
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except ValueError:
        return None
    return parts if ended else None


def join(parts: list[Part], boundary: str) -> bytes:
    pieces = []
    for part in parts:
        head = "".join(f"{name}: {value}\r\n" for name, value in part.headers.items())
        pieces += [f"--{boundary}\r\n{head}\r\n".encode(), part.data, b"\r\n"]
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()])
