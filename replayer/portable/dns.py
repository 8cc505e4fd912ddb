"""Name lookups. A captured host gets a stand-in address, so that no DNS query goes out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, count
from typing import Any
from zlib import crc32

from .director import director
from .patching import argument

# The first are reserved for documentation (RFC 5737), so a client that gets past every hook still reaches nobody.
_RESERVED, _LOOPBACK = "198.51.100.", "127.82."
_FIRST, _COUNT = 129, 126
_AF_INET = 2
_stand_ins: dict[str, str] = {}
# The name that each address was looked up by, with the port where the lookup had one.
_names: dict[tuple[str, int], str] = {}


def text(host: object) -> str:
    return (host.decode(errors="replace") if isinstance(host, bytes) else str(host or "")).lower()


def name_of(address: object, port: int) -> str:
    """The host that a client means when it connects to `address`."""
    host = text(address)
    return _names.get((host, port)) or _names.get((host, 0), host)


def is_stand_in(address: object) -> bool:
    return _stand_ins.get(_names.get((text(address), 0), "")) == text(address)


def without_stand_in(host: str) -> str:
    return name_of(host, 0) if is_stand_in(host) else host


def _stand_in(host: object, port: object = None) -> str | None:
    name = text(host)
    is_address = ":" in name or name.replace(".", "").isdecimal()
    if not name or is_address or not director().hides(name, _number(port)):
        return None
    if name not in _stand_ins:
        free = (address for address in _addresses_for(name) if _names.setdefault((address, 0), name) == name)
        _stand_ins.setdefault(name, next(free))
    return _stand_ins[name]


def _addresses_for(name: str) -> Iterator[str]:
    """The first follows from the name, so that it is the same in any process and in any order."""
    start = crc32(name.encode(errors="replace"))
    reserved = (f"{_RESERVED}{_FIRST + (start + step) % _COUNT}" for step in range(_COUNT))
    return chain(reserved, (f"{_LOOPBACK}{number // 256}.{number % 256}" for number in count(1)))


def in_no_range(original: Callable[..., Any]) -> Callable[..., Any]:
    """`is_private` and its relatives ask this too."""

    def contains(network: Any, other: Any) -> Any:
        return original(network, other) and not (network.prefixlen and is_stand_in(other))

    return contains


def _number(port: object) -> int:
    return int(str(port)) if str(port).isdecimal() else 0


def _remember(host: object, found: Any) -> Any:
    """Takes the result of any lookup, and gives it back."""
    if type(found) is str:
        addresses = [(found, 0)]
    elif type(found) is tuple:
        addresses = [(address, 0) for address in found[2]]
    else:
        addresses = [entry[4][:2] for entry in found] if type(found) is list else []
    name = text(host) if type(host) in (str, bytes) else ""
    for address, port in addresses if name and not is_stand_in(name) else ():
        # Without a port, a loopback address would take the name for every server on this machine.
        if name != address and (port or not str(address).startswith(("127.", "::1"))):
            _names[address, port] = name
    return found


def noting(original: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: _remember(argument(args, kwargs, 0, "host"), original(*args, **kwargs))


def noting_async(original: Callable[..., Any]) -> Callable[..., Any]:
    async def look_up(*args: Any, **kwargs: Any) -> Any:
        return _remember(argument(args, kwargs, 1, "host"), await original(*args, **kwargs))

    return look_up


def getaddrinfo(original: Callable[..., Any]) -> Callable[..., Any]:
    def look_up(host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0) -> Any:
        from _socket import AI_NUMERICHOST

        if not flags & AI_NUMERICHOST and (address := _stand_in(host, port)):
            return original(address, port, _AF_INET, type, proto, AI_NUMERICHOST)
        return _remember(host, original(host, port, family, type, proto, flags))

    return look_up


def gethostbyname(original: Callable[..., Any]) -> Callable[..., Any]:
    return lambda host: _stand_in(host) or _remember(host, original(host))


def with_aliases(original: Callable[..., Any]) -> Callable[..., Any]:
    def look_up(host: Any) -> Any:
        if address := text(host) if is_stand_in(host) else _stand_in(host):
            return name_of(address, 0), [], [address]
        return _remember(host, original(host))

    return look_up


def getnameinfo(original: Callable[..., Any]) -> Callable[..., Any]:
    def look_up(address: Any, flags: int) -> Any:
        from _socket import NI_NUMERICHOST

        if flags & NI_NUMERICHOST or not is_stand_in(address[0]):
            return original(address, flags)
        return name_of(address[0], 0), original(address, flags | NI_NUMERICHOST)[1]

    return look_up


def native_resolver(original: Callable[..., Any]) -> Callable[..., Any]:
    """For resolvers written in C. Given an address in place of a name, they send no query."""

    def resolve(resolver: Any, host: Any, *args: Any, **kwargs: Any) -> Any:
        return original(resolver, _stand_in(host) or host, *args, **kwargs)

    return resolve


def uvloop_getaddrinfo(original: Callable[..., Any]) -> Callable[..., Any]:
    async def look_up(loop: Any, host: Any, port: Any, **options: Any) -> Any:
        if address := _stand_in(host, port):
            return await original(loop, address, port, **{**options, "family": _AF_INET})
        return _remember(host, await original(loop, host, port, **options))

    return look_up
