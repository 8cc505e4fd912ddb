"""Which parts of a provider's JSON are the application's content, and what the provider's own fields are for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Role(Enum):
    SECRET = auto()
    # A name such as `token` or `key`, which holds a secret in some places and ordinary data in others.
    MAYBE_SECRET = auto()
    ACCOUNT = auto()
    ID = auto()
    # The id of a reply as a whole, where a protocol gives that a form of its own.
    REPLY_ID = auto()
    # A tool call's id. The provider makes it, unless the client does.
    CALL_ID = auto()
    # Any other id that the client may have made up.
    CLIENT_ID = auto()
    BLOB = auto()
    TIME = auto()
    EXPIRY = auto()
    PADDING = auto()
    STOPWATCH = auto()
    MODEL = auto()
    OTHER = auto()


@dataclass(frozen=True, eq=False)
class Fields:
    """A place is a key, or `parent.key`, at any depth. Case, "_" and array indexes don't count.

    Whatever `words`, `objects` and `lists` don't name is envelope.
    """

    # A string, or a list of strings, at these places is content: a prompt or an answer.
    words: tuple[str, ...] = ()
    # An object at these places is content, to any depth: the application or the model chose its keys.
    objects: tuple[str, ...] = ()
    # So is each item of a list at these places.
    lists: tuple[str, ...] = ()
    # Places that are envelope all the same.
    envelope: tuple[str, ...] = ()
    # For the fields whose names don't tell their roles, as `id` and `created_at` do.
    roles: Mapping[str, Role] = field(default_factory=dict)
    # Ids in these roles that may not look random. Each pattern has two groups: the prefix, and the rest.
    id_forms: tuple[tuple[Role, bytes], ...] = ()
    # The types of the items whose `data` is an opaque blob, and no image or sound.
    blob_types: tuple[str, ...] = ()

    def __add__(self, more: "Fields") -> "Fields":
        return Fields(
            self.words + more.words,
            self.objects + more.objects,
            self.lists + more.lists,
            self.envelope + more.envelope,
            {**self.roles, **more.roles},
            self.id_forms + more.id_forms,
            self.blob_types + more.blob_types,
        )


# What providers have in common. It is all that is known of one that speaks no registered protocol.
COMMON = Fields(
    words=(
        *("content", "text", "texts", "prompt", "system", "instructions", "description", "title", "query"),
        *("input", "inputs", "documents", "thinking", "reasoning", "reasoning_content", "delta", "refusal"),
        *("output", "result", "response", "completion", "transcript", "snippet", "stdout", "stderr", "command"),
        *("arguments", "custom_id"),
    ),
    objects=(
        *("metadata", "attributes", "labels", "filters", "variables", "input", "args", "arguments", "json"),
        *("parameters", "properties", "schema", "input_schema", "output_schema", "structured_content", "logprobs"),
    ),
    lists=("examples", "input_examples", "documents", "logprobs"),
    roles={"tool_calls.id": Role.CALL_ID},
    id_forms=((Role.CALL_ID, rb"(call_|)([A-Za-z0-9]{8,9})"),),
)
