"""Ids and opaque blobs. Whoever says a value first has made it, and that decides what it becomes."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple

from replayer import placeholders
from replayer.cassette import Cassette
from replayer.cassette.spelling import to_text
from replayer.placeholders import shapes
from replayer.protocols.detect import protocols
from replayer.protocols.fields import Role
from replayer.scrub.identifiers.mentions import mentioned_ids
from replayer.scrub.looks import UUID, has_random_part, is_placeholder
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER, IdNumbering, Numbering
from replayer.scrub.text.literals import Literals, unescaped
from replayer.scrub.text.opening import Opened
from replayer.scrub.text.texts import Field, Text
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import Traffic

# A prefix of words, the random core, and a suffix of words or counters: `call_00_` CORE, or CORE `_msg`.
_PREFIX, _SUFFIX = rb"(?:[a-z]{2,15}[_-]|[a-z\d]\d_)*+", rb"(?:[_-](?:\d{1,3}|[a-z]{3,8})){0,2}"
_ID = re.compile(rb"(?P<prefix>%b)(?P<core>[\w-]+?)%b" % (_PREFIX, _SUFFIX))
# Anything longer is a blob, a document or media.
_LONGEST_WITH_AN_ID = 1000
_ID_ROLES = (Role.ID, Role.REPLY_ID, Role.CALL_ID, Role.CLIENT_ID)
# What describes a stored object is the application's, like the object.
_OF_A_STORED_OBJECT = re.compile(r"etag|.*(?:_meta_|checksum|_md5|_hash|_commit).*")
# In a resource's name or ARN. Models and the like are left out, since clients hard-code what a list once gave them.
_RESOURCE = re.compile(
    rb"(?:files|cachedContents|batches|operations|sessions|documents|memories|Jobs|Stores|Corpora|Engines|-job|-invoke)"
    rb"/([\w-]{10,}+)(?![^/])"
)
_BLOB = re.compile(rb"[\w+/=.:#-]{24,}")
# LiteLLM, and gateways like it, keep Gemini's signature in a tool call's id.
_SIGNED = re.compile(rb"(?P<id>[\w-]+?)__thought__(?P<signature>.+)")
# Coding agents pack several ids into `user_id`, the only metadata that Anthropic takes.
_PACKED_SESSION = re.compile(rb'session(?:_id)?[_\\": ]{1,8}(%b)' % UUID.pattern)
_CLIENT_PREFIXES = (b"span_", b"trace_", b"pyd_ai_", b"adk-")


class _Id(NamedTuple):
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
    """The provider ids and client ids of one cassette."""

    def __init__(self, traffic: Traffic, namespace: str, inherited: list["Ids"]) -> None:
        self._traffic = traffic
        replies = (text for text in traffic.with_providers if not text.sent)
        said = b" ".join(
            {field.value for text in replies for field in text.envelope if len(field.value) < _LONGEST_WITH_AN_ID}
        )
        self._provider = IdNumbering((found[0] for found in PROVIDER_PLACEHOLDER.finditer(said)), namespace)
        self._client = Numbering(traffic.placeholders, namespace)
        # Those at the paths that the user declared, which may have any shape.
        self.declared = Numbering(traffic.placeholders, namespace)
        self._table: dict[bytes, bytes] = {}
        for other in inherited:
            self._provider.inherit(other._provider)
            self._client.inherit(other._client)
            self.declared.inherit(other.declared)
            self._table |= other._table

    def replace(self, *, keep: bool, by_role: bool) -> None:
        traffic = self._traffic
        from_replies = {made.literal: made for made in _in_replies(traffic.with_providers)}
        from_requests = {
            made.literal: made for text in traffic.with_providers if text.sent for made in _client_ids(text)
        }
        holders = traffic.first_holders(from_replies.keys() | from_requests.keys())
        produced = [literal for literal, text in holders.items() if _is_a_providers_reply(text)]
        for made in () if keep else filter(None, map(from_replies.get, produced)):
            if not PROVIDER_PLACEHOLDER.fullmatch(made.core):
                self._add_provider_value(made)
        # An id that the client took or derived from any reply must still be checked against it.
        echoes = Literals(dict.fromkeys([*produced, *self._table], b""))
        for literal, made in from_requests.items() if by_role else ():
            is_own = holders.get(literal, traffic.texts[0]).sent and not echoes.occurrences(made.whole)
            if is_own and not PROVIDER_PLACEHOLDER.search(made.whole):
                make = partial(placeholders.ClientId.write, shape=shapes.of_random(to_text(made.core)))
                self._table[literal] = literal.removesuffix(made.core) + self._client.placeholder(made.core, make)
        declared = {value: new for value, new in self.declared.placeholders.items() if _split(value)}
        traffic.replace_values(declared | self._table, traffic.texts)

    def originals(self) -> dict[bytes, bytes]:
        """The providers' values by their placeholders, each as it was first spelled."""
        return {new: value for value, new in reversed(self._table.items()) if PROVIDER_PLACEHOLDER.search(new)}

    def _add_provider_value(self, made: _Id) -> None:
        new = self._provider.placeholder(made.core, is_blob=made.is_blob)
        self._table[made.literal] = made.literal.removesuffix(made.core) + new
        if made.is_blob:
            # SDKs decode a blob and encode it again, in either alphabet and with or without padding.
            for alphabet in (bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")):
                digits = made.core.translate(alphabet).rstrip(b"=")
                self._table[digits] = self._table[digits + b"=" * (-len(digits) % 4)] = new


def provider_values(cassette: Cassette) -> set[str]:
    """The ids and opaque blobs that replies produced, whether real or placeholders. Any API's count here."""
    traffic = Traffic(Opened(cassette, all_as_providers=True).texts)
    found = set(_in_replies(traffic.with_providers))
    holders = traffic.first_holders(made.literal for made in found)
    return {to_text(made.whole) for made in found if made.literal in holders and not holders[made.literal].sent}


def _is_a_providers_reply(text: Text) -> bool:
    return text.exchange.is_provider and not text.sent


def _in_replies(texts: list[Text]) -> Iterator[_Id]:
    models = {field.value for text in texts for field in text.envelope if field.label.role is Role.MODEL}
    # Each event of a stream repeats most fields of the one before.
    judged: set[tuple[str, Role, bytes]] = set()
    return (made for text in texts if not text.sent for made in _in_reply(text, judged) if made.whole not in models)


def _in_reply(text: Text, judged: set[tuple[str, Role, bytes]]) -> Iterator[_Id]:
    fields = []
    for field in text.envelope:
        if field.is_string and (key := (field.name, field.role, field.value)) not in judged:
            judged.add(key)
            fields.append(field)
    exchange = text.exchange
    if text.syntax is Syntax.HEADERS and exchange.fields_of(b"", sent=True) is None:
        fields = [field for field in fields if not _OF_A_STORED_OBJECT.fullmatch(field.name)]
    for field in fields:
        if field.role in _ID_ROLES:
            # A model's name may look random, but not for as many characters as an id.
            lists_models = text.syntax is Syntax.JSON and exchange.item.request.url.partition("?")[0].endswith(
                "/models"
            )
            yield from (made for made in _ids_in(field) if not lists_models or len(made.core) >= 18)
        elif field.role is Role.BLOB:
            yield from _blob(unescaped(field.value))
        elif text.syntax is Syntax.HEADERS and field.role is Role.OTHER:
            yield from _in_other_header(field)
        elif field.name == "data" and _is_encrypted(text, field):
            yield from _blob(unescaped(field.value))
    yield from filter(None, map(_split, mentioned_ids(text, fields)))


def _ids_in(field: Field) -> Iterator[_Id]:
    value = field.value
    if b"/" in value and re.fullmatch(rb"[\w.:/-]{1,400}", value) and (cores := _RESOURCE.findall(value)):
        yield from (_Id(value, b"", core) for core in cores if has_random_part(core) or core[-12:].isalnum())
    elif len(value) < 8 or is_placeholder(value) or field.name == "name":
        return
    elif signed := _SIGNED.fullmatch(value):
        yield from filter(None, [_split(signed["id"]), *_blob(unescaped(signed["signature"]))])
    elif field.name == "etag":
        yield from (_Id(tag, b"", tag) for tag in re.findall(rb"[\w+/=-]{12,}", value))
    elif field.name.endswith("fingerprint"):
        prefix = b"fp_" if value.startswith(b"fp_") else b""
        if re.fullmatch(rb"[\w.-]{8,200}", core := value.removeprefix(prefix)) and not core.isalpha():
            yield _Id(value, prefix, core)
    elif made := _in_a_known_form(field) or _split(value):
        yield made
    elif field.name.endswith(("request_id", "requestid")) and re.fullmatch(rb"(?=.*\d)[\w:.|-]{16,200}", value):
        yield _Id(value, b"", value)
    elif len(value) >= 40 and re.search(rb"[+=]", value):
        yield from _blob(unescaped(value))


def _in_a_known_form(field: Field) -> _Id | None:
    """A short random id looks like a word now and then, so its form has to tell."""
    parts = next(filter(None, (form.fullmatch(field.value) for form in _forms(field.role))), None)
    return parts and _Id(field.value, parts[1], parts[2])


@cache
def _forms(role: Role) -> list[re.Pattern[bytes]]:
    """A gateway passes one protocol's ids on in another, so the forms of all count."""
    forms = (form for protocol in protocols() for form in protocol.fields.id_forms)
    return [re.compile(pattern) for own_role, pattern in dict.fromkeys(forms) if own_role is role]


def _is_encrypted(text: Text, data: Field) -> bool:
    """`data` is a blob in redacted reasoning, and an image or audio anywhere else. The type beside it tells."""
    types = {kind.encode() for kind in text.rules.blob_types} if text.rules else set()
    for direction in (-1, 1):
        position = text.fields.index(data)
        while 0 <= (position := position + direction) < len(text.fields):
            neighbour = text.fields[position]
            # What lies between two fields comes just before the later one's value.
            if re.search(rb"[{}]", text.pieces[text.fields[position + (direction < 0)].index - 1]):
                break
            if neighbour.name == "type" and neighbour.value in types:
                return True
    return False


def _in_other_header(field: Field) -> Iterator[_Id]:
    """Any header may carry an id, and `location` may be the only place that names a new resource."""
    value = field.value.partition(b"?")[0].rpartition(b"/")[2] if field.name.endswith("location") else field.value
    if len(value) >= 16 and (made := _split(value)):
        yield made


@lru_cache(maxsize=4096)
def _split(value: bytes) -> _Id | None:
    """The parts of a value that is random enough to be an id, and not a name or a counter."""
    if len(value) > 200 or is_placeholder(value):
        return None
    if (uuid := UUID.search(value)) and not has_random_part(value.replace(uuid[0], b"-")):
        return _Id(value, value[: uuid.start()], uuid[0]) if re.fullmatch(rb"[\w:.-]+", value) else None
    if parts := _ID.fullmatch(value):
        core = parts["core"]
        if has_random_part(core, 8 if core.isalnum() else 12) or (len(core) >= 20 and _mixes_cases(core)):
            return _Id(value, parts["prefix"], core)
    return None


def _mixes_cases(value: bytes) -> bool:
    """Names such as Qwen3-Coder-30B-Instruct seldom go from lower case to upper case within a word."""
    return len(re.findall(rb"[a-z][A-Z0-9]|[A-Z][A-Z][a-z]|\d[a-z]", value)) >= 4


def _blob(value: bytes) -> Iterator[_Id]:
    if _BLOB.fullmatch(value) and has_random_part(value) and not is_placeholder(value):
        yield _Id(value, b"", value, is_blob=True)


def _client_ids(text: Text) -> Iterator[_Id]:
    for field in text.envelope:
        role = field.label.role
        if role not in _ID_ROLES or not field.is_string:
            continue
        value = field.value
        if field.name == "user_id" and (session := _PACKED_SESSION.search(value)):
            value = session[1]
        elif field.name.endswith("run_id"):
            # With a prefix, it is a run that a provider made.
            value = value if UUID.fullmatch(value) else b""
        elif role not in (Role.CALL_ID, Role.CLIENT_ID) and not value.startswith(_CLIENT_PREFIXES):
            continue
        if made := _split(value):
            yield made
