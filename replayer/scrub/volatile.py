"""What differs each time the same call is made: timestamps, padding, multipart boundaries and many headers."""

import re
from functools import lru_cache

from msgspec.structs import replace

from replayer.cassette import Headers, Interaction, Request, multipart
from replayer.protocols.auth import FAR_FUTURE, FAR_FUTURE_ISO
from replayer.scrub.literals import Literals
from replayer.scrub.roles import Role
from replayer.scrub.texts import Field, Syntax, Text
from replayer.settings import Settings

_BOUNDARY = "replayer-boundary"
_PAST = (b"1735689600", b"2025-01-01T00:00:00Z")
_FUTURE = (b"%d" % FAR_FUTURE, FAR_FUTURE_ISO.encode())
# Seconds, milliseconds, microseconds or nanoseconds.
_EPOCH = re.compile(rb"[1-4]\d{9}((?:\d{3}){0,3})(\.\d+)?|[1-4]\.\d{1,17}[eE]\+?0?9")
_ISO_TIME = re.compile(rb"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?")
_STEADIED = frozenset({Role.TIME, Role.EXPIRY, Role.PADDING, Role.STOPWATCH})
_AWS_PADDING = b"abcdefgh"

_TRACING = r"trace(?:parent|state|response)|baggage|b3|x-b3-.*|.*-trace(?:-?id|-context)|sentry-trace|x-datadog-.*"
_COOKIES = ("cookie", "set-cookie", "set-cookie2")
_VOLATILE_IN_REQUESTS = re.compile(
    rf"""{_TRACING}|(?:.*-)?date|amz-sdk-.*|x-amz-content-sha256|.*idempotency-.*|.*(?:request|correlation|invocation)-?id
    |x-stainless-retry-count""",
    re.VERBOSE,
)
_VOLATILE_IN_REPLIES = re.compile(
    rf"""{_TRACING}|date|age|expires|last-modified|via|nel|report-to|reporting-endpoints|alt-svc|cf-(?!aig).*|x-amz-cf-.*
    |x-amz-id-2|x-azure-ref|x-cache.*|x-served-by|x-timer|x-hostname|azureml-model-session|ratelimit|content-security-.*
    |source-age|x-goog-upload-header-x-google-.*|.*limit.*-reset.*
    |(?!retry-).*-(?:ms|time|timing|timestamp|latency|duration|per-token)""",
    re.VERBOSE,
)


def without_volatile_headers(item: Interaction, settings: Settings) -> Interaction:
    kept = settings.match_headers
    headers = {
        name: value
        for name, value in item.request.headers.items()
        if name in kept or not _is_volatile(name, _VOLATILE_IN_REQUESTS)
    }
    request, response = _with_constant_boundary(replace(item.request, headers=headers)), item.response
    if response and settings.ids != "keep":
        response = replace(response, headers=_steady_reply_headers(response.headers, response.status))
    return replace(item, request=request, response=response)


def without_cookies(item: Interaction, settings: Settings) -> Interaction:
    def others(headers: Headers) -> Headers:
        return {
            name: value for name, value in headers.items() if name not in _COOKIES or name in settings.match_headers
        }

    response = item.response and replace(item.response, headers=others(item.response.headers))
    return replace(item, request=replace(item.request, headers=others(item.request.headers)), response=response)


@lru_cache(maxsize=2048)
def _is_volatile(name: str, pattern: re.Pattern[str]) -> bool:
    return pattern.fullmatch(name) is not None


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


def make_constant(texts: list[Text], *, keep: bool) -> None:
    """Edit the replies' timestamps and padding, and the fields by which a request sends them back."""
    constants: dict[tuple[str, bytes], bytes] = {}
    edits: list[tuple[Text, Field, bytes]] = []
    said = set()
    for text in texts:
        if keep and not text.in_token_exchange:
            continue
        for field in text.fields:
            if not text.sent:
                if (field.role in _STEADIED or text.syntax is Syntax.HEADERS) and (
                    new := _constant(text, field)
                ) is not None:
                    constants[field.name, field.value] = new
                    edits.append((text, field, new))
            elif (new := constants.get((field.name, field.value))) is not None:
                edits.append((text, field, new))
            elif text.syntax is not Syntax.HEADERS and field.role is not Role.BLOB:
                said.add(field.value)
    # A time that the client states or quotes, as in a tool's result, must stay, or its requests would not match.
    times = Literals({_to_the_second(field): b"" for _, field, _ in edits if field.role in (Role.TIME, Role.EXPIRY)})
    quoted = {time for _, _, time in times.occurrences(b"\n".join(said))} if edits else ()
    for text, field, new in edits:
        if not quoted or text.in_token_exchange or _to_the_second(field) not in quoted:
            text.edit(field, new)


def _to_the_second(field: Field) -> bytes:
    return field.value[:19] if b":" in field.value else field.value.partition(b".")[0].rjust(10)


def _constant(text: Text, field: Field) -> bytes | None:
    role, value = field.role, field.value
    if role is Role.PADDING:
        return b"" if field.is_string and (field.name != "p" or _AWS_PADDING.startswith(value[:8])) else None
    if role is Role.STOPWATCH:
        return None if field.is_string else b"1.0"
    if role not in (Role.TIME, Role.EXPIRY) and (text.syntax is not Syntax.HEADERS or role is not Role.OTHER):
        return None
    seconds, iso = _FUTURE if role is Role.EXPIRY else _PAST
    if time := _ISO_TIME.fullmatch(value):
        return iso[:-1].replace(b"T", time[1]) + (b"" if not time[2] else b"Z" if time[2] == b"Z" else b"+00:00")
    if role is not Role.OTHER and (epoch := _EPOCH.fullmatch(value)):
        return seconds + b"0" * len(epoch[1] or b"") + (b".0" if b"." in value else b"")
    return None
