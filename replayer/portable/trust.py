"""Making TLS clients trust Replayer's authority.

Loading the public roots takes longer than a whole replayed test, and some clients do it for each connection. So a
marked test's context gets them only when it first meets a host that is not captured.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .director import director
from .native import native, process_environ
from .patching import argument
from .variables import ALL_CA_NAMES, BUNDLE_PREFIX, without_steering

_POSTPONED, _TRUSTED = "_replayer_roots", "_replayer_authority"
_CERTIFI = os.path.join("certifi", "cacert.pem")  # noqa: PTH118 - pathlib is slow for a child to import
# A client that was built before the guard went up has read one of these.
_MACHINES_OWN = frozenset(map(without_steering(os.environ).get, ALL_CA_NAMES))


def is_public_bundle(file: object) -> bool:
    """Any other file is the program's own choice, and the test must fail if it can't be read."""
    name = str(file)
    return (name.endswith(_CERTIFI) or BUNDLE_PREFIX in name or name in _MACHINES_OWN) and os.path.isfile(name)  # noqa: PTH113


def load_verify_locations(original: Callable[..., Any]) -> Callable[..., Any]:
    def load(context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        if cadata is None and is_public_bundle(cafile):
            vars(context).setdefault(_POSTPONED, {})[cafile, capath] = partial(original, cafile=cafile, capath=capath)
        else:
            original(context, cafile, capath, cadata)

    return load


def set_default_verify_paths(original: Callable[..., Any]) -> Callable[..., Any]:
    def load(context: Any) -> None:
        import ssl

        if is_public_bundle(bundle := os.environ.get("SSL_CERT_FILE")):
            context.load_verify_locations(bundle, ssl.get_default_verify_paths().capath)
        else:
            original(context)

    return load


def usual_verify_paths(original: Callable[..., Any]) -> Callable[..., Any]:
    def load(*args: Any, **kwargs: Any) -> Any:
        # Not unset, since another thread's OpenSSL may be reading the environment, and only a replacement is safe.
        name, usual = sys.modules["_ssl"].get_default_verify_paths()[:2]
        if name not in native.laid:
            return original(*args, **kwargs)
        with native.showing({**native.laid, name: process_environ.get(name, usual)}):
            return original(*args, **kwargs)

    return load


def _load_postponed(context: Any) -> None:
    # Each is forgotten only once it is loaded, since another thread may be about to shake hands.
    postponed = vars(context).get(_POSTPONED, {})
    for place, load in tuple(postponed.items()):
        load(context)
        postponed.pop(place, None)


def _trusting(original: Callable[..., Any], hostname_position: int) -> Callable[..., Any]:
    def wrap(context: Any, *args: Any, **kwargs: Any) -> Any:
        host = argument(args, kwargs, hostname_position, "server_hostname")
        host = host.decode() if isinstance(host, bytes) else host
        if vars(context).get(_POSTPONED) and not (host and director().hides(host.lower(), 0)):
            _load_postponed(context)
        authority = director().certificate_file() if host else None
        if authority and vars(context).get(_TRUSTED) != authority and director().is_guarded():
            context.load_verify_locations(authority)
            vars(context)[_TRUSTED] = authority
        return original(context, *args, **kwargs)

    return wrap


wrap_bio, wrap_socket = partial(_trusting, hostname_position=3), partial(_trusting, hostname_position=4)


def with_roots(original: Callable[..., Any]) -> Callable[..., Any]:
    def use(context: Any, /, *args: Any, **kwargs: Any) -> Any:
        if issubclass(type(context), sys.modules["_ssl"]._SSLContext):
            _load_postponed(context)
        return original(context, *args, **kwargs)

    return use
