"""The variables for a cassette that doesn't say which were set: an imported one, one of format 1 or 2, or none."""

import re
from collections.abc import Mapping
from functools import lru_cache

from replayer.cassette import Cassette, Request
from replayer.match.urls import address_of, split_origin
from replayer.placeholders import PLACEHOLDER
from replayer.portable.loopback import is_loopback
from replayer.providers import PROVIDERS, is_address, provider_of
from replayer.providers.table import MAIN_KEYS
from replayer.session.variables.stand_ins import dummy_for

_USUAL = [usual for provider in PROVIDERS for usual in provider.usual]


def usual_variables(cassette: Cassette, environ: Mapping[str, str]) -> dict[str, str | None]:
    requests = {split_origin(item.request.url)[0]: item.request for item in cassette.interactions}
    variables: dict[str, str | None] = {} if requests else dict(_dummies(*MAIN_KEYS))
    for origin, request in requests.items():
        variables |= _usual_for(address_of(origin)[0], request, cassette.credential_env)
    for name in cassette.credential_env:
        if is_address(name):
            variables[name] = environ.get(name) or next(filter(PLACEHOLDER.search, requests), None)
        else:
            variables[name] = variables.get(name) or dummy_for(name)
    return variables


def _usual_for(host: str, request: Request, names: list[str]) -> Mapping[str, str | None]:
    if is_loopback(host):
        return {} if names else _dummies(*MAIN_KEYS)
    lines = [request.url, f"authorization: {request.headers.get('authorization')}", *(f"${name}" for name in names)]
    variables: dict[str, str | None] = {}
    for usual in _USUAL:
        if found := re.search(usual.sign, "\n".join(lines)):
            # Only a file that is read in place has its real region.
            region = found[1] if found.lastindex and not PLACEHOLDER.search(found[1]) else None
            variables |= {**usual.fixed, **_dummies(*usual.dummies)}
            variables |= {name: region or dummy_for(name) for name in usual.regions}
    return variables or _keys_of(host)


@lru_cache(maxsize=512)
def _keys_of(host: str) -> Mapping[str, str]:
    provider = provider_of(host)
    if provider and provider.keys:
        return _dummies(provider.keys[0], *(name for name in provider.keys if name.endswith("_API_KEY")))
    # api.acme.com would have ACME_API_KEY.
    return _dummies(f"{host.split('.')[-2:][0].upper().replace('-', '_')}_API_KEY")


def _dummies(*names: str) -> dict[str, str]:
    return {name: dummy_for(name) for name in names}
