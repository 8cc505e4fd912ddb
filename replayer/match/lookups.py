"""Lookups: reads that clients cache, so that whether a test sends one depends on what ran before it."""

import re

from replayer.cassette import Interaction, Request, jsontext
from replayer.match.urls import address_of, is_repeatable, split_origin
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.detect import protocol_of
from replayer.protocols.loose import obj
from replayer.protocols.model_files import is_hub_read, is_model_file
from replayer.providers import provider_of
from replayer.settings import Settings

_MODEL_LIST = re.compile(r"/(?:models|foundation-models|api/tags)/?$")
_DISCOVERY = re.compile(
    r"/\.well-known/(?:openid-configuration|oauth-authorization-server|oauth-protected-resource|jwks\.json)(?:/|$)"
)


def is_a_read(request: Request) -> bool:
    return request.method in ("GET", "HEAD") and not request.url.startswith("ws")


def may_be_lookup(request: Request, named: tuple[str, ...]) -> bool:
    """As far as the request tells. `named` is the `lookups` setting."""
    if is_a_read(request):
        is_known = _MODEL_LIST.search(request.path) or _is_cached_file(request)
        if is_known and not is_token_exchange(request):
            return True
    return _is_named(request, named)


def is_lookup(item: Interaction, named: tuple[str, ...]) -> bool:
    request = item.request
    if not may_be_lookup(request, named):
        return False
    if _is_named(request, named) or _is_cached_file(request) or provider_of(_host_of(request)):
        return True
    # Any API may have a /models. Only the reply shows that these are a gateway's, or a local server's.
    document = obj(jsontext.parse(item.response.body)) if item.response else {}
    models = document.get("data") or document.get("models")
    first = obj(models[0]) if isinstance(models, list) and models else {}
    return "model" in (first.get("object"), first.get("type")) or {"model", "digest"} <= first.keys()


def may_prepare(request: Request, named: tuple[str, ...]) -> bool:
    """Whether it may be no call, as far as the request tells."""
    return is_token_exchange(request) or may_be_lookup(request, named)


def may_never_come(item: Interaction, settings: Settings, repeat: tuple[str, ...] | None = None) -> bool:
    """Whether a test passes without sending it. `repeat` stands in for that setting."""
    is_polled = is_repeatable(settings.repeat if repeat is None else repeat, item.request)
    return is_polled or not is_a_call(item, settings.lookups)


def is_a_call(item: Interaction, named: tuple[str, ...]) -> bool:
    """Token exchanges and lookups only prepare for one, and come or not as a client's cache has it."""
    return not (is_token_exchange(item.request) or is_lookup(item, named))


def has_succeeded(item: Interaction) -> bool:
    """The hub's 404 counts, because its clients ask for files that a model may not have."""
    response = item.response
    if response is None or response.end != "complete" or response.status == 304:
        return False
    return response.status < 400 or (response.status == 404 and is_hub_read(item.request))


def _is_named(request: Request, named: tuple[str, ...]) -> bool:
    return is_repeatable(named, request) and protocol_of(request) is None and not request.url.startswith("ws")


def _is_cached_file(request: Request) -> bool:
    return bool(_DISCOVERY.search(request.path)) or is_model_file(request)


def _host_of(request: Request) -> str:
    return address_of(split_origin(request.url)[0])[0]
