"""What a field is for, judged by its name: a JSON key, header, query parameter, form field or XML element."""

import re
from enum import IntEnum, auto
from functools import lru_cache


class Role(IntEnum):
    SECRET = auto()
    # A name such as `token` or `key`, which holds a secret in some places and ordinary data in others.
    MAYBE_SECRET = auto()
    ACCOUNT = auto()
    ID = auto()
    # An id that the client may have made up.
    CLIENT_ID = auto()
    BLOB = auto()
    TIME = auto()
    EXPIRY = auto()
    PADDING = auto()
    STOPWATCH = auto()
    MODEL = auto()
    # Prompts, answers and tool data.
    CONTENT = auto()
    OTHER = auto()


# Keys whose object the user or the model designed, so that the names inside it mean nothing to us.
USER_DATA = """input args arguments parameters properties schema input_schema inputSchema output_schema outputSchema
    parametersJsonSchema responseSchema responseJsonSchema functionResponse function_response json
    structuredContent variables guided_json parameter_definitions""".split()  # noqa: SIM905
# The same, for a list of such objects.
USER_LISTS = ["examples", "input_examples", "tool_results"]

# The first match wins. Each pattern must match the end of a name in snake_case, from the start of a word.
_RULES = {
    Role.BLOB: r"""(page|next|continuation|resume|sync)_token|encrypted_\w+|redacted_content|cursor
        |(?<!amz_)(?<!goog_)signature""",
    Role.SECRET: r"""api_?(key|token|secret)(_\d+)?|authorization|passw(or)?d|passphrase|client_assertion|code_verifier
        |(access|refresh|id|auth|authorization|bearer|session|security|subject|identity|private|metadata)_token
        |(secret|private|access|subscription|virtual|license|master|auth|functions)_key|access_key_id
        |(client|app|webhook|signing|access|consumer)_secret|(amz|goog)_(signature|credential)|aws_?access_?key_?id""",
    Role.MAYBE_SECRET: r"key|token|secret|credentials?|auth|authentication|jwt|assertion|^sig|^code",
    Role.ACCOUNT: r"""(org|organi[sz]ation|project|account|tenant|workspace|subscription|team)(_(id|uuid|number))?
        |region|^space_id|^client_id|^role_name""",
    Role.MODEL: r"model(_?(id|name|version))?|^provider_id|version|beta",
    Role.CLIENT_ID: r"(call|tool_use|session|trace|span)_id|^(x_)?(client_)?(event|request|run)_id",
    Role.ID: r"""(?<!custom_)ids?|arn|uuid|requestid|fingerprint|etag|handle|session
        |^(rid|name|container|conversation|batch|operation)""",
    Role.EXPIRY: r"expir\w+",
    Role.PADDING: r"^obfuscation|^p",
    Role.STOPWATCH: r"^(prompt|predicted)_(ms|per_token_ms|per_second)",
    Role.TIME: r"at|time|timestamp|^(created|updated|modified|ts|ts_[mun]s|not_before)",
    Role.CONTENT: r"""content|text|prompt|system|instructions|description|query|thinking|reasoning|delta|transcript
        |output|result|response|completion|stdout|stderr|partial_json|title|snippet|documents|texts|inputs|custom_id|"""
    + "|".join(USER_DATA + USER_LISTS),
}
_ROLE = re.compile(
    "|".join(rf"(?P<{role.name}>(?:\w*_)?(?:{names}))" for role, names in _RULES.items()),
    re.VERBOSE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")


def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).strip("_").lower()


@lru_cache(maxsize=8192)
def role_of(lead: bytes) -> tuple[Role, str]:
    """The role and the name in snake_case. `lead` is a field's name, with any punctuation around it."""
    name = snake_case(lead[-100:].decode(errors="replace"))
    found = _ROLE.fullmatch(name)
    return Role[found.lastgroup] if found and found.lastgroup else Role.OTHER, name
