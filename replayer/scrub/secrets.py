"""Secrets: found by place, shape or value, and then removed everywhere."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from urllib.parse import unquote_to_bytes

from replayer.protocols.auth import returns_bare_token
from replayer.protocols.fields import Role
from replayer.scrub import cookies, jwt, placeholders, secret_search, wrappers
from replayer.scrub.environment import Environment
from replayer.scrub.literals import Literals, unescaped
from replayer.scrub.looks import SECRET, has_random_part, is_distinctive, is_dummy, is_placeholder
from replayer.scrub.numbering import Numbering
from replayer.scrub.roles import letters, snake_case
from replayer.scrub.secret_places import holds_secret, readings, without_scheme
from replayer.scrub.texts import Field, Text
from replayer.scrub.tokens import Syntax, json_spellings, to_bytes, to_text
from replayer.scrub.traffic import SEPARATOR, Traffic, joined
from replayer.settings import Settings

# Browsers can't set headers on a WebSocket, so keys travel as subprotocols: "openai-insecure-api-key.…", "token, …".
_KEY_AS_SUBPROTOCOL = re.compile(rb"(?i)(?P<name>(?:key|token|bearer)(?:\.|[,\n]\s*))(?P<key>[^\s,]+)")
# "sk-proj-********abcd", as an error shows a key.
_MASKED = re.compile(rb"(?<![\w-])(?P<start>[\w-]{0,40}+)(?:\*{3,}+|\.{3}|\xe2\x80\xa6)(?P<end>[\w-]{2,12}+)")
_TEMPLATE = re.compile(rb"[${}<>*%]")
_SHORTEST_WORD = 6


class Secrets:
    """The secrets in some traffic. Those that stand in a secret's place are replaced at once, the rest by `remove`.

    In a message, every secret is numbered, and none is made to look like what it was.
    """

    def __init__(
        self,
        traffic: Traffic,
        known: Iterable[bytes],
        environment: Environment,
        settings: Settings,
        *,
        is_message: bool = False,
    ) -> None:
        self._traffic = traffic
        self._environment = environment
        self._settings = settings
        self._is_message = is_message
        self._own_fields = frozenset(map(letters, settings.secret_fields))
        self._numbering = Numbering(traffic.placeholders)
        # Those that can be removed wherever they stand.
        self.values = set(known)
        # Those that this traffic holds, word-like ones too.
        self.seen: set[bytes] = set()
        # The fields that held what may be a real credential.
        self.places: list[str] = []
        for text in traffic.texts:
            self._take_from_places(text)
        self._layers = wrappers.unwrap(traffic.content(), _bodies(traffic), SEPARATOR)
        for layer in self._layers:
            self._take_from_content(layer.content)

    def remove(self, now: float) -> list[Text]:
        """Returns the texts in which a secret stood out of place. `now` decides whether a token had expired."""
        self._edit_quotes()
        changed = self._blank_spelled_out()
        for texts, sent in ((self._traffic.requests, True), (self._traffic.replies, False)):
            if texts:
                changed += self._traffic.replace_values(self._table(texts, now, sent=sent), texts)
        return changed

    def _placeholder(self, values: Sequence[bytes], *, sent: bool) -> bytes:
        """`values` are the readings of one secret."""
        if sent and not self._is_message:
            return placeholders.secret_of(self._environment.holders_of(values)).encode()
        return self._numbering.placeholder(values[0], placeholders.secret)

    def _take_from_places(self, text: Text) -> None:
        is_json = text.syntax is Syntax.JSON
        for field in text.fields:
            if not is_json or field.label.role in (Role.SECRET, Role.MAYBE_SECRET) or self._own_fields:
                self._take_field(text, field)

    def _take_field(self, text: Text, field: Field) -> None:
        is_header = text.syntax is Syntax.HEADERS
        if is_header and field.name in cookies.NAMES:
            field.value = cookies.with_values(field.value, partial(self._take_cookie, text, field), sent=text.sent)
        elif field.name == "sec_websocket_protocol":
            field.value = _KEY_AS_SUBPROTOCOL.sub(
                lambda found: found["name"] + self._take(text, field, [found["key"]]), field.value
            )
        elif self._is_a_secrets_place(text, field):
            scheme = field.value.removesuffix(without_scheme(field))
            field.value = scheme + self._take(text, field, list(readings(text, field)))
        elif is_header and field.value.startswith(b"{"):
            # A gateway's configuration, with the provider's key in it.
            inner = Text(field.value, Syntax.JSON, text.source, text.rules)
            self._take_from_places(inner)
            field.value = inner.data

    def _is_a_secrets_place(self, text: Text, field: Field) -> bool:
        if self._own_fields and letters(field.name) in self._own_fields:
            return field.value != b"" and (field.is_string or field.value != b"0")
        if text.syntax is Syntax.PLAIN:
            exchange = text.exchange
            is_a_token = (
                exchange.is_token_exchange and not exchange.failed and returns_bare_token(exchange.item.request)
            )
            return is_a_token and text.source.place.endswith("reply body") and b" " not in field.value
        return holds_secret(text, field, self._environment.credentials)

    def _take(self, text: Text, field: Field, values: list[bytes]) -> bytes:
        """Learn a secret by its readings, and return what stands for it in its place."""
        found = placeholders.PLACEHOLDER_BYTES.search(values[0])
        if found and found["secret"] and (found[0] == values[0] or jwt.JWT.fullmatch(values[0])):
            return values[0]
        for value in values:
            self._learn(value.strip())
        if not is_dummy(values[0]):
            self.places.append(f"{text.source.place} {to_text(field.label.key)}".rstrip())
        if not text.sent and jwt.JWT.fullmatch(values[0].strip()):
            # `remove` replaces it, once every secret that its claims may hold is known.
            return values[0]
        return self._placeholder(values, sent=text.sent)

    def _take_cookie(self, text: Text, field: Field, value: bytes) -> bytes:
        known = self.values.copy()
        new = self._take(text, field, [unquote_to_bytes(value), value])
        if not has_random_part(value):
            # Such as a user's name, which the application's data holds too.
            self.values = known
        return new

    def _learn(self, value: bytes) -> None:
        self.seen.add(value)
        if is_distinctive(value):
            self.values.add(value)

    def _take_from_content(self, content: bytes) -> None:
        plain = unescaped(content)
        for value in (*secret_search.secrets_in(plain), *secret_search.in_user_info(content)):
            self._learn(value)
        for name in self._settings.secret_fields:
            for found in _own_field(name).finditer(content):
                self._learn(found["string"] or found["number"])
        for pattern in self._settings.secret_patterns:
            for match in pattern.finditer(to_text(re.sub(rb"(?<!\\)\\n", b"\n", plain))):
                value = to_bytes(match["secret" if "secret" in pattern.groupindex else 0] or "")
                value = value.partition(SEPARATOR[:2])[0]
                if value.strip() and not is_placeholder(value):
                    self.values.add(value)

    def _table(self, texts: list[Text], now: float, *, sent: bool) -> dict[bytes, bytes]:
        """What to replace in requests or in replies. Base64 or compressed data that holds a secret goes whole."""
        content = SEPARATOR.join([self._traffic.content(texts), *(layer.content for layer in self._layers[1:])])
        table = self._in_their_settings(texts, content, sent=sent)
        spelled = {spelling: value for value in sorted(self.values) for spelling in _spellings(value)}
        for _, _, spelling in sorted(Literals(spelled).occurrences(content)):
            if spelling not in table:
                self.seen.add(spelled[spelling])
                new = self._placeholder([spelled[spelling]], sent=sent)
                table[spelling] = _as_utf_16(new) if b"\0" in spelling else new
        # This finds a value at any alignment, and inside data that is not text.
        encoded = Literals({form: value for value in self.values for form in _base64_forms(value)})
        if forms := {form for _, _, form in encoded.occurrences(content)}:
            self.seen.update(encoded.table[form] for form in forms)
            table |= dict.fromkeys(forms, SECRET)
            runs = (run for layer in self._layers for run in layer.runs if encoded.occurrences(run))
            table |= dict.fromkeys(runs, SECRET if sent else b64encode(SECRET))
        if not table:
            return table
        # A pattern of the user's may match a part of a placeholder.
        table |= {found[0]: found[0] for found in placeholders.PLACEHOLDER_BYTES.finditer(content)} | {SECRET: SECRET}
        if not sent and not self._is_message:
            table |= self._tokens(table, now)
        for layer in reversed(self._layers):
            literals = Literals(table.copy())
            for wrapper in layer.wrappers:
                if (clean := literals.replace(wrapper.inner)) != wrapper.inner:
                    # The client will wrap its own credential, so in a request only a wildcard can match.
                    table[wrapper.outer] = SECRET if sent else wrapper.wrap(clean)
        return table

    def _in_their_settings(self, texts: list[Text], content: bytes, *, sent: bool) -> dict[bytes, bytes]:
        """Secrets that may be too short to replace alone, each with the text around it that shows what it is."""
        table = {}
        for name in self._settings.secret_fields:
            for found in _own_field(name).finditer(content):
                value, quote = found["string"] or found["number"], found["escapes"] + b'"'
                if not is_placeholder(value) and found["number"] != b"0":
                    is_zero = found["number"] and not sent
                    new = b"0" if is_zero else quote + self._placeholder([value], sent=sent) + quote
                    table[found[0]] = found["lead"] + new
        addresses = (field.value for text in texts for field in text.envelope if b"@" in field.value)
        urls = (text.data for text in texts if text.syntax is Syntax.QUERY and text.rules)
        for found in secret_search.USER_INFO.finditer(SEPARATOR.join([*addresses, *urls])):
            password = unquote_to_bytes(found["password"] or b"")
            if not is_dummy(password) and not _TEMPLATE.search(password[:1]):
                self._learn(password)
                table[found[0]] = b"://%b:%b@" % (found["user"], self._placeholder([password], sent=sent))
        return table

    def _tokens(self, table: dict[bytes, bytes], now: float) -> dict[bytes, bytes]:
        tokens = [value for value in table if jwt.JWT.fullmatch(value)]
        issued = self._traffic.content(self._traffic.with_providers) if tokens else b""
        clean = Literals(table).replace
        return {
            token: jwt.placeholder_for(token, table[token], clean, now, anonymous=token in issued) for token in tokens
        }

    def _edit_quotes(self) -> None:
        """A secret that prompts could hold by chance is still removed from errors, headers and parameters."""
        words = {word for word in self.seen - self.values if len(word) >= _SHORTEST_WORD and not is_dummy(word)}
        alternatives = b"|".join(map(re.escape, sorted(words, reverse=True))) or b"(?!)"
        quote = re.compile(rb"(?<![\w-])(?:%b)(?![\w-])" % alternatives)
        for text in self._traffic.texts:
            for field in text.error_fields:
                field.value = _MASKED.sub(self._unless_masking_a_key, quote.sub(SECRET, field.value))
            for field in text.envelope if words and text.syntax in (Syntax.HEADERS, Syntax.QUERY) else ():
                if field.role is Role.OTHER and field.value in words:
                    field.value = self._placeholder([field.value], sent=text.sent)

    def _unless_masking_a_key(self, found: re.Match[bytes]) -> bytes:
        is_a_key = any(key.startswith(found["start"]) and key.endswith(found["end"]) for key in self.values)
        return SECRET if is_a_key else found[0]

    def _blank_spelled_out(self) -> list[Text]:
        """Log probabilities give an answer again, token by token and byte by byte, with near misses."""
        lists: dict[str, list[tuple[Text, Field]]] = {}
        for text in self._traffic.replies:
            for field in text.fields:
                if field.name in ("token", "tokens", "bytes") and b"logprobs" in b"%a" % (field.label.path,):
                    lists.setdefault(text.source.place, []).append((text, field))
        changed = []
        for entries in lists.values():
            chosen = [field for _, field in entries if field.is_string and b"top" not in b"%a" % (field.label.path,)]
            said = unescaped(joined(chosen))
            if any(secret_search.secrets_in(said)) or any(value in said for value in self.values):
                for text, field in entries:
                    field.value = b""
                    changed.append(text)
        return changed


def _bodies(traffic: Traffic) -> list[bytes]:
    return [text.fields[0].value for text in traffic.texts if text.syntax is Syntax.PLAIN]


@lru_cache(maxsize=64)
def _own_field(name: str) -> re.Pattern[bytes]:
    """A member of a JSON object, also one that is nested in a string."""
    key = rb"[_-]?".join(re.escape(word.encode()) for word in snake_case(name).split("_"))
    lead = rb'(?P<lead>"%b(?P<escapes>\\{0,7})"\s*:\s*)' % key
    string = rb'(?P=escapes)"(?P<string>(?:[^\n"\\]|(?!(?P=escapes)")\\.){1,65536}?)(?P=escapes)"'
    return re.compile(rb"(?i)%b(?:%b|(?P<number>-?\d[\d.]*))" % (lead, string))


@lru_cache(maxsize=256)
def _spellings(value: bytes) -> set[bytes]:
    """`Literals` sees through the other escapes of JSON and URLs."""
    spellings = json_spellings(value) | {value.replace(b" ", b"+"), value.replace(b"&", b"&amp;"), _as_utf_16(value)}
    return spellings | {value.hex().encode()} if len(value) >= 16 else spellings


def _as_utf_16(value: bytes) -> bytes:
    """Without the last zero, ASCII is the same in both byte orders."""
    return value.decode(errors="replace").encode("utf-16-le").removesuffix(b"\0")


@lru_cache(maxsize=256)
def _base64_forms(value: bytes) -> set[bytes]:
    return wrappers.base64_forms(value) if len(value) >= 8 else set()
