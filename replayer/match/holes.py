"""What may stand in a placeholder's place. There is one class for each kind of placeholder."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from replayer.match import now
from replayer.match.distance import Distance
from replayer.providers import DUMMY, DUMMY_KEY
from replayer.scrub import placeholders, shapes
from replayer.scrub.folders import BASETEMP, folders_of, numbered_folder, spellings_of
from replayer.scrub.tokens import to_bytes
from replayer.settings import Settings

if TYPE_CHECKING:
    from replayer.scrub.environment import Environment

_DAY = 24 * 3600
_ONE_WORD = re.compile(r"\S+|[\w+/=\r\n-]+|-----BEGIN .+", re.DOTALL)
_ONE_NAME = re.compile(r"[^\s/]+")


class Hole:
    """The place of one placeholder."""

    # The placeholders of one group are bound one to one with their values. None if this one is not bound.
    group: str | None = None
    # Whether a path goes on after it, in which "/" and "\" are the same.
    is_folder = False
    # What a reply gets in its place while no request has given it a value.
    usual: str | None = None
    # What it stands for, for a failure's message.
    meaning = ""
    # The shape of the values that a client draws in its place, if it does.
    shape: str | None = None

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        self.placeholder = found[0]
        self._found = found
        self._settings = settings

    def ends(self, sent: str, start: int) -> Iterator[int]:
        """Where a value that begins at `start` may end, as far as that is known without the text after it."""
        return iter(())

    def allows(self, value: str, *, is_whole: bool) -> bool:
        """`is_whole` says that the placeholder is all of a recorded string, so no text beside it could be swallowed."""
        return is_whole or _ONE_WORD.fullmatch(value) is not None

    def other_origin(self, value: str) -> str | None:
        """For a secret: where the value is from, if that is known and is not where the recorded one was from."""
        return None

    def binds(self, value: str) -> bool:
        return self.group is not None

    def agrees(self, bound: str, value: str) -> bool:
        return value == bound

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        return earlier in (None, self.usual)

    def echo_of(self, value: str) -> str | None:
        """What replies are to say, once a request has sent a value that is not bound."""
        return None


class _Secret(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._holders = placeholders.holders(found)
        self.meaning = f"the secret in {' or '.join(self._holders)}" if self._holders else "a secret, which is one word"

    def allows(self, value: str, *, is_whole: bool) -> bool:
        # The search for secrets takes long to load, and most replays never get here.
        from replayer.scrub.secret_search import secrets_in

        # A variable may hold a passphrase. But words beside a key are no part of it.
        may_have_words = is_whole and not (self._holders and (DUMMY in value or any(secrets_in(to_bytes(value)))))
        return self.other_origin(value) is None and (
            super().allows(value, is_whole=may_have_words) or self._is_held(value)
        )

    def _is_held(self, value: str) -> bool:
        return any(name in self._environment.names_holding({to_bytes(value)}, set()) for name in self._holders)

    @cached_property
    def _environment(self) -> Environment:
        from replayer.scrub.environment import Environment

        return Environment(os.environ, self._settings.root)

    def other_origin(self, value: str) -> str | None:
        dummy = DUMMY_KEY.search(value)
        is_anothers = self._holders and dummy and dummy["variable"] not in self._holders
        return _origin(value) if is_anothers else None


class _IssuedSecret(Hole):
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


class _AnyonesAccount(Hole):
    """As format 2 wrote it. It did not restore the recorder's variables, so one dummy may stand for two accounts."""

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return is_whole or _ONE_NAME.fullmatch(value) is not None

    def echo_of(self, value: str) -> str | None:
        return value


class _Shaped(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._shape = found["account_shape"] or found["client_shape"] or found["varied"]
        self.shape = None if found["account"] else self._shape
        self.group = found["account"] or "client"
        self.meaning = f"one value of the shape {self._shape}"

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := shapes.pattern_of(self._shape).match(sent, start):
            yield found.end()

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder or shapes.fits(self._shape, value)


class _Account(_Shaped):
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


class _Varied(_Shaped):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._first_met = time.monotonic()
        if self._shape in shapes.TIMES:
            # A replay is so quick that two readings of the clock may be one.
            self.group = self.placeholder
        self._distance = Distance(*minutes) if (minutes := placeholders.distance_in(found)) else None
        if self._distance:
            ahead = self._distance.likeliest
            self.meaning += (
                f", about {timedelta(minutes=abs(ahead))} {'ago' if ahead < 0 else 'from now'}"
                if ahead
                else ", about now"
            )

    def allows(self, value: str, *, is_whole: bool) -> bool:
        if value == self.placeholder:
            return True
        # All zeros is what code sends when it has no id.
        if not (value.strip("0-") and super().allows(value, is_whole=is_whole)):
            return False
        return self._distance is None or self._distance.allows(self._shape, value)

    def agrees(self, bound: str, value: str) -> bool:
        """A clock that counts seconds may have ticked between two readings that were equal when recording."""
        if value == bound or self._shape not in shapes.COARSE_TIMES:
            return value == bound
        before, after = (shapes.seconds_in(self._shape, reading) for reading in (bound, value))
        if before is None or after is None:
            return False
        apart = abs(after - before)
        return min(apart, abs(_DAY - apart) if self._shape == "clocksecond" else apart) <= self._seconds_passed + 1

    @property
    def _seconds_passed(self) -> float:
        return time.monotonic() - self._first_met


class _Now(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._recorded = now.moment_of(found["stamp"])
        self.usual = now.spelled(found["now"], self._recorded) if self._recorded else None
        self.meaning = f"{self.usual}, or this run's own date or time"

    def _values(self) -> set[str]:
        own = now.own_values(self._found["now"], self._recorded) if self._recorded else ()
        return set(filter(None, [self.usual, *own]))

    def ends(self, sent: str, start: int) -> Iterator[int]:
        return (start + len(value) for value in self._values() if sent.startswith(value, start))

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value in (self.placeholder, self.usual) or value in self._values()

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        """The minute may have changed since an earlier request."""
        return earlier is None or value != self.usual

    def echo_of(self, value: str) -> str | None:
        return value


class _AnyClientId(Hole):
    group = "client"


class _Variable(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        name = found["variable"]
        self.group = f"variable {name}"
        # Format 2 wrote folders as variables, and let `root` and `home` be anyone's.
        self._rule = settings.variables.get(name) or folders_of(settings).get(name)
        self._is_anyones = name in ("root", "home") and name not in settings.variables
        self.is_folder = self._rule is not None and name not in settings.variables
        self.usual = self._rule if isinstance(self._rule, str) else None
        self._matched: str | None = None

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if isinstance(self._rule, str) and sent.startswith(self._rule, start):
            yield start + len(self._rule)
        elif isinstance(self._rule, re.Pattern) and (found := self._rule.match(sent, start)):
            # The pattern may look at the text around its match, so this is the only place where it can be judged.
            self._matched = found[0]
            yield found.end()

    def allows(self, value: str, *, is_whole: bool) -> bool:
        if self._rule is None:
            return super().allows(value, is_whole=is_whole)
        return self._is_anyones or value in (self.placeholder, self._rule, self._matched)


class _Folder(Hole):
    is_folder = True

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._names = found["folder"].split("-or-")
        self._usual_path = "/" + found["usual_path"].replace("-", "/") if found["usual_path"] else None
        self.usual = self._usual_path or next(iter(self._paths), None)
        self.meaning = f"this run's own {' or '.join(self._names)} folder"

    @property
    def _paths(self) -> list[str]:
        """Read each time, since a test's `tmp_path` may be made after its first request."""
        own = folders_of(self._settings)
        return [path for path in (*map(own.get, self._names), self._usual_path) if path]

    def ends(self, sent: str, start: int) -> Iterator[int]:
        spellings = (spelling for path in self._paths for spelling in spellings_of(path))
        return (start + len(spelling) for spelling in spellings if sent.startswith(spelling, start))

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder or self.echo_of(value) is not None

    def echo_of(self, value: str) -> str | None:
        return next((path for path in self._paths if value in spellings_of(path)), None)


class _TemporaryFolder(Hole):
    is_folder = True

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self.group = "temporary folder"
        self.meaning = f"one of this run's temporary folders named {found['temporary']}"

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        basetemp = self._settings.folders.get(BASETEMP)
        return numbered_folder(basetemp, self._found["temporary"]) if basetemp else re.compile("(?!)")

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := self._pattern.match(sent, start):
            yield found.end()

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder or self._pattern.fullmatch(value) is not None


# The first of these groups that a placeholder has decides its kind.
_KINDS: dict[str, type[Hole]] = {
    "secret_number": _IssuedSecret,
    "secret": _Secret,
    "account_shape": _Account,
    "account": _AnyonesAccount,
    "client_shape": _Shaped,
    "varied": _Varied,
    "now": _Now,
    "client": _AnyClientId,
    "variable": _Variable,
    "folder": _Folder,
    "temporary": _TemporaryFolder,
}


def hole_for(placeholder: str, settings: Settings) -> Hole:
    found = placeholders.PLACEHOLDER.fullmatch(placeholder)
    assert found
    return next(kind for group, kind in _KINDS.items() if found[group])(found, settings)
