"""The environment variables that steer native clients and child processes to the gate, and what they replaced."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

# As JSON: the gate, the caller's token, and each changed variable's real value beside a checksum of ours.
GUARD = "REPLAYER_GUARD"
BUNDLE_PREFIX = "replayer-roots-"
CA_NAMES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")
# requests and boto3 let these override the roots that a program chose, so they are set only for marked tests.
OVERRIDING_CA_NAMES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
ALL_CA_NAMES = (*CA_NAMES, *OVERRIDING_CA_NAMES)


def _spellings(*names: str) -> tuple[str, ...]:
    return names if os.name == "nt" else (*names, *map(str.lower, names))


PROXY_NAMES = _spellings("HTTP_PROXY", "HTTPS_PROXY")
_NO_PROXY_NAMES = _spellings("NO_PROXY")
_GRPC_PROXY, _NO_GRPC_PROXY = "grpc_proxy", "no_grpc_proxy"
NETWORK_NAMES = (*PROXY_NAMES, *_NO_PROXY_NAMES, _GRPC_PROXY, _NO_GRPC_PROXY, *ALL_CA_NAMES)
NAMES = (*NETWORK_NAMES, "PYTHONPATH", "NODE_OPTIONS", "BUN_OPTIONS", GUARD)
_HERE = os.path.dirname(__file__)  # noqa: PTH120 - pathlib is slow for a child to import
JAVASCRIPT_HOOKS = os.path.join(_HERE, "redirect.cjs")  # noqa: PTH118
# With this on its path, a Python process loads site/sitecustomize.py.
SITE = os.path.join(_HERE, "site")  # noqa: PTH118


class GateAddress(NamedTuple):
    port: int
    certificate_file: str
    # The roots that count where SSL_CERT_FILE names none.
    usual_roots: tuple[str, ...]


def steering_variables(
    environ: Mapping[str, str], gate: GateAddress, token: str, *, is_hidden: bool = False
) -> dict[str, str]:
    """What to set in `environ`, which may already hold an earlier result. `token` says whose child the reader is.

    With `is_hidden`, a Python child takes them out of its `os.environ` again.
    """
    return _steering(tuple(map(environ.get, NAMES)), gate, token, is_hidden)


@lru_cache(maxsize=32)
def _steering(values: tuple[str | None, ...], gate: GateAddress, token: str, is_hidden: bool) -> dict[str, str]:
    real = without_steering({name: value for name, value in zip(NAMES, values) if value is not None}, gate.port)  # noqa: B905
    ca_names = [*CA_NAMES, *(name for name in OVERRIDING_CA_NAMES if not is_hidden or name in real)]
    login = f"{token}:x@" if token else ""
    node_redirect = "--require " + json.dumps(JAVASCRIPT_HOOKS, ensure_ascii=False)
    # Bun takes quotes only around a whole option.
    bun_redirect = json.dumps(f"--preload={JAVASCRIPT_HOOKS}", ensure_ascii=False)
    ours = {
        **dict.fromkeys(PROXY_NAMES, f"http://{login}127.0.0.1:{gate.port}"),
        # The gate decides for every host. Some systems take an empty variable for an unset one, and use their own list.
        **dict.fromkeys(_NO_PROXY_NAMES, "replayer.invalid"),
        **dict.fromkeys(ca_names, bundle_for(real, gate)),
        "PYTHONPATH": os.pathsep.join(filter(None, [SITE, real.get("PYTHONPATH")])),
        "NODE_OPTIONS": " ".join(filter(None, [node_redirect, real.get("NODE_OPTIONS")])),
        "BUN_OPTIONS": " ".join(filter(None, [bun_redirect, real.get("BUN_OPTIONS")])),
    }
    # gRPC prefers these two where they are set.
    for name, usual in ((_GRPC_PROXY, "HTTPS_PROXY"), (_NO_GRPC_PROXY, "NO_PROXY")):
        ours.update({name: ours[usual]} if name in real else {})
    changed = {name: (real.get(name), _checksum(value)) for name, value in ours.items()}
    note = {"gate": gate, "token": token, "changed": changed, "outer": real.get(GUARD), "hidden": is_hidden}
    return {**ours, GUARD: json.dumps(note, separators=(",", ":"))}


def guard_note(environ: Mapping[str, str]) -> dict[str, Any] | None:
    return json.loads(environ[GUARD]) if environ.get(GUARD) else None


def _still_ours(environ: Mapping[str, str], note: dict[str, Any]) -> dict[str, str | None]:
    """The real values of the variables that nobody has changed since the guard did."""
    changed = note["changed"].items()
    return {name: real for name, (real, ours) in changed if name in environ and _checksum(environ[name]) == ours}


def _checksum(value: str) -> int:
    return crc32(os.fsencode(value))


def without_steering(environ: Mapping[str, str], port: int | None = None) -> dict[str, str]:
    """`environ` as it would be without the gate at `port`, or without any. What was changed since stays changed."""
    real = dict(environ)
    while (note := guard_note(real)) and port in (None, note["gate"][0]):
        for name, before in {**_still_ours(real, note), GUARD: note["outer"]}.items():
            del real[name]
            real.update({} if before is None else {name: before})
    return real


def root_files(environ: Mapping[str, str], usual_roots: tuple[str, ...]) -> tuple[str, ...]:
    """The files of certificates that any of the user's clients would trust."""
    # Absolute, since tests change the working directory.
    named = [os.path.abspath(environ.get(name, "")) for name in ALL_CA_NAMES]  # noqa: PTH100
    files = named if os.path.isfile(named[0]) else [*named, *usual_roots]  # noqa: PTH113
    return tuple(dict.fromkeys(filter(os.path.isfile, files)))


def read_roots(files: tuple[str, ...]) -> bytes:
    """A file that can't be read is one that no client could trust either."""
    from pathlib import Path

    return b"\n".join(Path(file).read_bytes() for file in files if os.access(file, os.R_OK))


def bundle_for(environ: Mapping[str, str], gate: GateAddress) -> str:
    """Our certificate and the real roots, so that a client which has read the file can still reach real hosts."""
    return _bundle(gate, tuple((name, environ[name]) for name in ALL_CA_NAMES if name in environ))


@lru_cache(maxsize=16)
def _bundle(gate: GateAddress, variables: tuple[tuple[str, str], ...]) -> str:
    from pathlib import Path

    roots = root_files(dict(variables), gate.usual_roots)
    if len(roots) == 1 and Path(roots[0]).parent == Path(gate.certificate_file).parent:
        return roots[0]
    content = read_roots((gate.certificate_file, *roots))
    bundle = Path(gate.certificate_file).with_name(f"{BUNDLE_PREFIX}{crc32(content):08x}.pem")
    if not bundle.exists():
        partial = bundle.with_suffix(f".{os.urandom(4).hex()}")
        partial.write_bytes(content)
        partial.replace(bundle)
    return str(bundle)
