"""The way back from a view: a request or frame with other texts in some places."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from replayer.cassette import Frame, Headers, Request, jsontext, multipart
from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.spacing import spaced, spacing_of
from replayer.match.urls import split_origin
from replayer.match.view import View, frame_view, request_view


class Rewriting:
    def __init__(self, values: Mapping[JsonPath, str], keys: Mapping[JsonPath, str]) -> None:
        self._values = values
        self._keys = keys
        self._holders = {path[:depth] for path in (*values, *keys) for depth in range(len(path) + 1)}

    def request(self, request: Request) -> Request:
        old = request_view(request, ())
        new: View = self._changed(old, ())
        origin, target = split_origin(request.url)
        path, mark, query = target.partition("?")
        path = quote(new["path"], safe="/:@!$&'()*+,;=%") if ("path",) in self._holders else path
        query = urlencode(new["query"], doseq=True) if ("query",) in self._holders else query
        headers = request.headers | {str(at[1]): text for at, text in self._values.items() if at[0] == "header"}
        body = _body(request.headers, request.body, old["body"], new["body"])
        return Request(request.method, origin + path + mark + query, headers, body)

    def frame(self, frame: Frame) -> Frame:
        old = frame_view(frame)["body"]
        return replace(frame, data=_body({}, frame.data, old, self._changed(old, ("body",))))

    def _changed(self, value: Any, path: JsonPath) -> Any:
        if path not in self._holders:
            return value
        if isinstance(value, dict):
            return {self._keys.get((*path, key), key): self._changed(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._changed(item, (*path, index)) for index, item in enumerate(value)]
        return self._values.get(path, value)


def _body(headers: Headers, data: bytes, old: Any, new: Any) -> bytes:
    if new is old:
        return data
    if (boundary := multipart.boundary_of(headers)) and (parts := multipart.split(data, boundary)):
        return multipart.join(_parts(parts, old, new), boundary)
    if isinstance(new, str):
        return new.encode()
    if jsontext.parse(data) is jsontext.NOT_JSON:
        return urlencode(new, doseq=True).encode()
    tokens = json.dumps(new, ensure_ascii=data.isascii(), separators=(",", ":")).encode(errors="backslashreplace")
    spacing = (before := jsontext.compact(data)) and before != data and spacing_of(data, before)
    return spaced(tokens, spacing) if spacing else tokens


def _parts(parts: list[multipart.Part], old: dict[str, Any], new: dict[str, Any]) -> list[multipart.Part]:
    names = [part.disposition("name") or "parts" for part in parts]
    counts, seen, changed = Counter(names), Counter[str](), []
    for name, (headers, data) in zip(names, parts, strict=True):
        before, after = (fields.get(name, old[name]) for fields in (old, new))
        before, after = (before[seen[name]], after[seen[name]]) if counts[name] > 1 else (before, after)
        seen[name] += 1
        if multipart.Part(headers, data).disposition("filename") is not None:
            headers = {key: value.replace(before["filename"], after["filename"]) for key, value in headers.items()}
            before, after = before["content"], after["content"]
        changed.append(multipart.Part(headers, _body({}, data, before, after)))
    return changed
