"""What differs each time the same call is made and means nothing: padding, multipart boundaries and many headers."""

import re
from functools import lru_cache

from msgspec.structs import replace

from replayer.cassette import Headers, Interaction, Request, multipart
from replayer.cassette.spelling import to_bytes
from replayer.placeholders import LEARNED
from replayer.protocols.fields import Role
from replayer.scrub.looks import has_random_part
from replayer.scrub.text.envelope import Exchange
from replayer.scrub.text.texts import Text
from replayer.settings import Settings

_BOUNDARY = "replayer-boundary"
_AWS_PADDING = b"abcdefgh"

_TRACING = r"trace(?:parent|state|response)|baggage|b3|x-b3-.*|.*-trace(?:-?id|-context)|sentry-trace|x-datadog-.*"
_RETRIES = r"amz-sdk-.*|.*idempotency-.*|x-stainless-retry-count"
_REQUEST_IDS = r".*(?:request|correlation|invocation)-?id"
_SIGNING = r"(?:x-(?:\w+-)?)?date|x-amz-content-sha256"
_DATES = r"date|age|expires|source-age"
_ROUTE_TAKEN = (
    r"via|alt-svc|cf-(?!aig).*|x-amz-cf-.*|x-amz-id-2|x-azure-ref|x-cache.*|x-served-by|x-timer|x-hostname"
    r"|azureml-model-session|x-goog-upload-header-x-google-.*"
)
_FOR_BROWSERS = r"nel|report-to|reporting-endpoints|content-security-.*"
_LATENCY = r"(?!retry-).*-(?:ms|time|timing|timestamp|latency|duration|per-token)"
_LIMIT_RESETS = r"ratelimit|.*limit.*-reset.*"
_VOLATILE_IN_REQUESTS = re.compile("|".join((_TRACING, _RETRIES, _REQUEST_IDS, _SIGNING)))
_VOLATILE_IN_REPLIES = re.compile("|".join((_TRACING, _DATES, _ROUTE_TAKEN, _FOR_BROWSERS, _LATENCY, _LIMIT_RESETS)))
# The cookies of the network in front of a provider.
_EDGE_COOKIE = re.compile(r"\s*(?:__cf_bm|_cfuvid|__cflb|cf_clearance|AWSALB\w*|ARRAffinity\w*)=")


def without_volatile_headers(exchange: Exchange, settings: Settings) -> Interaction:
    """Only a provider's reply is made steady. Any other comes back as it was."""
    item = without_edge_cookies(exchange.item) if exchange.is_provider else exchange.item
    headers = {
        name: value
        for name, value in item.request.headers.items()
        if name in settings.match_headers or not _is_volatile(name, _VOLATILE_IN_REQUESTS) or _is_mirrored(value, item)
    }
    response = item.response
    if exchange.is_provider and response and settings.ids != "keep":
        response = replace(response, headers=_steady_reply_headers(response.headers, response.status))
    return replace(item, request=_with_constant_boundary(replace(item.request, headers=headers)), response=response)


def without_padding(texts: list[Text]) -> None:
    for text in texts:
        for field in () if text.sent else text.envelope:
            role = field.label.role
            if role is Role.STOPWATCH and not field.is_string:
                field.value = b"1.0"
            elif (
                role is Role.PADDING
                and field.is_string
                and (field.name != "p" or _AWS_PADDING.startswith(field.value[:8]))
            ):
                field.value = b""


@lru_cache(maxsize=2048)
def _is_volatile(name: str, pattern: re.Pattern[str]) -> bool:
    """A stored object's metadata is the application's own, whatever it is called."""
    return "-meta-" not in name and pattern.fullmatch(name) is not None


def _is_mirrored(value: str, item: Interaction) -> bool:
    """A client may check that the reply quotes its request's id. The proof can then learn that id."""
    reply = item.response
    if reply is None or not (
        any(start in value for start in LEARNED) or (len(value) >= 8 and has_random_part(to_bytes(value)))
    ):
        return False
    return any(value in header for header in reply.headers.values()) or to_bytes(value) in reply.body


def without_edge_cookies(item: Interaction) -> Interaction:
    request, reply = item.request, item.response
    return replace(
        item,
        request=replace(request, headers=_without_edge_cookies(request.headers, "cookie", ";")),
        response=reply and replace(reply, headers=_without_edge_cookies(reply.headers, "set-cookie", "\n")),
    )


def _without_edge_cookies(headers: Headers, name: str, separator: str) -> Headers:
    if name not in headers:
        return headers
    kept = separator.join(cookie for cookie in headers[name].split(separator) if not _EDGE_COOKIE.match(cookie))
    return headers | {name: kept.strip()} if kept else {key: value for key, value in headers.items() if key != name}


def _steady_reply_headers(headers: Headers, status: int) -> Headers:
    steady = {}
    for name, value in headers.items():
        if "limit" in name and status == 429:  # Clients work out from these how long to wait.
            steady[name] = value
        elif "limit" in name and "remaining" in name:
            steady[name] = value if value == "0" else headers.get(name.replace("remaining", "limit"), "1000")
        elif not _is_volatile(name, _VOLATILE_IN_REPLIES):
            steady[name] = value
    return steady


def _with_constant_boundary(request: Request) -> Request:
    boundary = multipart.boundary_of(request.headers)
    if boundary is None or _BOUNDARY.encode() in request.body:
        return request
    delimiter = re.compile(rb"(?<![^\n])--%b" % re.escape(boundary.encode(errors="replace")))
    head, _, tail = request.headers["content-type"].rpartition(boundary)
    headers = request.headers | {"content-type": head + _BOUNDARY + tail}
    return replace(request, headers=headers, body=delimiter.sub(f"--{_BOUNDARY}".encode(), request.body))
