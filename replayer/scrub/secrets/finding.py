"""Finding the secrets in some traffic: by place, by shape and by the user's own rules."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from urllib.parse import unquote_to_bytes

from replayer import placeholders
from replayer.cassette.spelling import to_bytes, to_text
from replayer.protocols.auth import returns_bare_token
from replayer.protocols.fields import Role
from replayer.providers import KEY_SHAPES
from replayer.scrub.looks import has_random_part, is_distinctive, is_dummy, is_key_like, is_placeholder
from replayer.scrub.numbering import Numbering
from replayer.scrub.secrets import cookies, jwt, vaults
from replayer.scrub.secrets import search as secret_search
from replayer.scrub.secrets.environment import Environment
from replayer.scrub.secrets.pairs import secrets_across_fields
from replayer.scrub.secrets.places import holds_secret, is_a_secrets_variable, readings, without_scheme
from replayer.scrub.text import wrappers
from replayer.scrub.text.roles import letters, snake_case
from replayer.scrub.text.texts import Field, Text
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import SEPARATOR, Traffic
from replayer.settings import Settings

# Browsers can't set headers on a WebSocket, so keys travel as subprotocols: "openai-insecure-api-key.…", "token, …".
_KEY_AS_SUBPROTOCOL = re.compile(rb"(?i)(?P<name>(?:key|token|bearer)(?:\.|[,\n]\s*))(?P<key>[^\s,]+)")
_LONG_ROW = 200
_IN_A_ROW_OF_NUMBERS = b"0123456789+-.eE, \r\n"
_KEY_PREFIXES = [shape.marker.encode() for shape in KEY_SHAPES if not shape.before and shape.marker[-1] in "_-"]


class Secrets:
    """Those that stand in a secret's place are replaced at once. `secret_removal` does the rest.

    In a message, every secret is numbered, and none is made to look like what it was. With `binds`, a request that
    sends back a reply's secret says which.
    """

    def __init__(
        self,
        traffic: Traffic,
        known: Iterable[bytes],
        environment: Environment,
        settings: Settings,
        *,
        is_message: bool = False,
        binds: bool = True,
    ) -> None:
        self.traffic = traffic
        self._environment = environment
        self.settings = settings
        self.is_message = is_message
        self.binds = binds
        self._own_fields = frozenset(map(letters, settings.secret_fields))
        self._numbering = Numbering(traffic.placeholders)
        # Those that can be removed wherever they stand.
        self.values = set(known)
        # Those that this traffic holds, word-like ones too.
        self.seen: set[bytes] = set()
        # The fields that held what may be a real credential.
        self.places: list[str] = []
        # What replies have said so far, and the secrets that a request held before any reply did.
        self._replied: set[bytes] = set()
        self._brought: set[bytes] = set()
        # Replies wait here until a request needs them, which few do.
        self._newly_replied: list[bytes] = []
        for text in traffic.texts:
            if not text.sent:
                self._hear(text)
            self._take_from_places(text)
        for value in secrets_across_fields(traffic.texts):
            self.learn(value)
        said = traffic.said()
        if not settings.secret_patterns:
            # No key's shape and no wrapper fits in a row of numbers. A known secret is removed there all the same.
            said = [piece for piece in said if len(piece) < _LONG_ROW or piece.translate(None, _IN_A_ROW_OF_NUMBERS)]
        self.layers = wrappers.unwrap(SEPARATOR.join(said), _bodies(traffic), SEPARATOR)
        for layer in self.layers:
            self._take_from_content(layer.content, layer.plain)

    def placeholder(self, values: Sequence[bytes], *, sent: bool) -> bytes:
        """`values` are the readings of one secret."""
        if self.is_message:
            return self._numbering.placeholder(values[0], placeholders.IssuedSecret.write_in_reply)
        if not sent:
            return self._prefix_of(values[0]) + self._numbered(values)
        holders = self._environment.holders_of(values)
        # A client may know any other value by itself, such as a mock server's constant.
        may_be_issued = self.binds and not holders and self._brought.isdisjoint(values) and is_key_like(values[0])
        if not (may_be_issued and self._was_replied(values[0])):
            self._brought.update(values)
            return placeholders.Secret.write(holders).encode()
        return placeholders.IssuedSecret.write(self._numbered(values).decode()).encode()

    def _prefix_of(self, key: bytes) -> bytes:
        """Clients check the start of a key that a reply issues, such as an ephemeral one."""
        prefix = next((prefix for prefix in _KEY_PREFIXES if key.startswith(prefix)), b"")
        is_known = key in self._brought or key in self._environment.secrets
        return prefix if prefix and not is_known and self._was_replied(key) else b""

    def _was_replied(self, value: bytes) -> bool:
        self._replied.update(self._newly_replied)
        self._newly_replied.clear()
        return value in self._replied

    def _numbered(self, readings: Sequence[bytes]) -> bytes:
        numbered = self._numbering.placeholders
        known = next((value for value in readings if value in numbered), readings[0])
        new = self._numbering.placeholder(known, placeholders.IssuedSecret.write_in_reply)
        # A client may send a secret back in another spelling than it got it in.
        numbered.update({value: new for value in readings if value not in numbered})
        return new

    def _hear(self, reply: Text) -> None:
        for value in vaults.handed_out(reply):
            self.learn(value)
        # A client may have cached an exchange's token in another test, where it had another number.
        if not reply.exchange.is_token_exchange:
            self._newly_replied += reply.pieces

    def _take_from_places(self, text: Text) -> None:
        takes_all, named = text.syntax is not Syntax.JSON or self._own_fields, (Role.SECRET, Role.MAYBE_SECRET)
        for field in text.fields:
            label = field.label
            if takes_all or label.role in named or (label.key.isupper() and is_a_secrets_variable(label.key)):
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

    def _take(
        self, text: Text, field: Field, values: list[bytes], *, everywhere: bool = True, cookie: bytes = b""
    ) -> bytes:
        """Learn a secret by its readings, and return what stands for it in its place."""
        is_jwt = not text.sent and jwt.JWT.fullmatch(values[0].strip())
        found = placeholders.PLACEHOLDER_BYTES.search(values[0])
        if (
            found
            and placeholders.read(found[0]).is_secret
            and (is_jwt or values[0].removesuffix(found[0]) in (b"", *_KEY_PREFIXES))
        ):
            return values[0]
        for value in values:
            (self.learn if everywhere else self.seen.add)(value.strip())
        if not is_dummy(values[0]):
            self.places.append(f"{text.source.place} {to_text(field.label.key)} {to_text(cookie)}".rstrip())
        # A JWT is replaced later, once every secret that its claims may hold is known.
        return values[0] if is_jwt else self.placeholder(values, sent=text.sent)

    def _take_cookie(self, text: Text, field: Field, name: bytes, value: bytes) -> bytes:
        # Another may hold a user's name, say, which the application's data holds too.
        everywhere = has_random_part(value) or cookies.is_a_credentials(name)
        spellings = [unquote_to_bytes(value), value]
        if not text.sent and cookies.starts_a_session(name, text.exchange):
            self._replied.update(spellings)
        return self._take(text, field, spellings, everywhere=everywhere, cookie=name.partition(b"=")[0].strip())

    def learn(self, value: bytes) -> None:
        self.seen.add(value)
        if is_distinctive(value):
            self.values.add(value)

    def _take_from_content(self, content: bytes, plain: bytes) -> None:
        for value in (*secret_search.secrets_in(plain), *secret_search.in_user_info(content)):
            self.learn(value)
        for name in self.settings.secret_fields:
            for found in own_field(name).finditer(content):
                self.learn(found["string"] or found["number"])
        for pattern in self.settings.secret_patterns:
            for match in pattern.finditer(to_text(re.sub(rb"(?<!\\)\\n", b"\n", plain))):
                value = to_bytes(match["secret" if "secret" in pattern.groupindex else 0] or "")
                value = value.partition(SEPARATOR[:2])[0]
                if value.strip() and not is_placeholder(value):
                    self.values.add(value)


def _bodies(traffic: Traffic) -> list[bytes]:
    return [text.fields[0].value for text in traffic.texts if text.syntax is Syntax.PLAIN]


@lru_cache(maxsize=64)
def own_field(name: str) -> re.Pattern[bytes]:
    """A member of a JSON object, also one that is nested in a string."""
    key = rb"[_-]?".join(re.escape(word.encode()) for word in snake_case(name).split("_"))
    lead = rb'(?P<lead>"%b(?P<escapes>\\{0,7})"\s*:\s*)' % key
    string = rb'(?P=escapes)"(?P<string>(?:[^\n"\\]|(?!(?P=escapes)")\\.){1,65536}?)(?P=escapes)"'
    return re.compile(rb"(?i)%b(?:%b|(?P<number>-?\d[\d.]*))" % (lead, string))
