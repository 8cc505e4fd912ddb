"""What an environment variable is for: a secret, a provider's credential, or a choice of route."""

import re
from functools import cache, lru_cache

from replayer.providers.table import PROVIDERS

# Each variable that the table lists, with its provider.
OWNERS = {name: provider for provider in PROVIDERS for name in provider.variables}

_SECRET = re.compile(
    r"(?:(?:^|_)(?:(?:API)?KEYS?|TOKEN|SECRET|(?:SSH)?PASS|PASSPHRASE|PAT|AUTH|CREDENTIALS?)|PASSW(?:OR)?D|_PWD)(?:_|$)"
)
# These say where or how a secret is kept, or hold another kind of key.
_ABOUT_A_SECRET = re.compile(
    r"(?:FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|NAME|TYPE|MODEL?|METHOD|HEADER|LIMIT|APPLICATION_CREDENTIALS)$"
    r"|(?:CONFIG|CACHE|SORT|PARTITION|PUBLIC)_KEY|TOKEN_CREDENTIALS|_DISABLE_"
)
_ANY_API_KEY = re.compile(r"(?:^|_)(?:API_?KEYS?|(?:API|AUTH|ACCESS|AD)_TOKEN)(?:_\d+)?$")
_KEY_ENDING = re.compile(r"_(?:KEYS?|TOKEN|SECRET)(?:_\d+)?$|_API_?KEY_")
_KEYS = frozenset(name for provider in PROVIDERS for name in provider.keys)
_PROVIDER_WORDS = frozenset(name.partition("_")[0] for name in _KEYS)

_ACCOUNT = re.compile(
    r"(?:^|_)(?:(?:ORG|ORGANI[SZ]ATION|PROJECT|ACCOUNT|TENANT|WORKSPACE|SUBSCRIPTION|GATEWAY|RESOURCE)(?:_ID|_NAME)?"
    r"|REGION(?:_NAME)?|LOCATION|CLIENT_ID)$"
)
_ADDRESS = re.compile(r"_(?:URL|ENDPOINT|HOST|BASE)$")
_PATH_STEP = re.compile(r"_(?:DEPLOYMENT(?:_ID|_NAME)?|API_VERSION)$")
_ROUTES = frozenset(name for provider in PROVIDERS for name in (*provider.routes, *provider.switches))


@lru_cache(maxsize=1024)
def is_secret(name: str) -> bool:
    """Whether a variable is named like any secret, a database's password included. Its value is never written."""
    name = name.upper()
    return name in _KEYS or bool(_SECRET.search(name) and not _ABOUT_A_SECRET.search(name))


@lru_cache(maxsize=1024)
def holds_credential(name: str, value: str) -> bool:
    """Whether a variable opens a provider or another web API, so that replay hides it.

    Other secrets stay, because a test's own database and application need them.
    """
    name = name.upper()
    if name in _KEYS or _provider_key().fullmatch(value):
        return True
    names_a_provider = not _PROVIDER_WORDS.isdisjoint(name.split("_"))
    return is_secret(name) and bool(_ANY_API_KEY.search(name) or (names_a_provider and _KEY_ENDING.search(name)))


def is_account(name: str) -> bool:
    """Whether a variable is named like an account's identifier: an organisation, a project, a region."""
    return not is_secret(name) and _ACCOUNT.search(name.upper()) is not None


def is_address(name: str) -> bool:
    """Whether a variable is named like a URL or a host."""
    return _ADDRESS.search(name.upper()) is not None


@lru_cache(maxsize=1024)
def is_route(name: str) -> bool:
    """Whether a variable may choose where a request goes: one of an SDK's, or an application's own that is named so."""
    if name in OWNERS:
        return name in _ROUTES
    return not is_secret(name) and (is_account(name) or is_address(name) or _PATH_STEP.search(name.upper()) is not None)


@cache
def _provider_key() -> re.Pattern[str]:
    shapes = (shape for provider in PROVIDERS if provider.domains for shape in provider.key_shapes)
    return re.compile("|".join(shape.pattern for shape in shapes), re.ASCII)
