"""Where each request goes: to its provider, to a canned answer, or back with a refusal."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from replayer.cassette import Headers, Request, Response
from replayer.cassette.compression import Decoder
from replayer.cassette.wire import encode_headers
from replayer.errors import CassetteError, RecordingError, UsageError
from replayer.hosts.way_out import Proxy, Target, parse_target
from replayer.placeholders import PLACEHOLDER
from replayer.playback.delivery import refusal
from replayer.portable.loopback import is_loopback
from replayer.providers import DUMMY, with_real_keys

Decision = tuple[object, ...]


def parse_upstream(url: str) -> Target:
    try:
        parts = urlsplit(url)
        if parts.query or parts.username is not None:
            raise ValueError
        return parse_target(url)
    except ValueError:
        # The URL is not quoted, since what is wrong with it may be a key.
        raise UsageError(
            "the upstream must be an http or https URL with no query or user name, such as https://api.openai.com"
        ) from None


def live_headers(sent: Headers, environ: Mapping[str, str]) -> Headers:
    """A client that has replayed still holds its dummy key, and the scrubbed cookies that it was given."""
    headers = {name: with_real_keys(value, environ) for name, value in sent.items()}
    if PLACEHOLDER.search(headers.get("cookie", "")):
        cookies = headers.pop("cookie").replace("\n", ";").split(";")
        if real := [cookie.strip() for cookie in cookies if not PLACEHOLDER.search(cookie)]:
            headers["cookie"] = "; ".join(real)
    return headers


def check_no_placeholder(request: Request, target: Target) -> None:
    head = "\n".join([request.url, *request.headers.values()])
    if not is_loopback(target.host) and (DUMMY in head or PLACEHOLDER.search(head)):
        raise RecordingError(
            "a request holds a dummy credential or a placeholder, so it was not sent. "
            "Set the real value, before the client is built"
        )


def forward(target: Target, headers: Headers, proxy: Proxy | None, new_headers: Headers) -> Decision:
    offered = [offer.strip() for offer in headers.get("accept-encoding", "").replace("\n", ",").split(",")]
    if (readable := [offer for offer in offered if _can_decode(offer)]) != offered:
        new_headers["accept-encoding"] = ", ".join(readable) or "identity"
    # Plain tuples, because the recorder can't import our classes.
    return "forward", tuple(target), new_headers, (*proxy.address[:3], proxy.authorization) if proxy else None


def answer(response: Response, seconds: float = 0) -> Decision:
    return "answer", response.status, encode_headers(response.headers, response.spellings), response.body, seconds


def refuse(status: int, message: str) -> Response:
    return refusal(status, "replayer_not_recorded", f"Replayer: {message}").response


def _can_decode(offer: str) -> bool:
    try:
        Decoder(offer.partition(";")[0])
    except CassetteError:
        return False
    return True
