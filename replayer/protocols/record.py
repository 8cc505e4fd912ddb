"""The record that holds all that Replayer knows about one provider protocol."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from replayer.cassette import Framing, Request
from replayer.protocols import framing
from replayer.protocols.call import Call
from replayer.protocols.fields import COMMON, Fields
from replayer.protocols.loose import Json
from replayer.protocols.reply import Error, Reply
from replayer.protocols.tools import ToolItems


class Folder(NamedTuple):
    """How to read a reply."""

    # The document that the provider would have sent, had it not streamed.
    assemble: Callable[[list[Json]], Json]
    read: Callable[[Json], Reply]
    is_last: Callable[[Json], bool]
    problems: Callable[[list[Json]], Iterator[str]]
    # On a WebSocket, whether an event shows that a reply is under way.
    begins_reply: Callable[[Json], bool] = lambda event: False
    # The fields of a reply's usage that count tokens in, and tokens out, which its main two counts leave out.
    further_tokens: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())


class Socket(NamedTuple):
    """What a server with no script does on a WebSocket."""

    # Whether a client's message is one that the model answers.
    asks_for_reply: Callable[[Json], bool]
    # What the server says to any other message.
    acknowledgement: Callable[[Json], Json | None] = lambda message: None
    # What it says first of all.
    greeting: Callable[[Request], Json | None] = lambda request: None
    is_binary: bool = False


class Builder(NamedTuple):
    """How to write a reply."""

    whole: Callable[[Reply, Call], Json]
    # Every event of the reply. If it has an error, the closing events are left out.
    stream: Callable[[Reply, Call], Iterator[Json]]
    error_body: Callable[[Error], Json]
    error_event: Callable[[Error], Json]
    # None if the request asks for a whole reply.
    framing_of: Callable[[Request], Framing | None] = framing.as_asked
    chunk: Callable[[Framing, Json], bytes] = framing.event_chunk
    # Whether an event's `type` is also its name in the stream.
    names_events: bool = False
    # The field that counts a stream's events.
    counter: str | None = None
    over_http: bool = True
    socket: Socket | None = None


class Vocabulary(NamedTuple):
    """The names in a reply that come and go with the model's choices. Any other that does is the provider's change.

    Patterns are verbose regular expressions. They match a field's name, or an item's or event's type in brackets.
    """

    # The keys of a request that hold the conversation.
    history: tuple[str, ...] = ()
    # Further keys of a request that hold a part of it, such as tool results.
    asides: tuple[str, ...] = ()
    # The keys on the way from the top of a reply to its answer. Nothing on that way is empty without a reason.
    answers: tuple[str, ...] = ()
    # Keys whose type is compared, and not what is inside: that is data, or varies with what a tool found.
    opaque: tuple[str, ...] = ()
    # What a model may produce or not, with no other sign in its reply.
    optional: str = ""
    # What a reply lacks when it lacks a trait: "text", "reasoning", "thought", "tool", "arguments" or "anything".
    signs: Mapping[str, str] = {}
    # What goes with one stop reason and not with another.
    stop_signs: str = ""
    # Events of which a reply has one or the other.
    same_events: Mapping[str, str] = {}
    # Whether a reply repeats the settings of its request.
    repeats_settings: bool = False
    # Whether an event may come at any point in a turn.
    is_unordered: Callable[[str], bool] = lambda name: False


def _tool_call_ids(reply: Reply) -> list[str]:
    return [call.id for call in reply.tool_calls]


class Reuse(NamedTuple):
    """When a recorded call may stand in for a live one, although later calls go to the provider."""

    # Given the request's body: whether the provider keeps something, or acts on the world.
    leaves_state: Callable[[Json], bool] = lambda body: False
    # What the provider takes back without having made it. Any other id or blob in a reply, only it can make.
    free_values: Callable[[Reply], list[str]] = _tool_call_ids


class Caching(NamedTuple):
    """What a provider caches of a prompt. A change to any of it makes the cache miss from there on."""

    # The places that come before the conversation, in the provider's order, and the settings that count.
    head: tuple[str, ...]
    history: str = "messages"
    # Keys whose values reach the model as JSON text, so that the order of their own keys counts.
    verbatim: tuple[str, ...] = ()
    # The place that names the reply which a request follows, where the provider keeps the history.
    previous: str = ""
    # Whether the provider keeps the head too, so that such a request may leave it out.
    keeps_head: bool = False
    # The history as a list of messages, where it has shorter forms.
    as_messages: Callable[[Any], Any] = lambda history: history
    # Given what a client sent on a WebSocket: for each turn, the body of a request that would ask the same.
    on_socket: Callable[[list[Json]], Iterable[Json]] = lambda sent: ()


@dataclass(frozen=True, eq=False)
class Protocol:
    name: str
    # A verbose regular expression for the end of its paths.
    paths: str
    # Other APIs have such paths too. On an unknown host, the request must also hold this.
    evidence: bytes = rb""
    # How the `user-agent` of its SDKs starts. Whatever one of them calls is a provider.
    sdks: tuple[str, ...] = ()
    # Decides where protocols share a path.
    claims: Callable[[Request], bool] = lambda request: True
    # False for what a provider serves beside its models, such as files.
    is_model_call: bool = True
    fields: Fields = COMMON
    # Whether a whole body is the application's data, whatever `fields` say.
    is_data: Callable[[bytes], bool] = lambda body: False
    folder: Folder | None = None
    builder: Builder | None = None
    # For a call that is no conversation: a valid reply, or None if the path is not its own.
    answer: Callable[[Reply, Call], Json | None] | None = None
    # None if no call may be reused.
    reuse: Reuse | None = None
    # None if the provider caches no prompts.
    caching: Caching | None = None
    tools: tuple[ToolItems, ...] = ()
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    def has_path(self, path: str) -> bool:
        return re.search(f"(?:{self.paths})/?$", path, re.VERBOSE) is not None
