"""Secrets in any text: by a known key's shape, or key-like after a credential's name."""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote_to_bytes

from replayer.cassette.search import find, matches, starts_of
from replayer.protocols.fields import Role
from replayer.providers import KEY_SHAPES, KeyShape
from replayer.scrub.looks import has_random_part, is_dummy, is_key_like
from replayer.scrub.pairs import NAME_ENDINGS, name_ending_at, secrets_in_pairs
from replayer.scrub.roles import role_of
from replayer.scrub.secret_places import SECRET_PARAMETERS, SHORTEST_PASSWORD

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

_QUOTE = rb"""\\{0,7}["']?"""
# What is called or indexed is code.
_VALUE = rb"(?P<value>[\w+/~.-]{16,}+={0,2})(?![(\[])"
_ASSIGNED = rb"%b\s{0,3}[:=]\s{0,3}%b(?:bearer |basic )?%b" % (_QUOTE, _QUOTE, _VALUE)
# `api_key: VALUE`. Searched in lower case, and one ending of a name at a time, so that a search can skip ahead to it.
_ASSIGNMENTS = {ending: re.compile(ending + _ASSIGNED) for ending in NAME_ENDINGS}
_BEARER = re.compile(rb"bearer " + _VALUE)
# No key has more than this on either side of its marker.
_REACH = 128


def secrets_in(text: bytes) -> Iterator[bytes]:
    """`text` has no escapes left but those of JSON's quotes and control characters."""
    yield from _by_shape(text)
    yield from _in_urls(text)
    lowered = text.lower()
    yield from _assigned(text, lowered)
    yield from secrets_in_pairs(text, lowered)


def words_starting(prefix: bytes, rest: bytes, text: bytes) -> list[bytes]:
    """Matches of `prefix` and the pattern `rest` that start a word. An escape such as \\n also ends a word."""
    if find(prefix, text) < 0:  # Most patterns are never needed, and compiling them all takes a while.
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
    found = list(matches(b"bearer ", _BEARER, lowered))
    for ending, pattern in _ASSIGNMENTS.items():
        for assignment in matches(ending, pattern, lowered):
            name = name_ending_at(text, assignment.start() + len(ending))
            if name and role_of(name[1])[0] is Role.SECRET:
                found.append(assignment)
    yield from filter(is_key_like, (text[slice(*match.span("value"))].rstrip(b".") for match in found))
