"""Cookies keep their names and attributes, so that a client's jar works in replay. Their values are secrets."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import format_datetime

from replayer.cassette.spelling import to_text
from replayer.cassette.wire import cookies_in
from replayer.protocols.auth import FAR_FUTURE
from replayer.scrub.dates import http_date
from replayer.scrub.text.envelope import Exchange
from replayer.scrub.text.texts import Text
from replayer.scrub.text.tokens import Syntax

NAMES = frozenset({"cookie", "set_cookie", "set_cookie2"})

_VALUE = rb'(?P<name>[^=;\n]*=\s*"?)?(?P<value>[^;"\n]*)'
_IN_A_REQUEST = re.compile(_VALUE)
_IN_A_REPLY = re.compile(rb"(?m)^" + _VALUE)
_EXPIRES = re.compile(rb"(?i)(?P<name>;\s*expires=)(?P<date>[^;\n]+)")
# A setting such as "en-US" or "dark" opens nothing.
_NO_SECRET = re.compile(rb"\s*(?:.{0,5}|deleted)")
_NEVER = format_datetime(datetime.fromtimestamp(FAR_FUTURE, UTC), usegmt=True).encode()


def is_a_credentials(name: bytes) -> bool:
    return re.search(rb"(?i)[cx]srf|token|sess|sid|auth|nonce", name) is not None


def starts_a_session(name: bytes, exchange: Exchange) -> bool:
    """One that only renews a session is left out: whether a parallel request has it yet is a matter of chance."""
    sent = cookies_in(exchange.item.request.headers.get("cookie", ""))
    is_new = to_text(name).partition("=")[0].strip() not in sent
    return is_new and is_a_credentials(name) and not exchange.is_token_exchange


def with_values(header: bytes, change: Callable[[bytes, bytes], bytes], *, sent: bool) -> bytes:
    """`change` gets each cookie's name and value."""

    def changed(cookie: re.Match[bytes]) -> bytes:
        if _NO_SECRET.fullmatch(cookie["value"]):
            return cookie[0]
        name = cookie["name"] or b""
        return name + change(name, cookie["value"])

    return (_IN_A_REQUEST if sent else _IN_A_REPLY).sub(changed, header)


def keep_from_expiring(replies: list[Text], now: float) -> None:
    """A cookie that was good when it was set is good in every replay. One that was deleted stays so."""

    def changed(expiry: re.Match[bytes]) -> bytes:
        return expiry["name"] + _NEVER if (http_date(expiry["date"].decode("latin-1")) or 0) > now else expiry[0]

    for text in replies:
        for field in text.fields if text.syntax is Syntax.HEADERS else ():
            if field.name in NAMES:
                field.value = _EXPIRES.sub(changed, field.value)
