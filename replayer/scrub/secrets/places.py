"""Which fields hold a secret. In the envelope a credential's place is enough. In content the value must be key-like."""

import re
from collections.abc import Iterator, Set
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from replayer.cassette.spelling import to_bytes
from replayer.protocols.fields import Role
from replayer.providers import is_secret
from replayer.scrub.looks import is_dummy, is_key_like
from replayer.scrub.text import wrappers
from replayer.scrub.text.literals import unescaped
from replayer.scrub.text.roles import role_of
from replayer.scrub.text.texts import Field, Text
from replayer.scrub.text.tokens import Syntax, json_unquote

SECRET_PARAMETERS = frozenset({"key", "sig", "signature", "token", "upload_id", "code", "auth", "secret", "jwt", "pwd"})

_SCHEME = re.compile(rb"(?:Bearer|Basic|Token|Key|Api-?Key|Digest|Negotiate|AWS4-[\w-]+) +(?=\S)", re.IGNORECASE)
_ANY_SCHEME = re.compile(rb"[A-Za-z][A-Za-z0-9-]{0,24} +(?=\S)")
_SIGNED_PARTS = re.compile(rb"(?:Credential|Signature)=(\w+)")
_ANOTHER_KIND_OF_KEY = re.compile(r"idempotency|cache|public|routing|partition")
# In an application's data these names are a credential's. Any other `…_token` or `…_key` names a thing.
_CREDENTIAL_IN_CONTENT = re.compile(
    r"(?:(?:csrf|xsrf|bot|user|app|oauth|jwt)_)?token|(?:\w+_)?(?:secret|credentials?|jwt)|auth"
)
# Named like a secret's variable, these hold something about a secret, or the key of some data.
_NO_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:(?:object|s3|blob|row|primary|foreign|dedupe?|lock|publishable|site|spreadsheet|flag|issue)_key"
    r"|(?:sonar|jira)\w*_project_key|(?:starting|client|request)_token"
    r"|hash|sha\d*|digest|checksum|address|mint|user|email|domain|prefix|issuer|audience|scopes?|algorithm)$"
)
# These names may hold a secret or not, so the value decides: a record's key in a store, or a public key's fingerprint.
_NO_SECRET_ASSIGNMENT = re.compile(
    rb"\w+_KEY=[a-z_]+(?::[\w.-]{1,15}){2,}|(?:\w+_)?(?:GPG|PGP)_KEYS?=(?:0x)?(?:[0-9A-F]{16}|[0-9A-F]{40})"
)
# A password is shorter than a key.
SHORTEST_PASSWORD = 12
_SHORTEST_IN_A_VARIABLE = 16
_SHORTEST_TOKEN = 20


def holds_secret(text: Text, field: Field, credentials: Set[bytes]) -> bool:
    """`credentials` are the values of the variables that hold one."""
    role, name, key = field.role, field.name, field.label.key
    if not field.is_string or field.value in (b"", b"true", b"false"):
        return False
    if is_a_secrets_variable(key) and is_secret_in_content(key, unescaped(without_scheme(field))):
        return True
    is_parameter = text.syntax is Syntax.QUERY and name in SECRET_PARAMETERS
    is_signature = b"-signature" in key and text.sent
    if not (role in (Role.SECRET, Role.MAYBE_SECRET) or is_parameter or is_signature):
        return False
    value = unescaped(without_scheme(field))
    is_known = value in credentials and (text.sent or not is_dummy(value))
    if is_known and (is_parameter or _names_a_credential(role, name)):
        return True
    if field.label.is_content:
        return is_secret_in_content(key, value, role)
    return role is Role.SECRET or is_signature or _is_secret_in_its_place(text, field, value, is_parameter)


def _is_secret_in_its_place(text: Text, field: Field, value: bytes, is_parameter: bool) -> bool:
    """For a field of the envelope whose name alone does not tell."""
    exchange, name = text.exchange, field.name
    if is_parameter:
        # Elsewhere `key` is as likely to name a record.
        is_by_place = exchange.is_token_exchange or (exchange.is_provider and name not in ("code", "upload_id"))
        return is_by_place or is_key_like(value)
    if _ANOTHER_KIND_OF_KEY.search(name):
        return False
    if name == "code":
        return exchange.is_token_exchange and text.sent
    # A name with a hyphen is a header's, also where a body lists the headers for an MCP server.
    if exchange.is_token_exchange or (text.sent and (text.syntax is Syntax.HEADERS or b"-" in field.label.key)):
        return True
    return (text.syntax is Syntax.HEADERS or not name.endswith("key")) and is_key_like(value, _SHORTEST_TOKEN)


def is_secret_in_content(key: bytes, value: bytes, role: Role | None = None) -> bool:
    """The one rule for a name and its value: in a field, a pair, an assignment or a command's option."""
    shortest = shortest_secret_under(key, role)
    if shortest is None or (
        shortest == _SHORTEST_IN_A_VARIABLE and _NO_SECRET_ASSIGNMENT.fullmatch(key + b"=" + value)
    ):
        return False
    return is_key_like(value, shortest)


@lru_cache(maxsize=4096)
def shortest_secret_under(key: bytes, role: Role | None = None) -> int | None:
    """None if the name is no credential's. `role` is the one that a protocol gives it."""
    usual_role, name = role_of(key)
    if (role or usual_role) is Role.SECRET:
        return SHORTEST_PASSWORD
    if is_a_secrets_variable(key):
        return _SHORTEST_IN_A_VARIABLE
    return _SHORTEST_TOKEN if _names_a_credential(role or usual_role, name) else None


@lru_cache(maxsize=4096)
def is_a_secrets_variable(key: bytes) -> bool:
    """Such as `DEPLOY_TOKEN` or `--deploy-token`. These set a program up, while `deploy_token` may be any data."""
    return (key.isupper() or (key.startswith(b"--") and key != b"--key")) and may_name_a_secret(key)


def may_name_a_secret(key: bytes) -> bool:
    role, name = role_of(key)
    is_another_thing = _ANOTHER_KIND_OF_KEY.search(name) or _NO_SECRET_VARIABLE.search(name)
    return role in (Role.SECRET, Role.MAYBE_SECRET, Role.OTHER) and is_secret(name) and not is_another_thing


def _names_a_credential(role: Role, name: str) -> bool:
    return role is Role.SECRET or _CREDENTIAL_IN_CONTENT.fullmatch(name) is not None


def without_scheme(field: Field) -> bytes:
    """The credential in "Bearer …"."""
    scheme = (_ANY_SCHEME if "authorization" in field.name else _SCHEME).match(field.value)
    return field.value[scheme.end() :] if scheme else field.value


def readings(text: Text, field: Field) -> Iterator[bytes]:
    """A field's credential as it was before its place encoded it, and the secrets that it is made of."""
    credential = without_scheme(field)
    if text.syntax is Syntax.JSON:
        yield to_bytes(json_unquote(credential))
    elif text.syntax is Syntax.QUERY:
        yield unquote_to_bytes(credential)
        yield unquote_to_bytes(credential.replace(b"+", b" "))
    yield from credential.split(b"\n") if text.syntax is Syntax.HEADERS else (credential,)
    if field.value.startswith(b"AWS4"):
        yield from _SIGNED_PARTS.findall(credential)
    elif field.value.lower().startswith(b"basic ") and (basic := wrappers.open_base64(credential)):
        user, _, password = basic.inner.partition(b":")
        yield password or user
