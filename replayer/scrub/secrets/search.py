"""Secrets in any text: by a known key's shape, or key-like after a credential's name."""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote_to_bytes

from replayer.cassette.search import matches, starts_of
from replayer.protocols.fields import Role
from replayer.providers import KEY_SHAPES, KeyShape
from replayer.scrub.looks import has_random_part, is_dummy, is_key_like
from replayer.scrub.secrets.pairs import NAME_STEMS, REST_OF_A_NAME, name_ending_at, secrets_in_pairs
from replayer.scrub.secrets.places import SECRET_PARAMETERS, SHORTEST_PASSWORD, is_secret_in_content, may_name_a_secret
from replayer.scrub.text.roles import role_of

_USER, _PASSWORD = rb"(?P<user>[^\s/?#:@\"\\\0]{0,256}+)", rb"(?P<password>[^\s/?#@\"\\\0]{1,512}+)"
USER_INFO = re.compile(rb"://%b(?::%b)?@" % (_USER, _PASSWORD))
_URL = re.compile(rb"://[^\s\"'<>\\\0]++")
_PARAMETER = re.compile(rb"[?&;]([\w-]{1,64}+)=([^&#)]++)")
# Where the secret is a step in a path, with what comes between: Gemini's ephemeral tokens, and tools' webhooks.
_AFTER_A_PATH = {
    start: re.compile(rb"%b%b([\w=-]{20,})" % (re.escape(start), between))
    for start, between in {
        b"auth_tokens/": rb"",
        b"api.telegram.org/bot": rb"\d+:",
        b"hooks.slack.com/services/": rb"\w+/\w+/",
        b"/api/webhooks/": rb"\d+/",
        b"/api/mcp/s/": rb"",
    }.items()
}

_QUOTE = rb"""\\{0,7}["']"""
_SCHEME = rb"(?:bearer |basic )?"
# What is called or indexed is code.
_BARE = rb"(?P<bare>[\w+/~.-]{12,}+={0,2})(?![(\[])"
# Where quotes or the end of a .env file's line show its end, a value may hold any punctuation.
_QUOTED = rb"""%b%b(?P<quoted>[^\s"'\\\0]{12,200}+)(?=%b)""" % (_QUOTE, _SCHEME, _QUOTE)
_REST_OF_THE_LINE = (
    rb"""=(?![\w.]++[(\[])(?P<line>(?:(?![&;,][\w-]++=)[^\s"'`\\\0]){12,200}+)(?<![,;)])(?=[\r\n]|\\+[rn]|\Z)"""
)
_VALUE = rb"(?:%b|(?:%b)?%b%b)" % (_QUOTED, _QUOTE, _SCHEME, _BARE)
# `api_key: VALUE`, `--token VALUE` and `"--token", "VALUE"`. These are searched in lower case.
_ASSIGNED = rb"(?:%b|(?:%b)?\s{0,3}[:=]\s{0,3}%b)" % (_REST_OF_THE_LINE, _QUOTE, _VALUE)
_ASSIGNMENTS = {stem: re.compile(rb"%b%b(?P<after_name>)%b" % (stem, REST_OF_A_NAME, _ASSIGNED)) for stem in NAME_STEMS}
_OPTION = re.compile(
    rb"--[a-z][a-z-]{1,40}+(?P<after_name>)(?: {1,3}|%b,\s{0,3}(?=%b))(?!-)%b" % (_QUOTE, _QUOTE, _VALUE)
)
# As in a test's id, whose last value ends with the bracket.
_OPEN_BRACKET = re.compile(rb"\[[^\]\s\\]*\Z")
_BEARER = re.compile(rb"bearer " + _BARE)
# No key has more than this on either side of its marker.
_REACH = 128


def secrets_in(text: bytes) -> Iterator[bytes]:
    """`text` has no escapes left but those of JSON's quotes and control characters."""
    yield from _by_shape(text)
    yield from _in_urls(text)
    lowered = text.lower()
    yield from _assigned(text, lowered)
    yield from secrets_in_pairs(text, lowered)


def suspects_in(text: bytes) -> Iterator[bytes]:
    """What may be a key in a program's settings, though in content its name would not say so."""
    return (value for name, value in _assignments(text, text.lower()) if may_name_a_secret(name) and is_key_like(value))


def words_starting(prefix: bytes, rest: bytes, text: bytes) -> list[bytes]:
    """Matches of `prefix` and the pattern `rest` that start a word. An escape such as \\n also ends a word."""
    if prefix not in text:  # Most patterns are never needed, and compiling them all takes a while.
        return []
    return [found[0] for found in matches(prefix, _word_pattern(prefix, rest), text)]


@cache
def _word_pattern(prefix: bytes, rest: bytes) -> re.Pattern[bytes]:
    literal = re.escape(prefix)
    return re.compile(rb"%b(?:(?<![\w-]%b)|(?<=\\[nrt]%b))%b" % (literal, literal, literal, rest))


def _by_shape(text: bytes) -> Iterator[bytes]:
    for shape in KEY_SHAPES:
        keys = (
            _around(shape, text) if shape.before else words_starting(shape.marker.encode(), shape.after.encode(), text)
        )
        # AWS marks the keys in its manuals so.
        yield from (key for key in keys if has_random_part(key) and not is_dummy(key) and b"EXAMPLE" not in key)


def _around(shape: KeyShape, text: bytes) -> Iterator[bytes]:
    for start in starts_of(shape.marker.encode(), text):
        yield from re.findall(shape.pattern.encode(), text[max(0, start - _REACH) : start + len(shape.marker) + _REACH])


def _in_urls(text: bytes) -> Iterator[bytes]:
    for url in matches(b"://", _URL, text):
        for name, value in _PARAMETER.findall(url[0]):
            role, snake_name = role_of(name)
            is_a_password = role is Role.SECRET and is_key_like(value, SHORTEST_PASSWORD)
            if is_a_password or (snake_name in SECRET_PARAMETERS and is_key_like(value)):
                yield value.rstrip(b".,")
    for start, pattern in _AFTER_A_PATH.items():
        yield from filter(has_random_part, (found[1] for found in matches(start, pattern, text)))


def in_user_info(text: bytes) -> Iterator[bytes]:
    """`text` still has its escapes, without which a password's end is not known."""
    for found in matches(b"://", USER_INFO, text):
        # A name alone is a secret only where it is a token.
        secret, shortest = (found["password"], SHORTEST_PASSWORD) if found["password"] else (found["user"], 20)
        if is_key_like(unquote_to_bytes(secret), shortest):
            yield unquote_to_bytes(secret)


def _assigned(text: bytes, lowered: bytes) -> Iterator[bytes]:
    yield from filter(is_key_like, (_value_in(text, found) for found in matches(b"bearer ", _BEARER, lowered)))
    yield from (value for name, value in _assignments(text, lowered) if is_secret_in_content(name, value))


def _assignments(text: bytes, lowered: bytes) -> Iterator[tuple[bytes, bytes]]:
    for start, pattern in (*_ASSIGNMENTS.items(), (b"--", _OPTION)):
        for found in matches(start, pattern, lowered):
            if name := name_ending_at(text, found.start("after_name")):
                yield name[1], _value_in(text, found)


def _value_in(text: bytes, found: re.Match[bytes]) -> bytes:
    assert found.lastgroup
    value = text[slice(*found.span(found.lastgroup))]
    if found.lastgroup == "line" and _OPEN_BRACKET.search(text, max(0, found.start() - _REACH), found.start()):
        value = value.partition(b"]")[0]
    return value.rstrip(b".")
