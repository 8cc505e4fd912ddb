"""Writing changed requests back into a vcrpy or cassetter file, in the dialect that it has."""

import codecs
import gzip
import json
from copy import deepcopy
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from replayer.cassette import Request, jsontext
from replayer.cassette.compression import GZIP_MAGIC
from replayer.errors import CassetteError
from replayer.store import vcr
from replayer.store.disk import read_bytes, write_atomically
from replayer.store.files import parse
from replayer.store.foreign import unzipped
from replayer.store.safe_yaml import load_yaml
from replayer.store.yaml_edit import KeyPath, edit_yaml


def update_requests(path: Path, changed: dict[int, Request]) -> None:
    """Replace the requests at these indexes in the file, and mark their replies unverified. Scrub them first."""
    stored = read_bytes(path)
    before = parse(stored, path).interactions
    data = (unzipped(stored) if stored.startswith(GZIP_MAGIC) else stored).removeprefix(codecs.BOM_UTF8)
    refusal = f"{path} can't be changed in place. Convert it with `replayer import` first"
    document = jsontext.parse(data)
    is_json = document is not jsontext.NOT_JSON
    try:
        document = document if is_json else load_yaml(data)
    except CassetteError:
        raise CassetteError(refusal) from None
    items = vcr.stored_interactions(document) if vcr.recognises(document) else []
    if not all(0 <= index < len(items) for index in changed):
        raise CassetteError(refusal)

    key_paths: list[KeyPath] = []
    for index, request in changed.items():
        # Copies, because YAML aliases may share these mappings with other interactions.
        sent, reply = deepcopy(items[index]["request"]), items[index]["response"] | {"unverified": True}
        _update(sent, before[index].request, request, is_cassetter=isinstance(reply.get("status"), int))
        if "interactions" in document:
            items[index] = items[index] | {"request": sent, "response": reply}
            key_paths += [("interactions", index, "request"), ("interactions", index, "response", "unverified")]
        else:
            document["requests"][index], document["responses"][index] = sent, reply
            key_paths += [*(("requests", index, key) for key in sent), ("responses", index, "unverified")]
    try:
        data = f"{json.dumps(document, indent=4)}\n".encode() if is_json else edit_yaml(data, document, key_paths)
    except TypeError:
        raise CassetteError(f"{path} can't be changed in place: vcrpy's JSON can't hold a binary body") from None
    write_atomically(path, gzip.compress(data, mtime=0) if stored.startswith(GZIP_MAGIC) else data)


def _update(stored: dict[str, Any], old: Request, new: Request, *, is_cassetter: bool) -> None:
    if (new.method, new.url) != (old.method, old.url):
        stored.update(method=new.method, uri=urljoin(stored["uri"], new.url) if new.url[0] == "/" else new.url)
    # No header is added: the suite's own filters chose which ones may be on disk.
    headers = stored.get("headers") or {}
    for name, value in list(headers.items()):
        key = name.lower()
        if key == "content-encoding" or (key in old.headers and key not in new.headers):
            del headers[name]
        elif key == "content-length" or (key in old.headers and old.headers[key] != new.headers[key]):
            lines = str(len(new.body)) if key == "content-length" else new.headers[key]
            headers[name] = lines.split("\n") if isinstance(value, list) else lines

    value = jsontext.parse(new.body)
    was_parsed = stored.pop("parsed_body", None) is not None
    if is_cassetter:
        stored["body"] = _typed_body(new.body, value)
    elif was_parsed and value is not jsontext.NOT_JSON:
        stored["parsed_body"] = value
    elif isinstance(stored.get("body"), dict) and value is not jsontext.NOT_JSON:
        stored["body"] = value
    else:
        text = jsontext.as_text(new.body)
        stored["body"] = new.body if text is None or isinstance(stored.get("body"), bytes) else text


def _typed_body(body: bytes, value: Any) -> dict[str, Any]:
    if not body:
        return {"type": "none"}
    if value is not jsontext.NOT_JSON:
        return {"type": "json", "content": value}
    text = jsontext.as_text(body)
    return {"type": "binary", "content": body.hex()} if text is None else {"type": "text", "content": text}
