"""The credentials and account identifiers in environment variables."""

import re
from collections.abc import Iterator, Mapping, Set
from functools import lru_cache

from replayer.scrub.roles import Role
from replayer.scrub.shapes import has_random_part, is_distinctive
from replayer.scrub.texts import to_bytes

_CREDENTIAL = re.compile(r"(?:^|_)(?:(?:API)?KEYS?|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?|PAT|AUTH|CREDENTIALS?)(?:_|$)")
# These say where or how a credential is kept, or hold another kind of key.
_ABOUT_A_CREDENTIAL = re.compile(
    r"(?:FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|NAME|TYPE|MODEL?|METHOD|HEADER|LIMIT|APPLICATION_CREDENTIALS)$"
    r"|(?:CONFIG|CACHE|SORT|PARTITION|PUBLIC)_KEY"
)
_ACCOUNT = re.compile(
    r"_(?:(?:ORG|ORGANI[SZ]ATION|PROJECT|ACCOUNT|TENANT|WORKSPACE|SUBSCRIPTION|GATEWAY|RESOURCE)(?:_ID|_NAME)?"
    r"|REGION(?:_NAME)?|LOCATION|CLIENT_ID)$"
)
_ADDRESS = re.compile(r"_(?:URL|ENDPOINT|HOST|BASE)$")
_HOST = re.compile(rb"(?:\w+://)?([\w-]+)\.")
_URL_PASSWORD = re.compile(rb"://[^/:@\s]*:([^/@\s]+)@")


@lru_cache(maxsize=1024)
def _role(name: str) -> Role:
    if _CREDENTIAL.search(name.upper()) and not _ABOUT_A_CREDENTIAL.search(name.upper()):
        return Role.SECRET
    return Role.ACCOUNT if _ACCOUNT.search(name.upper()) else Role.OTHER


class Environment:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values = {name: to_bytes(value.strip()) for name, value in environ.items() if value}
        self.secrets = {value for value in self._secrets() if is_distinctive(value)}

    def _secrets(self) -> Iterator[bytes]:
        for name, value in self._values.items():
            if _role(name) is Role.SECRET:
                yield value
                yield from filter(has_random_part, re.split(rb"[\s,]+", value))
            elif b"@" in value:
                yield from _URL_PASSWORD.findall(value)

    def names_holding(self, secrets: Set[bytes], accounts: Set[bytes]) -> Iterator[str]:
        """Replay overwrites these variables, so a word-like value counts only under a fitting name."""
        if not secrets and not accounts:
            return
        for name, value in self._values.items():
            if value in secrets:
                held = _role(name) is Role.SECRET or is_distinctive(value)
            elif value in accounts:
                held = _role(name) is Role.ACCOUNT or has_random_part(value)
            else:
                held = bool(accounts and _ADDRESS.search(name) and (host := _HOST.match(value)) and host[1] in accounts)
            if held:
                yield name
