"""Obeys the parent's commands until the pipe closes."""

import asyncio
import gc
import logging
import signal
import sys
from contextlib import suppress

from mitmproxy.utils.asyncio_utils import set_eager_task_factory

from recorder import fixes
from recorder.listener import Listener
from recorder.pipe import Pipe
from recorder.setup import Addons, set_up_mitmproxy


async def main() -> None:
    pipe = Pipe()
    certificate, key, trusted_file, trusted_folder, max_body, max_headers = await pipe.receive()
    addons = set_up_mitmproxy(certificate, key, trusted_file, trusted_folder, max_body)
    fixes.install(max_body, max_headers)
    # What is loaded by now stays for good, so no collection needs to walk it.
    gc.freeze()
    pipe.announce_ready()
    with set_eager_task_factory():
        await obey(pipe, addons)


async def obey(pipe: Pipe, addons: Addons) -> None:
    listeners: dict[int, Listener] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            match await pipe.receive():
                case ("open", capture, call, port, keep_alive, connect_seconds):
                    listeners[capture] = Listener(capture, pipe, addons, keep_alive, connect_seconds)
                    tasks.create_task(pipe.reply(call, listeners[capture].open(port)))
                case ("sync", capture, call) if capture in listeners:
                    tasks.create_task(pipe.reply(call, listeners[capture].settle()))
                case ("sync", _, call):
                    pipe.send("done", call, None)
                case ("close", capture, call):
                    tasks.create_task(pipe.reply(call, listeners.pop(capture).close()))
                case ("decide", decision, value):
                    pipe.resolve(decision, value)


def allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))


# The parent decides when a recording ends. A signal sent to all of its processes must not take the last events away.
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
# mitmproxy's log quotes traffic, which holds secrets.
logging.disable()
allow_many_connections()
asyncio.run(main())
