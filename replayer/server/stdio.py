"""Which children `stdio` names. portable/stdio.py asks here, and then starts a relay that brings the ticket."""

import asyncio
import json
import os
import re
import shlex
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import PurePath
from urllib.parse import quote
from weakref import WeakValueDictionary

from replayer.cassette import jsontext, stdio
from replayer.playback.sent import SentRequest
from replayer.scrub.secrets.commands import without_secrets
from replayer.server.receivers import GateState, Receiver, Refuser
from replayer.server.stdio_relay import RelayConnection

# What differs between machines in a program's name: its folder, the version of Python, and Windows' ending.
_NOT_THE_NAME = re.compile(r"(?i).*[/\\]|(?:(?<=python)[\d.]*t?)?(?:\.(?:exe|cmd|bat|com))?$")


class _Launch(asyncio.Protocol):
    """The connection of a hook that waits for its relay to come."""

    def __init__(self, transport: asyncio.Transport, receiver: Receiver, words: list[str], inherits: bool) -> None:
        self.transport = transport
        self.receiver = receiver
        self.words = words
        self.inherits = inherits


_launches: WeakValueDictionary[str, _Launch] = WeakValueDictionary()


def take(gate: GateState, transport: asyncio.Transport, question: str) -> None:
    kind, sender, _, details = question.split(" ", 3)
    about = json.loads(details)
    if kind == "RELAY" and (launch := _launches.pop(sender, None)):
        _join(gate, transport, launch, about["environ"], about["at"])
        launch.transport.close()
        return
    receiver = gate.admit(sender.strip("-"))
    if kind == "STDIO" and receiver and not isinstance(receiver, Refuser):
        words = _split(about["command"]) if isinstance(about["command"], str) else about["command"]
        if _is_named(words, receiver.playback.settings.stdio):
            ticket = os.urandom(16).hex()
            launch = _launches[ticket] = _Launch(transport, receiver, words, about["inherits"])
            transport.set_protocol(launch)
            transport.write(f"{ticket}\n".encode())
            return
    transport.close()


def _join(gate: GateState, transport: asyncio.Transport, launch: _Launch, environ: dict[str, str], at: float) -> None:
    program, *given = (os.fsencode(word).decode(errors="replace") for word in launch.words)
    arguments, secrets = without_secrets(given, environ, gate.environ() if launch.inherits else {})
    url, body = stdio.url_of(quote(_name_of(program))), jsontext.dump({"arguments": arguments})
    request = SentRequest(stdio.METHOD, url, {"content-type": "application/json"}, body)
    transport.set_protocol(RelayConnection(gate, transport, launch.receiver, request, secrets, at))


def _split(line: str) -> list[str]:
    """The variables with which a shell's line may start count as its last arguments."""
    try:
        words = shlex.split(line, posix=os.name == "posix")
    except ValueError:
        words = line.split()
    variables = list(takewhile(re.compile(r"\w+=").match, words))
    return words[len(variables) :] + variables


def _is_named(words: list[str], patterns: tuple[str, ...]) -> bool:
    tails = (words[1:], [PurePath(word).name if PurePath(word).is_absolute() else word for word in words[1:]])
    lines = (" ".join([name, *tail]) for first in words[:1] for name in (first, _name_of(first)) for tail in tails)
    return any(fnmatchcase(line, pattern) for line in lines for pattern in patterns)


def _name_of(program: str) -> str:
    return _NOT_THE_NAME.sub("", program.strip('"'))
