"""What Replayer knows about providers, and about the environment variables that their SDKs read."""

from replayer.providers.dummies import DUMMY, DUMMY_KEY, dummy_key, with_real_keys
from replayer.providers.table import KEY_SHAPES, PROVIDERS, KeyShape, Login, Provider, provider_of
from replayer.providers.variables import OWNERS, holds_credential, is_account, is_address, is_route, is_secret

__all__ = [
    "DUMMY",
    "DUMMY_KEY",
    "KEY_SHAPES",
    "OWNERS",
    "PROVIDERS",
    "KeyShape",
    "Login",
    "Provider",
    "dummy_key",
    "holds_credential",
    "is_account",
    "is_address",
    "is_route",
    "is_secret",
    "provider_of",
    "with_real_keys",
]
