"""Telling two draws of a random token from two words."""

import re
from itertools import pairwise
from typing import NamedTuple

from replayer.cassette.search import shared_start

TOKEN = re.compile(r"[A-Za-z0-9]+")
_URL_SAFE_TOKEN = re.compile(r"[\w-]+", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+")
_NAME_PART = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])|\d+|(?<![^\W\d_])[A-Za-z](?![A-Za-z])")
_SPOKEN = re.compile(r"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{5})[a-z]+")
_WORD_AND_HEX = re.compile(r"[a-z]+[g-z][0-9a-f]{8,}")
# Two letters that words have side by side. Of random letters, one pair in three is none of these.
_USUAL_PAIR = re.compile(
    r"[^q][aeiouy]|[aeiouy].|qu|(.)\1|[lnrs][^qx]|[^jqvx][lrs]|[cgkptwz]h|[cfhkpx]t|[cdrs]z|ck|m[bnp]|[ghkw]n|d[gj]|[dt]w|tc"
)


class Drawn(NamedTuple):
    # How much of the texts lies before the token.
    start: int
    old: str
    new: str
    shape: str


def drawn_at_start(old: str, new: str) -> Drawn | None:
    """The random token with which two texts begin, after any word that both have."""
    if encoded := _base64(old, new):
        return encoded
    before, after = (_start_of(TOKEN, text) for text in (old, new))
    skipped = _fixed_start(before, after)
    if _are_drawn(before[skipped:], after[skipped:]) and _is_hex((before[skipped:] + after[skipped:]).lower()):
        before, after = before[skipped:], after[skipped:]
    else:
        # A URL-safe token has "-" and "_" at random. Where both runs have them alike, they may divide words.
        are_words = len(before) == len(after) > 0 and _are_words(before, after)
        if are_words or all(map(_WORD_AND_HEX.fullmatch, (before, after))):
            return None
        before, after = _without_fixed_end(*(_start_of(_URL_SAFE_TOKEN, text[skipped:]) for text in (old, new)))
        if not _are_drawn(before, after):
            return None
    # Base64 may well have had no "+" or "/" in two draws.
    is_whole_base64 = len(before) % 4 == 0 or old.startswith("=", skipped + len(before))
    may_be_base64 = is_whole_base64 and (before + after).isalnum() and _has_both_cases(before + after)
    return Drawn(skipped, before, after, f"{'h' if _is_hex(before + after) else 'ab'[may_be_base64]}{len(before)}")


def mostly_differ(old: str, new: str) -> bool:
    return 2 * sum(a != b for a, b in zip(old, new, strict=False)) >= min(len(old), len(new))


def odd_pairs(letters: str) -> int:
    return sum(not _USUAL_PAIR.fullmatch(first + second) for first, second in pairwise(letters.lower()))


def _base64(old: str, new: str) -> Drawn | None:
    """It has "+" and "/" at random. Where both runs have them alike, they divide a path."""
    before, after = _without_fixed_end(*(_start_of(_BASE64, text) for text in (old, new)))
    is_padded = old.startswith("=", len(before))
    is_divided_alike = re.sub(r"\w", "a", before) == re.sub(r"\w", "a", after)
    if (before + after).isalnum() or (is_divided_alike and not is_padded) or not _has_both_cases(before + after):
        return None
    is_whole = len(before) % 4 == 0 or is_padded
    plain = [re.sub("[+/]", "_", value) for value in (before, after)]
    # In a path or a sum, most small letters stand in a row.
    has_words = 2 * len("".join(re.findall("[a-z]{3,}", f"{before} {after}"))) > len(before + after)
    is_drawn = is_whole and not has_words and _are_drawn(*plain)
    return Drawn(0, before, after, f"b{len(before)}") if is_drawn else None


def _start_of(pattern: re.Pattern[str], text: str) -> str:
    return found[0] if (found := pattern.match(text)) else ""


def _is_hex(text: str) -> bool:
    return re.fullmatch("[0-9a-f]+", text) is not None


def _has_both_cases(text: str) -> bool:
    return text not in (text.lower(), text.upper())


def _without_fixed_end(old: str, new: str) -> tuple[str, str]:
    shared = old[len(old) - shared_start(old[::-1], new[::-1]) :]
    end = re.search(r"[_/-][\w/-]{2,}", shared)
    return (old.removesuffix(end[0]), new.removesuffix(end[0])) if end else (old, new)


def _fixed_start(old: str, new: str) -> int:
    """The length of a word that both tokens begin with. Its last letter may be the random part's, by chance."""
    word = re.match("[a-z]*", old[: shared_start(old, new)])
    assert word
    fixed = word[0].rstrip("abcdef")
    if fixed and re.fullmatch("[0-9a-f]+", old[len(fixed) :] + new[len(fixed) :]):
        return len(fixed)
    return len(word[0]) - 1 if len(word[0]) >= 4 else 0


def _are_drawn(old: str, new: str) -> bool:
    if len(old) != len(new) or not 6 <= len(old) < 1000 or not mostly_differ(old, new):
        return False
    both = old + new
    if both.isdigit():
        return False
    if _is_hex(both) or (both.isupper() and _is_hex(both.lower())):
        return not both.isalpha()
    return len(old) >= 8 and not _are_words(old, new)


def _are_words(old: str, new: str) -> bool:
    """One draw may happen to look like words. Two hardly do."""
    if (old + new).isalpha() and not _has_both_cases(old + new):
        # Names such as "pkgconfig" have odd pairs too, but more vowels.
        oddness = [odd_pairs(value) + len(re.findall("(?i)[jkqvwxz]", value)) for value in (old, new)]
        vowels = len(re.findall("(?i)[aeiou]", old + new))
        if odd_pairs(old) + odd_pairs(new) >= 2 and min(oddness) >= 2 and sum(oddness) >= vowels + 3:
            return False
    return _is_wordy(old) and _is_wordy(new)


def _is_wordy(value: str) -> bool:
    """Such as "kangaroo", "getWeather2", "SKU-1042" or "search_the_web"."""
    parts = _NAME_PART.findall(value)
    if "".join(parts) != re.sub("[_-]", "", value):
        return False
    divisions = len(re.findall("[_-]", value))
    is_spoken = all(len(part) <= 3 or part.isdigit() or _SPOKEN.fullmatch(part) for part in parts)
    return (len(parts) == 1 and len(value) < 20) or (is_spoken and len(parts) <= 1 + len(value) / 4 + divisions / 2)
