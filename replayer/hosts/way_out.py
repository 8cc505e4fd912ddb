"""The way out: the company proxy that the real environment names, or else Windows' settings."""

import ipaddress
import sys
from base64 import b64encode
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from replayer.errors import UsageError
from replayer.portable.loopback import is_loopback

DEFAULT_PORTS = {"http": 80, "https": 443}


class Target(NamedTuple):
    scheme: str
    host: str
    port: int
    # With the query.
    path: str

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"


class Proxy(NamedTuple):
    address: Target
    authorization: str | None


def parse_target(url: str) -> Target:
    """Raises ValueError unless `url` is an http(s) or ws(s) URL."""
    parts = urlsplit(url)
    scheme = parts.scheme.replace("ws", "http")
    if scheme not in DEFAULT_PORTS or not parts.hostname:
        raise ValueError("not an http or https URL")
    return Target(scheme, parts.hostname, parts.port or DEFAULT_PORTS[scheme], parts.path.rstrip("/"))


def _system_proxy(target: Target, environ: Mapping[str, str]) -> str:
    """The URL in Windows' settings. Python's clients follow those where no proxy variable is set."""
    if sys.platform == "win32" and not any(name.lower().endswith("_proxy") for name in environ):
        from urllib import request

        url: str = request.getproxies_registry().get(target.scheme, "")  # type: ignore[attr-defined]
        if url.startswith("http") and not request.proxy_bypass_registry(target.host):  # type: ignore[attr-defined]
            return url
    return ""


def proxy_for(target: Target, environ: Mapping[str, str]) -> Proxy | None:
    def variable(name: str) -> str:
        return environ.get(name) or environ.get(name.upper(), "")

    name = f"{target.scheme}_proxy" if variable(f"{target.scheme}_proxy") else "all_proxy"
    url = variable(name) or _system_proxy(target, environ)
    if not url or is_loopback(target.host) or any(_exempts(entry, target) for entry in variable("no_proxy").split(",")):
        return None
    url = url if "://" in url else f"http://{url}"
    try:
        address, parts = parse_target(url), urlsplit(url)
    except ValueError:
        raise UsageError(f"{name.upper()} must name an http or https proxy") from None
    if parts.username is None:
        return Proxy(address, None)
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return Proxy(address, f"Basic {b64encode(login.encode()).decode()}")


def _exempts(no_proxy_entry: str, target: Target) -> bool:
    entry = no_proxy_entry.strip().lower()
    try:
        return ipaddress.ip_address(target.host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = "." + entry.lstrip("*.")
        return entry == "*" or f".{target.host}".endswith(domain) or f".{target.host}:{target.port}".endswith(domain)
