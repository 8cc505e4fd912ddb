"""Finding the random token in which two runs' texts first differ."""

import re
from collections.abc import Iterator

from replayer.placeholders import shapes
from replayer.scrub.looks import has_random_part
from replayer.scrub.randomness import is_random

_SEPARATORS = "_+/-"
_TOKEN = re.compile(r"[\w+/-]*", re.ASCII)
_HEX = re.compile(r"[0-9a-f]{6,999}(?![A-Za-z0-9])")
_BEFORE_A_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\]):(?=\d*\Z)")
_IN_A_TEMPORARY_NAME = re.compile(r"(?:(?P<python>tmp)|tmp\.|[/\\](?:tmp|T|Temp)[/\\][\w.-]*?)[A-Za-z0-9_]{0,3}\Z")
_UUID_LENGTH = 36
_NAME_LENGTH = 8


def drawn_at(old: str, new: str, first: int) -> tuple[int, int, int, str] | None:
    """Where it starts, where it ends in each text, and its shape. The texts are equal before `first`."""
    before = old[:first]
    start = len(before.rstrip("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    port, temporary = _BEFORE_A_PORT.search(before), _IN_A_TEMPORARY_NAME.search(before)
    known = [
        *((index, "uuid") for index in range(max(0, first - _UUID_LENGTH), first + 1)),
        *([(port.end(), "port")] if port else []),
        *([(start + 2, "address")] if before.startswith("0x", start) else []),
        *((index, "tempname") for index in (_starts_of_a_name(old, new, start, first) if temporary else ())),
        *([(temporary.end("python"), "tempname")] if temporary and temporary["python"] else []),
    ]
    for index, shape in known:
        one, other = (shapes.pattern_of(shape).match(text, index) for text in (old, new))
        if one and other and max(one.end(), other.end()) > first:
            return index, one.end(), other.end(), shape
    end = _end_of_token(old, new, first)
    return _hex_at(old, new, start, first) or (end and _token_at(old, new, start, end, bool(temporary))) or None


def _starts_of_a_name(old: str, new: str, start: int, first: int) -> Iterator[int]:
    """Python's names are eight characters long, after any prefix. Two agree by chance in fewer than half of them."""
    for index in range(first, max(first - 3, len(old[:start].rstrip("_"))) - 1, -1):
        end = index + _NAME_LENGTH
        one, other = old[end : end + 1], new[end : end + 1]
        alike = sum(map(str.__eq__, old[index:end], new[index:end]))
        if one == other and not one.isalnum() and alike < _NAME_LENGTH / 2:
            yield index


def _hex_at(old: str, new: str, start: int, first: int) -> tuple[int, int, int, str] | None:
    # A word may stand before it. That word's last letter may be the token's, by chance.
    start += len(word[0].rstrip("abcdef")) if (word := re.match("[A-Za-z]+", old[start:first])) else 0
    one, other = _HEX.match(old, start), _HEX.match(new, start)
    if not (one and other and one.end() == other.end()) or (both := one[0] + other[0]).isdigit() or both.isalpha():
        return None
    return start, one.end(), one.end(), f"h{len(one[0])}"


def _end_of_token(old: str, new: str, first: int) -> int | None:
    """Base64 has separators at random. Where both runs have them alike, or go on alike after one, they divide words."""
    ends = [found.end() for text in (old, new) if (found := _TOKEN.match(text, first))]
    places = [at for at in range(first, min(ends)) if old[at] in _SEPARATORS or new[at] in _SEPARATORS]
    end = next((at for at in places if old[at : at + 3] == new[at : at + 3]), ends[0] if ends[0] == ends[1] else None)
    within = [at for at in places if end is None or at < end]
    return within[0] if within and all(old[at] == new[at] for at in within) else end


def _token_at(old: str, new: str, start: int, end: int, is_temporary: bool) -> tuple[int, int, int, str] | None:
    one, other = old[start:end], new[start:end]
    if not 6 <= len(one) < 1000 or re.sub(r"\d+", "0", one) == re.sub(r"\d+", "0", other):
        return None
    both = one + other
    # Two foreign names may look as random as eight letters do.
    is_drawn = has_random_part(f"{one} {other}".encode()) or (
        len(one) >= 8 + 2 * both.isalpha() and is_random(both.encode())
    )
    if not (is_temporary or is_drawn):
        return None
    # Base64 may well have had no "+" or "/" in two draws.
    has_base64_length = len(one) % 4 == 0 or old.startswith("=", end)
    may_be_base64 = has_base64_length and both.isalnum() and both not in (both.lower(), both.upper())
    return start, end, end, f"{'b' if may_be_base64 or re.search('[+/]', both) else 'a'}{len(one)}"
