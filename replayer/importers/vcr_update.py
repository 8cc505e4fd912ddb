"""Writing changed requests back into a vcrpy or cassetter file, in the dialect that it has."""

import codecs
import gzip
import json
import re
from copy import deepcopy
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode

from msgspec.structs import replace

from replayer.cassette import Interaction, Request, jsontext
from replayer.cassette.compression import GZIP_MAGIC
from replayer.errors import CassetteError
from replayer.importers import vcr
from replayer.importers.changes import Ignored, changed_url, changed_value, kept_values
from replayer.importers.foreign import unzipped
from replayer.importers.safe_yaml import load_yaml
from replayer.importers.yaml_edit import edit_yaml
from replayer.store.disk import read_bytes, write_atomically
from replayer.store.files import parse

Changes = dict[int, tuple[Request, Request]]

_FORM = re.compile(rb"[!-~]+=[!-~]*")


def update_requests(path: Path, changed: Changes, ignored: Ignored = lambda _: False) -> None:
    """Change the requests at these indexes in the file, and mark their replies unverified.

    Each is given as it was and as it is now, both scrubbed. What is the same in the two keeps its value in the file.
    """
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
    items = list(vcr.stored_interactions(document)) if vcr.recognises(document) else []
    if not all(0 <= index < len(items) for index in changed):
        raise CassetteError(refusal)

    for index, (old, new) in _with_own_ids(changed, before, ignored).items():
        # Copies, because YAML aliases may share these mappings with other interactions.
        sent, reply = deepcopy(items[index]["request"]), {"unverified": True} | items[index]["response"]
        sent["method"] = sent["method"] if new.method == old.method else new.method
        sent["uri"] = vcr.uri_of(changed_url(vcr.url_of(sent["uri"]), old.url, new.url, ignored))
        size = None
        if new.body != old.body:
            is_parsed = sent.get("parsed_body") is not None or isinstance(sent.get("body"), dict)
            body = _changed_body(before[index].request, old.body, new.body, ignored, is_parsed=is_parsed)
            size = _store_body(sent, body, is_cassetter=isinstance(reply.get("status"), int))
        _update_headers(sent.get("headers") or {}, old, new, size)
        items[index] = items[index] | {"request": sent, "response": reply}
    lists = {"requests": [item["request"] for item in items], "responses": [item["response"] for item in items]}
    updated = document | ({"interactions": items} if "interactions" in document else lists)
    try:
        data = _json_like(data, updated) if is_json else edit_yaml(data, document, updated)
    except TypeError:
        raise CassetteError(f"{path} can't be changed in place: vcrpy's JSON can't hold a binary body") from None
    write_atomically(path, gzip.compress(data, mtime=0) if stored.startswith(GZIP_MAGIC) else data)


def _with_own_ids(changed: Changes, stored: list[Interaction], ignored: Ignored) -> Changes:
    """An id that the file holds may now be sent in a new place too. As a placeholder there, it would be another id."""
    own: dict[str, str] = {}
    for index, (old, new) in changed.items():
        in_file, before, after = (jsontext.parse(item.body) for item in (stored[index].request, old, new))
        own.update(kept_values(changed_value(in_file, before, after, ignored), after))

    def restored(request: Request) -> Request:
        body = request.body
        for placeholder, value in own.items():
            body = body.replace(jsontext.dump(placeholder), jsontext.dump(value))
        return replace(request, body=body)

    return {index: (restored(old), restored(new)) for index, (old, new) in changed.items()}


def _update_headers(headers: dict[str, Any], old: Request, new: Request, size: int | None) -> None:
    """`size` is the body's, if that has changed. No header is added: the suite's filters chose which may be on disk."""
    for name, value in list(headers.items()):
        key = name.lower()
        if key == "content-length" and not re.search(r"\d", str(value)):
            continue  # Masked.
        if (key == "content-encoding" and size is not None) or (key in old.headers and key not in new.headers):
            del headers[name]
        elif (key == "content-length" and size is not None) or old.headers.get(key) not in (None, new.headers.get(key)):
            lines = str(size) if key == "content-length" else new.headers[key]
            headers[name] = lines.split("\n") if isinstance(value, list) else lines


def _changed_body(stored: Request, old: bytes, new: bytes, ignored: Ignored, *, is_parsed: bool) -> bytes:
    values = [jsontext.parse(body) for body in (stored.body, old, new)]
    if any(value is jsontext.NOT_JSON for value in values):
        texts = [jsontext.as_text(body) for body in (stored.body, old, new)]
        return new if None in texts else str(changed_value(texts[0], texts[1], texts[2], ignored)).encode()
    value = changed_value(values[0], values[1], values[2], ignored)
    # Without this header, vcrpy compares bytes.
    is_compared_as_json = is_parsed or "json" in stored.headers.get("content-type", "")
    return new if value == values[2] and not is_compared_as_json else _json_like(stored.body, value)


def _json_like(model: bytes, value: Any) -> bytes:
    """`value`, spaced and escaped as the JSON in `model` is."""
    indent = re.match(rb"[{\[]\r?\n([ \t]*)", model)
    colon = re.search(rb'(?<!\\)"(: ?)', model)
    is_spaced = colon is not None and colon[1] == b": "
    text = json.dumps(
        value,
        indent=indent[1].decode() if indent else None,
        separators=(", " if is_spaced and not indent else ",", ": " if is_spaced else ":"),
        ensure_ascii=model.isascii() and b"\\u" in model,
    )
    return text.encode(errors="backslashreplace") + model[len(model.rstrip()) :]


def _store_body(stored: dict[str, Any], body: bytes, *, is_cassetter: bool) -> int:
    """Returns its size."""
    value = jsontext.parse(body)
    if is_cassetter:
        stored["body"] = _typed_body(body, value)
    elif stored.get("parsed_body") is not None and value is not jsontext.NOT_JSON:
        stored["parsed_body"] = value
    elif isinstance(stored.get("body"), dict) and value is not jsontext.NOT_JSON:
        stored["body"] = value
    elif isinstance(stored.get("body"), dict) and _FORM.fullmatch(body):
        stored["body"] = _form_like(stored["body"], body.decode())
    else:
        stored.pop("parsed_body", None)
        text = jsontext.as_text(body)
        stored["body"] = body if text is None or isinstance(stored.get("body"), bytes) else text
    return len(body)


def _form_like(model: dict[str, Any], form: str) -> dict[str, Any]:
    """aiohttp's `data=`, which vcrpy compares as it was before encoding. A field that is the same keeps its type."""
    before, after = (parse_qs(text, keep_blank_values=True) for text in (urlencode(model, doseq=True), form))
    return {
        name: model[name] if before.get(name) == values else values if len(values) > 1 else values[0]
        for name, values in after.items()
    }


def _typed_body(body: bytes, value: Any) -> dict[str, Any]:
    if not body:
        return {"type": "none"}
    if value is not jsontext.NOT_JSON:
        return {"type": "json", "content": value}
    text = jsontext.as_text(body)
    return {"type": "binary", "content": body.hex()} if text is None else {"type": "text", "content": text}
