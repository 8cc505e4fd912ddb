"""What a field is: content or envelope by its place in a protocol, and its role by its name.

The names here are those that APIs share. One that only some protocol uses belongs in that protocol's record.
"""

import re
from functools import cache, lru_cache
from itertools import zip_longest
from typing import NamedTuple

from replayer.protocols.fields import Fields, Role
from replayer.scrub.text.tokens import Path

# The first match wins. Each pattern must match the end of a name in snake_case, from the start of a word.
_NAMES = {
    Role.BLOB: (
        r"(page|next|continuation|resume|sync)_token",
        r"encrypted_\w+|redacted_content|cursor",
        r"(?<!amz_)(?<!goog_)signature",
    ),
    Role.SECRET: (
        r"api_?(key|token|secret)(_\d+)?",
        r"authorization(_auxiliary)?|identity_header|passw(or)?d|passphrase|client_assertion|code_verifier",
        r"(access|refresh|id|auth|authorization|bearer|session|security|subject|identity|private|metadata)_token",
        r"(secret|private|access|subscription|virtual|license|master|auth|functions)_key",
        r"(client|app|webhook|signing|access|consumer)_secret",
        r"(amz|goog)_(signature|credential)|access_key_id|aws_?access_?key_?id",
    ),
    Role.MAYBE_SECRET: (r"key|token|secret|credentials?|auth|authentication|jwt|assertion", r"^(sig|code)"),
    Role.ACCOUNT: (
        r"(org|organi[sz]ation|project|account|tenant|workspace|subscription|team)(_(id|uuid|number))?",
        r"region|^(space_id|client_id|role_name)",
    ),
    Role.MODEL: (r"model(_?(id|name|version))?|^provider_id|version|beta",),
    Role.CALL_ID: (r"(call|tool_use)_id",),
    Role.CLIENT_ID: (r"(session|trace|span)_id", r"^(x_)?(client_)?(event|request|run)_id"),
    Role.ID: (
        r"ids?|arn|uuid|requestid|fingerprint|etag|handle|session",
        r"^(rid|name|container|conversation|batch|operation)",
    ),
    Role.EXPIRY: (r"expir\w+",),
    Role.TIME: (r"at|time|timestamp", r"^(created|updated|modified|ts|ts_[mun]s|not_before)"),
}
_ROLES = {role: re.compile(rf"(?:\w*_)?(?:{'|'.join(names)})") for role, names in _NAMES.items()}
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")

# For a text that has no content, such as a block of headers.
ALL_ENVELOPE = Fields()


class Label(NamedTuple):
    path: Path
    # The last key of the path as it is written, and in snake_case.
    key: bytes
    name: str
    role: Role
    is_content: bool


def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).strip("_").lower()


def letters(name: str) -> str:
    """One spelling for `api-key`, `api_key` and `apiKey`."""
    return re.sub(r"[^\w.]|_", "", name).lower()


@lru_cache(maxsize=8192)
def role_of(key: bytes) -> tuple[Role, str]:
    """The role that a name suggests, and the name in snake_case."""
    name = snake_case(key[-100:].decode(errors="replace"))
    return next((role for role, names in _ROLES.items() if names.fullmatch(name)), Role.OTHER), name


@lru_cache(maxsize=16384)
def label_of(path: Path, fields: Fields | None) -> Label:
    """`fields` is None for a text that is all content."""
    key = next((step for step in reversed(path) if isinstance(step, bytes)), b"")
    role, name = role_of(key)
    if fields is None:
        return Label(path, key, name, role, is_content=True)
    rules = _rules(fields)
    parent, places, is_inside = "", set[str](), False
    for step, following in zip_longest(path, path[1:]):
        if isinstance(step, bytes):
            own = letters(step[-100:].decode(errors="replace"))
            parent, places = own, {own, f"{parent}.{own}"}
            if following is not None:
                is_inside |= bool(places & (rules.objects if isinstance(following, bytes) else rules.lists))
    is_content = (is_inside or bool(places & rules.words)) and not places & rules.envelope
    declared = next((rules.roles[place] for place in places if place in rules.roles), None)
    return Label(path, key, name, declared or role, is_content)


class _Rules(NamedTuple):
    words: set[str]
    objects: set[str]
    lists: set[str]
    envelope: set[str]
    roles: dict[str, Role]


@cache
def _rules(fields: Fields) -> _Rules:
    words, objects, lists, envelope = (
        set(map(letters, places)) for places in (fields.words, fields.objects, fields.lists, fields.envelope)
    )
    return _Rules(words, objects, lists, envelope, {letters(place): role for place, role in fields.roles.items()})


def may_hold_a_secret(header: str) -> bool:
    return header != "proxy-authorization" and role_of(header.encode(errors="replace"))[0] in (
        Role.SECRET,
        Role.MAYBE_SECRET,
    )
