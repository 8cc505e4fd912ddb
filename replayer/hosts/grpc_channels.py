"""What gRPC channels have chosen for their own way out. The gate stands in for them, so it makes the same choices."""

from collections.abc import Mapping

from replayer.hosts.way_out import Proxy, Target, proxy_for

# By host, the proxy that a channel's options name. Empty where they turn proxies off.
proxies: dict[str, str] = {}
# The certificates, as PEM, that channels were told to trust.
roots: set[bytes] = set()


def grpc_proxy_for(target: Target, environ: Mapping[str, str]) -> Proxy | None:
    """gRPC has variables of its own, and takes the same proxy with TLS or without."""
    names = ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
    url = proxies.get(target.host, next(filter(None, map(environ.get, names)), ""))
    exempt = environ.get("no_grpc_proxy") or environ.get("no_proxy") or environ.get("NO_PROXY", "")
    return proxy_for(target, {f"{target.scheme}_proxy": url, "no_proxy": exempt})
