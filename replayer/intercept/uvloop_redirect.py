"""uvloop resolves and connects in C. These two methods bring it back to Python's sockets, where the redirect is."""

import socket
import threading
from typing import Any

from replayer.intercept.scope import responsible
from replayer.server.listener import THREAD_NAME


def redirect_uvloop() -> None:
    try:
        from uvloop import Loop
    except ImportError:
        return
    getaddrinfo, create_connection = Loop.getaddrinfo, Loop.create_connection

    def is_steered() -> bool:
        return responsible()[0] is not None and threading.current_thread().name != THREAD_NAME

    async def resolve(loop: Loop, host: Any, port: Any, **options: Any) -> Any:
        if is_steered():
            return await loop.run_in_executor(None, lambda: socket.getaddrinfo(host, port, **options))
        return await getaddrinfo(loop, host, port, **options)

    async def connect(loop: Loop, factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
        if host is None or not is_steered():
            return await create_connection(loop, factory, host, port, **options)
        client = await loop.run_in_executor(None, socket.create_connection, (host, port))
        if options.get("ssl") and options.get("server_hostname") is None:
            options["server_hostname"] = host
        options = {name: value for name, value in options.items() if name.startswith(("ssl", "server_"))}
        return await create_connection(loop, factory, sock=client, **options)

    Loop.getaddrinfo = resolve  # type: ignore[method-assign,assignment]
    Loop.create_connection = connect  # type: ignore[method-assign,assignment]
