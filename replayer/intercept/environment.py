"""The environment variables that steer clients and child processes to a proxy of ours."""

import json
import os
from functools import lru_cache
from pathlib import Path

from replayer.authority import OTHER_CA_NAMES, authority
from replayer.intercept.swapping import Encoded, decoded, encoded, value_of
from replayer.settings import Settings

PROXY_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CA_NAMES = ("SSL_CERT_FILE", *OTHER_CA_NAMES)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CHILDREN = Path(__file__).parent / "children"


def proxy_variables(proxy_url: str, settings: Settings, *, capture_loopback: bool) -> dict[str, str]:
    return dict.fromkeys(PROXY_NAMES, proxy_url) | decoded(companions(settings, capture_loopback=capture_loopback))


def companions(settings: Settings, *, capture_loopback: bool) -> Encoded:
    """What goes with the proxy variables, and is the same for most tests."""
    return _companions(settings.passthrough, capture_loopback, value_of("PYTHONPATH"), value_of("NODE_OPTIONS"))


@lru_cache(maxsize=32)
def _companions(
    passthrough: tuple[str, ...], capture_loopback: bool, python_path: str | None, node_options: str | None
) -> Encoded:
    direct = [host.removeprefix("*") for host in passthrough]
    no_proxy = ",".join(direct if capture_loopback else [*direct, *_LOOPBACK])
    # Clients load this file each time one is built, so it holds the real roots only where they are needed.
    bundle = str(authority().bundle_file if direct else authority().certificate_file)
    node_redirect = f"--require {json.dumps(str(_CHILDREN / 'redirect.cjs'), ensure_ascii=False)}"
    return encoded(
        {
            **dict.fromkeys(_CA_NAMES, bundle),
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_CHILDREN), python_path])),
            "NODE_OPTIONS": " ".join(filter(None, [node_redirect, node_options])),
        }
    )
