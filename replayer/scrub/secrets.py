"""Secrets: found by place, shape or value, and then removed everywhere."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from urllib.parse import unquote_to_bytes

from replayer.scrub import wrappers
from replayer.scrub.literals import Literals, unescaped
from replayer.scrub.roles import Role, role_of, snake_case
from replayer.scrub.shapes import SECRET, has_random_part, is_distinctive, is_dummy, is_placeholder, keys_in
from replayer.scrub.texts import SEPARATOR, Field, Syntax, Text, json_spellings, json_unquote, to_bytes, to_text
from replayer.scrub.traffic import Traffic
from replayer.settings import Settings

_SCHEME = re.compile(rb"(?:Bearer|Basic|Token|Key|Api-?Key|Digest|Negotiate|AWS4-[\w-]+) +(?=\S)", re.IGNORECASE)
_ANY_SCHEME = re.compile(rb"[A-Za-z][A-Za-z0-9-]{0,24} +(?=\S)")
_SIGNED_PARTS = re.compile(rb"(?:Credential|Signature)=(\w+)")
_COOKIE_VALUE = re.compile(rb'=\s*"?([^;"\s]{12,})')
# Browsers can't set headers on a WebSocket, so keys travel as subprotocols.
_KEY_AS_SUBPROTOCOL = re.compile(rb"(?<=key\.)[^\s,]+|(?<=token\.)[^\s,]+|(?<=bearer\.)[^\s,]+")
_USER_INFO = re.compile(rb"://([^\s/:@\"\\\0]{0,256}+)(?::([^\s/@\"\\\0]{1,512}+))?@")
_URL = re.compile(rb"://[^\s\"'<>\\\0]++")
_PARAMETER = re.compile(rb"[?&;]([\w-]{1,64}+)=([^&#)]++)")
_SECRET_PARAMETERS = frozenset(
    {"key", "sig", "signature", "token", "upload_id", "code", "auth", "secret", "jwt", "pwd"}
)
# Where the secret is a step in a path: Gemini's ephemeral tokens, and webhooks that an agent's tools call.
_AFTER_A_PATH = {
    b"auth_tokens/": rb"",
    b"api.telegram.org/bot": rb"\d+:",
    b"hooks.slack.com/services/": rb"\w+/\w+/",
    b"/api/webhooks/": rb"\d+/",
    b"/api/mcp/s/": rb"",
}
# `api_key: VALUE` in any text, such as a tool's output. Searched in lower case, one ending of a name at a time.
_ASSIGNED = rb"""\\{0,7}["']?\s{0,3}[:=]\s{0,3}\\{0,7}["']?(?:bearer |basic )?([\w+/~.-]{16,}+={0,2})"""
_ASSIGNMENTS = [re.compile(ending + _ASSIGNED) for ending in (b"key", b"token", b"secret", b"password", b"orization")]
_BEARER = re.compile(rb"bearer ([\w+/~.-]{20,}+={0,2})")
_NAME_BEFORE = re.compile(rb"(?:\\[nrt])?([\w-]+)\W*\Z")
_WRAPPER_DEPTH = 4
_SHORTEST_WORD = 6


class Secrets:
    """The secrets in some traffic. Those that stand in a secret's place are edited out on the way."""

    def __init__(self, traffic: Traffic, known: Iterable[bytes], settings: Settings) -> None:
        self._settings = settings
        self._own_fields = frozenset(_letters(name) for name in settings.secret_fields)
        # Those that can be removed wherever they stand.
        self.values = set(known)
        # Those that this traffic holds, word-like ones too.
        self.seen: set[bytes] = set()
        # The fields that held what may be a real credential.
        self.places: list[str] = []
        # What to replace in requests, and what differs from that in replies.
        self.table: dict[bytes, bytes] = {SECRET: SECRET}
        self.reply_table: dict[bytes, bytes] = {}
        for text in traffic.texts:
            self._take_from_places(text)
        if words := {word for word in self.seen - self.values if len(word) >= _SHORTEST_WORD and not is_dummy(word)}:
            _edit_quotes(traffic.texts, words)
        self._search(traffic.content, [text.parts[0] for text in traffic.texts])

    def _take_from_places(self, text: Text) -> None:
        for field in text.fields:
            if field.role in (Role.SECRET, Role.MAYBE_SECRET) or self._own_fields or text.syntax is not Syntax.JSON:
                self._take_field(text, field)
        if text.in_token_exchange and not text.sent and text.syntax is Syntax.PLAIN and b" " not in text.parts[0]:
            self._learn(text.parts[0].strip())

    def _take_field(self, text: Text, field: Field) -> None:
        if text.syntax is Syntax.HEADERS and field.name in ("cookie", "set_cookie"):
            for line in field.value.split(b"\n"):
                pairs = line if field.name == "cookie" else line.partition(b";")[0]
                self.values.update(value for value in _COOKIE_VALUE.findall(pairs) if has_random_part(value))
                self._note(text, field, pairs.partition(b"=")[2])
            text.edit(field, SECRET)
        elif field.name == "sec_websocket_protocol":
            for key in _KEY_AS_SUBPROTOCOL.findall(field.value):
                self._learn(key)
            text.edit(field, _KEY_AS_SUBPROTOCOL.sub(SECRET, field.value))
        elif text.syntax is Syntax.HEADERS and field.value.startswith(b"{") and not self._holds_secret(text, field):
            # A gateway's configuration, with the provider's key in it.
            inner = Text(field.value, Syntax.JSON, text.place, sent=text.sent)
            self._take_from_places(inner)
            inner.apply_edits()
            if inner.data != field.value:
                text.edit(field, inner.data)
        elif field.value and self._holds_secret(text, field):
            scheme = (_ANY_SCHEME if field.name.endswith("authorization") else _SCHEME).match(field.value)
            kept = scheme[0] if scheme else b""
            credential = field.value.removeprefix(kept)
            for value in _readings(credential, text.syntax, kept):
                self._learn(value)
            self._note(text, field, credential)
            text.edit(field, kept + SECRET)

    def _holds_secret(self, text: Text, field: Field) -> bool:
        if _letters(field.name) in self._own_fields:
            return field.is_string or not field.value.startswith((b"{", b"["))
        if not field.is_string or field.value in (b"true", b"false"):
            return False
        # A name with a hyphen is a header's, also where a body lists the headers for an MCP server.
        is_sent_header = text.sent and (text.syntax is Syntax.HEADERS or b"-" in field.lead)
        if field.role is Role.SECRET or (is_sent_header and b"-signature" in field.lead):
            return True
        if text.syntax is Syntax.QUERY and field.name in _SECRET_PARAMETERS:
            return field.name not in ("code", "upload_id") or text.in_token_exchange or has_random_part(field.value)
        if field.role is not Role.MAYBE_SECRET or re.search(r"idempotency|cache|public|routing|partition", field.name):
            return False
        if field.name == "code":
            return text.in_token_exchange and text.sent
        if text.in_token_exchange or is_sent_header:
            return True
        # In a body, `key` names things and `token` is a piece of an answer.
        is_named_so = text.syntax is Syntax.HEADERS or not field.name.endswith("key")
        return is_named_so and b" " not in field.value and len(field.value) >= 20 and has_random_part(field.value, 12)

    def _note(self, text: Text, field: Field, credential: bytes) -> None:
        if not is_dummy(credential):
            name = to_text(field.lead).strip(' \t\r\n":?&=<>')
            self.places.append(f"{text.place} {name}")

    def _learn(self, value: bytes) -> None:
        self.seen.add(value)
        if is_distinctive(value):
            self.values.add(value)

    def _search(self, content: bytes, bodies: list[bytes]) -> None:
        """Fill the tables. Base64 or compressed data that holds a secret is replaced whole."""
        layers: list[list[wrappers.Wrapper]] = []
        runs: set[bytes] = set()
        contents = []
        for _ in range(_WRAPPER_DEPTH):
            plain = unescaped(content)
            contents.append(content)
            new_runs = wrappers.base64_runs(plain) - runs
            self._take_from_content(content, plain, new_runs)
            runs |= new_runs
            packed = (body for body in bodies if body.startswith(wrappers.COMPRESSED))
            opened = [
                *filter(None, map(wrappers.open_base64, new_runs)),
                *filter(None, map(wrappers.open_compressed, packed)),
            ]
            if not opened:
                break
            layers.append(opened)
            bodies = [wrapper.inner for wrapper in opened]
            content = SEPARATOR.join(bodies)
        if self.values:
            self._tabulate(SEPARATOR.join(contents), runs)
        for layer in reversed(layers) if len(self.table) > 1 else ():
            self._tabulate_wrappers(layer)

    def _take_from_content(self, content: bytes, plain: bytes, runs: set[bytes]) -> None:
        for value in (*keys_in(plain, runs), *_in_urls(plain), *_in_paths(plain), *_assigned(plain)):
            self._learn(value)
        for user, password in _USER_INFO.findall(content) if b"@" in content else ():
            self._learn(unquote_to_bytes(password) or (user if has_random_part(user, 12) else b""))
            if not is_dummy(password):
                self.table[b"%b:%b@" % (user, password)] = b"%b:%b@" % (user, SECRET)
        for name in self._settings.secret_fields:
            self._take_own_field(name, content)
        for pattern in self._settings.secret_patterns:
            for found in pattern.finditer(to_text(re.sub(rb"(?<!\\)\\n", b"\n", plain))):
                match = to_bytes(found["secret" if "secret" in pattern.groupindex else 0] or "")
                value = match.partition(SEPARATOR[:2])[0]
                if value.strip() and not is_placeholder(value):
                    self.values.add(value)

    def _take_own_field(self, name: str, content: bytes) -> None:
        """A field in `secret_fields` counts inside tool data and nested JSON too."""
        key = rb"[_-]?".join(re.escape(word.encode()) for word in snake_case(name).split("_"))
        member = rb'(?i)("%b(\\{0,7})"\s*:\s*)(?:\2"((?:[^\n"\\]|(?!\2")\\.){1,65536}?)\2"|(-?\d[\d.]*))' % key
        for found in re.finditer(member, content):
            lead, escapes, string, number = found.groups()
            if not is_placeholder(string or number) and number != b"0":
                self._learn(string or number)
                self.table[found[0]] = b'%b%b"%b%b"' % (lead, escapes, SECRET, escapes)
                if number:
                    self.reply_table[found[0]] = lead + b"0"

    def _tabulate(self, content: bytes, runs: set[bytes]) -> None:
        spelled = {spelling: value for value in self.values for spelling in _spellings(value)}
        for _, _, spelling in Literals(spelled).occurrences(content):
            self.seen.add(spelled[spelling])
            self.table[spelling] = SECRET
        # This finds a value at any alignment, and inside data that is not text.
        encoded = Literals({form: value for value in self.values for form in _base64_forms(value)})
        if forms := {form for _, _, form in encoded.occurrences(content)}:
            self.seen.update(encoded.table[form] for form in forms)
            self.table |= dict.fromkeys(forms, SECRET)
            for run in filter(encoded.occurrences, runs):
                self.table[run], self.reply_table[run] = SECRET, b64encode(SECRET)

    def _tabulate_wrappers(self, layer: list[wrappers.Wrapper]) -> None:
        literals = Literals(self.table | self.reply_table)
        for wrapper in layer:
            if (clean := literals.replace(wrapper.inner)) != wrapper.inner:
                # The client will wrap its own credential, so in a request only a wildcard can match.
                self.table[wrapper.outer], self.reply_table[wrapper.outer] = SECRET, wrapper.wrap(clean)


def _edit_quotes(texts: list[Text], words: set[bytes]) -> None:
    """A secret that prompts could hold by chance is still removed from errors, headers and parameters."""
    quote = re.compile(rb"(?<![\w-])(?:%b)(?![\w-])" % b"|".join(map(re.escape, sorted(words, reverse=True))))
    for text in texts:
        for field in text.error_fields:
            text.amend(field, partial(quote.sub, SECRET))
        for field in text.fields if text.syntax in (Syntax.HEADERS, Syntax.QUERY) else ():
            if field.role is Role.OTHER and field.value in words:
                text.edit(field, SECRET)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _readings(credential: bytes, syntax: Syntax, scheme: bytes) -> Iterator[bytes]:
    """A credential as it was before its place encoded it, and the secrets that it is made of."""
    yield from credential.split(b"\n") if syntax is Syntax.HEADERS else (credential,)
    if syntax is Syntax.JSON:
        yield to_bytes(json_unquote(credential))
    elif syntax is Syntax.QUERY:
        yield unquote_to_bytes(credential)
        yield unquote_to_bytes(credential.replace(b"+", b" "))
    if scheme.startswith(b"AWS4"):
        yield from _SIGNED_PARTS.findall(credential)
    elif scheme.lower().startswith(b"basic") and (basic := wrappers.open_base64(credential)):
        user, _, password = basic.inner.partition(b":")
        yield password or user


def _in_urls(text: bytes) -> Iterator[bytes]:
    """Signatures and keys in the URLs that a body or header quotes."""
    for url in _URL.findall(text):
        for name, value in _PARAMETER.findall(url):
            role, snake_name = role_of(name)
            if (role is Role.SECRET or snake_name in _SECRET_PARAMETERS) and has_random_part(value, 10):
                yield value.rstrip(b".,")


def _in_paths(text: bytes) -> Iterator[bytes]:
    for start, between in _AFTER_A_PATH.items():
        yield from filter(has_random_part, re.findall(rb"%b%b([\w=-]{20,})" % (re.escape(start), between), text))


def _assigned(text: bytes) -> Iterator[bytes]:
    lowered = text.lower()
    for pattern in (*_ASSIGNMENTS, _BEARER):
        for found in pattern.finditer(lowered):
            value = text[found.start(1) : found.end(1)].rstrip(b".")
            if not has_random_part(value, 12):
                continue
            end = found.start() + len(pattern.pattern) - len(_ASSIGNED)
            name = _NAME_BEFORE.search(text[max(0, end - 48) : end])
            if pattern is _BEARER or (name and role_of(name[1])[0] is Role.SECRET):
                yield value


@lru_cache(maxsize=256)
def _spellings(value: bytes) -> set[bytes]:
    """`Literals` sees through the other escapes of JSON and URLs."""
    spellings = json_spellings(value) | {value.replace(b" ", b"+"), value.replace(b"&", b"&amp;")}
    return spellings | {value.hex().encode()} if len(value) >= 16 else spellings


@lru_cache(maxsize=256)
def _base64_forms(value: bytes) -> set[bytes]:
    return wrappers.base64_forms(value) if len(value) >= 8 else set()
