"""A program that `stdio` names is not started. relay.py is, and the gate tells it whether to run the program."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from . import processes
from .director import director, exempted
from .native import process_environ
from .variables import without_steering

_RELAY = (sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "relay.py"))  # noqa: PTH118, PTH120
_POPEN = (
    "args",
    "bufsize",
    "executable",
    "stdin",
    "stdout",
    "stderr",
    "preexec_fn",
    "close_fds",
    "shell",
    "cwd",
    "env",
)
# Those of `subprocess`, which may be the module that is being imported.
_PIPE, _STDOUT, _DEVNULL = -1, -2, -3
_LONGEST_QUESTION = 1 << 17
_SECONDS_TO_START = 30


@contextmanager
def _relayed(options: dict[str, Any]) -> Iterator[dict[str, Any] | None]:
    """The options of `Popen` that start the relay instead, if it is to be."""
    import _socket

    gate, args = director().gate_for_stdio(), options.get("args")
    if gate is None or (words := _words(args)) is None or (environ := processes.decoded(options.get("env"))) is None:
        yield None
        return
    is_a_line = not isinstance(args, (list, tuple)) and (options.get("shell") or os.name == "nt")
    about = {"command": words[0] if is_a_line else words, "inherits": environ.keys() >= process_environ.keys()}
    with closing(_socket.socket()) as line:
        if not (ticket := _ticket(line, gate[0], f"STDIO {gate[1] or '-'} 0 {json.dumps(about)}\n")):
            yield None
            return
        own = {
            "args": words if isinstance(args, (list, tuple)) else words[0],
            "shell": bool(options.get("shell")),
            "executable": options.get("executable") and os.fsdecode(options["executable"]),
            # Recorded only where the client reads it.
            "stderr": options.get("stderr") if options.get("stderr") in (_PIPE, _STDOUT) else None,
            "has_locale": "LC_CTYPE" in environ,
        }
        # The program's own calls will not be made in replay, so they are no part of the recording.
        with exempted():
            yield {
                "args": [*_RELAY, str(gate[0]), ticket, json.dumps(own)],
                "env": without_steering(environ),
                # What the tests' own input holds differs with pytest's options.
                "stdin": _DEVNULL if options.get("stdin") is None else options["stdin"],
                "shell": False,
                "executable": None,
            }
            # The gate hangs up once the relay has come. Even a program that is killed at once has then been started.
            with suppress(OSError):
                line.recv(1)


def _ticket(line: Any, port: int, question: str) -> str:
    """Empty unless `stdio` names the program."""
    with exempted(), suppress(OSError):
        if len(question) < _LONGEST_QUESTION:
            line.settimeout(_SECONDS_TO_START)
            line.connect(("127.0.0.1", port))
            line.sendall(question.encode())
            return str(line.recv(64).decode().strip())
    return ""


def _words(args: Any) -> list[str] | None:
    """None for what `Popen` itself must judge."""
    try:
        return [os.fsdecode(word) for word in (args if isinstance(args, (list, tuple)) else [args])] or None
    except TypeError:
        return None


def starting(original: Callable[..., Any], env_position: int) -> Callable[..., Any]:
    steered = processes.starting(original, env_position)

    def start(process: Any, /, *args: Any, **kwargs: Any) -> Any:
        options = {**dict(zip(_POPEN, args)), **kwargs}  # noqa: B905
        with _relayed(options) as relay:
            if relay:
                options.update(relay)
                original(process, *map(options.pop, _POPEN[: len(args)]), **options)
                process.args = args[0] if args else kwargs["args"]
                return None
        return steered(process, *args, **kwargs)

    return start


def starting_async(original: Callable[..., Any], is_shell: bool) -> Callable[..., Any]:
    steered = processes.starting_async(original)

    async def start(loop: Any, protocol_factory: Any, *args: Any, **kwargs: Any) -> Any:
        command = args[0] if is_shell and args else args
        with _relayed({"stdin": _PIPE, "stderr": _PIPE, **kwargs, "args": command, "shell": is_shell}) as relay:
            if relay:
                return await loop.subprocess_exec(protocol_factory, *relay.pop("args"), **{**kwargs, **relay})
        return await steered(loop, protocol_factory, *args, **kwargs)

    return start
