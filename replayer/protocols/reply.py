"""What a reply says, whatever its protocol. Folds return these classes and builders take them."""

from typing import Any

from msgspec import Struct, field

from replayer.errors import UsageError


class ToolCall(Struct, forbid_unknown_fields=True, repr_omit_defaults=True):
    name: str
    # A string is sent as it is, so it can be broken JSON. A fold gives a string only for what is no JSON object.
    arguments: dict[str, Any] | str = field(default_factory=dict)
    # Left empty, a builder makes one up.
    id: str = ""


class Usage(Struct, forbid_unknown_fields=True, repr_omit_defaults=True):
    """Token counts, each as the provider's own field has it. Providers differ on whether one includes another."""

    input: int = 0
    output: int = 0
    # Read from the prompt cache.
    cached: int = 0
    reasoning: int = 0


class Error(Struct, forbid_unknown_fields=True, repr_omit_defaults=True):
    # 200 means that the reply began well, and the error came inside it.
    status: int = 500
    message: str = "The provider failed."
    # The provider's own name for the error. Left empty, a builder takes the usual one for the status.
    code: str = ""


class Reply(Struct, forbid_unknown_fields=True, repr_omit_defaults=True):
    """`Reply("Sunny")`, `Reply(tool_calls=[ToolCall("weather", {"city": "Paris"})])` or `Reply(error=Error(429))`."""

    text: str = ""
    reasoning: str = ""
    # Encrypted reasoning or its signature: the blob that a client must send back intact.
    signature: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    # "stop", "tool_calls", "length" and "content_filter" are translated for each protocol. Any other word is sent
    # as it is, and "" sends no reason. Left out, it follows from the other fields.
    stop: str | None = None
    usage: Usage = field(default_factory=Usage)
    error: Error | None = None

    def __post_init__(self) -> None:
        calls = self.tool_calls
        for expected, is_valid in {
            "text, reasoning and signature as strings": all(
                isinstance(value, str) for value in (self.text, self.reasoning, self.signature)
            ),
            "tool_calls=[ToolCall(name, arguments)]": isinstance(calls, list | tuple)
            and all(isinstance(call, ToolCall) for call in calls),
            "usage=Usage(input, output)": isinstance(self.usage, Usage),
            "error=Error(status, message)": isinstance(self.error, Error | None),
        }.items():
            if not is_valid:
                raise UsageError(f"Reply takes {expected}")
        if self.stop is None:
            self.stop = "" if self.error else "tool_calls" if calls else "stop"
