"""Ids and opaque blobs. Whoever says a value first has made it, and that decides what it becomes."""

import re
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from replayer.cassette import Cassette
from replayer.cassette.jsontext import parse
from replayer.scrub import placeholders
from replayer.scrub.literals import Literals, unescaped
from replayer.scrub.mentions import mentioned_ids
from replayer.scrub.numbering import FIXTURE_NUMBERS, Numbering
from replayer.scrub.opening import Opened
from replayer.scrub.roles import Role
from replayer.scrub.shapes import UUID, has_random_part, is_placeholder
from replayer.scrub.texts import Field, Syntax, Text, to_text
from replayer.scrub.traffic import Traffic

# Digits belong to every alphabet that ids use, so a placeholder does not depend on which characters chance picked.
_MARK = "1000"
_UUID_MARK = "10000000-0000-4000-8000-"
_BLOB_MARK = "replayer-blob-:"
PROVIDER_PLACEHOLDER = re.compile(
    rb"%b\d{12}|(?<!\d)%b\d{4,28}(?!\d)|%b\w{12}"
    % (_UUID_MARK.encode(), _MARK.encode(), b64encode(_BLOB_MARK.encode()))
)

# A prefix of words, the random core, and a suffix of words or counters: `call_00_` CORE, or CORE `_msg`.
_ID = re.compile(rb"((?:[a-z]{2,15}[_-]|[a-z\d]\d_)*+)([\w-]+?)((?:[_-](?:\d{1,3}|[a-z]{3,8})){0,2})")
# Bedrock's and Gemini's ids are base64url, where "-" and "_" are digits and not separators.
_BASE64_ID = re.compile(rb"(tooluse_|(?!resp_|chatcmpl-))([\w-]{22,23})")
# Cohere puts the tool's name first.
_NAMED_CALL = re.compile(rb"([\w-]+_)([a-z0-9]{12}|\d{18})")
# In a resource's name or ARN. Models and the like are left out, since clients hard-code what a list once gave them.
_RESOURCE = re.compile(
    rb"(?:files|cachedContents|batches|operations|sessions|documents|memories|Jobs|Stores|Corpora|Engines|-job|-invoke)"
    rb"/([\w-]{10,}+)(?![^/])"
)
_BLOB = re.compile(rb"[\w+/=.:#-]{24,}")
_CALLS_A_TOOL = re.compile(rb"functionCall|tool_calls|toolCall")
# Coding agents pack several ids into `user_id`, the only metadata that Anthropic takes.
_PACKED_SESSION = re.compile(rb'session(?:_id)?[_\\": ]{1,8}(%b)' % UUID.pattern)
_CLIENT_PREFIXES = (b"span_", b"trace_", b"pyd_ai_", b"adk-")
_ENCRYPTED_TYPES = (b"redacted_thinking", b"reasoning.encrypted")


class _Made(NamedTuple):
    """A value in an id's role. `prefix + core` is what gets replaced."""

    whole: bytes
    prefix: bytes
    core: bytes
    is_blob: bool = False

    @property
    def literal(self) -> bytes:
        # A long core is known even where the client dropped or changed the prefix.
        return self.core if len(self.core) >= 16 else self.prefix + self.core


class Ids:
    """The tables of provider ids and client ids for one cassette."""

    def __init__(self, traffic: Traffic, namespace: str, inherited: list["Ids"], *, keep: bool) -> None:
        from_replies = {made.literal: made for made in _in_replies(traffic.texts)}
        from_requests = dict.fromkeys(value for text in traffic.texts if text.sent for value in _client_ids(text))
        scrubbed = {literal for literal, made in from_replies.items() if PROVIDER_PLACEHOLDER.fullmatch(made.core)}
        self._provider = Numbering((from_replies[literal].core for literal in scrubbed), namespace)
        self.client = Numbering(traffic.placeholders, namespace)
        self._provider_table: dict[bytes, bytes] = {}
        for other in inherited:
            self._provider.inherit(other._provider)
            self.client.inherit(other.client)
            self._provider_table |= other._provider_table
        if keep and not from_requests:
            return

        holders = traffic.first_holders((from_replies.keys() | from_requests.keys()) - scrubbed)
        produced = [literal for literal, text in holders.items() if not text.sent]
        for made in () if keep else filter(None, map(from_replies.get, produced)):
            self._add_provider_value(made)
        # An id that the client derived from a provider's must still be checked against it.
        echoes = Literals(dict.fromkeys([*produced, *self._provider_table], b""))
        for value in from_requests:
            if not PROVIDER_PLACEHOLDER.search(value) and not echoes.occurrences(value):
                self.client.placeholder(value, placeholders.client_id)

    @property
    def table(self) -> dict[bytes, bytes]:
        clients = {value: new for value, new in self.client.placeholders.items() if _split(value)}
        return clients | self._provider_table

    def _add_provider_value(self, made: _Made) -> None:
        new = self._provider.placeholder(made.core, partial(_provider_placeholder, made))
        self._provider_table[made.literal] = made.literal.removesuffix(made.core) + new
        if made.is_blob:
            # SDKs decode a blob and encode it again, in either alphabet and with or without padding.
            for alphabet in (bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")):
                digits = made.core.translate(alphabet).rstrip(b"=")
                self._provider_table[digits] = self._provider_table[digits + b"=" * (-len(digits) % 4)] = new


def provider_values(cassette: Cassette) -> set[str]:
    """The ids and opaque blobs that replies produced, whether real or placeholders."""
    traffic = Traffic(Opened(cassette).texts)
    found = set(_in_replies(traffic.texts))
    holders = traffic.first_holders(made.literal for made in found)
    return {to_text(made.whole) for made in found if made.literal in holders and not holders[made.literal].sent}


def _provider_placeholder(made: _Made, number: int) -> str:
    if made.is_blob:
        # This encodes to letters and digits with no padding, which is the same in both alphabets.
        return b64encode(f"{_BLOB_MARK}{number:09}".encode()).decode()
    if UUID.fullmatch(made.core):
        return f"{_UUID_MARK}{number:012}"
    # Clients check the length of short ids and parse 32 hex digits. Other lengths vary from call to call.
    is_fixed = len(made.core) <= 9 or re.fullmatch(rb"[0-9a-f]{32}", made.core)
    room = max(4, len(made.core) - len(_MARK)) if is_fixed else 14
    # A fixture's number is too long for a short id, which takes its last digits until none of those is free.
    if FIXTURE_NUMBERS <= number < 11 * FIXTURE_NUMBERS:
        number %= 10**room
    return f"{_MARK}{number:0{room}}"


def _in_replies(texts: list[Text]) -> Iterator[_Made]:
    models = {field.value for text in texts for field in text.fields if field.role is Role.MODEL}
    return (made for text in texts if not text.sent for made in _in_reply(text) if made.whole not in models)


def _in_reply(text: Text) -> Iterator[_Made]:
    # A model's name may look random, but not for as many characters as an id.
    lists_models = text.syntax is Syntax.JSON and text.exchange and text.exchange.request.path.endswith("/models")
    for field in text.fields:
        if field.role in (Role.ID, Role.CLIENT_ID):
            yield from (made for made in _ids_in(text, field) if not lists_models or len(made.core) >= 18)
        elif field.role is Role.BLOB:
            yield from _blob(unescaped(field.value))
        elif text.syntax is Syntax.HEADERS and field.role is Role.OTHER:
            yield from _in_other_header(field)
    for data in _encrypted_data(text):
        yield from _blob(unescaped(data))
    yield from filter(None, map(_split, mentioned_ids(text)))


def _ids_in(text: Text, field: Field) -> Iterator[_Made]:
    value = field.value
    if b"/" in value and re.fullmatch(rb"[\w.:/-]{1,400}", value) and (cores := _RESOURCE.findall(value)):
        yield from (_Made(value, b"", core) for core in cores if has_random_part(core) or core[-12:].isalnum())
    elif len(value) < 8 or is_placeholder(value):
        return
    elif field.name == "etag":
        yield from (_Made(tag, b"", tag) for tag in re.findall(rb"[\w+/=-]{12,}", value))
    elif not field.is_string:
        yield from filter(None, map(_split, re.findall(rb'"([\w-]+)"', value)))
    elif field.name.endswith("fingerprint"):
        prefix = b"fp_" if value.startswith(b"fp_") else b""
        if re.fullmatch(rb"[\w.-]{8,200}", core := value.removeprefix(prefix)) and not core.isalpha():
            yield _Made(value, prefix, core)
    elif field.name == "name":
        return
    elif (parts := _BASE64_ID.fullmatch(value)) and (parts[1] or field.name == "response_id") and not value.islower():
        yield _Made(value, parts[1], parts[2])
    elif (call := _NAMED_CALL.fullmatch(value)) and _calls_a_tool(text):
        yield _Made(value, call[1], call[2])
    elif made := _split(value):
        yield made
    elif (short := re.fullmatch(rb"(call_|)([A-Za-z0-9]{8,9})", value)) and field.name.endswith("id"):
        # A short random id looks like a word now and then. Beside a tool call, it is none.
        if short[1] or _calls_a_tool(text):
            yield _Made(value, short[1], short[2])
    elif field.name.endswith(("request_id", "requestid")) and re.fullmatch(rb"(?=.*\d)[\w:.|-]{16,200}", value):
        yield _Made(value, b"", value)
    elif len(value) >= 40 and re.search(rb"[+=]", value):
        yield from _blob(unescaped(value))


def _calls_a_tool(text: Text) -> bool:
    return any(map(_CALLS_A_TOOL.search, text.parts[::3]))


def _in_other_header(field: Field) -> Iterator[_Made]:
    """Any header may carry an id, and `location` may be the only place that names a new resource."""
    value = field.value.partition(b"?")[0].rpartition(b"/")[2] if field.name.endswith("location") else field.value
    if len(value) >= 16 and (made := _split(value)):
        yield made


@lru_cache(maxsize=4096)
def _split(value: bytes) -> _Made | None:
    """The parts of a value that is random enough to be an id, and not a name or a counter."""
    if len(value) > 200 or is_placeholder(value):
        return None
    if (uuid := UUID.search(value)) and not has_random_part(value.replace(uuid[0], b"-")):
        return _Made(value, value[: uuid.start()], uuid[0]) if re.fullmatch(rb"[\w:.-]+", value) else None
    if parts := _ID.fullmatch(value):
        core = parts[2]
        if has_random_part(core, 8 if core.isalnum() else 12) or (len(core) >= 20 and _mixes_cases(core)):
            return _Made(value, parts[1], core)
    return None


def _mixes_cases(value: bytes) -> bool:
    """Names such as Qwen3-Coder-30B-Instruct seldom go from lower case to upper case within a word."""
    return len(re.findall(rb"[a-z][A-Z0-9]|[A-Z][A-Z][a-z]|\d[a-z]", value)) >= 4


def _blob(value: bytes) -> Iterator[_Made]:
    if _BLOB.fullmatch(value) and has_random_part(value) and not is_placeholder(value):
        yield _Made(value, b"", value, is_blob=True)


def _encrypted_data(text: Text) -> Iterator[bytes]:
    """`data` is a blob in redacted reasoning, and an image or audio anywhere else."""
    if any(field.value in _ENCRYPTED_TYPES for field in text.fields):
        for item in re.findall(rb"\{[^{}]*+\}", text.data):
            if any(kind in item for kind in _ENCRYPTED_TYPES):
                yield from re.findall(rb'"data":\s*"([^"]*)"', item)


def _client_ids(text: Text) -> Iterator[bytes]:
    for field in text.fields:
        value = field.value
        if field.name == "function_response" and isinstance(result := parse(value), dict):
            value = str(result.get("id")).encode(errors="replace")
        elif field.name == "user_id" and (session := _PACKED_SESSION.search(value)):
            value = session[1]
        elif field.name.endswith("run_id"):
            # With a prefix, it is a run that a provider made.
            value = value if UUID.fullmatch(value) else b""
        elif field.role is not Role.CLIENT_ID and not (field.role is Role.ID and value.startswith(_CLIENT_PREFIXES)):
            continue
        if _split(value):
            yield value
