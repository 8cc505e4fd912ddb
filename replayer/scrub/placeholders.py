"""The placeholders that stand for something in a recorded request. Scrubbing writes them and matching reads them.

They need no escaping in a host name, URL, header or JSON string, and a closing "x" keeps a following digit apart.
Placeholders for provider ids are not here: a client must echo those exactly, so matching treats them as plain text.
"""

import re

# Matches any value.
SECRET = "replayer-secret"
# Every dummy credential holds this, so that one can be kept from a live provider.
DUMMY = "replayer-dummy"


def account(kind: str, number: int) -> str:
    """Matches anyone's identifier. `kind` is one lower-case word, such as "project" or "region"."""
    return f"replayer-account-{kind}-{number}x"


def client_id(number: int) -> str:
    """Bound one to one to the value that the client first sends in its place."""
    return f"replayer-client-{number}x"


def variable(name: str, number: int) -> str:
    """Bound like a client id, to a value that the variable's rule allows."""
    return f"replayer-var-{name}-{number}x"


def trimmed(length: int, digest: str) -> str:
    """Follows the start of a shortened string. `length` counts the original's characters."""
    return f"…[replayer-trimmed {length} sha256:{digest}]"


def trim_digest(text: str) -> str:
    from hashlib import sha256

    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


PLACEHOLDER = re.compile(
    r"replayer-(?:(?P<secret>secret)|account-(?P<account>[a-z]+)-\d+x|(?P<client>client)-\d+x|var-(?P<variable>\w+)-\d+x)",
    re.ASCII,
)
TRIMMED = re.compile(r"…\[replayer-trimmed (?P<length>\d+) sha256:(?P<digest>[0-9a-f]{16})\]\Z")
