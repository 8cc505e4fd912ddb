"""What every builder needs: the call that it answers, made-up ids, and text cut into deltas."""

import re
from hashlib import sha256
from typing import Any, NamedTuple

from replayer.cassette import jsontext
from replayer.errors import UsageError
from replayer.protocols import loose
from replayer.protocols.loose import Json
from replayer.protocols.reply import Reply, ToolCall

CREATED = 1_700_000_000
CREATED_ISO = "2023-11-14T22:13:20Z"


class Call(NamedTuple):
    body: Json
    model: str
    streamed: bool
    serial: int
    path: str
    # Its host and its user agent, for the providers that copy a protocol with changes.
    parties: str

    def id(self, prefix: str, index: int = 0) -> str:
        """The same in every run, and different in every turn."""
        return prefix + sha256(f"{prefix} {self.serial} {index}".encode()).hexdigest()[:24]


def deltas(text: str) -> list[str]:
    """A word at a time. JSON also breaks after a colon, so that no single piece of it parses."""
    return re.findall(r"\s*[^\s:]+:?|\s*:|\s+", text)


def asked_for(*given: Any, usual: int) -> int:
    """How many of something a request asks for, in the first of these fields that it has."""
    return next((value for value in given if loose.number(value) > 0), usual)


def vector(*size: Any) -> list[float]:
    """An embedding of length 1, so that a similarity can be worked out."""
    return [1.0] + [0.0] * (asked_for(*size, usual=8) - 1)


def input_count(given: Any) -> int:
    """A list of numbers is one text, as tokens."""
    return len(given) if isinstance(given, list) and given and not isinstance(given[0], int) else 1


def arguments_text(tool: ToolCall) -> str:
    if isinstance(tool.arguments, str):
        return tool.arguments
    try:
        return jsontext.dump(tool.arguments).decode()
    except TypeError as error:
        raise UsageError(f"the arguments of {tool.name} are not JSON: {error}") from None


def arguments_object(tool: ToolCall) -> Json:
    parsed = loose.arguments(arguments_text(tool))
    if isinstance(parsed, str):
        raise UsageError(f"this reply carries tool arguments as a JSON object, and those of {tool.name} are not one")
    return parsed


def stop_word(reply: Reply, words: dict[str, str]) -> str | None:
    """The protocol's word for the reply's stop reason. `words` maps the protocol's words to ours."""
    return next((theirs for theirs, ours in words.items() if ours == reply.stop), reply.stop or None)
