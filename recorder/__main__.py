"""Obeys the parent's commands until the pipe closes."""

import asyncio
import logging
import signal

from recorder import fixes
from recorder.listener import Listener
from recorder.pipe import Pipe
from recorder.setup import set_up_mitmproxy


async def main() -> None:
    pipe = Pipe()
    certificate, key, trusted_file, trusted_folder, max_body, max_headers = await pipe.receive()
    addons = set_up_mitmproxy(certificate, key, trusted_file, trusted_folder, max_body)
    fixes.install(max_body, max_headers)
    pipe.announce_ready()

    listeners: dict[int, Listener] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            match await pipe.receive():
                case ("open", capture, call, port, keep_alive):
                    listeners[capture] = Listener(capture, pipe, addons, keep_alive)
                    tasks.create_task(pipe.reply(call, listeners[capture].open(port)))
                case ("sync", capture, call) if capture in listeners:
                    tasks.create_task(pipe.reply(call, listeners[capture].settle()))
                case ("sync", _, call):
                    pipe.send("done", call, None)
                case ("close", capture, call):
                    tasks.create_task(pipe.reply(call, listeners.pop(capture).close()))
                case ("decide", decision, value):
                    pipe.resolve(decision, value)


# The parent decides when a recording ends. A signal sent to all of its processes must not take the last events away.
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
# mitmproxy's log quotes traffic, which holds secrets.
logging.disable()
asyncio.run(main())
