"""The environment variables that steer clients and child processes to a proxy of ours."""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from replayer.authority import authority
from replayer.settings import Settings

PROXY_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CA_NAMES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CHILDREN = Path(__file__).parent / "children"

Variables = Mapping[str, str | None]


def proxy_variables(proxy_url: str, settings: Settings, *, capture_loopback: bool) -> dict[str, str]:
    inherited = os.environ.get("PYTHONPATH"), os.environ.get("NODE_OPTIONS")
    return dict.fromkeys(PROXY_NAMES, proxy_url) | _companions(settings.passthrough, capture_loopback, *inherited)


@lru_cache(maxsize=32)
def _companions(
    passthrough: tuple[str, ...], capture_loopback: bool, python_path: str | None, node_options: str | None
) -> dict[str, str]:
    direct = [host.removeprefix("*") for host in passthrough]
    no_proxy = ",".join(direct if capture_loopback else [*direct, *_LOOPBACK])
    # Clients load this file each time one is built, so it holds the real roots only where they are needed.
    bundle = str(authority().bundle_file if direct else authority().certificate_file)
    node_redirect = f"--require {json.dumps(str(_CHILDREN / 'redirect.cjs'), ensure_ascii=False)}"
    return {
        **dict.fromkeys(_CA_NAMES, bundle),
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_CHILDREN), python_path])),
        "NODE_OPTIONS": " ".join(filter(None, [node_redirect, node_options])),
    }


def swap(variables: Variables) -> dict[str, str | None]:
    """Set the variables (None unsets one), and return what they were."""
    before = {name: os.environ.get(name) for name in variables}
    for name, value in variables.items():
        _put(name, value)
    return before


def restore(before: Variables, ours: Variables) -> None:
    """A variable that someone else has changed since is theirs now."""
    for name, value in before.items():
        if os.environ.get(name) == ours[name]:
            _put(name, value)


def _put(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
