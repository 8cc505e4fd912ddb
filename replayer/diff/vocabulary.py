"""Which names in a reply come and go with the model's choices. Any other name that comes or goes is the provider's.

Gateways mix the protocols' words, so those of every protocol count in any reply.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from replayer.protocols.detect import protocols
from replayer.protocols.fields import Role
from replayer.protocols.reply import Reply

_ALL = [protocol.vocabulary for protocol in protocols()]

# Never compared.
PADDING = frozenset(
    place.partition(".")[0]
    for protocol in protocols()
    for place, role in protocol.fields.roles.items()
    if role in (Role.PADDING, Role.STOPWATCH)
)
TOOL_ARGUMENTS = frozenset({"arguments", "args", "input"})
OPAQUE = TOOL_ARGUMENTS.union(*(words.opaque for words in _ALL))
HISTORY = tuple(dict.fromkeys(key for words in _ALL for key in words.history))
CONVERSATION = frozenset(HISTORY).union(*(words.asides for words in _ALL))
SAME_EVENT = {name: same for words in _ALL for name, same in words.same_events.items()}
# Values that measure time.
TIMING = re.compile(r"created|.*(?:_at|_time|_duration|_ms|Time|Latency|[Tt]imestamp)|latencyMs|sequence_number")


def traits_of(reply: Reply) -> frozenset[str]:
    traits = {
        "text": reply.text,
        "reasoning": reply.reasoning,
        "thought": reply.reasoning or reply.signature,
        "tool": reply.tool_calls or reply.stop == "tool_calls",
        "arguments": any(call.arguments for call in reply.tool_calls),
    }
    return frozenset(name for name, value in (traits | {"anything": any(traits.values())}).items() if value)


@lru_cache(maxsize=4096)
def is_optional(name: str) -> bool:
    """`name` is a field, or a type in brackets."""
    return _is_among(name, (words.optional for words in _ALL))


@lru_cache(maxsize=4096)
def traits_behind(name: str) -> frozenset[str]:
    return frozenset(trait for words in _ALL for trait, signs in words.signs.items() if _is_among(name, [signs]))


def goes_with_stop(name: str) -> bool:
    return _is_among(name, (words.stop_signs for words in _ALL))


def _is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(pattern, name, re.VERBOSE) for pattern in patterns if pattern)
