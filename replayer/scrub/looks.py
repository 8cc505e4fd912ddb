"""What a value is, judged by how it looks: a word, a name in code, a dummy, a random string or a key."""

import re

from replayer import placeholders
from replayer.cassette.spelling import to_text
from replayer.placeholders import shapes
from replayer.providers import DUMMY
from replayer.scrub.randomness import WORDS_IN_A_NAME, is_random

SECRET = placeholders.SECRET.encode()
UUID = re.compile(shapes.UUID.encode())

_TOKENS = re.compile(rb"[A-Za-z0-9]+")
_CAMEL_CASE = rb"[a-z]*+(?:[A-Z][a-z]{2,}+|By|Id|Of|To|In)++[A-Z]{0,3}"
_DATE = rb"20\d\d[01]\d[0-3]\d"
# "weather", "HTTP", "getWeather2", a date or a small number.
_WORD = re.compile(rb"(?:[a-z]{1,15}|[A-Z]{1,15}|%b)\d{0,4}|%b|\d{1,5}" % (_CAMEL_CASE, _DATE))
_PRONOUNCEABLE = re.compile(rb"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{4})[a-z]{3,14}|[a-z]*(?:password|secret)[a-z]*")
_A_NUMBER = re.compile(rb"(?<![A-Za-z0-9])\d++(?![A-Za-z])")
_MASK = re.compile(rb"redacted|scrubbed|filtered|masked|removed|dummy", re.IGNORECASE)
_DUMMY_WORD = re.compile(
    rb"hidden|fake|mock|placeholder|test(?:ing)?|example|your|my|here"
    rb"|not?|none|null|empty|needed|required|set|unused|api|key|apikey|token|pass(?:word)?|access|id|sk|x+|0"
    rb"|openai|anthropic|google|gemini|aws|azure|ollama|lm|studio|bearer|value|user|string|changeme|postgres"
    rb"|invalid|wrong|bad|incorrect|expired|default|local|any(?:thing)?|some(?:thing)?|whatever|(?:test|abc)?1234?",
    re.IGNORECASE,
)
# A letter of another script, or a byte that is no text.
_BEYOND_ASCII = re.compile(r"[^\W\0-\x7f]|[\udc80-\udcff]")
# A template's slot, an address, a path or a name in a namespace, where a key might have stood.
_ABOUT_A_KEY = re.compile(
    rb"\s|\$\{|\{\{|\A[{<$%]|://|\A(?:\.{0,2}|~)/[a-z]+/|EXAMPLE|\A[a-z]+(?:\.[a-z]+)+(?:/[A-Za-z]+)?\Z"
)

# On a blockchain, a `token` is named by its address.
_PUBLIC_ADDRESS = re.compile(rb"0x[0-9a-fA-F]{40}")


def has_random_part(value: bytes, length: int = 8) -> bool:
    return any(len(token) >= length and not _WORD.fullmatch(token) for token in _TOKENS.findall(value))


def is_placeholder(value: bytes) -> bool:
    if placeholders.MARK.encode() not in value:
        return False
    return DUMMY.encode() in value or placeholders.PLACEHOLDER_BYTES.search(value) is not None


def is_dummy(value: bytes) -> bool:
    """Whether a credential is plainly not a real one: "test-key", "<REDACTED>", "***"."""
    if is_placeholder(value) or (_MASK.search(value[:100]) and not has_random_part(value)):
        return True
    return all(map(_DUMMY_WORD.fullmatch, _TOKENS.findall(value))) and not _BEYOND_ASCII.search(to_text(value))


def is_distinctive(secret: bytes) -> bool:
    """Whether a secret can be removed wherever it stands, with no risk of taking a prompt's own words for it."""
    if is_dummy(secret):
        return False
    if secret.isalpha():
        return len(secret) >= (12 if secret.islower() or secret.istitle() or secret.isupper() else 8)
    if re.fullmatch(rb"[A-Za-z _-]*", secret):
        return len(secret) >= 10
    return len(secret) >= (7 if secret.isalnum() and not secret.isdigit() else 8)


def is_key_like(value: bytes, shortest: int = 16) -> bool:
    """Whether a value under a credential's name is one. In content the name alone proves nothing."""
    if _PUBLIC_ADDRESS.fullmatch(value):
        return False
    if len(value) < shortest or _ABOUT_A_KEY.search(value) or is_dummy(value):
        return False
    # A long number is an order's or an account's.
    return (has_random_part(_A_NUMBER.sub(b"", value)) and not _is_a_name(value)) or is_random(value)


def _is_a_name(value: bytes) -> bool:
    """Such as `generateOAuth2AccessToken`: mostly words, with a number or two."""
    if len(value) > 100 or len(re.findall(rb"\d+", value)) > 2:
        return False
    words = WORDS_IN_A_NAME.findall(value)
    letters = b"".join(words).lower()
    # Random letters change case every other time, and under a quarter of them are vowels.
    has_long_words = len(letters) >= 3.5 * len(words)
    has_vowels = sum(map(letters.count, b"aeiouy")) >= 0.28 * len(letters)
    in_words = sum(len(word) for word in words if _PRONOUNCEABLE.fullmatch(word))
    return has_long_words and has_vowels and in_words >= 0.7 * sum(map(len, _TOKENS.findall(value)))
