"""The places of secrets and accounts."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import quote, quote_plus

from replayer.match.holes.base import Hole, Shaped
from replayer.providers import DUMMY, DUMMY_KEY
from replayer.runs import under_way
from replayer.scrub import placeholders
from replayer.scrub.tokens import to_bytes, to_text
from replayer.settings import Settings

_ONE_NAME = re.compile(r"[^\s/]+")


class Secret(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self.holders = placeholders.holders(found)
        self.meaning = f"the secret in {' or '.join(self.holders)}" if self.holders else "a secret, which is one word"

    def ends(self, sent: str, start: int) -> Iterator[int]:
        """The text that follows a secret may be in the secret too, such as a space or a hyphen."""
        if dummy := DUMMY_KEY.match(sent, start):
            yield dummy.end()
        elif self.holders:
            yield from (start + len(value) for value in self._held if sent.startswith(value, start))

    def allows(self, value: str, *, is_whole: bool) -> bool:
        # The search for secrets takes long to load, and most replays never get here.
        from replayer.scrub.secret_search import secrets_in

        # A variable may hold a passphrase. But words beside a key are no part of it.
        may_have_words = is_whole and not (self.holders and (DUMMY in value or any(secrets_in(to_bytes(value)))))
        return self.other_origin(value) is None and (
            super().allows(value, is_whole=may_have_words) or value in self._held
        )

    @cached_property
    def _held(self) -> list[str]:
        """Each spelling of what its variables hold on this machine, the longest first."""
        if not self.holders:
            return []
        from replayer.scrub.environment import Environment
        from replayer.scrub.secret_removal import spellings_of

        at_start = {name: under_way[-1].environ_at_start.get(name, "") for name in self.holders}
        environments = (Environment(os.environ, self._settings.root), Environment(at_start, None))
        values = {value for environment in environments for value in environment.values_of(self.holders)}
        spellings = {to_text(spelling) for value in values for spelling in spellings_of(value)}
        spellings |= {encode(value) for value in values for encode in (quote, quote_plus)}
        return sorted(spellings, key=len, reverse=True)

    def other_origin(self, value: str) -> str | None:
        dummy = DUMMY_KEY.search(value)
        is_anothers = self.holders and dummy and dummy["variable"] not in self.holders
        return _origin(value) if is_anothers else None


class IssuedSecret(Hole):
    """A token or cookie that a reply of this cassette gave."""

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self.meaning = _origin(found[0]) or ""

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return self.other_origin(value) is None and super().allows(value, is_whole=False)

    def other_origin(self, value: str) -> str | None:
        origin = _origin(value) or "a value that no reply gave as a secret"
        return None if origin == self.meaning else origin


def _origin(secret: str) -> str | None:
    """Where a replay's client got a secret, if its value shows that."""
    if dummy := DUMMY_KEY.search(secret):
        return f"the secret in {dummy['variable']}"
    found = placeholders.PLACEHOLDER.search(secret)
    is_numbered = found and found["secret"] and not found["holders"]
    return f"secret {found['secret_number'] or 1} from the replies" if found and is_numbered else None


class AnyonesAccount(Hole):
    """As format 2 wrote it. It did not restore the recorder's variables, so one dummy may stand for two accounts."""

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return is_whole or _ONE_NAME.fullmatch(value) is not None

    def echo_of(self, value: str) -> str | None:
        return value


class Account(Shaped):
    """A replay's variables hold its stand-in, while the test's code may name the account itself. Both are it."""

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self.usual = placeholders.stand_in(found[0])

    def allows(self, value: str, *, is_whole: bool) -> bool:
        is_any_name = is_whole and self._shape == "name"
        is_a_dummy = DUMMY in value and _ONE_NAME.fullmatch(value) is not None
        return is_any_name or is_a_dummy or super().allows(value, is_whole=is_whole)

    def binds(self, value: str) -> bool:
        return value not in (self.placeholder, self.usual) and DUMMY not in value
