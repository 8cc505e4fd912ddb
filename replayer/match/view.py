"""A request as matching sees it: one JSON-like value with the keys method, host, path, query, header and body."""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, unquote

from replayer.cassette import Frame, Headers, Request, jsontext, media_type, multipart
from replayer.cassette.jsonpath import JsonPath, format_path
from replayer.match.headers import meaningful_headers
from replayer.match.urls import normal_origin, split_origin
from replayer.match.values import ABSENT

View = dict[str, Any]


class Binary(str):
    """Bytes that are no text. They are compared and shown by their digest."""

    data: bytes

    @classmethod
    def of(cls, data: bytes) -> "Binary":
        binary = cls(f"<{len(data)} bytes, sha256 {sha256(data).hexdigest()[:24]}>")
        binary.data = data
        return binary

    def __repr__(self) -> str:
        return f'"{self}"'


def request_view(request: Request, match_headers: tuple[str, ...], *, with_body: bool = True) -> View:
    origin, target = split_origin(request.url)
    path, _, query = target.partition("?")
    return {
        "method": request.method,
        "host": normal_origin(origin) if origin else ABSENT,
        # An escaped slash is part of a name, not a separator.
        "path": "%2F".join(map(unquote, re.split("%2[fF]", path))),
        "query": _by_name(parse_qsl(query, keep_blank_values=True)) if query else {},
        "header": meaningful_headers(request, match_headers),
        "body": body_value(request.headers, request.body) if with_body else ABSENT,
    }


def frame_view(frame: Frame) -> View:
    return {"frame": "binary" if frame.binary else "text", "body": _content(frame.data)}


def body_value(headers: Headers, body: bytes) -> Any:
    if not body:
        return ABSENT
    boundary = multipart.boundary_of(headers)
    if boundary and (parts := multipart.split(body, boundary)) is not None:
        return _by_name((part.disposition("name") or "parts", _part_value(part)) for part in parts)
    content = _content(body)
    if isinstance(content, str) and media_type(headers) == "application/x-www-form-urlencoded":
        return _by_name(parse_qsl(content, keep_blank_values=True, errors="backslashreplace"))
    return content


def describe_place(path: JsonPath, *, any_index: bool = False) -> str:
    """A place in a view, spelled as the `ignore` setting takes it."""
    return format_path(path[1:], any_index=any_index) if path[0] == "body" else ".".join(map(str, path[:2]))


def _content(data: bytes) -> Any:
    if (value := jsontext.parse(data)) is not jsontext.NOT_JSON:
        return value
    try:
        return data.decode()
    except UnicodeDecodeError:
        return Binary.of(data)


def _part_value(part: multipart.Part) -> Any:
    filename = part.disposition("filename")
    if filename is None:
        return _content(part.data)
    return {"filename": filename, "type": part.header("content-type"), "content": _content(part.data)}


def _by_name(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    grouped: dict[str, list[Any]] = {}
    for name, value in fields:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}
