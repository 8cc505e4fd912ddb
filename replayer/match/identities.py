"""Noticing that code names another account, or another user for Basic authentication, than it did when recording.

A cassette holds neither, and has to replay on anyone's account. So any value of the shape passes, unless the project's
code spells it out and the cassette has no digest of it. Where the proof has shown that the code alone chose the value,
no other passes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from replayer.cassette import Cassette, Headers
from replayer.cassette.spelling import to_bytes, to_text
from replayer.match.machine_values import is_on_this_machine, variables_holding
from replayer.placeholders import MARK, SECRET
from replayer.providers import OWNERS
from replayer.settings import Settings

# The key in a cassette's metadata. For each account's placeholder, and for each kind of user, it has a list of digests.
NOTE = "identities"
USER = "basic user"
# As in the headers that a request lists for an MCP server.
USER_IN_A_BODY = "basic user in a body"
_BASIC = re.compile(rb"[Bb]asic (?:[A-Za-z0-9+]|\\*/){8,}+")

# Another such key. It has the one digest of each account that the code alone chose.
FIXED_NOTE = "fixedIdentities"


class Identities:
    def __init__(self, cassette: Cassette, settings: Settings) -> None:
        noted = cassette.notes.get(NOTE)
        self._digests = noted if isinstance(noted, dict) else {}
        fixed = cassette.notes.get(FIXED_NOTE)
        self.fixed: dict[str, object] = fixed if isinstance(fixed, dict) else {}
        self._settings = settings
        # The accounts for which the code took what replay gave it.
        self._taken_from_replay: set[str] = set()

    def objection(self, name: str, value: str, *, is_stand_in: bool, is_first: bool) -> str | None:
        if is_stand_in:
            self._taken_from_replay.add(name)
        if name in self.fixed and _digest(value) != self.fixed[name] and not self._overrides_the_code(value):
            if is_stand_in:
                return "stood for a value that the code named, and the code now leaves it to the machine"
            return _another_value(name)
        return _another_value(name) if is_first and not is_stand_in and self.has_changed(name, value) else None

    def _overrides_the_code(self, value: str) -> bool:
        """The application may read a variable of its own first, in a way that does not look like a fallback."""
        return not variables_holding(value, self._settings) <= OWNERS.keys() and not _is_hard_coded(
            value, self._settings
        )

    def with_fixed(self, cassette: Cassette, values: Mapping[str, str]) -> Cassette:
        """At the end of a proof, in which the variables held stand-ins. `values` are those that were bound."""
        from replayer.match.fixed_values import fixed_pieces

        fixed = {}
        for name, value in sorted(values.items()):
            is_own_choice = name.startswith(f"{MARK}account-") and name not in self._taken_from_replay
            pieces = fixed_pieces(value, self._settings) if is_own_choice else None
            if pieces and not any(is_on_this_machine(piece, self._settings) for piece in pieces):
                fixed[name] = _digest(value)
        notes = _without_fixed(cassette.notes)
        return replace(cassette, notes=notes | {FIXED_NOTE: fixed} if fixed else notes)

    def has_changed(self, name: str, value: str) -> bool:
        digests = self._digests.get(name)
        if not isinstance(digests, list) or _digest(value) in digests:
            return False
        # What a module read at import is this machine's own, whatever replay restores later.
        return _is_hard_coded(value, self._settings) and not variables_holding(value, self._settings)

    def has_another_user(self, authorization: str, name: str = USER) -> bool:
        user = basic_user({"authorization": authorization}) if name in self._digests else None
        return user is not None and self.has_changed(name, user)


def with_identities(
    scrubbed: Cassette, sent: Cassette, accounts: Mapping[bytes, bytes], settings: Settings
) -> Cassette:
    """`accounts` has the placeholder of each that was replaced when `sent` was scrubbed."""
    noted = defaultdict[str, list[str]](list, scrubbed.notes.get(NOTE, {}))
    routes = " ".join((scrubbed.route_env or {}).values())
    for name, value in _identities_in(scrubbed, sent, accounts):
        is_restored = name in routes
        if _is_hard_coded(value, settings) or (is_restored and not variables_holding(value, settings)):
            noted[name] = sorted({*noted[name], _digest(value)})
        elif is_restored:
            # With no digest, a recording on another account is the same file.
            noted.setdefault(name, [])
    notes = _without_fixed(scrubbed.notes)
    return replace(scrubbed, notes=notes | {NOTE: dict(sorted(noted.items()))} if noted else notes)


def _another_value(placeholder: str) -> str:
    kind = placeholder.removeprefix(f"{MARK}account-").partition("-")[0]
    return (
        "stood for another value than the one that the code names now.\n"
        f"Your code spells out the {kind} that it sent, and the recording had another. Both are hidden here.\n"
        "If the code picks it by a variable such as CI or STAGE, give that variable its recorded value for the tests,\n"
        f"or read the {kind} itself from a variable"
    )


def _without_fixed(notes: dict[str, Any]) -> dict[str, Any]:
    return {key: note for key, note in notes.items() if key != FIXED_NOTE}


def basic_user(headers: Headers) -> str | None:
    """None where there is no password, since the name is then a key."""
    scheme, _, pair = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return None
    from replayer.scrub.text.wrappers import open_base64

    opened = open_base64(to_bytes(pair))
    user, _, password = opened.inner.partition(b":") if opened else (b"", b"", b"")
    return to_text(user) if user and password else None


def _identities_in(scrubbed: Cassette, sent: Cassette, accounts: Mapping[bytes, bytes]) -> Iterator[tuple[str, str]]:
    requests = [item.request for item in scrubbed.interactions]
    for value, placeholder in accounts.items():
        name = placeholder.decode()
        if any(name in item.url or name in str(item.headers) or placeholder in item.body for item in requests):
            yield name, to_text(value)
    for user in {basic_user(item.request.headers) for item in sent.interactions}:
        if user:
            yield USER, user
    for stored, item in zip(requests, sent.interactions, strict=False):
        if b"asic " + SECRET.encode() in stored.body:
            for found in _BASIC.findall(item.request.body):
                if user := basic_user({"authorization": found.replace(b"\\", b"").decode()}):
                    yield USER_IN_A_BODY, user


def _digest(value: str) -> str:
    """Long enough to notice a change, and too short to give an identifier away."""
    return f"{crc32(to_bytes(value)) & 0xFFFF:04x}"


def _is_hard_coded(value: str, settings: Settings) -> bool:
    # Most replays never get here.
    from replayer.match.source_code import is_hard_coded

    return is_hard_coded(value, settings)
