"""What a value is, judged by how it looks: a word, a random string, a dummy, or some provider's key."""

import re
from collections.abc import Iterable, Iterator

from replayer.scrub import placeholders

PLACEHOLDER = re.compile(placeholders.PLACEHOLDER.pattern.encode())
SECRET = placeholders.SECRET.encode()
UUID = re.compile(rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_TOKENS = re.compile(rb"[A-Za-z0-9]+")
# "weather", "HTTP", "getWeather2" or a date.
_WORD = re.compile(
    rb"(?:[a-z]{1,15}|[A-Z]{1,15}|[a-z]*+(?:[A-Z][a-z]{2,}+|By|Id|Of|To|In)++[A-Z]{0,3})\d{0,4}|20\d\d[01]\d[0-3]\d|\d{1,5}"
)
_MASK = re.compile(rb"redacted|scrubbed|filtered|masked|removed|dummy", re.IGNORECASE)
_DUMMY_WORD = re.compile(
    rb"hidden|fake|mock|placeholder|test(?:ing)?|example|your|my|here"
    rb"|not?|none|null|empty|needed|required|set|unused|api|key|apikey|token|pass(?:word)?|access|id|sk|x+|0"
    rb"|openai|anthropic|google|gemini|aws|azure|ollama|lm|studio|bearer|value|user|string|changeme|postgres"
    rb"|invalid|wrong|bad|incorrect|expired|default|local|any(?:thing)?|some(?:thing)?|whatever|(?:test|abc)?1234?",
    re.IGNORECASE,
)

_TAIL = rb"[\w-]{20,}+"
_ALPHANUMERIC_TAIL = rb"[A-Za-z0-9]{22,}+"
_BASE64_TAIL = rb"[\w+/]{20,}+=*"
# A key's prefix, and what follows it. Looking for the prefix first is far cheaper than one large regular expression.
_KEY_SHAPES = {
    **dict.fromkeys(b"sk- csk- sk_ gsk_ rk_live_ GOCSPX- nvapi- tvly- tgp_v1_ lsv2_ github_pat_ glpat-".split(), _TAIL),
    **dict.fromkeys(b"ek_ hf_ r8_ fw_ xai- pplx- npm_ ghp_ gho_ ghu_ ghs_ ghr_".split(), _ALPHANUMERIC_TAIL),
    **dict.fromkeys(b"ABSKQmVk bedrock-api-key- whsec_".split(), _BASE64_TAIL),
    **dict.fromkeys(b"AKIA ASIA".split(), rb"[A-Z0-9]{16}(?![A-Za-z0-9+])"),
    b"AIza": rb"[\w-]{30,40}+(?![\w+/-])",
    b"ya29.": rb"[\w.-]{20,}(?<!\.)",
    b"1//0": rb"[\w-]{60,}+(?![+/=])",
    b"dapi": rb"[0-9a-f]{32}",
    b"xox": rb"[abeprs]-" + _TAIL,
    b"eyJ": rb"[\w-]{9,}+\.eyJ[\w-]{8,}+\.[\w-]*+",
    b"-----BEGIN ": rb"[A-Z ]{0,20}PRIVATE KEY-----[\w+/=\s\\]{20,}(?<!\\)(?:-----END [A-Z ]{0,31}-----)?",
}


def has_random_part(value: bytes, length: int = 8) -> bool:
    return any(len(token) >= length and not _WORD.fullmatch(token) for token in _TOKENS.findall(value))


def is_placeholder(value: bytes) -> bool:
    return b"replayer-" in value and (placeholders.DUMMY.encode() in value or PLACEHOLDER.search(value) is not None)


def is_dummy(value: bytes) -> bool:
    """Whether a credential is plainly not a real one: "test-key", "<REDACTED>", "***"."""
    if is_placeholder(value) or (_MASK.search(value[:100]) and not has_random_part(value)):
        return True
    return all(map(_DUMMY_WORD.fullmatch, _TOKENS.findall(value)))


def is_distinctive(secret: bytes) -> bool:
    """Whether a secret can be removed wherever it stands, with no risk of taking a prompt's own words for it."""
    if is_dummy(secret):
        return False
    if secret.isalpha():
        return len(secret) >= (12 if secret.islower() or secret.istitle() or secret.isupper() else 8)
    if re.fullmatch(rb"[A-Za-z _-]*", secret):
        return len(secret) >= 10
    return len(secret) >= (7 if secret.isalnum() and not secret.isdigit() else 8)


def keys_in(text: bytes, runs: Iterable[bytes]) -> Iterator[bytes]:
    """Values that have the shape of some provider's key or token. `runs` are the text's long words."""
    # Nearly every key starts one of the runs, and they are far shorter than the text.
    starts = b"\n".join([run[:256] for run in runs])
    for prefix, rest in _KEY_SHAPES.items():
        if prefix in (text if prefix.endswith((b".", b" ")) else starts):
            yield from (key for key in words_starting(prefix, rest, text) if has_random_part(key) and not is_dummy(key))


def words_starting(prefix: bytes, rest: bytes, text: bytes) -> list[bytes]:
    """Matches of `prefix` and the pattern `rest` that start a word. An escape such as \\n also ends a word."""
    # The prefix comes first, so that `re` can skip ahead to it.
    literal = re.escape(prefix)
    return re.findall(rb"%b(?:(?<![\w-]%b)|(?<=\\[nrt]%b))%b" % (literal, literal, literal, rest), text)
