"""Loaded by Python child processes, through PYTHONPATH: sends clients that ignore proxy variables to the proxy.

The child may be any Python 3 without Replayer installed, so this uses the standard library alone.
"""

import os
import socket
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_getaddrinfo = socket.getaddrinfo
_connect = socket.socket.connect


def _proxy_port(host: object) -> "int | None":
    proxy = os.environ.get("https_proxy", "")
    name = host.decode() if isinstance(host, bytes) else str(host or "localhost")
    direct = ["localhost", "::1", "::", "0.0.0.0", socket.gethostname(), *os.environ.get("NO_PROXY", "").split(",")]
    is_direct = name.startswith("127.") or any(f".{name}".endswith(f".{item.lstrip('.')}") for item in direct if item)
    return None if is_direct or "127.0.0.1:" not in proxy else int(proxy.rpartition(":")[2])


def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):  # type: ignore[no-untyped-def]
    if type == socket.SOCK_STREAM and (proxy_port := _proxy_port(host)):
        return _getaddrinfo("127.0.0.1", proxy_port, socket.AF_INET, type, proto)
    return _getaddrinfo(host, port, family, type, proto, flags)


def connect(self, address):  # type: ignore[no-untyped-def]
    is_tcp = self.family in (socket.AF_INET, socket.AF_INET6) and self.type == socket.SOCK_STREAM
    if is_tcp and (proxy_port := _proxy_port(address[0])):
        address = ("127.0.0.1" if self.family == socket.AF_INET else "::ffff:127.0.0.1", proxy_port)
    return _connect(self, address)


socket.getaddrinfo = getaddrinfo
socket.socket.connect = connect  # type: ignore[method-assign]

# This file hides the interpreter's own sitecustomize, such as the one that coverage tools install.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
if (hidden := PathFinder.find_spec("sitecustomize")) and hidden.loader:
    hidden.loader.exec_module(module_from_spec(hidden))
