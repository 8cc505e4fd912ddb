"""Telling other tools' formats apart, by content."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from replayer.cassette import Cassette, jsontext
from replayer.cassette.compression import GZIP_MAGIC, Decoder
from replayer.cassette.reader import damage, decode_cassette
from replayer.errors import CassetteError, LimitError, NotARecordingError
from replayer.importers import cassetter, har, request_capture, vcr
from replayer.importers.safe_yaml import load_yaml

_JSON_START = re.compile(rb'\s*(?:\{(?!\s*[a-z])|\[\s*[{\]"\d])')
_TOML_START = re.compile(rb"(?:\s*+#.*+)*+\s*+(?:\[|[\w.-]+ *=)")
# A file that does not parse is a damaged recording if it has one of these keys, and otherwise none of our business.
_RECORDING_KEY = re.compile(
    rb'"(?:interactions|startedDateTime|capturedAtMs|recordedAt)"|^(?:\[\[\w*|)interactions\b|^requests:', re.MULTILINE
)


def read_foreign(data: bytes, path: Path, not_ours: CassetteError) -> Cassette:
    """Read what `decode_cassette` refused. Its reason, `not_ours`, stands unless the file is in another format."""
    if data.startswith(GZIP_MAGIC):
        data = unzipped(data)
        try:
            return decode_cassette(data)
        except CassetteError as error:
            not_ours = error
    if isinstance(not_ours, LimitError):
        raise not_ours
    data = data.removeprefix(codecs.BOM_UTF8)
    document = _document(data, not_ours)
    for name, recognises, read in (
        ("HAR", har.recognises, lambda document: har.read(document, path.parent)),
        ("request capture", request_capture.recognises, request_capture.read),
        ("cassetter", cassetter.recognises, cassetter.read),
        ("vcrpy", vcr.recognises, vcr.read),
    ):
        if recognises(document):
            try:
                return _require_encodable(read(document))
            except msgspec.ValidationError as error:
                hint = ". The file may be truncated" if "missing required" in str(error) else ""
                raise CassetteError(f"it is not a valid {name} file: {error}{hint}") from None
            except (ValueError, OverflowError):
                raise CassetteError(f"it is not a valid {name} file: a value is not encoded as it says") from None
    if isinstance(document, dict) and "interactions" in document:
        if _JSON_START.match(data):
            raise not_ours
        raise CassetteError("its \"interactions\" are not in vcrpy's or cassetter's form. The file may be truncated")
    if isinstance(document, dict) and type(document.get("version")) is int and _JSON_START.match(data):
        raise NotARecordingError(*not_ours.args)
    raise NotARecordingError("it is not a cassette, nor a vcrpy, cassetter, HAR or opencode recording")


def vcr_pairs(data: bytes) -> list[Any] | None:
    """The requests and responses of a file that vcrpy's own serializers wrote. None for any other file."""
    document = _document(data.removeprefix(codecs.BOM_UTF8), CassetteError("it is not valid JSON"))
    if cassetter.recognises(document) or not vcr.recognises(document):
        return None
    items = vcr.stored_interactions(document)
    return items if all(map(vcr.is_plain, items)) else None


def unzipped(data: bytes) -> bytes:
    decoder = Decoder("gzip")
    content = decoder(data)
    if not decoder.finished:
        raise CassetteError("the file is truncated. Restore it, or record it again")
    return content


def _require_encodable(cassette: Cassette) -> Cassette:
    """Raises ValueError for half of a surrogate pair outside a body: JSON can spell one, but UTF-8 can't."""
    targets = [(item.request.method, item.request.url) for item in cassette.interactions]
    msgspec.json.encode([targets, cassette.recorded_at, cassette.credential_env, cassette.notes])
    return cassette


def _document(data: bytes, not_json: CassetteError) -> Any:
    try:
        if _JSON_START.match(data):
            if (document := jsontext.parse(data)) is jsontext.NOT_JSON:
                raise not_json
            return document
        if _TOML_START.match(data):
            return _load_toml(data)
        # libyaml would take conflict markers inside a quoted string for text.
        if reason := damage(data):
            raise CassetteError(reason)
        return load_yaml(data)
    except CassetteError as error:
        if reason := damage(data):
            raise CassetteError(reason) from None
        is_cut_json = error is not_json and "truncated" in str(error)
        if is_cut_json or isinstance(error, LimitError) or _RECORDING_KEY.search(data):
            raise
        raise NotARecordingError(f"it is not a recording: {error}") from None


def _load_toml(data: bytes) -> Any:
    try:
        return tomllib.loads(data.decode())
    except RecursionError:
        raise LimitError("TOML is nested too deeply") from None
    except ValueError as error:
        raise CassetteError(f"it is not valid TOML: {error}") from None
