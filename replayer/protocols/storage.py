"""A made-up provider's files and batches, as OpenAI, Anthropic and Gemini have them. A batch ends at once."""

import re
from collections.abc import Callable
from itertools import count
from typing import NamedTuple
from urllib.parse import urlsplit

from replayer.cassette import Request, Response, jsontext
from replayer.cassette.wire import json_response
from replayer.protocols import media
from replayer.protocols.call import CREATED, CREATED_ISO
from replayer.protocols.detect import protocols
from replayer.protocols.loose import Json, either_case, obj, objects, string
from replayer.providers import provider_of

_PATH = re.compile(
    r"/(?:v1|v1beta|openai)(?:/messages)?/(?P<kind>files|batches)(?:/(?P<id>[^/:]+)(?:[/:](?P<action>\w+))?)?\Z"
    r"|/models/[^/]+:batchGenerateContent\Z"
)
_ACTIONS = (None, "content", "download", "results", "cancel")


class _Item(NamedTuple):
    document: Json
    content: bytes = b""


def takes(request: Request) -> bool:
    """An application's own API may have such paths too."""
    host, agent = urlsplit(request.url).hostname, request.headers.get("user-agent", "")
    is_provider = not host or provider_of(host) or any(agent.startswith(found.sdks) for found in protocols())
    return bool(is_provider and (found := _PATH.search(request.path)) and found["action"] in _ACTIONS)


class Storage:
    def __init__(self, ask: Callable[[Request, int], Response]) -> None:
        """`ask` answers one request of a batch, given a number that is its own."""
        self._ask = ask
        self._numbers = count(1)
        # By kind and id. None once it is deleted.
        self._items: dict[str, dict[str, _Item | None]] = {"files": {}, "batches": {}}

    def answer(self, request: Request) -> Response:
        found = _PATH.search(request.path)
        assert found
        kind, name, is_google = found["kind"] or "batches", found["id"], _is_googles(request)
        items = self._items[kind]
        if name == media.IMAGE_FILE:
            return media.whole("image/png", media.PNG)
        if name is None and request.method == "POST":
            if kind == "batches":
                return json_response(200, self._batch(request))
            if is_google:
                return self._google_upload(request)
            part = media.parts_of(request).get("file")
            return json_response(200, self._keep(part.data if part else b"", request)[1])
        if name is None:
            listed = [item.document for item in items.values() if item]
            document = {"files" if kind == "files" else "operations": listed} if is_google else {"data": listed}
            return json_response(200, document | {"object": "list", "has_more": False})
        # One that was made elsewhere is empty.
        if name not in items:
            items[name] = _Item((_file if kind == "files" else _batch)(name, request))
        if (item := items[name]) is None:
            return json_response(404, {"error": {"type": "not_found_error", "message": f"{name} has been deleted"}})
        if request.method == "DELETE":
            items[name] = None
            deleted = "file_deleted" if kind == "files" else "message_batch_deleted"
            more = {"type": deleted, "message_batch_id": name} if _is_anthropics(request) else {"object": "file"}
            return json_response(200, {"id": name, "deleted": True} | more)
        if found["action"] in (None, "cancel"):
            return json_response(200, item.document)
        return media.whole("application/octet-stream", item.content)

    def _keep(self, content: bytes, request: Request) -> tuple[str, Json]:
        name = f"file-{next(self._numbers):024}"
        item = self._items["files"][name] = _Item(_file(name, request, len(content)), content)
        return name, item.document

    def _google_upload(self, request: Request) -> Response:
        """The first request announces the file, and the others bring its pieces."""
        files, name = self._items["files"], request.query.get("upload_id") or f"file-{next(self._numbers):024}"
        address = request.url.partition("?")[0]
        if item := files.get(name):
            item = item._replace(content=item.content + request.body)
            item.document["sizeBytes"] = str(len(item.content))
        else:
            document = _file(name, request)
            document["displayName"] = either_case(obj(media.options_of(request).get("file")), "displayName")
            media_type = request.headers.get("x-goog-upload-header-content-type")
            item = _Item(document | {"uri": f"{address.replace('/upload/', '/')}/{name}", "mimeType": media_type})
        files[name] = item
        response = json_response(200, {"file": item.document})
        status = "final" if "finalize" in request.headers.get("x-goog-upload-command", "") else "active"
        response.headers |= {"x-goog-upload-url": f"{address}?upload_id={name}", "x-goog-upload-status": status}
        return response

    def _batch(self, request: Request) -> Json:
        name, body = f"batch_{next(self._numbers):024}", media.options_of(request)
        address = request.url.partition("?")[0]
        if _is_googles(request):
            item = _Item(self._google_batch(name, request, obj(obj(body.get("batch")).get("inputConfig"))))
        elif "requests" in body:
            asked = objects(body["requests"])
            replies = (self._reply(address.removesuffix("/batches"), line.get("params")) for line in asked)
            results = (
                {"type": "succeeded", "message": said} if status == 200 else {"type": "errored", "error": said}
                for status, said in replies
            )
            lines = [{"custom_id": line.get("custom_id"), "result": next(results)} for line in asked]
            item = _Item(_batch(name, request, len(lines)), _as_lines(lines))
        else:
            lines = []
            for line in self._lines_of(body.get("input_file_id")):
                status, said = self._reply(f"https://api.openai.com{line.get('url')}", line.get("body"))
                response = {"status_code": status, "request_id": f"req_{len(lines)}", "body": said}
                ids = {"id": f"batch_req_{len(lines)}", "custom_id": line.get("custom_id")}
                lines.append(ids | {"response": response, "error": None})
            output, _ = self._keep(_as_lines(lines), request)
            item = _Item(_batch(name, request, len(lines)) | body | {"output_file_id": output})
        self._items["batches"][name] = item
        return item.document

    def _google_batch(self, name: str, request: Request, given: Json) -> Json:
        file, url = string(given.get("fileName")), request.url.replace(":batchGenerate", ":generate")
        asked = self._lines_of(file.removeprefix("files/")) or objects(obj(given.get("requests")).get("requests"))
        lines = [
            {key: line[key] for key in ("key", "metadata") if key in line}
            | {"response": self._reply(url, line.get("request"))[1]}
            for line in asked
        ]
        output: Json = {"inlinedResponses": {"inlinedResponses": lines}}
        if file:
            output = {"responsesFile": f"files/{self._keep(_as_lines(lines), request)[0]}"}
        document = _batch(name, request)
        document["metadata"]["output"] = output
        return document

    def _lines_of(self, file: object) -> list[Json]:
        item = self._items["files"].get(string(file))
        return objects(list(map(jsontext.parse, item.content.splitlines()))) if item else []

    def _reply(self, url: str, body: object) -> tuple[int, object]:
        request = Request("POST", url, {"content-type": "application/json"}, jsontext.dump(obj(body)))
        response = self._ask(request, 1000 * next(self._numbers))
        return response.status, obj(jsontext.parse(response.body))


def _as_lines(lines: list[Json]) -> bytes:
    return b"".join(jsontext.dump(line) + b"\n" for line in lines)


def _is_googles(request: Request) -> bool:
    return (
        "x-goog-api-key" in request.headers or re.search(r"/v1beta/|/upload/|\.googleapis\.", request.url) is not None
    )


def _is_anthropics(request: Request) -> bool:
    return "anthropic-version" in request.headers or "/messages/" in request.path


def _file(name: str, request: Request, size: int = 0) -> Json:
    part = media.parts_of(request).get("file")
    document: Json = {"id": name, "filename": (part and part.disposition("filename")) or "file"}
    if _is_googles(request):
        return {"name": f"files/{name}", "state": "ACTIVE", "sizeBytes": str(size)}
    if _is_anthropics(request):
        media_type = (part and part.header("content-type")) or "application/octet-stream"
        return document | {"type": "file", "size_bytes": size, "mime_type": media_type, "created_at": CREATED_ISO}
    purpose = media.options_of(request).get("purpose", "batch_output" if "/batches" in request.path else "user_data")
    return document | {
        "object": "file",
        "bytes": size,
        "purpose": purpose,
        "status": "processed",
        "created_at": CREATED,
    }


def _batch(name: str, request: Request, size: int = 0) -> Json:
    if _is_googles(request):
        return {"name": f"batches/{name}", "done": True, "metadata": {"state": "BATCH_STATE_SUCCEEDED"}}
    if _is_anthropics(request):
        counts = dict.fromkeys(("canceled", "errored", "expired", "processing"), 0) | {"succeeded": size}
        results = f"{request.url.partition('/batches')[0]}/batches/{name}/results"
        document: Json = {"id": name, "type": "message_batch", "processing_status": "ended", "results_url": results}
        return (
            document | {"request_counts": counts} | dict.fromkeys(("created_at", "ended_at", "expires_at"), CREATED_ISO)
        )
    document = {"id": name, "object": "batch", "status": "completed", "completion_window": "24h", "input_file_id": ""}
    counts = {"total": size, "completed": size, "failed": 0}
    return document | {"endpoint": "/v1/responses", "created_at": CREATED, "request_counts": counts}
