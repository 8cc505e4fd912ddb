"""Removing the secrets that have been found from wherever else they stand, in any spelling or wrapping."""

import html
import re
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from replayer import placeholders
from replayer.cassette.search import matches, starts_of
from replayer.cassette.spelling import json_spellings, to_bytes, to_text
from replayer.protocols.fields import Role
from replayer.scrub.looks import SECRET, is_dummy, is_placeholder
from replayer.scrub.secrets import jwt, logprobs
from replayer.scrub.secrets import search as secret_search
from replayer.scrub.secrets.finding import Secrets, own_field
from replayer.scrub.text import wrappers
from replayer.scrub.text.literals import Literals, Span, disjoint, splice, unescaped
from replayer.scrub.text.texts import Text
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import SEPARATOR

# "sk-proj-********abcd", as an error shows a key.
_MASKED = re.compile(rb"(?<![\w-])(?P<start>[\w-]{0,40}+)(?:\*{3,}+|\.{3}|\xe2\x80\xa6)(?P<end>[\w-]{2,12}+)")
_TEMPLATE = re.compile(rb"[${}<>*%]")
_SHORTEST_WORD = 6
_SHORTEST_PIECE = 9


def remove(secrets: Secrets, now: float) -> list[Text]:
    """Returns the texts in which a secret stood out of place. `now` decides whether a token had expired."""
    return _Removal(secrets).run(now)


class _Removal:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._traffic = secrets.traffic
        self._layers = secrets.layers

    def run(self, now: float) -> list[Text]:
        self._edit_quotes()
        if self._secrets.is_message:
            self._traffic.replace(self._cut_secrets, self._traffic.texts)
        changed = logprobs.blank_where(self._holds_one, self._traffic.replies)
        # With no secret known, only a field of the user's or a password in a URL is left to find.
        secrets = self._secrets
        has_work = secrets.values or secrets.settings.secret_fields or _holds_user_info(self._layers[0].content)
        for texts, sent in ((self._traffic.requests, True), (self._traffic.replies, False)):
            if texts and has_work:
                changed += self._traffic.replace_values(self._table(texts, now, sent=sent), texts)
        return changed

    def _holds_one(self, text: bytes) -> bool:
        plain = unescaped(text)
        return any(secret_search.secrets_in(plain)) or any(value in plain for value in self._secrets.values)

    def _table(self, texts: list[Text], now: float, *, sent: bool) -> dict[bytes, bytes]:
        """What to replace in requests or in replies."""
        content = SEPARATOR.join([self._traffic.content(texts), *(layer.content for layer in self._layers[1:])])
        # This finds a value at any alignment, and inside data that is not text.
        encoded = Literals({form: value for value in self._secrets.values for form in _base64_forms(value)})
        forms = {form for _, _, form in encoded.occurrences(content)}
        runs = sorted(run for layer in self._layers for run in layer.runs if forms and encoded.occurrences(run))
        holders = list(map(wrappers.as_base64, runs))
        content = SEPARATOR.join([content, *(holder.inner for holder in holders)])
        table = self._in_their_settings(texts, content, sent=sent)
        self._add_spellings(table, content, sent=sent)
        self._secrets.seen.update(encoded.table[form] for form in forms)
        table |= dict.fromkeys(forms, SECRET)
        if not table:
            return table
        # A pattern of the user's may match a part of a placeholder.
        table |= {standing: standing for standing in (*placeholders.standing_in(content), SECRET)}
        if not sent and not self._secrets.is_message:
            table |= self._tokens(table, now)
        literals = Literals(table.copy())
        for wrapper in holders:
            self._rewrap(table, wrapper, _in_binary(wrapper.inner, literals, encoded), sent=sent)
        for layer in reversed(self._layers):
            literals = Literals(table.copy())
            for wrapper in layer.wrappers:
                if (clean := literals.replace(wrapper.inner)) != wrapper.inner:
                    self._rewrap(table, wrapper, clean, sent=sent)
        return table

    def _add_spellings(self, table: dict[bytes, bytes], content: bytes, *, sent: bool) -> None:
        secrets = self._secrets
        spelled = {spelling: value for value in sorted(secrets.values) for spelling in spellings_of(value)}
        for _, _, spelling in sorted(Literals(spelled).occurrences(content)):
            if spelling not in table:
                secrets.seen.add(value := spelled[spelling])
                new = secrets.placeholder([value], sent=sent)
                # The client will encode whatever it is given, so its origin won't show.
                new = SECRET if sent and spelling == value.hex().encode() else new
                table[spelling] = _as_utf_16(new) if b"\0" in spelling else new

    def _rewrap(self, table: dict[bytes, bytes], wrapper: wrappers.Wrapper, clean: bytes, *, sent: bool) -> None:
        if not sent:
            table[wrapper.outer] = wrapper.wrap(clean)
            return
        # The client will wrap its own credential, so replay has to compare what is inside.
        secrets, whole = self._secrets, placeholders.PLACEHOLDER_BYTES.fullmatch(clean.strip())
        is_all_secret = (
            wrapper.outer in secrets.values
            or not is_placeholder(clean)
            or (whole and placeholders.read(whole[0]).is_secret)
        )
        is_compared = secrets.binds and not secrets.is_message and not is_all_secret
        table[wrapper.outer] = placeholders.Wrapped.write(clean) if is_compared else SECRET
        # An earlier scrubbing may not have known this secret.
        if (earlier := placeholders.Wrapped.write(wrapper.inner)) in table:
            table[earlier] = table[wrapper.outer]

    def _in_their_settings(self, texts: list[Text], content: bytes, *, sent: bool) -> dict[bytes, bytes]:
        """Secrets that may be too short to replace alone, each with the text around it that shows what it is."""
        table = {}
        for name in self._secrets.settings.secret_fields:
            for found in own_field(name).finditer(content):
                value, quote = found["string"] or found["number"], found["escapes"] + b'"'
                if not is_placeholder(value) and found["number"] != b"0":
                    is_zero = found["number"] and not sent
                    new = b"0" if is_zero else quote + self._secrets.placeholder([value], sent=sent) + quote
                    table[found[0]] = found["lead"] + new
        if not _holds_user_info(content):
            return table
        addresses = (field.value for text in texts for field in text.envelope if b"@" in field.value)
        urls = (text.data for text in texts if text.syntax is Syntax.QUERY and text.rules)
        for found in secret_search.USER_INFO.finditer(SEPARATOR.join([*addresses, *urls])):
            password = unquote_to_bytes(found["password"] or b"")
            if not is_dummy(password) and not _TEMPLATE.search(password[:1]):
                self._secrets.learn(password)
                table[found[0]] = b"://%b:%b@" % (found["user"], self._secrets.placeholder([password], sent=sent))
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
        words = {
            word
            for word in self._secrets.seen - self._secrets.values
            if len(word) >= _SHORTEST_WORD and not is_dummy(word)
        }
        alternatives = b"|".join(map(re.escape, sorted(words, reverse=True))) or b"(?!)"
        quote = re.compile(rb"(?<![\w-])(?:%b)(?![\w-])" % alternatives)
        for text in self._traffic.texts:
            for field in text.error_fields:
                field.value = _MASKED.sub(self._unless_masking_a_key, quote.sub(SECRET, field.value))
            for field in text.envelope if words and text.syntax in (Syntax.HEADERS, Syntax.QUERY) else ():
                if field.role is Role.OTHER and field.value in words:
                    field.value = self._secrets.placeholder([field.value], sent=text.sent)

    def _cut_secrets(self, message: bytes) -> list[Span]:
        """What is left of a secret on either side of "...", as pytest shortens a long value."""
        spans = []
        for start in starts_of(b"...", message):
            end = start + len(b"...")
            before, after = message[max(0, start - _SHORTEST_PIECE) : start], message[end : end + _SHORTEST_PIECE]
            for secret in (
                value for value in self._secrets.values if (before and before in value) or (after and after in value)
            ):
                sizes = range(len(secret) - 1, _SHORTEST_PIECE - 1, -1)
                if head := next((size for size in sizes if message.endswith(secret[:size], 0, start)), 0):
                    spans.append((start - head, start, SECRET))
                if tail := next((size for size in sizes if message.startswith(secret[-size:], end)), 0):
                    spans.append((end, end + tail, SECRET))
        return disjoint(spans)

    def _unless_masking_a_key(self, found: re.Match[bytes]) -> bytes:
        is_a_key = any(key.startswith(found["start"]) and key.endswith(found["end"]) for key in self._secrets.values)
        return SECRET if is_a_key else found[0]


def _holds_user_info(content: bytes) -> bool:
    return any(matches(b"://", secret_search.USER_INFO, content))


def _in_binary(data: bytes, secrets: Literals, encoded: Literals) -> bytes:
    """Binary data without its secrets. None of it is kept if it may hide more, or may hold a secret's length."""
    spans = secrets.spans(data)
    clean = splice(data, spans)
    if clean == data or encoded.occurrences(data) or any(secret_search.secrets_in(clean)):
        return SECRET
    ends = {len(data), *(end for _, end, _ in spans)}
    # A length's low byte, in a varint too, which one more byte may follow.
    lengths = (
        (byte, end - place - own) for place, byte in enumerate(data[: spans[-1][0]]) for end in ends for own in (1, 2)
    )
    return SECRET if any((byte - length) % 128 == 0 for byte, length in lengths) else clean


@lru_cache(maxsize=256)
def spellings_of(value: bytes) -> set[bytes]:
    """`Literals` sees through the other escapes of JSON and URLs."""
    in_markup = {to_bytes(html.escape(to_text(value), quote=quote)) for quote in (True, False)}
    in_markup |= {form.replace(b"&#x27;", apostrophe) for form in in_markup for apostrophe in (b"&#39;", b"&apos;")}
    spellings = json_spellings(value) | in_markup
    spellings |= {value.replace(b" ", b"+"), value.replace(b"&", b"&amp;"), _as_utf_16(value)}
    return spellings | {value.hex().encode()} if len(value) >= 16 else spellings


def _as_utf_16(value: bytes) -> bytes:
    """Without the last zero, ASCII is the same in both byte orders."""
    return value.decode(errors="replace").encode("utf-16-le").removesuffix(b"\0")


@lru_cache(maxsize=256)
def _base64_forms(value: bytes) -> set[bytes]:
    return wrappers.base64_forms(value) if len(value) >= 8 else set()
