"""The variables for a cassette that doesn't say which were set: an imported one, one of format 1 or 2, or none."""

import re
from collections.abc import Mapping
from functools import lru_cache

from replayer.cassette import Cassette, Request
from replayer.match.urls import address_of, split_origin
from replayer.placeholders import PLACEHOLDER
from replayer.placeholders.shapes import AWS_REGION
from replayer.portable.loopback import is_loopback
from replayer.providers import DUMMY, dummy_key, is_address, provider_of
from replayer.session.variables.stand_ins import dummy_for

# With no host to go by, as in a scripted test.
_MAIN_KEYS = {name: dummy_key(name) for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")}


def usual_variables(cassette: Cassette, environ: Mapping[str, str]) -> dict[str, str | None]:
    requests = {split_origin(item.request.url)[0]: item.request for item in cassette.interactions}
    variables: dict[str, str | None] = {} if requests else dict(_MAIN_KEYS)
    for origin, request in requests.items():
        variables |= _usual_for(address_of(origin)[0], request, cassette.credential_env)
    for name in cassette.credential_env:
        if is_address(name):
            variables[name] = environ.get(name) or next(filter(PLACEHOLDER.search, requests), None)
        else:
            variables[name] = variables.get(name) or dummy_for(name)
    return variables


def _usual_for(host: str, request: Request, names: list[str]) -> Mapping[str, str | None]:
    """Where an SDK has several ways to authenticate, the recorded way is the only one left open."""
    if is_loopback(host):
        return {} if names else _MAIN_KEYS
    if host.endswith((".amazonaws.com", ".api.aws")):
        has_bearer = request.headers.get("authorization", "").startswith("Bearer")
        # A file that is read in place has its real region.
        named = None if PLACEHOLDER.search(host) else re.search(rf"\.({AWS_REGION})\.", host)
        return {
            **_dummies("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
            **{name: named[1] if named else dummy_for(name) for name in ("AWS_REGION", "AWS_DEFAULT_REGION")},
            **dict.fromkeys(("AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK")),
            **(_dummies("AWS_BEARER_TOKEN_BEDROCK") if has_bearer else {}),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    if "aiplatform." in host and (location := re.search(r"/locations/([^/]+)", request.url)):
        region = dummy_for("CLOUD_ML_REGION") if PLACEHOLDER.search(location[1]) else location[1]
        return {
            **_dummies("GOOGLE_APPLICATION_CREDENTIALS"),
            **dict.fromkeys(("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"), f"{DUMMY}-project"),
            **dict.fromkeys(("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"), region),
        }
    if host == "api.anthropic.com":
        way = "ANTHROPIC_AUTH_TOKEN" if "ANTHROPIC_AUTH_TOKEN" in names else "ANTHROPIC_API_KEY"
        return {"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": None, **_dummies(way)}
    return _keys_of(host)


@lru_cache(maxsize=512)
def _keys_of(host: str) -> Mapping[str, str]:
    provider = provider_of(host)
    if provider and provider.keys:
        return _dummies(provider.keys[0], *(name for name in provider.keys if name.endswith("_API_KEY")))
    # api.acme.com would have ACME_API_KEY.
    return _dummies(f"{host.split('.')[-2:][0].upper().replace('-', '_')}_API_KEY")


def _dummies(*names: str) -> dict[str, str]:
    return {name: dummy_for(name) for name in names}
