"""Comparing accounts, and the users of Basic authentication, of which a cassette holds only digests.

One that a restored variable supplied may be anyone's. Any other must be the recorded one.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import scrypt
from zlib import crc32

from msgspec.structs import replace

from replayer.cassette import Cassette
from replayer.cassette.spelling import to_bytes, to_text
from replayer.placeholders import SECRET, Account
from replayer.protocols.auth import is_token_exchange
from replayer.providers import OWNERS
from replayer.providers.supplied import is_in_a_login, variables_holding
from replayer.settings import Settings

# The key in a cassette's metadata. For an account's placeholder, and for USER, it lists what may be sent.
NOTE = "accounts"
USER = "basic user"
# In such a list: replay's stand-in passes, and so does what this machine's variables or logins hold.
SUPPLIED = "supplied"

_BASIC = re.compile(rb"[Bb]asic ((?:[A-Za-z0-9+]|\\*/){8,}+)")
_FORMAT_3_DIGEST = "crc-"
_FORMAT_3_NOTES = ("identities", "fixedIdentities")


class Identities:
    def __init__(self, cassette: Cassette, settings: Settings) -> None:
        self.allowed = _allowed_in(cassette)
        # Those that the code alone chooses.
        self.fixed = [name for name, allowed in self.allowed.items() if SUPPLIED not in allowed]
        # The proof runs the recording's own code, so what differs there came from the machine.
        self.is_proof = False
        self._settings = settings

    def objection(self, name: str, value: str, *, is_stand_in: bool) -> str | None:
        if self.is_proof:
            return None
        if is_stand_in:
            return (
                "was the code's own choice, and the code now leaves it to the machine" if name in self.fixed else None
            )
        if self.allows(name, value):
            return None
        return (
            "stood for another account than the one that was sent. Both are hidden here.\n"
            "If each machine has its own, read it during the test from a variable that is named like\n"
            "APP_PROJECT or APP_REGION, and record again"
        )

    def has_another_user(self, credentials: str) -> bool:
        """`credentials` is what follows "Basic"."""
        user = _user_in(to_bytes(credentials)) if USER in self.allowed else None
        if user is None or self.allows(USER, user):
            return False
        if self.is_proof:
            del self.allowed[USER]
        return not self.is_proof

    def allows(self, name: str, value: str) -> bool:
        allowed = self.allowed.get(name)
        if allowed is None or is_among(value, allowed) or (SUPPLIED in allowed and self.is_this_machines(value)):
            return True
        # Format 3 let a variable of the application's own override the code.
        is_format_3 = any(item.startswith(_FORMAT_3_DIGEST) for item in allowed)
        return is_format_3 and not self._holders(value) <= OWNERS.keys()

    def is_this_machines(self, value: str) -> bool:
        return bool(self._holders(value)) or is_in_a_login(value, self._settings.surroundings.environ_at_start)

    def _holders(self, value: str) -> set[str]:
        return variables_holding(value, self._settings.surroundings.environ_at_start, self._settings.root)


def with_identities(
    scrubbed: Cassette, sent: Cassette, accounts: Mapping[bytes, bytes], environ: Mapping[str, str], settings: Settings
) -> Cassette:
    """`accounts` has the placeholder of each that was replaced when `sent` was scrubbed."""
    allowed, restored = _allowed_in(scrubbed), {*scrubbed.credential_env, *(scrubbed.route_env or ())}
    # A token exchange names whoever runs the test.
    calls = zip(scrubbed.interactions, sent.interactions, strict=False)
    requests = [(new.request, old.request) for new, old in calls if not is_token_exchange(old.request)]
    for value, placeholder in accounts.items():
        name, account = placeholder.decode(), to_text(value)
        if any(name in new.url or name in str(new.headers) or placeholder in new.body for new, _ in requests):
            allowed.pop(name, None)
            is_restored = not restored.isdisjoint(variables_holding(account, environ, settings.root))
            if not (is_restored or Account.INSTALLATION in name):
                allowed[name] = [_digest(account), SUPPLIED]
    texts = [to_bytes(old.headers.get("authorization", "")) for _, old in requests]
    texts += [old.body for new, old in requests if b"asic " + SECRET.encode() in new.body]
    if users := {user for text in texts for user in _users_in(text)}:
        digests = {*allowed.pop(USER, ()), *map(_digest, users), SUPPLIED}
        if not any(variables_holding(user, environ, settings.root) for user in users):
            allowed[USER] = sorted(digests)
    return with_allowed(scrubbed, allowed)


def with_allowed(cassette: Cassette, allowed: Mapping[str, list[str]]) -> Cassette:
    notes = {key: note for key, note in cassette.notes.items() if key not in (NOTE, *_FORMAT_3_NOTES)}
    return replace(cassette, notes=notes | {NOTE: dict(sorted(allowed.items()))} if allowed else notes)


def _allowed_in(cassette: Cassette) -> dict[str, list[str]]:
    notes = (cassette.notes.get(key) for key in (NOTE, *_FORMAT_3_NOTES))
    own, spelled_out, fixed = (note if isinstance(note, dict) else {} for note in notes)
    routes, allowed = " ".join((cassette.route_env or {}).values()), dict[str, list[str]]()
    for name, digests in spelled_out.items():
        # Where a variable is restored too, these don't say which of the two the code took.
        if digests and isinstance(digests, list) and name not in routes:
            old = (f"{_FORMAT_3_DIGEST}{item}" for item in digests)
            allowed.setdefault(USER if name.startswith(USER) else name, [SUPPLIED]).extend(old)
    allowed |= {name: [f"{_FORMAT_3_DIGEST}{digest}"] for name, digest in fixed.items()}
    return allowed | {name: list(map(str, items)) for name, items in own.items() if isinstance(items, list)}


def _users_in(text: bytes) -> Iterator[str]:
    return filter(None, (_user_in(found.replace(b"\\", b"")) for found in _BASIC.findall(text)))


def _user_in(credentials: bytes) -> str | None:
    """None where there is no password, since the name is then a key."""
    from replayer.scrub.text.wrappers import open_base64

    opened = open_base64(credentials)
    user, _, password = opened.inner.partition(b":") if opened else (b"", b"", b"")
    return to_text(user) if user and password else None


def is_among(value: str, allowed: list[str]) -> bool:
    old = f"{_FORMAT_3_DIGEST}{crc32(to_bytes(value)) & 0xFFFF:04x}"
    return old in allowed or (any(len(item) == 4 for item in allowed) and _digest(value) in allowed)


@lru_cache(maxsize=256)
def _digest(value: str) -> str:
    """Each guess at the value is slow, and one wrong guess in 65,536 fits too."""
    return scrypt(to_bytes(value), salt=b"replayer account", n=1 << 13, r=8, p=1, dklen=2).hex()
