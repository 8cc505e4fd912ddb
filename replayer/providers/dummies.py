"""How a dummy credential is spelled. Each variable has its own, so the real key can be put back for a live call."""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from urllib.parse import quote

# Every dummy holds this, so that one can be kept from a live provider.
DUMMY = "replayer-dummy"
DUMMY_KEY = re.compile(rf"{DUMMY}-(?P<variable>\w+)-key", re.ASCII)

_BASIC = re.compile(r"Basic ([A-Za-z0-9+/]+={0,2})")


def dummy_key(variable: str) -> str:
    return f"{DUMMY}-{variable}-key"


def with_real_keys(text: str, environ: Mapping[str, str]) -> str:
    """A header's value or a URL, with each dummy replaced by its variable's value, where it has one."""
    if text.startswith("AWS4-"):
        # The signature was made with a dummy too, so no real key can mend it.
        return text
    if (basic := _BASIC.fullmatch(text)) and len(basic[1]) % 4 == 0:
        pair = b64decode(basic[1]).decode("latin-1")
        real_pair = with_real_keys(pair, environ)
        return text if real_pair == pair else f"Basic {b64encode(real_pair.encode()).decode()}"
    is_url = text.startswith(("/", "http://", "https://", "ws://", "wss://"))

    def real_key(dummy: re.Match[str]) -> str:
        key = environ.get(dummy["variable"], "").strip() or dummy[0]
        return quote(key, safe="") if is_url else key

    return DUMMY_KEY.sub(real_key, text)
